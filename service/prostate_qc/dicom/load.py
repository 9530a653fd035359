"""From planned stacks to volumes: decode, rescale, combine repeats and bridge holes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from prostate_qc.dicom.header import Vector, digest
from prostate_qc.dicom.limits import MAX_VOXELS
from prostate_qc.dicom.pixels import stored_frames
from prostate_qc.dicom.stack import Slice, Stack
from prostate_qc.errors import UnusableImage
from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.orientation import phase_direction
from prostate_qc.imaging.pair import DWI_PIXEL_MM, FINEST_T2_MM
from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.results import PhaseAxis

Read = Callable[[str], bytes]  # an object's bytes, by `Header.key`

MIN_SLICES = 3


@dataclass(frozen=True)
class DiffusionImages:
    """The stacks behind an `imaging.diffusion.Diffusion`, field for field."""

    acquired: dict[float, Stack] = field(default_factory=dict)
    calculated: dict[float, Stack] = field(default_factory=dict)
    adc: Stack | None = None
    unlabelled: Stack | None = None
    phase_axis: PhaseAxis | None = None
    is_one_acquisition: bool = True

    @property
    def stacks(self) -> list[Stack]:
        """The least weighted acquired images come first, then the maps."""
        listed = [self.unlabelled, *self.acquired.values(), self.adc, *self.calculated.values()]
        return [stack for stack in listed if stack]

    @property
    def fingerprint(self) -> str:
        prints = [stack.fingerprint for stack in self.stacks]
        return digest(prints, list(self.acquired), list(self.calculated), str(self.phase_axis))


def load_volume(stack: Stack, read: Read) -> Volume:
    """Load a T2. Pixels far finer than is needed are averaged in blocks; `stack.grid` is the original."""
    return _load([stack], read, float(FINEST_T2_MM[0]))[0]


def load_diffusion(images: DiffusionImages, read: Read) -> Diffusion:
    """Load every image of a diffusion scan, with one trace volume for each b-value."""
    stacks = images.stacks
    volumes = dict(zip(stacks, _load(stacks, read, DWI_PIXEL_MM, images.unlabelled), strict=True))
    return Diffusion(
        acquired={b_value: volumes[stack] for b_value, stack in images.acquired.items()},
        calculated={b_value: volumes[stack] for b_value, stack in images.calculated.items()},
        adc=volumes[images.adc] if images.adc else None,
        unlabelled=volumes[images.unlabelled] if images.unlabelled else None,
        phase_direction=phase_direction(images.phase_axis, stacks[0].grid),
        is_one_acquisition=images.is_one_acquisition,
    )


def _load(stacks: list[Stack], read: Read, pixel_mm: float, unlabelled: Stack | None = None) -> list[Volume]:
    if not stacks or stacks[0].positions < MIN_SLICES:
        raise UnusableImage("too_few_slices", f"A series has fewer than {MIN_SLICES} readable slices.")
    blocks = [max(1, min(int(pixel_mm / max(s.header.pixel_mm)), *s.grid.shape[1:])) for s in stacks]
    voxels = sum(
        max(len(stack.slices), len(stack.layers)) * stack.grid.shape[1] * stack.grid.shape[2] / block**2
        for stack, block in zip(stacks, blocks, strict=True)
    )
    if voxels > MAX_VOXELS:
        raise UnusableImage("over_limit", f"The series has more than the limit of {MAX_VOXELS:,} voxels.")

    by_object: dict[str, list[tuple[Slice, int]]] = defaultdict(list)
    for stack, block in zip(stacks, blocks, strict=True):
        for each in stack.slices:
            by_object[each.header.key].append((each, block))
    planes: dict[int, Array] = {}
    for key, wanted in by_object.items():
        stored = _planes([each for each, _ in wanted], read(key))
        for (each, block), plane in zip(wanted, stored, strict=True):
            planes[id(each)] = _rescaled(_binned(plane, block), each)
    return [
        _volume(stack, planes, block, _brightest if stack is unlabelled else _trace)
        for stack, block in zip(stacks, blocks, strict=True)
    ]


def _planes(slices: list[Slice], data: bytes) -> Iterator[np.ndarray]:
    """The stored values of some slices of one object."""
    header = slices[0].header
    assert header.pixels and header.rows and header.columns
    if header.pixels.count == len(header.frames):
        yield from stored_frames(data, header.pixels, [each.number for each in slices])
        return
    sheet = next(stored_frames(data, header.pixels, [0]))
    for each in slices:
        down, across = divmod(each.number, header.pixels.columns // header.columns)
        top, left = down * header.rows, across * header.columns
        yield sheet[top : top + header.rows, left : left + header.columns]


def _binned(plane: np.ndarray, block: int) -> Array:
    if block == 1:
        return plane.astype(np.float32)
    rows, columns = plane.shape[0] // block, plane.shape[1] // block
    tall = plane[: rows * block, : columns * block].reshape(rows, block, -1).sum(axis=1, dtype=np.float32)
    return tall.reshape(rows, columns, block) @ np.full(block, 1 / block**2, np.float32)


def _rescaled(plane: Array, each: Slice) -> Array:
    pixels = each.header.pixels
    if pixels and pixels.inverted:
        plane = (-1 if pixels.signed else 2**pixels.bits_stored - 1) - plane
    with np.errstate(over="ignore", invalid="ignore"):
        return plane * each.frame.slope + each.frame.intercept


def _trace(layer: Sequence[Slice], planes: list[Array]) -> Array:
    """The mean of repeats, then the geometric mean of directions, which cancels anisotropy."""
    by_direction: dict[Vector | None, list[Array]] = defaultdict(list)
    for each, plane in zip(layer, planes, strict=True):
        by_direction[each.frame.gradient].append(plane)
    means = [np.mean(repeats, axis=0) for repeats in by_direction.values()]
    if len(means) == 1:
        return means[0]
    return np.prod(np.maximum(means, 0) ** np.float32(1 / len(means)), axis=0)


def _brightest(layer: Sequence[Slice], planes: list[Array]) -> Array:
    """Of images whose b-values are unknown, the one with the lowest."""
    return max(planes, key=lambda plane: float(plane.mean()))


def _volume(
    stack: Stack,
    planes: dict[int, Array],
    block: int,
    combine: Callable[[Sequence[Slice], list[Array]], Array],
) -> Volume:
    depth, rows, columns = stack.grid.shape
    voxels = np.empty((depth, rows // block, columns // block), np.float32)
    below = 0
    for z, layer in enumerate(stack.layers):
        if found := [planes.pop(id(each)) for each in layer]:
            voxels[z] = found[0] if len(found) == 1 else combine(layer, found)
            for hole in range(below + 1, z):
                voxels[hole] = voxels[below] + (voxels[z] - voxels[below]) * (hole - below) / (z - below)
            below = z
    binning = np.diag([block, block, 1.0, 1.0])
    binning[:2, 3] = (block - 1) / 2
    return Volume(voxels, stack.grid.affine @ binning)
