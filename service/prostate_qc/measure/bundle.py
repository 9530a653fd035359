"""The folder of trained models: which file serves, whether it is intact, and its version. No torch."""

import hashlib
from pathlib import Path

from safetensors import SafetensorError, safe_open

from prostate_qc.errors import ProstateQCError

DEFAULT_BUNDLE = Path(__file__).parents[1] / "bundle"
SEGMENTER = "segmenter.safetensors"
DISPLACEMENT = "displacement.safetensors"
PROTONET = "protonet.safetensors"
T2 = "t2.safetensors"
ENSEMBLE = "ensemble.json"
PROTOTYPES = "prototypes.json"
NETWORKS = (SEGMENTER, DISPLACEMENT, PROTONET, T2)
FILES = (*NETWORKS, ENSEMBLE, PROTOTYPES)

MANIFEST = "manifest.sha256"
# `train` of release 0.1.0 left the manifest as it found it, so one without this line may be stale.
MANIFEST_HEADING = "# Written by prostate-qc, which verifies these files when it loads them."
LOST_BLOCK = bytes(4096)  # a disk's block; trained weights never hold so many zeros in a row
VERSION_DIGITS = 12


def bundle_file(folder: Path, name: str) -> Path:
    """Give the verified path of one of a bundle's files, or of the built-in one's if the bundle lacks it."""
    checksum(folder, name)
    return _holder(folder, name) / name


def checksum(folder: Path, name: str) -> str:
    """Give the SHA-256 of the file that `bundle_file` gives. Raises `ProstateQCError` if it is damaged."""
    holder = _holder(folder, name)
    found, listed = _sha256(holder / name), _listed(holder).get(name)
    is_intact = found == listed if listed else _looks_whole(holder / name)
    if not is_intact:
        hint = f" If you replaced it on purpose, delete its line from {MANIFEST}." if listed else ""
        raise ProstateQCError(
            f"In the model bundle {holder}, {name} is damaged: restore or retrain it.{hint}"
        )
    if _listed(folder).get(name, found) != found:
        raise ProstateQCError(
            f"The model bundle {folder} has lost {name}: restore it, or delete its line from {MANIFEST} "
            "to use the built-in one."
        )
    return found


def bundle_version(folder: Path) -> str:
    """Verify a bundle, and name it by its weights, so that a retrained network cannot pass for the old one.

    What it borrows follows a plus sign, as in `3f2a9c01b7de+built-in.t2`.
    """
    checksums = {name: checksum(folder, name) for name in FILES}
    digest = hashlib.sha256("".join(checksums[name] for name in NETWORKS).encode()).hexdigest()
    borrowed = "".join(f".{Path(name).stem}" for name in FILES if _holder(folder, name) != folder)
    return digest[:VERSION_DIGITS] + (borrowed and f"+built-in{borrowed}")


def embedder_version(folder: Path) -> str:
    """Name the prototypical network. Embeddings and prototypes are comparable only within one version."""
    return checksum(folder, PROTONET)[:VERSION_DIGITS]


def write_manifest(folder: Path, *written: str) -> None:
    """Record the checksums of the files just `written` into a bundle, and of any that has none yet.

    The other files keep theirs, so that training one model never vouches for damage to another.
    """
    kept = {name: digest for name, digest in _listed(folder).items() if name not in written}
    fresh = {name: _sha256(folder / name) for name in FILES if (folder / name).is_file()}
    lines = [f"{digest}  {name}" for name, digest in sorted((fresh | kept).items())]
    draft = folder / f"{MANIFEST}.part"
    draft.write_text("\n".join([MANIFEST_HEADING, *lines, ""]))
    draft.replace(folder / MANIFEST)


def _holder(folder: Path, name: str) -> Path:
    if not any((folder / each).is_file() for each in FILES):
        raise ProstateQCError(f"The folder {folder} is no model bundle: it has none of {', '.join(FILES)}.")
    for candidate in (folder, DEFAULT_BUNDLE):
        if (candidate / name).is_file():
            return candidate
    raise ProstateQCError(f"The built-in model bundle has no {name}: install prostate-qc again.")


def _listed(folder: Path) -> dict[str, str]:
    """Read the checksums that can be relied on, by file name."""
    path = folder / MANIFEST
    lines = path.read_text(errors="replace").splitlines() if path.is_file() else []
    if MANIFEST_HEADING not in lines:
        return {}
    return {words[1]: words[0] for line in lines if len(words := line.split()) == 2}


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _looks_whole(path: Path) -> bool:
    """Tell whether a file that has no checksum is free of the damage that shows without one."""
    if path.name in NETWORKS:
        try:
            safe_open(path, "numpy")
        except SafetensorError:
            return False
    return LOST_BLOCK not in path.read_bytes()
