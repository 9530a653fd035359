"""Preprocessing: a T2 and a diffusion attempt brought onto the T2's axes, at a bounded size."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy import ndimage

from prostate_qc.errors import UnusableImage
from prostate_qc.imaging.adc import fitted_adc
from prostate_qc.imaging.archive import pack, unpack
from prostate_qc.imaging.contrast import Contrast, contrast_of
from prostate_qc.imaging.diffusion import ADC, HIGH_B, LEAST_B_RANGE, LOW_B, Diffusion
from prostate_qc.imaging.orientation import upright
from prostate_qc.imaging.volume import Array, Grid, Volume
from prostate_qc.results import PhaseDirection

MAX_EXTENT_MM = np.array([400.0, 400.0, 300.0])  # a whole pelvis
FINEST_T2_MM = np.array([0.5, 0.5, 2.0])  # enough for the pictures and the prototypical network
DWI_PIXEL_MM = 1.0  # finer than any console acquires
DWI_MARGIN_MM = 12.0  # beyond the T2's stack, for a patient who moved
FOREIGN_FRAME_OFFSET_MM = 25.0  # about a gland's radius: two stacks planned on it lie closer
ANTIALIASING = 0.35  # a Gaussian this many voxels wide damps as much as averaging over a little more than one
_SENT = "sent "


@dataclass(frozen=True)
class Pair:
    """A T2 and its DWI on the same axes, which point to the patient's left, back and head.

    `low` is the image that shows the anatomy best, and leads the measurement of distortion. `images_used`
    names it, and its `contrast` is None until `identified` has worked that out. `low_b` is None for an ADC
    map or an image of unknown b-value. `high` is the acquired or calculated image at `high_b`. `covered` is
    1 where the DWI was acquired; those three share a grid. `dwi_axes` holds the DWI's own left-right and
    front-back directions as columns. `sent` holds every image of the scan on its own pixels, upright and in
    the T2's coordinates; it is empty in a pair that release 0.1.0 stored.
    """

    t2: Volume
    low: Volume
    high: Volume
    covered: Volume
    images_used: str
    contrast: Contrast | None
    low_b: float | None
    high_b: float
    dwi_axes: Array
    same_frame: bool
    sent: Diffusion

    @property
    def is_adc(self) -> bool:
        return self.contrast is Contrast.ADC

    def identified(self, gland: Volume) -> Self:
        """Work out the contrast of a volume that came without one. `gland` is the outline on the T2."""
        if self.contrast:
            return self
        contrast, sent = contrast_of(self.low, self.t2, gland), self.sent
        if contrast is Contrast.ADC and len(sent.named()) == 1:
            sent = replace(sent, adc=sent.unlabelled, unlabelled=None)
        return replace(
            self, contrast=contrast, sent=sent, images_used=f"{self.images_used}, taken for {contrast}"
        )

    def images(self) -> Diffusion:
        """Give the images as they were sent, or as much of them as a pair of release 0.1.0 holds."""
        if self.sent.named():
            return self.sent
        slices, rows, columns = (
            ndimage.find_objects((self.covered.voxels > 0).astype(int), 1)[0] or [slice(0, 1)] * 3
        )
        affine = self.low.affine.copy()
        affine[:3, 3] = self.low.grid.to_patient(np.array([columns.start, rows.start, slices.start]))
        low = Volume(self.low.voxels[slices, rows, columns], affine)
        return Diffusion.from_named({self.images_used: low}, self.sent.phase_direction)

    def to_bytes(self) -> bytes:
        """Pack the pair for the cache."""
        volumes = {name: value for name, value in vars(self).items() if isinstance(value, Volume)}
        facts = {name: value for name, value in vars(self).items() if name not in {*volumes, "sent"}}
        facts.update(dwi_axes=self.dwi_axes.tolist(), phase_direction=self.sent.phase_direction)
        facts.update(is_one_acquisition=self.sent.is_one_acquisition)
        return pack(volumes | {_SENT + name: volume for name, volume in self.sent.named().items()}, **facts)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Unpack a pair, of this release or of 0.1.0."""
        volumes, facts = unpack(data)
        sent = {name.removeprefix(_SENT): each for name, each in volumes.items() if name.startswith(_SENT)}
        direction = facts.get("phase_direction")
        facts.update(volumes, dwi_axes=np.array(facts["dwi_axes"]))
        images = Diffusion.from_named(sent, direction and PhaseDirection(direction))
        facts.update(sent=replace(images, is_one_acquisition=facts.get("is_one_acquisition", True)))
        contrast = facts.get("contrast")
        facts.update(
            contrast=Contrast(contrast) if contrast else _stated(facts["images_used"], facts["low_b"])
        )
        return cls(**{each.name: facts[each.name] for each in fields(cls)})


def smoothed_for(volume: Volume, spacing_mm: Array) -> Volume:
    """Blur away the detail that a coarser grid would alias."""
    ratio = spacing_mm / volume.grid.spacing_mm
    sigma = np.where(ratio > 1.3, ANTIALIASING * np.sqrt(np.maximum(ratio**2 - 1, 0)), 0)
    return Volume(ndimage.gaussian_filter(volume.voxels, sigma[::-1], truncate=2.5), volume.affine)


def prepare_t2(t2: Volume) -> Volume:
    """Turn a T2 upright, no finer than `FINEST_T2_MM` (within 10 %) and no larger than `MAX_EXTENT_MM`."""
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
    low_b = next((b for b, volume in (dwi.calculated | dwi.acquired).items() if volume is low), None)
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
        contrast=_stated(images_used, low_b),
        low_b=low_b,
        high_b=high_b,
        dwi_axes=low.grid.axes[:, :2],
        same_frame=same_frame,
        sent=dwi,
    )


def _stated(name: str, b_value: float | None) -> Contrast | None:
    if b_value is None:
        return Contrast.ADC if name == ADC else None
    return Contrast.LOW_B if b_value <= LOW_B else Contrast.HIGH_B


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
    """Give an acquired high-b image, else one calculated from the acquired ones, else the nearest thing."""
    if dwi.acquired and max(dwi.acquired) >= HIGH_B:
        return dwi.acquired[max(dwi.acquired)], max(dwi.acquired)
    if len(dwi.acquired) > 1 and max(dwi.acquired) - min(dwi.acquired) >= LEAST_B_RANGE:
        return _extrapolated(dwi.acquired), HIGH_B
    if others := dwi.acquired | dwi.calculated:
        return others[max(others)], max(others)
    return low, 0.0


def _extrapolated(acquired: dict[float, Volume]) -> Volume:
    """Fit one exponential per voxel, and carry it on from the highest acquired b-value to `HIGH_B`."""
    top = acquired[max(acquired)]
    return Volume(top.voxels * np.exp(-fitted_adc(acquired).voxels * (HIGH_B - max(acquired))), top.affine)
