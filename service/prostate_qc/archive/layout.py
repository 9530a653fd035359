"""Where `assess` writes, and under which names. Nothing else in its folder is ever changed or deleted."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from prostate_qc.errors import ProstateQCError

TABLE_CSV, TABLE_WORKBOOK, REPORT = "exams.csv", "exams.xlsx", "index.html"
LEDGER, SCRATCH = ".resume.sqlite", ".unfinished"
OVERLAY, T2_OVERLAY = "overlay.png", "t2_overlay.png"

_OF_AN_ATTEMPT = re.compile(
    r"(t2_)?overlay\.png|(t2_gland|dwi_gland|displacement)\.nii\.gz"
    r"|(t2|adc(_fitted)?|dwi(_(calculated_)?b[\d.]+)?)(_unwarped_for_research)?\.nii\.gz"
)


@dataclass(frozen=True)
class Outputs:
    """`nifti` adds each attempt's images. With a `key_file` all is de-identified, and that gets the key."""

    folder: Path
    nifti: bool = False
    key_file: Path | None = None

    @classmethod
    def asked_for(
        cls,
        folder: Path | None,
        *,
        nifti: bool = False,
        deidentify: bool = False,
        key_file: Path | None = None,
    ) -> Self | None:
        """Check a user's wishes. Unless they name a key file, it lies beside the folder."""
        deidentify |= key_file is not None
        if folder is None:
            if nifti or deidentify:
                raise ProstateQCError("NIfTI files and de-identified results need a folder to go to (--out).")
            return None
        if folder.exists() and not folder.is_dir():
            raise ProstateQCError(f"--out takes a folder, and {folder} is a file.")
        if deidentify:
            key_file = key_file or Path(f"{folder.resolve()}-key.csv")
            if key_file.resolve().is_relative_to(folder.resolve()):
                raise ProstateQCError(f"The key must lie outside {folder}, or it would be passed on with it.")
        return cls(folder, nifti, key_file)

    @property
    def scratch(self) -> Path:
        """Where files lie until they are whole."""
        return self.folder.resolve() / SCRATCH

    def own_paths(self) -> Callable[[str], bool]:
        """Make the test for the paths that we write, since those may lie within the source."""
        inside, key_file = f"{self.folder.resolve()}/", self.key_file and str(self.key_file.resolve())
        return lambda path: path == key_file or (path.startswith(inside) and _is_ours(Path(path).name))


def clear_attempt(folder: Path) -> None:
    """Delete our files in an attempt's folder, and the folder if that leaves it empty."""
    if not folder.is_dir():
        return
    for path in list(folder.iterdir()):
        if _OF_AN_ATTEMPT.fullmatch(path.name):
            path.unlink()
    if not any(folder.iterdir()):
        folder.rmdir()


def _is_ours(name: str) -> bool:
    is_of_the_run = name in (TABLE_CSV, TABLE_WORKBOOK, REPORT, SCRATCH) or name.startswith(LEDGER)
    return is_of_the_run or bool(_OF_AN_ATTEMPT.fullmatch(name))
