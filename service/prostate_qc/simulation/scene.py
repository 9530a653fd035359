"""Coordinates around a gland, and random smooth patterns on them."""

import numpy as np
import torch
from torch import Tensor

from prostate_qc.imaging.volume import Array, Grid

Point = Array | tuple[float, float, float]


class Scene:
    """An upright grid with a gland on it. `x`, `y` and `z` are mm to the left, back and head of the gland.

    They broadcast against each other to (z, y, x). `radii_mm` are those of an ellipsoid like the gland.
    """

    def __init__(self, grid: Grid, gland: Tensor, rng: np.random.Generator) -> None:
        self.grid, self.gland, self.rng = grid, gland, rng
        self.inside = gland > 0.5
        lines, radii = [], []
        for axis, others in enumerate(((0, 1), (0, 2), (1, 2))):
            weight = gland.sum(others) + 1e-6
            line = torch.arange(len(weight)) * float(grid.spacing_mm[axis])
            lines.append(line - (line * weight).sum() / weight.sum())
            radii.append(float(5 * (lines[-1] ** 2 * weight).sum() / weight.sum()) ** 0.5)
        self.x, self.y, self.z = lines[0][None, None], lines[1][None, :, None], lines[2][:, None, None]
        self.radii_mm = np.array(radii)

    def chance(self, probability: float) -> bool:
        """Draw true with this probability."""
        return bool(self.rng.random() < probability)

    def log_uniform(self, low: float, high: float) -> float:
        """Draw a number that is as likely in each octave from `low` to `high`."""
        return float(low * (high / low) ** self.rng.random())

    def white_noise(self, *shape: int) -> Tensor:
        """Draw independent values of unit variance."""
        return torch.randn(shape, generator=torch.Generator().manual_seed(int(self.rng.integers(1 << 62))))

    def noise(self, length_mm: float) -> Tensor:
        """Draw a Gaussian random field of unit variance whose features are about `length_mm` across."""
        bases = []
        for line in (self.x.flatten(), self.y.flatten(), self.z.flatten()):
            knots = torch.arange(float(line[0]) - length_mm, float(line[-1]) + length_mm * 1.5, length_mm / 2)
            distance = (line[:, None] - knots - self.rng.uniform(0, length_mm / 2)) / (0.4 * length_mm)
            basis = torch.exp(-0.5 * distance**2) * (distance.abs() < 5)
            bases.append(basis / basis.norm(dim=1, keepdim=True))
        x, y, z = bases
        pattern = y @ (self.white_noise(z.shape[1], y.shape[1], x.shape[1]) @ x.T)
        return (z @ pattern.flatten(1)).view(self.grid.shape)

    def radius(self, centre_mm: Point, radii_mm: Point) -> Tensor:
        """Map the distance from the centre of an ellipsoid, as 1 on its surface."""
        x, y, z = (
            ((line - float(centre)) / float(radius)) ** 2
            for line, centre, radius in zip((self.x, self.y, self.z), centre_mm, radii_mm, strict=True)
        )
        return (x + y + z).sqrt()

    def blob(self, centre_mm: Point, radii_mm: Point, sharpness: float = 5.0) -> Tensor:
        """Map an ellipsoid: 1 inside, falling to 0 across its surface."""
        return (0.5 + sharpness * (1 - self.radius(centre_mm, radii_mm))).clamp(0, 1)

    def along(self, direction: Array) -> Tensor:
        """Map each voxel's position in mm along a direction."""
        return self.x * float(direction[0]) + self.y * float(direction[1]) + self.z * float(direction[2])

    def direction(self) -> Array:
        """Draw a unit vector."""
        vector = self.rng.normal(size=3)
        return vector / np.linalg.norm(vector)
