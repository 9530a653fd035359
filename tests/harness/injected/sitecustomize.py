"""Faults that no input is known to cause, injected into the service through PYTHONPATH.

While the file that INJECTED_FAULT names says `crash` or `hang`, that befalls exams of `DOOMED_SLICES` slices.
While it says `full_gpu`, every measurement that did not ask for the CPU runs out of memory.
INJECTED_OBJECT_LIMIT lowers the listener's limit in bytes, which spares a test sending a gigabyte.
"""

import ctypes
import os
import sys
from pathlib import Path

DOOMED_SLICES = 23


def inject():
    import torch

    from prostate_qc.measure.models import Models

    construct, measure = Models.__init__, Models.measure

    def remember_device(self, bundle, device):
        construct(self, bundle, device)
        self.wants_gpu = device != "cpu"

    def faulty(self, pair, gland):
        fault = Path(os.environ["INJECTED_FAULT"]).read_text()
        if fault == "full_gpu" and self.wants_gpu:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        if fault == "crash" and len(pair.t2.voxels) == DOOMED_SLICES:
            ctypes.string_at(0)
        if fault == "hang" and len(pair.t2.voxels) == DOOMED_SLICES:
            ctypes.PyDLL(None).sleep(3600)  # in native code, holding the interpreter's lock
        return measure(self, pair, gland)

    Models.__init__, Models.measure = remember_device, faulty


if sys.orig_argv[-2:] == ["prostate_qc.pipeline.sandbox", "inference"]:
    inject()
if limit := os.environ.get("INJECTED_OBJECT_LIMIT"):
    from prostate_qc.dicom import limits

    limits.MAX_OBJECT_BYTES = int(limit)
