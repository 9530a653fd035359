"""What is written for one attempt: its pictures, masks and field, and on request its images for 3D Slicer."""

import re
import struct
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from isal import igzip

from prostate_qc.archive.layout import OVERLAY, T2_OVERLAY, clear_attempt
from prostate_qc.assess.examiner import Examination
from prostate_qc.imaging.diffusion import ADC
from prostate_qc.imaging.gallery import Gallery
from prostate_qc.imaging.pictures import overlay_png, t2_overlay_png
from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.plan.numbering import console_numbers
from prostate_qc.plan.scans import Attempt
from prostate_qc.results import Recommendation

FOR_RESEARCH = "Research use only. Not for diagnosis."
UNWARPED = "Unwarped by an estimated field. Research use only. Not for diagnosis."
STRETCH_RANGE = (0.25, 3)  # as in the measurement; beyond it the signal cannot be put back
FIELD_STEP_MM = 1 / 128  # far below the measurement's error; a field so rounded packs to a quarter

_HEADER_BYTES, _SIZES_AT, _DESCRIPTION_AT = 352, 42, 148  # of NIfTI-1


def write_attempt(
    folder: Path,
    examination: Examination,
    t2_grid: Grid,
    attempt: Attempt | None = None,
    *,
    nifti: bool = False,
) -> None:
    """Write as much as was made of an attempt, in place of an earlier run's files. None names a patient."""
    clear_attempt(folder)
    t2, pair, maps = examination.t2, examination.pair, examination.maps
    if pair is None:
        return
    folder.mkdir(parents=True, exist_ok=True)
    numbering = console_numbers(attempt) if attempt else None
    (folder / OVERLAY).write_bytes(overlay_png(pair, maps, examination.verdict, numbering=numbering))
    if t2.verdict.recommendation is not Recommendation.ACCEPT:
        (folder / T2_OVERLAY).write_bytes(t2_overlay_png(pair.t2, t2.gland, t2.verdict, numbering=numbering))
    if maps:
        for name, gland in {"t2_gland": maps.t2_gland, "dwi_gland": maps.dwi_gland}.items():
            inside, margins = _within(gland, t2_grid, extend=False)
            _write(folder / name, np.pad((inside > 0.5).astype(np.uint8), margins), t2_grid)
        _write(folder / "displacement", _field_on(maps.displacement, t2_grid), t2_grid)
    if nifti:
        _write_images(folder, t2.sent or pair.t2, Gallery.of_pair(pair, maps, examination.verdict))


def unwarped(image: Volume, field: Volume, *, conserving: bool) -> Volume:
    """Move an image back to where the T2 shows its tissue, on its own pixels.

    Signal is `conserving`: where it was piled up it is thinned out again. An ADC is not.
    """
    grid = image.grid
    shift_mm = np.moveaxis(_field_on(field, grid), 0, -1)
    transform = sitk.DisplacementFieldTransform(Volume(shift_mm.astype(np.float64), grid.affine).to_itk())
    voxels = sitk.GetArrayFromImage(sitk.Resample(image.to_itk(), transform))
    if conserving:
        along = shift_mm @ grid.axes / grid.spacing_mm
        (x_by_y, x_by_x), (y_by_y, y_by_x) = (np.gradient(along[..., axis], axis=(1, 2)) for axis in (0, 1))
        voxels *= np.clip((1 + x_by_x) * (1 + y_by_y) - x_by_y * y_by_x, *STRETCH_RANGE)
    return Volume(voxels, grid.affine)


def _write_images(folder: Path, t2: Volume, gallery: Gallery) -> None:
    _write(folder / "t2", t2.voxels, t2.grid)
    images = {_file_name(name): image.volume for name, image in gallery.sent.items() if name != ADC}
    if gallery.adc:
        images["adc" if ADC in gallery.sent else "adc_fitted"] = gallery.adc.volume
    for name, image in images.items():
        _write(folder / name, image.voxels, image.grid)
        if gallery.maps:
            moved = unwarped(image, gallery.maps.displacement, conserving=name.startswith("dwi"))
            _write(folder / f"{name}_unwarped_for_research", moved.voxels, image.grid, UNWARPED)


def _file_name(image_name: str) -> str:
    """Make `dwi_calculated_b1400` of `calculated b=1400`, and `dwi` of an image whose b-value is unknown."""
    found = re.fullmatch(r"(calculated )?b=(.*)", image_name)
    return f"dwi_{'calculated_' * bool(found[1])}b{found[2]}" if found else "dwi"


def _field_on(field: Volume, grid: Grid) -> np.ndarray:
    """Give the field on a grid, as (3, z, y, x). Beyond its box it keeps its edge values."""
    inside, margins = _within(field, grid, extend=True)
    rounded = np.rint(inside / FIELD_STEP_MM) * FIELD_STEP_MM
    return np.pad(np.ascontiguousarray(np.moveaxis(rounded, -1, 0)), [(0, 0), *margins], "edge")


def _within(volume: Volume, grid: Grid, *, extend: bool) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Resample a small box onto the part of a grid that it covers, and count the voxels left on each side."""
    ends = [(-1, count) for count in volume.grid.shape[::-1]]
    corners = grid.to_index(volume.grid.to_patient(np.stack(np.meshgrid(*ends), -1).reshape(-1, 3)))
    last = np.array(grid.shape[::-1]) - 1
    low = np.clip(np.floor(corners.min(axis=0)), 0, last).astype(int)
    high = np.clip(np.ceil(corners.max(axis=0)), low, last).astype(int)
    affine = grid.affine.copy()
    affine[:3, 3] = grid.to_patient(low.astype(float))
    width, height, depth = (high - low + 1).tolist()
    inside = volume.resampled(Grid((depth, height, width), affine), extend=extend)
    return inside.voxels, list(zip(low.tolist(), (last - high).tolist(), strict=True))[::-1]


def _write(stem: Path, voxels: np.ndarray, grid: Grid, description: str = FOR_RESEARCH) -> None:
    """Write (z, y, x) or (3, z, y, x) as NIfTI. ITK is slow at it, so it makes only the header."""
    path = stem.with_name(f"{stem.name}.nii")
    sample = np.zeros((2, 2, 2, *voxels.shape[:-3]), voxels.dtype)
    path.write_bytes(bytes(_HEADER_BYTES))  # ITK does not say why it cannot write
    sitk.WriteImage(Volume(sample, grid.affine).to_itk(), path)
    header = bytearray(path.read_bytes()[:_HEADER_BYTES])
    path.unlink()
    struct.pack_into("3h", header, _SIZES_AT, *grid.shape[::-1])
    struct.pack_into("80s", header, _DESCRIPTION_AT, description.encode())
    with igzip.IGzipFile(path.with_name(f"{path.name}.gz"), "wb", compresslevel=1, mtime=0) as file:
        file.write(header)
        file.write(np.ascontiguousarray(voxels).data.cast("B"))
