"""The models, loaded once, on the GPU while it works and on the CPU while it does not."""

import logging
import math
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch

from prostate_qc.measure.bundle import bundle_version
from prostate_qc.measure.models import Models

T = TypeVar("T")
ASK_GPU_AGAIN_S = 15
NVIDIA_DRIVER = Path("/dev/nvidiactl")
# Only torch's own allocator has an error class. cuDNN and cuBLAS fail to set themselves up on a full GPU.
_IS_FULL = re.compile(r"out of memory|_STATUS_(ALLOC_FAILED|INTERNAL_ERROR|NOT_INITIALIZED)")
_IS_OF_GPU = re.compile(r"cuda|cudnn|cublas|nvidia|unable to find an engine", re.IGNORECASE)

log = logging.getLogger(__name__)


class ModelHost:
    """Any device falls back while the GPU is full. Only `auto` gives up a GPU that has never worked."""

    def __init__(self, bundle: Path, device: str) -> None:
        self.version = bundle_version(bundle)
        self._bundle, self._device = bundle, device
        self._loaded: dict[str, Models] = {}
        self._has_worked = False
        self._avoid_until = 0.0
        if device == "auto" and NVIDIA_DRIVER.exists() and not torch.cuda.is_available():
            log.warning("This torch cannot drive the GPU, or its driver is too old; measuring on the CPU")

    def run(self, work: Callable[[Models], T]) -> T:
        """Do work with the models. It may be begun on the GPU and done again on the CPU."""
        if time.monotonic() >= self._avoid_until:
            try:
                result = work(self._models(self._device))
            except RuntimeError as error:
                if not self._falls_back(str(error)):
                    raise
            else:
                self._has_worked = True
                return result
            if self._avoid_until < math.inf:
                torch.cuda.empty_cache()  # only here, where the error no longer holds on to its tensors
        return work(self._models("cpu"))

    def _falls_back(self, error: str) -> bool:
        if _IS_FULL.search(error):
            log.warning("The GPU is out of memory; measuring on the CPU meanwhile")
            self._avoid_until = time.monotonic() + ASK_GPU_AGAIN_S
        elif self._device == "auto" and not self._has_worked and _IS_OF_GPU.search(error):
            cause = error.partition("\n")[0]
            log.warning("This torch cannot drive the GPU; measuring on the CPU", extra={"cause": cause})
            self._avoid_until = math.inf
        else:
            return False
        return True

    def _models(self, device: str) -> Models:
        if device not in self._loaded:
            self._loaded[device] = Models(self._bundle, device)
        return self._loaded[device]
