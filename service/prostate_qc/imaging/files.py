"""NIfTI, MHA and NRRD files."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from prostate_qc.errors import ProstateQCError
from prostate_qc.imaging.diffusion import Diffusion, brightest, diffusion_of
from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.results import PhaseAxis

MAX_VOXELS = 1 << 29  # 2 GB as float32


def read_volumes(path: Path) -> list[Volume]:
    """Read the volume in a 3D file, or each one of a 4D or multi-component file."""
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        if reader.GetDimension() not in (3, 4):
            raise ProstateQCError(f"{path} has {reader.GetDimension()} dimensions; a volume has 3 or 4.")
        if np.prod(reader.GetSize(), dtype=float) * reader.GetNumberOfComponents() > MAX_VOXELS:
            raise ProstateQCError(f"{path} has more than the limit of {MAX_VOXELS:,} voxels.")
        image = reader.Execute()
    except RuntimeError as error:
        raise ProstateQCError(f"{path} is not a readable NIfTI, MHA or NRRD volume.") from error
    if image.GetDimension() == 4:
        parts = [image[:, :, :, index] for index in range(image.GetSize()[3])]
    elif (count := image.GetNumberOfComponentsPerPixel()) > 1:
        parts = [sitk.VectorIndexSelectionCast(image, index) for index in range(count)]
    else:
        parts = [image]
    return [Volume.from_itk(part) for part in parts]


def read_volume(path: Path) -> Volume:
    """Read a file's volume; of several, the brightest."""
    return brightest(read_volumes(path))


def read_diffusion(path: Path, contrast: str | None, phase_axis: PhaseAxis | None) -> Diffusion:
    """Read a diffusion scan from a file. See `diffusion_of` for `contrast`."""
    return diffusion_of(read_volumes(path), contrast, phase_axis)


def write_mask(probability: Volume, grid: Grid, path: Path) -> None:
    """Write an outline as a binary mask on `grid`."""
    mask = probability.resampled(grid).voxels > 0.5
    _write(sitk.Cast(Volume(mask.astype(np.float32), grid.affine).to_itk(), sitk.sitkUInt8), path)


def _write(image: sitk.Image, path: Path) -> None:
    try:
        sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
    except RuntimeError as error:
        raise ProstateQCError(
            f"Cannot write {path}: use a .nii.gz, .mha or .nrrd name in a folder."
        ) from error
