"""A T2, a DWI and the present estimate of the displacement between them.

Distortion moves nothing across the phase axis, so what shows there is the patient's rigid motion. Along the
phase axis the field is free.
"""

import numpy as np
import torch
from torch import Tensor

from prostate_qc.imaging.volume import Array, Grid, Volume
from prostate_qc.measure.sampling import blur, box_around, normalised, offsets_mm, on_grid, sample

MARGIN_MM = np.array([17.0, 11.0, 4.0])


def phase_box(gland: Volume, phase_direction: Array) -> Grid:
    """A box round the gland in the T2's slice plane, with x as near as can be to the phase axis."""
    normal = gland.grid.axes[:, 2]
    along = phase_direction - normal * (phase_direction @ normal)
    along /= np.linalg.norm(along)
    across = np.cross(normal, along)
    across *= np.sign(across[np.abs(across).argmax()])
    return box_around(gland, np.stack([along, across, normal], 1), MARGIN_MM)


class Alignment:
    """`field_mm` is (3, z, y, x) on `box`, along the box's axes. `conserving` is false for an ADC map."""

    def __init__(
        self,
        t2: Volume,
        gland: Volume,
        dwi: Tensor,
        dwi_grid: Grid,
        phase_direction: Array,
        start_mm: Array,
        *,
        conserving: bool,
    ) -> None:
        """`dwi` is (2, z, y, x): its signal, and where it was acquired. `start_mm` is in LPS."""
        self.box = phase_box(gland, phase_direction)
        self.dwi, self.dwi_grid, self.conserving = dwi, dwi_grid, conserving
        self.phase_direction = phase_direction
        self.t2, self.t2_known = on_grid(t2, self.box, dwi.device)
        self.gland = on_grid(gland, self.box, dwi.device)[0]
        self._t2_input = normalised(self.t2, self.t2_known)
        self._points = offsets_mm(self.box, dwi.device)
        along, _, through = phase_direction @ self.box.axes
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

    def mean(self, values: Tensor) -> Tensor:
        """Over the gland."""
        return (values * self.gland).sum((-3, -2, -1)) / self.gland.sum()

    def rigid_part(self, across_mm: Tensor) -> Tensor:
        """The rigid motion nearest, in the gland, to a (2, z, y, x) field across the phase axis."""
        return ((self._inverse @ (self._weighted @ across_mm.flatten())) @ self._modes).view(across_mm.shape)

    def advance(self, residual_mm: Tensor) -> None:
        along, across, through = self.field_mm + blur(residual_mm, (1.0, 1.0, 0))
        out_of_plane = self._tilt * (along - self.mean(along))
        across, through = self.rigid_part(torch.stack([across, through - out_of_plane]))
        self.field_mm = torch.stack([along, across, through + out_of_plane])

    def stretch(self) -> Tensor:
        """The length in the DWI of a unit of tissue: under 1 where signal piles up."""
        return 1 + torch.gradient(self.field_mm[0], spacing=float(self.box.spacing_mm[0]), dim=-1)[0]

    def pulled_back(self) -> Tensor:
        """(2, z, y, x): the DWI where each T2 voxel's tissue appears, and whether it was acquired."""
        return sample(self.dwi, self.dwi_grid, self.box, self._points + self.field_mm.movedim(0, -1))

    def unwarped(self) -> tuple[Tensor, Tensor, Tensor]:
        """The DWI pulled back with pile-up and thinning undone, where it is known, and the stretch used."""
        signal, known = self.pulled_back()
        stretch = self.stretch().clamp(0.25, 3)
        return signal * stretch if self.conserving else signal, known, stretch

    def inputs(self) -> Tensor:
        """The T2, where it is known, the unwarped DWI, where that is, the gland, the shift, log stretch."""
        unwarped, known, stretch = self.unwarped()
        shift = (self.field_mm[0] - self.mean(self.field_mm[0])) / 5
        channels = [self._t2_input, self.t2_known, normalised(unwarped, known), known]
        return torch.stack([*channels, self.gland, shift, stretch.log()])

    def volume(self, voxels: Tensor) -> Volume:
        return Volume(voxels.cpu().numpy(), self.box.affine)

    def displacement(self) -> Volume:
        """The field in LPS."""
        return self.volume(self.field_mm.movedim(0, -1) @ self.field_mm.new_tensor(self.box.axes.T))
