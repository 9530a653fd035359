"""The folder of trained models. Knowing it needs no torch."""

import hashlib
from pathlib import Path

from prostate_qc.errors import ProstateQCError
from prostate_qc.measure.protonet_version import WEIGHTS as PROTONET

DEFAULT_BUNDLE = Path(__file__).parents[1] / "bundle"
SEGMENTER = "segmenter.safetensors"
DISPLACEMENT = "displacement.safetensors"
ENSEMBLE = "ensemble.json"
PROTOTYPES = "prototypes.json"
NETWORKS = (SEGMENTER, DISPLACEMENT, PROTONET)


def bundle_file(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        raise ProstateQCError(f"The model bundle {folder} has no {name}.")
    return folder / name


def checksum(folder: Path, name: str) -> str:
    return hashlib.sha256(bundle_file(folder, name).read_bytes()).hexdigest()


def bundle_version(folder: Path) -> str:
    """Follows from the weights themselves, so that a retrained network cannot pass for the old one."""
    return hashlib.sha256("".join(checksum(folder, name) for name in NETWORKS).encode()).hexdigest()[:12]
