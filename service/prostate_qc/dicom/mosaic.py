"""Sheets of tiled slices: Siemens' MOSAIC and UIH's VFRAME."""

import math
import re
from dataclasses import dataclass

import numpy as np

from prostate_qc.dicom.elements import Elements, Private
from prostate_qc.dicom.header import Orientation, Pixels
from prostate_qc.dicom.limits import MAX_SLICES
from prostate_qc.dicom.pixels import stored_frames
from prostate_qc.dicom.vendors import SIEMENS_CSA_IMAGE, csa_numbers, image_type
from prostate_qc.errors import UnusableImage

SIEMENS_TILES = Private(0x0019, "SIEMENS MR HEADER", 0x0A, "US")
SIEMENS_CSA_SERIES = Private(0x0029, "SIEMENS CSA HEADER", 0x20, "OB")
UIH_TILES = Private(0x0065, "Image Private Header", 0x51, "SQ")


@dataclass(frozen=True)
class Tiles:
    """The size of one tile, and the position of each, row by row."""

    rows: int
    columns: int
    positions_mm: list[tuple[float, ...]]


def is_tiled(image: Elements) -> bool:
    """Tell whether an image is a sheet of several slices."""
    return bool(image_type(image) & {"MOSAIC", "VFRAME"})


def tiles(
    image: Elements, pixels: Pixels, orientation: Orientation, pixel_mm: tuple[float, float], data: bytes
) -> Tiles:
    """Work out the size and position of the slices on a sheet."""
    if listed := image.items(UIH_TILES):
        across = _across(len(listed), pixels)
        positions = [item.numbers("ImagePositionPatient") for item in listed]
        return Tiles(pixels.rows // math.ceil(len(listed) / across), pixels.columns // across, positions)

    count = _stated_count(image) or _counted(image, pixels, data)
    across = _across(count, pixels)
    rows, columns = pixels.rows // across, pixels.columns // across
    sheet = image.numbers("ImagePositionPatient")
    spacing_mm = image.number("SpacingBetweenSlices") or image.number("SliceThickness")
    if len(sheet) != 3 or not spacing_mm:
        raise _unreadable()
    # The stated position is the corner of an image as large as the sheet, centred on the first slice.
    x, y = np.reshape(orientation, (2, 3))
    first = (
        sheet + (x * pixel_mm[0] * (pixels.columns - columns) + y * pixel_mm[1] * (pixels.rows - rows)) / 2
    )
    normal = np.cross(x, y)
    stated = csa_numbers(image.data(SIEMENS_CSA_IMAGE), "SliceNormalVector")
    step = normal * abs(spacing_mm) * (-1 if len(stated) == 3 and normal @ stated < 0 else 1)
    return Tiles(rows, columns, [tuple((first + index * step).tolist()) for index in range(count)])


def _across(count: int, pixels: Pixels) -> int:
    if not 0 < count <= MAX_SLICES or pixels.count != 1:
        raise _unreadable()
    across = math.ceil(math.sqrt(count))
    if pixels.columns % across or pixels.rows < across:
        raise _unreadable()
    return across


def _stated_count(image: Elements) -> int | None:
    in_csa = csa_numbers(image.data(SIEMENS_CSA_IMAGE), "NumberOfImagesInMosaic")
    in_protocol = re.findall(rb"sSliceArray\.lSize\s*=\s*(\d{1,5})", image.data(SIEMENS_CSA_SERIES))
    return image.integer(SIEMENS_TILES) or next(map(int, [*in_csa, *in_protocol]), None)


def _counted(image: Elements, pixels: Pixels, data: bytes) -> int:
    """For a de-identified sheet: the acquired matrix gives the tile's size, and unused tiles are blank."""
    matrix = image.numbers("AcquisitionMatrix")
    if len(matrix) != 4 or max(matrix[:2]) < 1:
        raise _unreadable()
    sheet = next(stored_frames(data, pixels, [0]))
    for interpolation in (1, 2):
        across = int((pixels.columns if matrix[0] else pixels.rows) // (max(matrix[:2]) * interpolation))
        if across and not pixels.rows % across and not pixels.columns % across:
            used = sheet.reshape(across, pixels.rows // across, across, -1).any(axis=(1, 3))
            count = int(np.flatnonzero(used).max(initial=-1)) + 1
            if math.ceil(math.sqrt(count)) == across:
                return count
    raise _unreadable()


def _unreadable() -> UnusableImage:
    return UnusableImage("unreadable_mosaic", "A mosaic does not say how its slices are laid out.")
