"""Files on disk: one flat folder per study, with the received objects and what was made from them.

Every name is a digest or a fixed word, so nothing that a sender wrote becomes part of a path.
"""

import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar
from uuid import uuid4

from prostate_qc.dicom.header import digest
from prostate_qc.errors import ProstateQCError

if TYPE_CHECKING:
    from prostate_qc.imaging.maps import Maps
    from prostate_qc.imaging.pair import Pair
    from prostate_qc.imaging.volume import Volume
    from prostate_qc.store.tables import AnyAssessment, Assessment

T = TypeVar("T")


class Draft:
    """A file without a name yet. On leaving its `with` block it is deleted, unless it was placed."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"{uuid4().hex}.partial"
        self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_SYNC, 0o600)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)
        self._path.unlink(missing_ok=True)

    def write(self, data: bytes) -> None:
        """Returns when the bytes are on the disk. Being one system call, it lets other threads run."""
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]

    def place(self, path: Path) -> None:
        self._path.replace(path)
        _sync(path.parent)


def write_durably(path: Path, data: bytes) -> None:
    """After this the file survives a power cut; until then it is absent or as it was."""
    with Draft(path.parent) as draft:
        draft.write(data)
        draft.place(path)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def gland_name(fingerprint: str, model_version: str) -> str:
    return f"{fingerprint}.{digest(model_version)}.gland"


def grad_cam_name(assessment_id: str, prototype_set: str) -> str:
    return f"{assessment_id}.{digest(prototype_set)}.cam"


class Files:
    """The readers import the imaging libraries when called, so that the listener can do without them."""

    def __init__(self, data_dir: Path) -> None:
        self.root = data_dir.resolve() / "studies"
        self.incoming = self.root.with_name("incoming")
        try:
            data_dir.mkdir(0o700, parents=True, exist_ok=True)
            self.root.mkdir(0o700, exist_ok=True)
            self.incoming.mkdir(0o700, exist_ok=True)
        except OSError as error:
            raise ProstateQCError(f"Wrong setting data_dir (PQC_DATA_DIR): {error}.") from error

    def folder(self, study_key: str) -> Path:
        return self.root.joinpath(study_key[:2], study_key)

    def make_folder(self, study_key: str) -> Path:
        """Only arriving objects make a folder, so a job that outlives an erasure can leave nothing behind."""
        folder = self.folder(study_key)
        if not folder.is_dir():
            for level in (folder.parent, folder):
                level.mkdir(0o700, exist_ok=True)
                _sync(level.parent)
        return folder

    def free_mb(self) -> float:
        return shutil.disk_usage(self.root).free / 2**20

    def pair(self, assessment: "Assessment") -> "Pair | None":
        try:
            return read_pair(self.folder(assessment.study.key), assessment.id, assessment.t2_fingerprint)
        except FileNotFoundError:
            return None

    def t2(self, assessment: "AnyAssessment") -> "Volume | None":
        """Read the prepared T2 that was assessed, or that a DWI was measured against."""
        return self._read(assessment, f"{assessment.t2_fingerprint}.t2", volume_from_bytes)

    def gland(self, assessment: "AnyAssessment") -> "Volume | None":
        """Read the gland's outline on that T2."""
        version = (assessment.verdict and assessment.verdict.model_version) or ""
        return self._read(assessment, gland_name(assessment.t2_fingerprint, version), volume_from_bytes)

    def maps(self, assessment: "Assessment") -> "Maps | None":
        from prostate_qc.imaging.maps import Maps

        return self._read(assessment, f"{assessment.id}.maps", Maps.from_bytes)

    def grad_cam(self, assessment: "Assessment", prototype_set: str) -> "Volume | None":
        return self._read(assessment, grad_cam_name(assessment.id, prototype_set), volume_from_bytes)

    def _read(self, assessment: "AnyAssessment", name: str, decode: Callable[[bytes], T]) -> T | None:
        try:
            return decode((self.folder(assessment.study.key) / name).read_bytes())
        except FileNotFoundError:
            return None


def write_pair(folder: Path, assessment_id: str, pair: "Pair") -> None:
    """Without the voxels of its T2, which are on disk already and would be the larger part."""
    lean = replace(pair, t2=replace(pair.t2, voxels=pair.t2.voxels[:0]))
    write_durably(folder / f"{assessment_id}.pair", lean.to_bytes())


def read_pair(folder: Path, assessment_id: str, t2_fingerprint: str) -> "Pair":
    from prostate_qc.imaging.pair import Pair

    lean = Pair.from_bytes((folder / f"{assessment_id}.pair").read_bytes())
    return replace(lean, t2=read_t2(folder, t2_fingerprint))


def write_t2(folder: Path, fingerprint: str, sent: "Volume", prepared: "Volume") -> None:
    """Keep a T2 as it was prepared, and on its own pixels too where those differ."""
    if sent.voxels.shape != prepared.voxels.shape:
        write_durably(folder / f"{fingerprint}.sent", volume_to_bytes(sent))
    write_durably(folder / f"{fingerprint}.t2", volume_to_bytes(prepared))


def read_t2(folder: Path, fingerprint: str) -> "Volume":
    return volume_from_bytes((folder / f"{fingerprint}.t2").read_bytes())


def read_sent_t2(folder: Path, fingerprint: str) -> "Volume | None":
    """Read a T2 on its own pixels. None if they are those that `read_t2` gives."""
    path = folder / f"{fingerprint}.sent"
    return volume_from_bytes(path.read_bytes()) if path.exists() else None


def volume_to_bytes(volume: "Volume") -> bytes:
    from prostate_qc.imaging.archive import pack

    return pack({"volume": volume})


def volume_from_bytes(data: bytes) -> "Volume":
    from prostate_qc.imaging.archive import unpack

    return unpack(data)[0]["volume"]
