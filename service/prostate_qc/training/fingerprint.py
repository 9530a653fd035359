"""Names for cached results, which change with their inputs and with the code that makes them."""

import hashlib
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path

import numpy as np
from torch import Tensor

PACKAGE = Path(__file__).parents[1]
MEASURING = ("imaging", "measure", "checks", "assess", "simulation", "training", "evaluation")


def fingerprint(*inputs: object) -> str:
    """Digest the inputs by their content, with files, arrays and nested records, and the measuring code."""
    digest = hashlib.sha256(_code())
    for part in _parts(inputs):
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()[:16]


@cache
def _code() -> bytes:
    return b"".join(
        path.read_bytes() for name in MEASURING for path in sorted((PACKAGE / name).rglob("*.py"))
    )


def _parts(value: object) -> Iterator[bytes]:
    if isinstance(value, Tensor | np.ndarray):
        yield np.asarray(value).tobytes()
    elif isinstance(value, Path) and value.is_file():
        yield value.read_bytes()
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _parts(each)
    elif isinstance(value, dict):
        yield from _parts(list(value.items()))
    elif is_dataclass(value):
        yield from _parts([getattr(value, name) for name in value.__dataclass_fields__])
    else:
        yield repr(value).encode()
