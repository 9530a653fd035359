"""Faults that no input is known to cause, injected into the service through PYTHONPATH.

While the file that INJECTED_FAULT names says `crash ROLE` or `hang ROLE`, that befalls exams of
`DOOMED_SLICES` slices. While it says `full_gpu`, every measurement off the CPU runs out of memory.
`poisoned_gpu` strikes once, and every later measurement of that process fails, as after a CUDA error.
The file that INJECTED_CLOCK names holds the seconds by which every process's clock is wrong.
INJECTED_OBJECT_LIMIT lowers the listener's limit in bytes, which spares a test sending a gigabyte.
"""

import ctypes
import os
import sys
import time
from datetime import datetime
from pathlib import Path

DOOMED_SLICES = 23


def fault():
    return Path(os.environ["INJECTED_FAULT"]).read_text()


def strike(role, t2):
    if len(t2.voxels) == DOOMED_SLICES and fault() == f"crash {role}":
        ctypes.string_at(0)
    if len(t2.voxels) == DOOMED_SLICES and fault() == f"hang {role}":
        ctypes.PyDLL(None).sleep(3600)  # in native code, holding the interpreter's lock


def inject_preprocess():
    from prostate_qc.imaging import pair

    prepare = pair.prepare_pair

    def faulty(t2, dwi, **options):
        strike("preprocess", t2)
        return prepare(t2, dwi, **options)

    pair.prepare_pair = faulty


def inject_inference():
    import torch

    from prostate_qc.measure.models import Models

    construct, measure, poisoned = Models.__init__, Models.measure, []

    def remember_device(self, bundle, device):
        construct(self, bundle, device)
        self.wants_gpu = device != "cpu"

    def faulty(self, pair, gland, *args, **options):
        if fault() == "full_gpu" and self.wants_gpu:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        if fault() == "poisoned_gpu":
            poisoned.append(Path(os.environ["INJECTED_FAULT"]).write_text(""))
        if poisoned:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        strike("inference", pair.t2)
        return measure(self, pair, gland, *args, **options)

    Models.__init__, Models.measure = remember_device, faulty


def inject_clock(offset_file):
    from prostate_qc.store import columns

    true_time = time.time

    class WrongClock(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.fromtimestamp(time.time(), tz)

    time.time = lambda: true_time() + float(offset_file.read_text())
    columns.datetime = WrongClock


if offset_file := os.environ.get("INJECTED_CLOCK"):
    inject_clock(Path(offset_file))
if "prostate_qc.pipeline.runtime.sandbox" in sys.orig_argv and "INJECTED_FAULT" in os.environ:
    {"preprocess": inject_preprocess, "inference": inject_inference}[sys.orig_argv[-1]]()
if limit := os.environ.get("INJECTED_OBJECT_LIMIT"):
    from prostate_qc.dicom import limits

    limits.MAX_OBJECT_BYTES = int(limit)
