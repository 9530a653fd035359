"""Slices ordered in space: the geometry of a volume, and what is missing from it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from prostate_qc.dicom.header import Frame, Header, Orientation, digest
from prostate_qc.dicom.limits import MAX_SLICES
from prostate_qc.dicom.sketch import blocks_of
from prostate_qc.imaging.volume import Array, Grid

SAME_POSITION_MM = 0.15
SAME_COSINE = 0.01


class Slice(NamedTuple):
    """Frame `number` of an object."""

    header: Header
    number: int
    frame: Frame

    @property
    def blocks(self) -> Array:
        """The rescaled values of its sketch."""
        return blocks_of(self.frame.sketch) * self.frame.slope + self.frame.intercept


@dataclass(frozen=True, eq=False)
class Stack:
    """`layers[z]` holds the slices at position z of `grid`: several for repeats, none in a hole.

    A stack that is not `even` has slices off the grid, and is only roughly where the grid says.
    """

    grid: Grid
    layers: tuple[tuple[Slice, ...], ...]
    even: bool

    @classmethod
    def of(cls, slices: Sequence[Slice]) -> Self:
        """From slices of one size and orientation, ordered by position alone."""
        header = slices[0].header
        axes = _axes(slices[0].frame.orientation)
        points = np.array([each.frame.position_mm for each in slices]) @ axes
        order = np.argsort(points[:, 2], kind="stable")
        points = points[order]
        nominal_mm = max(header.technique.slice_spacing_mm or 0, header.technique.thickness_mm or 0)
        indices, step_mm = _indices(points[:, 2], nominal_mm)

        affine = np.eye(4)
        affine[:3, :3] = axes * [*header.pixel_mm, step_mm]
        affine[:3, 3] = axes @ points[0]
        layers: list[list[Slice]] = [[] for _ in range(indices[-1] + 1)]
        for index, at in zip(indices, order.tolist(), strict=True):
            layers[index].append(slices[at])
        error_mm = np.abs(points - points[0] - np.outer(indices, [0, 0, step_mm])).max(axis=0)
        even = error_mm[2] <= max(SAME_POSITION_MM, 0.05 * step_mm) and error_mm[:2].max() <= 0.5
        grid = Grid((len(layers), header.rows or 0, header.columns or 0), affine)
        return cls(grid, tuple(map(tuple, layers)), bool(even))

    @cached_property
    def slices(self) -> list[Slice]:
        return [each for layer in self.layers for each in layer]

    @property
    def header(self) -> Header:
        return self.layers[0][0].header

    @property
    def echo_time_ms(self) -> float | None:
        return self.layers[0][0].frame.echo_time_ms

    @property
    def positions(self) -> int:
        return sum(map(bool, self.layers))

    @property
    def holes(self) -> int:
        return len(self.layers) - self.positions

    @property
    def repeats(self) -> set[int]:
        """How many slices its positions have."""
        return {len(layer) for layer in self.layers if layer}

    @cached_property
    def normal(self) -> Array:
        return self.grid.axes[:, 2]

    @cached_property
    def ends_mm(self) -> Array:
        """The centres of the first and the last slice."""
        depth, rows, columns = self.grid.shape
        return self.grid.to_patient(
            np.array([[(columns - 1) / 2, (rows - 1) / 2, z] for z in (0, depth - 1)])
        )

    @property
    def is_axial(self) -> bool:
        """Nearer to axial than to any other plane."""
        return int(np.abs(self.normal).argmax()) == 2

    @property
    def has_declared_slices(self) -> bool | None:
        """Whether all the positions are there, if the scanner counts them or sends them as one object."""
        if declared := self.header.technique.declared_slices:
            return self.positions >= declared
        return True if len(self.header.frames) >= self.positions > 1 else None

    @cached_property
    def brightness(self) -> float | None:
        """The mean value round the middle of its slices, if they were sketched."""
        means = [each.blocks.mean() for each in self.slices if each.frame.sketch]
        return float(np.mean(means)) if means else None

    @cached_property
    def fingerprint(self) -> str:
        return digest([(each.header.key, each.number) for each in self.slices])

    def share_of(self, other: "Stack") -> float:
        """How much of the other stack's depth lies between this one's first and last slice."""
        start, stop = self.ends_mm @ self.normal + np.array([-0.5, 0.5]) * self.grid.spacing_mm[2]
        first, last = other.ends_mm @ self.normal
        depths = np.linspace(first, last, len(other.layers))
        return float(np.mean((depths >= start) & (depths <= stop)))

    def coincides_with(self, other: "Stack") -> bool:
        """Tell whether the two have the same slice positions."""
        if self is other:
            return True
        return self.positions == other.positions and min(self.share_of(other), other.share_of(self)) == 1

    def is_like(self, other: "Stack") -> bool:
        """Planned alike: parallel slices, as wide and on the same axis. Either may still lack slices."""
        offset_mm = self.grid.axes[:, :2].T @ (self.ends_mm[0] - other.ends_mm[0])
        return bool(
            parallel(self.layers[0][0].frame.orientation, other.layers[0][0].frame.orientation)
            and np.abs(offset_mm).max() < 3
            and np.abs(self.grid.extent_mm[:2] - other.grid.extent_mm[:2]).max() < 3
        )


def parallel(first: Orientation, second: Orientation) -> bool:
    """Tell whether two slices have the same axes, but for rounding."""
    return all(abs(a - b) <= SAME_COSINE for a, b in zip(first, second, strict=True))


def commonest_geometry(slices: Sequence[Slice]) -> list[Slice]:
    """The slices that share the commonest size, pixel spacing and orientation."""
    shapes = [(s.header.rows, s.header.columns, s.header.pixel_mm, s.frame.orientation) for s in slices]
    counts = Counter(shapes)
    if len(counts) < 2:
        return list(slices)
    rows, columns, pixel_mm, orientation = counts.most_common(1)[0][0]
    alike = {
        shape
        for shape in counts
        if shape[:2] == (rows, columns)
        and max(abs(a / b - 1) for a, b in zip(shape[2], pixel_mm, strict=True)) < 0.002
        and parallel(shape[3], orientation)
    }
    return [each for each, shape in zip(slices, shapes, strict=True) if shape in alike]


def _axes(orientation: Orientation) -> Array:
    """The orthonormal x, y and normal nearest to the stated cosines, as columns."""
    a, b, c, d, e, f = orientation
    left, _, right = np.linalg.svd([[a, d, b * f - c * e], [b, e, c * d - a * f], [c, f, a * e - b * d]])
    return left @ right


def _indices(depths_mm: Array, nominal_mm: float) -> tuple[list[int], float]:
    """The grid index of each ascending depth, and the grid's step."""
    gaps = np.diff(depths_mm)
    real = np.sort(gaps[gaps > SAME_POSITION_MM])
    if not real.size:
        return [0] * len(depths_mm), min(max(nominal_mm, SAME_POSITION_MM), 50) if nominal_mm else 1.0
    smallest = real[real < 1.5 * real[0]]
    step_mm = smallest[len(smallest) // 2]
    if nominal_mm > SAME_POSITION_MM and step_mm > 1.9 * nominal_mm:  # every other slice is missing
        step_mm /= round(step_mm / nominal_mm)
    steps = np.where(gaps > SAME_POSITION_MM, np.maximum(np.rint(gaps / step_mm), 1), 0)
    indices = np.concatenate([[0], np.cumsum(steps)])
    if indices[-1] >= MAX_SLICES:  # a wild position: keep the order, and let the stack come out uneven
        indices = np.concatenate([[0], np.cumsum(steps > 0)])
    return indices.astype(int).tolist(), float((depths_mm[-1] - depths_mm[0]) / indices[-1])
