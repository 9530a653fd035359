"""Volumes in DICOM patient space (LPS, mm)."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from prostate_qc.imaging.resampling import interpolate

if TYPE_CHECKING:  # it is large, and only commands that read or write files need it
    import SimpleITK as sitk

Array = NDArray[np.floating]


def _frozen(values: Array) -> Array:
    values.flags.writeable = False
    return values


@dataclass(frozen=True, eq=False)
class Grid:
    """`shape` is (z, y, x). `affine` (4 × 4) takes an index (x, y, z, 1) to LPS mm."""

    shape: tuple[int, int, int]
    affine: Array

    @classmethod
    def around(cls, centre_mm: Array, axes: Array, spacing_mm: Array, shape: tuple[int, int, int]) -> Self:
        """Make a grid centred on a point. The columns of `axes` are x, y and z, as is `spacing_mm`."""
        affine = np.eye(4)
        affine[:3, :3] = axes * spacing_mm
        affine[:3, 3] = centre_mm - affine[:3, :3] @ ((np.array(shape[::-1]) - 1) / 2)
        return cls(shape, affine)

    @cached_property
    def spacing_mm(self) -> Array:
        """Along x, y and z."""
        return _frozen(np.linalg.norm(self.affine[:3, :3], axis=0))

    @cached_property
    def axes(self) -> Array:
        """The unit directions of x, y and z, as columns."""
        return _frozen(self.affine[:3, :3] / self.spacing_mm)

    @cached_property
    def extent_mm(self) -> Array:
        return _frozen(self.spacing_mm * self.shape[::-1])

    @property
    def centre_mm(self) -> Array:
        return self.to_patient((np.array(self.shape[::-1]) - 1) / 2)

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    def to_patient(self, index: Array) -> Array:
        """Turn indices (..., 3) in x, y, z order into LPS mm."""
        return index @ self.affine[:3, :3].T + self.affine[:3, 3]

    def points_mm(self) -> Array:
        """Give the place of every voxel in LPS, as (z, y, x, 3)."""
        return self.to_patient(np.moveaxis(np.indices(self.shape, float)[::-1], 0, -1))

    def to_index(self, point_mm: Array) -> Array:
        """Turn LPS mm (..., 3) into continuous indices in x, y, z order."""
        return (point_mm - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T


@dataclass(frozen=True, eq=False)
class Volume:
    """`voxels` is float32 (z, y, x), or (z, y, x, 3) for a field of LPS vectors. See `Grid` for `affine`."""

    voxels: Array
    affine: Array

    @cached_property
    def grid(self) -> Grid:
        depth, height, width = self.voxels.shape[:3]
        return Grid((depth, height, width), self.affine)

    def moved(self, by_mm: Array) -> "Volume":
        """Place the same voxels elsewhere in the patient."""
        affine = self.affine.copy()
        affine[:3, 3] += by_mm
        return Volume(self.voxels, affine)

    def to_itk(self) -> "sitk.Image":
        """Make the same volume as a SimpleITK image."""
        import SimpleITK as sitk

        image = sitk.GetImageFromArray(self.voxels, isVector=self.voxels.ndim == 4)
        image.SetOrigin(self.affine[:3, 3].tolist())
        image.SetSpacing(self.grid.spacing_mm.tolist())
        image.SetDirection(self.grid.axes.ravel().tolist())
        return image

    @classmethod
    def from_itk(cls, image: "sitk.Image") -> Self:
        """Take over a 3D SimpleITK image, as float32."""
        import SimpleITK as sitk

        affine = np.eye(4)
        affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        affine[:3, 3] = image.GetOrigin()
        return cls(sitk.GetArrayFromImage(image).astype(np.float32, copy=False), affine)

    def resampled(self, grid: Grid, *, extend: bool = False) -> "Volume":
        """Interpolate linearly onto `grid`: zero outside this volume, or its edge value with `extend`."""
        to_source = np.linalg.inv(self.affine) @ grid.affine
        return Volume(interpolate(self.voxels, to_source, grid.shape, extend=extend), grid.affine)
