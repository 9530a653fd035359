"""The functions that `import prostate_qc` offers. What is heavy is imported once the cores are shared out."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from prostate_qc.archive.layout import Outputs
from prostate_qc.archive.pool import Pool
from prostate_qc.cores import share_cores
from prostate_qc.results import StudyDocument
from prostate_qc.settings import load_settings

if TYPE_CHECKING:
    from prostate_qc.archive.volumes import Image

AnyPath = str | os.PathLike[str]


def assess_exams(
    source: AnyPath,
    *,
    out: AnyPath | None = None,
    nifti: bool = False,
    key_file: AnyPath | None = None,
    anyway: bool = False,
    scanner: str | None = None,
    workers: int | None = None,
    config: AnyPath | None = None,
) -> Iterator[StudyDocument]:
    """Assess every exam in a folder or a zip of DICOM files, and give the study documents one at a time.

    The options are those of `prostate-qc assess`; a `key_file` de-identifies. A skipped file is a warning.
    Raises `ProstateQCError`, at the first document, if there is no exam or a setting is wrong.
    """
    share_cores()
    with closing(Pool(workers)) as pool:
        from prostate_qc.archive.messages import Options
        from prostate_qc.archive.progress import Progress
        from prostate_qc.archive.run import assess_source

        yield from assess_source(
            Path(source),
            load_settings(_path(config)),
            Options(scanner=scanner, anyway=anyway),
            pool,
            Progress(say=lambda line: None, warn=warnings.warn, names_files=not key_file),
            Outputs.asked_for(_path(out), nifti=nifti, deidentify=bool(key_file), key_file=_path(key_file)),
        )


def assess_volumes(
    t2: "Image",
    dwi: "Image | Mapping[Any, Image]",
    *,
    phase_axis: Literal["row", "col"] | None = None,
    out: AnyPath | None = None,
    nifti: bool = False,
    config: AnyPath | None = None,
) -> StudyDocument:
    """Assess an axial T2 and a DWI, each a SimpleITK image or the path of a NIfTI, MHA or NRRD file.

    `dwi` is one image, or an image for each b-value (s/mm²) and under "adc" for the ADC map. All share the
    T2's patient coordinates. `phase_axis` is "row" for the DWI's first axis and "col" for its second.
    """
    share_cores()
    from prostate_qc.archive.volumes import assess_loose

    outputs = Outputs.asked_for(_path(out), nifti=nifti)
    return assess_loose(t2, dwi, load_settings(_path(config)), outputs, phase_axis=phase_axis)


def _path(given: AnyPath | None) -> Path | None:
    return None if given is None else Path(given)
