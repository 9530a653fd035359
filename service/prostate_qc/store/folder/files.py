"""The data folder: one flat folder per study, with the received objects and what was made from them.

Every name is a digest or a fixed word, so nothing that a sender wrote becomes part of a path.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from prostate_qc.errors import ProstateQCError
from prostate_qc.store.folder.cache import Cache
from prostate_qc.store.folder.disk import LostFile, sync

if TYPE_CHECKING:
    from prostate_qc.imaging.maps import Maps
    from prostate_qc.imaging.pair import Pair
    from prostate_qc.imaging.volume import Volume
    from prostate_qc.store.tables import AnyAssessment, Assessment

T = TypeVar("T")


class Files:
    """The readers give None for what is not there. If it should be, they leave word in `lost`."""

    def __init__(self, data_dir: Path) -> None:
        self.root = data_dir.resolve() / "studies"
        self.incoming = self.root.with_name("incoming")
        self.lost = self.root.with_name("lost")
        try:
            data_dir.mkdir(0o700, parents=True, exist_ok=True)
            self.root.mkdir(0o700, exist_ok=True)
            self.incoming.mkdir(0o700, exist_ok=True)
        except OSError as error:
            raise ProstateQCError(f"Wrong setting data_dir (PQC_DATA_DIR): {error}.") from error

    def folder(self, study_key: str) -> Path:
        return self.root.joinpath(study_key[:2], study_key)

    def make_folder(self, study_key: str) -> Path:
        """Make a study's folder. Only arriving objects do, so no job can outlive an erasure in one."""
        folder = self.folder(study_key)
        if not folder.is_dir():
            for level in (folder.parent, folder):
                level.mkdir(0o700, exist_ok=True)
                sync(level.parent)
        return folder

    def free_mb(self) -> float:
        return shutil.disk_usage(self.root).free / 2**20

    def t2(self, assessment: "AnyAssessment") -> "Volume | None":
        """Read the prepared T2 that was assessed, or that a DWI was measured against."""
        return self._cached(assessment, lambda cache: cache.t2(assessment.t2_fingerprint))

    def gland(self, assessment: "AnyAssessment") -> "Volume | None":
        """Read the gland's outline on that T2."""
        version = (assessment.verdict and assessment.verdict.model_version) or ""
        return self._cached(assessment, lambda cache: cache.gland(assessment.t2_fingerprint, version))

    def pair(self, assessment: "Assessment") -> "Pair | None":
        return self._cached(assessment, lambda cache: cache.pair(assessment.id, assessment.t2_fingerprint))

    def maps(self, assessment: "Assessment") -> "Maps | None":
        return self._cached(assessment, lambda cache: cache.maps(assessment.id))

    def grad_cam(self, assessment: "Assessment", prototype_set: str) -> "Volume | None":
        """Read a heat map. There is none until someone has asked for it."""
        with suppress(LostFile):
            return Cache(self.folder(assessment.study.key)).grad_cam(assessment.id, prototype_set)
        return None

    def _cached(self, assessment: "AnyAssessment", read: Callable[[Cache], T]) -> T | None:
        try:
            return read(Cache(self.folder(assessment.study.key)))
        except LostFile:
            was_measured = assessment.verdict and assessment.verdict.model_version
            if was_measured and assessment.study.has_pixels and not assessment.superseded_at:
                with suppress(OSError):  # a file, since the caller may be holding the database
                    self.lost.mkdir(0o700, exist_ok=True)
                    (self.lost / assessment.id).touch(0o600)
            return None
