"""The models, loaded once. While the GPU has no memory to spare, exams are measured on the CPU."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch

from prostate_qc.measure.bundle import bundle_version
from prostate_qc.measure.models import Models
from prostate_qc.pipeline.runtime.logs import log

T = TypeVar("T")
ASK_GPU_AGAIN_S = 15


class ModelHost:
    def __init__(self, bundle: Path, device: str) -> None:
        self.version = bundle_version(bundle)
        self._bundle, self._device = bundle, device
        self._loaded: dict[str, Models] = {}
        self._avoid_until = 0.0
        self.run(lambda models: models.warm_up())

    def run(self, work: Callable[[Models], T]) -> T:
        if time.monotonic() >= self._avoid_until:
            try:
                return work(self._models(self._device))
            except RuntimeError as error:  # torch's own allocator raises a subclass; CUDA and cuDNN do not
                if not any(sign in str(error) for sign in ("out of memory", "ALLOC_FAILED")):
                    raise
            log.warning("The GPU is out of memory; measuring on the CPU meanwhile")
            torch.cuda.empty_cache()
            self._avoid_until = time.monotonic() + ASK_GPU_AGAIN_S
        return work(self._models("cpu"))

    def _models(self, device: str) -> Models:
        if device not in self._loaded:
            self._loaded[device] = Models(self._bundle, device)
        return self._loaded[device]
