"""Assessing a T2 and a DWI that come as volumes, in files or in memory."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import SimpleITK as sitk

from prostate_qc.archive.attempt_files import write_attempt
from prostate_qc.archive.layout import Outputs
from prostate_qc.assess.examiner import Examiner
from prostate_qc.assess.loose_volumes import Origin, loose_document
from prostate_qc.errors import ProstateQCError
from prostate_qc.imaging.diffusion import Diffusion, diffusion_of
from prostate_qc.imaging.files import read_diffusion, read_volume
from prostate_qc.imaging.volume import Volume
from prostate_qc.results import PhaseAxis, StudyDocument
from prostate_qc.settings import Settings

Image = sitk.Image | str | os.PathLike[str]


def assess_loose(
    t2: Image,
    dwi: Image | Mapping[float | str, Image],
    settings: Settings,
    outputs: Outputs | None,
    *,
    contrast: str | None = None,
    phase_axis: str | None = None,
) -> StudyDocument:
    """Judge both, and write the attempt's folder. `dwi` may give an image for each contrast."""
    if phase_axis not in (None, *PhaseAxis):
        raise ProstateQCError(f"The phase axis is 'row' or 'col', not {phase_axis!r}.")
    axis = PhaseAxis(phase_axis) if phase_axis else None
    t2_volume, images = _volume(t2), _diffusion(dwi, contrast, axis)
    examination = _examiner(settings.model_dump_json(include={"bundle", "device", "limits"})).volumes(
        t2_volume, images
    )
    origins = _origin(t2, [t2_volume]), _origin(dwi, list(images.named().values()))
    document = loose_document(examination, *origins, list(images.acquired), axis)
    if outputs:
        folder = outputs.folder / document.assessments[0].dwi_series_uid
        write_attempt(folder, examination, t2_volume.grid, nifti=outputs.nifti)
    return document


@lru_cache(1)
def _examiner(settings_json: str) -> Examiner:
    """Keep the models loaded for a script that assesses one pair after another."""
    return Examiner(Settings.model_validate_json(settings_json))


def _volume(image: Image) -> Volume:
    if isinstance(image, str | os.PathLike):
        return read_volume(Path(image))
    if not isinstance(image, sitk.Image):
        raise ProstateQCError(f"An image is a SimpleITK image or a file's path, not {type(image).__name__}.")
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise ProstateQCError(
            "An image has three dimensions and one value a voxel. Give one for each b-value."
        )
    return Volume.from_itk(image)


def _diffusion(
    dwi: Image | Mapping[float | str, Image], contrast: str | None, axis: PhaseAxis | None
) -> Diffusion:
    if isinstance(dwi, str | os.PathLike):
        return read_diffusion(Path(dwi), contrast, axis)
    if not isinstance(dwi, Mapping):
        return diffusion_of([_volume(dwi)], contrast, axis)
    scans = [diffusion_of([_volume(image)], str(key), axis) for key, image in dwi.items()]
    if not scans:
        raise ProstateQCError("The DWI has no image.")
    acquired = {b_value: volume for scan in scans for b_value, volume in scan.acquired.items()}
    adc = next((scan.adc for scan in scans if scan.adc), None)
    return replace(scans[0], acquired=dict(sorted(acquired.items())), adc=adc)


def _origin(given: object, volumes: list[Volume]) -> Origin:
    if isinstance(given, str | os.PathLike):
        return Origin(Path(given).name, Path(given).resolve().as_uri(), volumes[0].grid)
    content = hashlib.sha256(b"".join(volume.voxels.tobytes() for volume in volumes))
    return Origin("", content.hexdigest(), volumes[0].grid)
