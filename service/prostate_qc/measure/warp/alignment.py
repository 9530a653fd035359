"""A T2, a DWI and the present estimate of the displacement between them.

Distortion moves nothing across the phase axis, so what shows there is the patient's rigid motion. Along the
phase axis the field is free.
"""

from copy import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from prostate_qc.imaging.contrast import Contrast
from prostate_qc.imaging.volume import Array, Grid, Volume
from prostate_qc.measure.sampling import blur, box_around, normalised, offsets_mm, on_grid, sample
from prostate_qc.measure.warp.images import DwiImage
from prostate_qc.measure.warp.local_warp import LocalWarp

MARGIN_MM = np.array([17.0, 11.0, 4.0])  # along the phase axis, the network's reach and a little more
STRETCH = (0.25, 3.0)  # what is crushed or thinned further than this cannot be restored


def phase_box(gland: Volume, phase_vector: Array) -> Grid:
    """Make a box round the gland in the T2's slice plane, with x as near as can be to the phase axis."""
    normal = gland.grid.axes[:, 2]
    along = phase_vector - normal * (phase_vector @ normal)
    along /= np.linalg.norm(along)
    across = np.cross(normal, along)
    across *= np.sign(across[np.abs(across).argmax()])
    return box_around(gland, np.stack([along, across, normal], 1), MARGIN_MM)


def undone(signal: Tensor, stretch: Tensor, contrast: Contrast) -> Tensor:
    """Undo the pile-up and thinning in a pulled-back image. An ADC map has neither."""
    return signal if contrast is Contrast.ADC else signal * stretch.clamp(*STRETCH)


class Alignment:
    """`field_mm` is (3, z, y, x) on `box`, along the box's axes."""

    def __init__(
        self, t2: Volume, gland: Volume, image: DwiImage, phase_vector: Array, start_mm: Array
    ) -> None:
        """Start from a uniform shift. `phase_vector` and `start_mm` are in LPS."""
        dwi = image.channels
        self.box = phase_box(gland, phase_vector)
        self.image, self.phase_vector = image, phase_vector
        self.t2, self.t2_known = on_grid(t2, self.box, dwi.device)
        self.gland = on_grid(gland, self.box, dwi.device)[0]
        self._t2_input = normalised(self.t2, self.t2_known)
        self._points = offsets_mm(self.box, dwi.device)
        along, _, through = phase_vector @ self.box.axes
        self._tilt = float(through / along)
        self.field_mm = dwi.new_tensor(start_mm @ self.box.axes).view(3, 1, 1, 1).expand(3, *self.box.shape)

        # The rigid motions that show across the phase axis: two shifts, and turns about x, y and z.
        x, y, z = self._points.unbind(-1)
        zero, one = torch.zeros_like(x), torch.ones_like(x)
        modes = ((one, zero), (zero, one), (-z, y), (zero, -x), (x, zero))
        self._modes = torch.stack([torch.stack(mode) for mode in modes]).flatten(1)
        self._weighted = self._modes * self.gland.flatten().repeat(2)
        self._inverse = torch.linalg.inv(
            self._weighted @ self._modes.T + 1e-2 * torch.eye(5, device=dwi.device)
        )

    def showing(self, image: DwiImage) -> Self:
        """Make an alignment of another image of the scan, which starts from this field."""
        other = copy(self)
        other.image = image
        return other

    def p95(self, values: Tensor) -> float:
        """Take the 95th percentile of (z, y, x) over the gland."""
        return float(values[self.gland > 0.5].quantile(0.95))

    def mean(self, values: Tensor) -> Tensor:
        """Average (..., z, y, x) over the gland."""
        return (values * self.gland).sum((-3, -2, -1)) / self.gland.sum()

    def rigid_part(self, across_mm: Tensor) -> Tensor:
        """Fit the rigid motion nearest, in the gland, to a (2, z, y, x) field across the phase axis."""
        return ((self._inverse @ (self._weighted @ across_mm.flatten())) @ self._modes).view(across_mm.shape)

    def advance(self, residual_mm: Tensor) -> None:
        """Add a correction (3, z, y, x), of which only the rigid part counts across the phase axis."""
        along, across, through = self.field_mm + blur(residual_mm, (1.0, 1.0, 0))
        out_of_plane = self._tilt * (along - self.mean(along))
        across, through = self.rigid_part(torch.stack([across, through - out_of_plane]))
        self.field_mm = torch.stack([along, across, through + out_of_plane])

    def stretch(self) -> Tensor:
        """Give the length in the DWI of a unit of tissue: under 1 where signal piles up."""
        return 1 + torch.gradient(self.field_mm[0], spacing=float(self.box.spacing_mm[0]), dim=-1)[0]

    def pulled_back(self) -> Tensor:
        """Sample the DWI where each T2 voxel's tissue appears: its signal, and whether it was acquired."""
        return sample(
            self.image.channels, self.image.grid, self.box, self._points + self.field_mm.movedim(0, -1)
        )

    def noise(self) -> float:
        """Estimate the DWI's noise over its signal in the gland, from the finest detail of its own pixels."""
        signal = self.image.channels[0]
        detail = F.pad(signal.diff(dim=-1).diff(dim=-2).abs(), (0, 1, 0, 1))
        at_mm = self._points + self.field_mm.movedim(0, -1)
        detail, level = self.mean(sample(torch.stack([detail, signal]), self.image.grid, self.box, at_mm))
        # Four pixels go into each detail, and the mean size of a Gaussian is √(2/π) deviations.
        return float(detail / level.clamp(min=1e-20)) / 2 / (2 / np.pi) ** 0.5

    def amplify(self, gain: float) -> None:
        """Scale the field along the phase axis about its mean in the gland."""
        along, middle = self.field_mm[:1], self.mean(self.field_mm[0])
        self.field_mm = torch.cat([middle + gain * (along - middle), self.field_mm[1:]])

    def unwarped(self) -> tuple[Tensor, Tensor, Tensor]:
        """Give the DWI pulled back with pile-up undone, where it is known, and the stretch used."""
        signal, known = self.pulled_back()
        stretch = self.stretch().clamp(*STRETCH)
        return undone(signal, stretch, self.image.contrast), known, stretch

    def inputs(self) -> Tensor:
        """Stack the T2, where it is known, the unwarped DWI, where that is, gland, shift and log stretch."""
        unwarped, known, stretch = self.unwarped()
        shift = (self.field_mm[0] - self.mean(self.field_mm[0])) / 5
        channels = [self._t2_input, self.t2_known, normalised(unwarped, known), known]
        return torch.stack([*channels, self.gland, shift, stretch.log()])

    def volume(self, voxels: Tensor) -> Volume:
        """Place values that lie on the box in the patient."""
        return Volume(voxels.cpu().numpy(), self.box.affine)

    def displacement(self) -> Volume:
        """Give the field in LPS."""
        return self.volume(self.field_mm.movedim(0, -1) @ self.field_mm.new_tensor(self.box.axes.T))

    def local_warp(self) -> LocalWarp:
        """Take the patient's motion out of the field."""
        return LocalWarp.of(self.displacement(), self.volume(self.gland), self.phase_vector)
