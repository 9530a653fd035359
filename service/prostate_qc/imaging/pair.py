"""Preprocessing: a T2 and a diffusion attempt brought onto the T2's axes, at a bounded size."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy import ndimage

from prostate_qc.errors import UnusableImage
from prostate_qc.imaging.archive import pack, unpack
from prostate_qc.imaging.diffusion import ADC, HIGH_B, LOW_B, Diffusion
from prostate_qc.imaging.orientation import upright
from prostate_qc.imaging.volume import Array, Grid, Volume
from prostate_qc.results import PhaseDirection

MAX_EXTENT_MM = np.array([400.0, 400.0, 300.0])
FINEST_T2_MM = np.array([0.5, 0.5, 2.0])
DWI_PIXEL_MM = 1.0
DWI_MARGIN_MM = 12.0  # beyond the T2's stack, for a patient who moved
FOREIGN_FRAME_OFFSET_MM = 25.0
_SENT = "sent "


@dataclass(frozen=True)
class Pair:
    """A T2 and its DWI on the same axes, which point to the patient's left, back and head.

    `low` is the image that distortion is measured on, described by `images_used`. `high` is the acquired
    or calculated image at `high_b`. `covered` is 1 where the DWI was acquired; those three share a grid.
    `low_b` is None for an ADC map or an image of unknown b-value.
    `dwi_axes` holds the DWI's own left-right and front-back directions as columns. Pile-up and thinning do
    not show in an ADC map: see `is_adc`. `sent` holds every image of the scan on its own pixels, upright and
    in the T2's coordinates; it is empty in a pair that release 0.1.0 stored.
    """

    t2: Volume
    low: Volume
    high: Volume
    covered: Volume
    images_used: str
    is_adc: bool
    low_b: float | None
    high_b: float
    dwi_axes: Array
    same_frame: bool
    sent: Diffusion

    def to_bytes(self) -> bytes:
        volumes = {name: value for name, value in vars(self).items() if isinstance(value, Volume)}
        facts = {name: value for name, value in vars(self).items() if name not in {*volumes, "sent"}}
        facts.update(dwi_axes=self.dwi_axes.tolist(), phase_direction=self.sent.phase_direction)
        return pack(volumes | {_SENT + name: volume for name, volume in self.sent.named().items()}, **facts)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        volumes, facts = unpack(data)
        sent = {name.removeprefix(_SENT): each for name, each in volumes.items() if name.startswith(_SENT)}
        direction = facts.get("phase_direction")
        facts.update(volumes, dwi_axes=np.array(facts["dwi_axes"]))
        facts.update(sent=Diffusion.from_named(sent, direction and PhaseDirection(direction)))
        return cls(**{each.name: facts[each.name] for each in fields(cls)})


def smoothed_for(volume: Volume, spacing_mm: Array) -> Volume:
    """Blur away the detail that a coarser grid would alias."""
    ratio = spacing_mm / volume.grid.spacing_mm
    sigma = np.where(ratio > 1.3, 0.35 * np.sqrt(np.maximum(ratio**2 - 1, 0)), 0)
    return Volume(ndimage.gaussian_filter(volume.voxels, sigma[::-1], truncate=2.5), volume.affine)


def prepare_t2(t2: Volume) -> Volume:
    """The volume upright, no finer than `FINEST_T2_MM` (within 10 %) and no larger than `MAX_EXTENT_MM`."""
    t2 = finite_upright(t2)
    grid = t2.grid
    too_fine = grid.spacing_mm < 0.9 * FINEST_T2_MM
    if not too_fine.any() and (grid.extent_mm <= MAX_EXTENT_MM).all():
        return t2
    spacing = np.where(too_fine, [0.5, 0.5, 3.0], grid.spacing_mm)
    return smoothed_for(t2, spacing).resampled(_covering(grid, grid.extent_mm, spacing), extend=True)


def prepare_pair(t2: Volume, dwi: Diffusion, *, same_frame: bool = True) -> Pair:
    """Align the DWI to the coordinates of `t2`, which comes from `prepare_t2`, and resample it."""
    # Coordinates from another frame of reference may mean nothing; both stacks were planned on the gland.
    offset = _lowest(dwi)[0].grid.centre_mm - t2.grid.centre_mm
    moved = np.eye(4)
    if not same_frame and np.linalg.norm(offset) > FOREIGN_FRAME_OFFSET_MM:
        moved[:3, 3] = -offset
    dwi = dwi.each(lambda volume: finite_upright(Volume(volume.voxels, moved @ volume.affine)))
    low, images_used = _lowest(dwi)
    high, high_b = highest(dwi, low)

    slice_mm = t2.grid.spacing_mm[2]
    margin = np.array([DWI_MARGIN_MM, DWI_MARGIN_MM, slice_mm * np.ceil(DWI_MARGIN_MM / slice_mm)])
    grid = _covering(
        t2.grid, t2.grid.extent_mm + 2 * margin, np.array([DWI_PIXEL_MM, DWI_PIXEL_MM, slice_mm])
    )

    def aligned(volume: Volume) -> Volume:
        return smoothed_for(volume, grid.spacing_mm).resampled(grid)

    return Pair(
        t2=t2,
        low=aligned(low),
        high=aligned(high),
        covered=aligned(Volume(np.ones_like(low.voxels), low.affine)),
        images_used=images_used,
        is_adc=low is dwi.adc,
        low_b=next((b for b, volume in (dwi.calculated | dwi.acquired).items() if volume is low), None),
        high_b=high_b,
        dwi_axes=low.grid.axes[:, :2],
        same_frame=same_frame,
        sent=dwi,
    )


def _covering(grid: Grid, extent_mm: Array, spacing_mm: Array) -> Grid:
    width, height, depth = np.maximum(np.rint(np.minimum(extent_mm, MAX_EXTENT_MM) / spacing_mm), 1)
    return Grid.around(grid.centre_mm, grid.axes, spacing_mm, (int(depth), int(height), int(width)))


def finite_upright(volume: Volume) -> Volume:
    """Turn the volume upright, with zero for any value that is no number."""
    return _finite(upright(volume))


def _finite(volume: Volume) -> Volume:
    return Volume(np.nan_to_num(volume.voxels.astype(np.float32), posinf=0, neginf=0), volume.affine)


def _lowest(dwi: Diffusion) -> tuple[Volume, str]:
    """Choose the image that shows the gland's anatomy best, and name it."""
    if not (images := dwi.named()):
        raise UnusableImage("no_dwi", "The attempt has no diffusion image.")
    is_map_better = (
        dwi.adc is not None and dwi.unlabelled is None and min(dwi.acquired, default=HIGH_B) > LOW_B
    )
    name = ADC if is_map_better else next(iter(images))
    return images[name], name


def highest(dwi: Diffusion, low: Volume) -> tuple[Volume, float]:
    """An acquired high-b image, else one calculated from the acquired b-values, else the nearest thing."""
    if dwi.acquired and max(dwi.acquired) >= HIGH_B:
        return dwi.acquired[max(dwi.acquired)], max(dwi.acquired)
    if len(dwi.acquired) > 1 and max(dwi.acquired) - min(dwi.acquired) >= 300:
        return _extrapolated(dwi.acquired), HIGH_B
    if others := dwi.acquired | dwi.calculated:
        return others[max(others)], max(others)
    return low, 0.0


def _extrapolated(acquired: dict[float, Volume]) -> Volume:
    """A mono-exponential fit per voxel, carried on from the highest acquired b-value to `HIGH_B`."""
    top = acquired[max(acquired)]
    b = np.array(list(acquired), np.float32)
    signal = np.stack([_finite(volume).resampled(top.grid).voxels for volume in acquired.values()])
    floor = max(1e-3 * float(signal.max()), 1e-12)
    weights = (b - b.mean()) / np.sum((b - b.mean()) ** 2)
    adc = np.clip(-np.tensordot(weights, np.log(np.maximum(signal, floor)), 1), 0, 4e-3)
    return Volume(top.voxels * np.exp(-adc * (HIGH_B - max(acquired))), top.affine)
