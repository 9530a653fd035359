"""`prostate-qc segment`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from prostate_qc.cli.reading import read
from prostate_qc.cli.serve import Config
from prostate_qc.errors import ProstateQCError

if TYPE_CHECKING:
    from prostate_qc.imaging.volume import Grid, Volume


def segment(
    image: Annotated[
        Path, typer.Argument(help="A NIfTI, MHA or NRRD volume, or the folder of one DICOM series.")
    ],
    mask: Annotated[Path, typer.Argument(help="The file to write, such as gland.nii.gz.")],
    config: Config = None,
) -> None:
    """Outline the whole gland on one T2 or diffusion volume."""
    from prostate_qc.assess.examiner import Examiner
    from prostate_qc.imaging.files import write_mask
    from prostate_qc.imaging.pair import prepare_t2
    from prostate_qc.settings import load_settings

    if mask.exists() and image.exists() and mask.samefile(image):
        raise ProstateQCError("The mask would overwrite the image.")
    examiner = Examiner(load_settings(config))
    volume, grid = _read(image)
    gland = examiner.models.find_gland(prepare_t2(volume))
    mask.parent.mkdir(parents=True, exist_ok=True)
    write_mask(gland, grid, mask)
    typer.echo(f"{mask}: {(gland.voxels > 0.5).sum() * gland.grid.voxel_ml:.0f} ml")


def _read(image: Path) -> tuple["Volume", "Grid"]:
    """Of a diffusion series, the lowest b-value."""
    if not image.is_dir():
        from prostate_qc.imaging.files import read_volume

        volume = read_volume(image)
        return volume, volume.grid

    from prostate_qc.dicom.load import load_volume
    from prostate_qc.dicom.series import read_series

    folder = read(image)
    found = [series for headers in folder.studies for series in read_series(headers) if series.stacks]
    if len(found) != 1:
        raise ProstateQCError(f"{image} holds {len(found)} MR series; give the folder of one.")
    return load_volume(found[0].stack, folder.read), found[0].stack.grid
