"""What acquisition does to an image besides distorting it: coil shading, ghosts, resolution and noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from prostate_qc.imaging.volume import Array, Grid, Volume
from prostate_qc.measure.sampling import blur, offsets_mm
from prostate_qc.results import PhaseDirection
from prostate_qc.simulation.scene import Scene


def shading(scene: Scene, falloff: Tensor) -> Tensor:
    """Draw the patient's own coil falloff, weakened or strengthened, under a random bias field."""
    return falloff ** scene.rng.uniform(0.3, 1.15) * torch.exp(scene.rng.uniform(0, 0.25) * scene.noise(70))


def with_patch(volume: Volume, centre_mm: Array, radius_mm: float, factor: float) -> Volume:
    """Add a ball of signal void or pile-up that no displacement explains."""
    centre = torch.tensor((centre_mm - volume.grid.centre_mm) @ volume.grid.axes, dtype=torch.float32)
    ball = (0.5 + (radius_mm - (offsets_mm(volume.grid) - centre).norm(dim=-1)) / 2).clamp(0, 1)
    return Volume(volume.voxels * (1 + (factor - 1) * ball.numpy()), volume.affine)


@dataclass(frozen=True)
class Protocol:
    """`noise` is the deviation in each channel of the complex image, where the gland's signal is 1.

    `floor` is the share of it that averaging leaves as a grey floor, as when magnitudes are averaged.
    """

    pixel_mm: float
    slice_mm: float
    blur_mm: float
    noise: float
    ghost: float = 0.0
    floor: float = 0.0

    @classmethod
    def diffusion(cls, scene: Scene) -> Self:
        """Draw a diffusion protocol, from somewhat better than PI-RADS v2.1 asks to somewhat worse."""
        uniform = scene.rng.uniform
        return cls(
            pixel_mm=uniform(1.3, 2.6),
            slice_mm=uniform(3.3, 5) if scene.chance(0.3) else 3.0,
            blur_mm=uniform(0.3, 1.2),
            noise=scene.log_uniform(0.015, 0.13),
            ghost=uniform(0.03, 0.15) * scene.chance(0.15),
            floor=uniform(0.5, 1.4) * scene.chance(0.65),
        )

    @classmethod
    def t2(cls, scene: Scene) -> Self:
        """Draw what is done to a T2, on top of the blur and noise that it came with."""
        uniform = scene.rng.uniform
        slice_mm = uniform(3.3, 4.5) if scene.chance(0.15) else 3.0
        return cls(0.5, slice_mm, uniform(0, 0.9) * scene.chance(0.5), scene.log_uniform(0.005, 0.07))

    def acquire(
        self,
        scene: Scene,
        signal: Tensor,
        phase: PhaseDirection = PhaseDirection.LEFT_RIGHT,
        averages: float = 1.0,
    ) -> Volume:
        """Make the magnitude image, over the scene's field of view, with voxels no finer than its own."""
        grid = scene.grid
        if self.ghost:
            signal = signal + self.ghost * signal.roll(grid.shape[2 - phase.axis] // 2, 2 - phase.axis)
        wanted = np.maximum([self.pixel_mm, self.pixel_mm, self.slice_mm], grid.spacing_mm)
        variance = (wanted**2 - grid.spacing_mm**2) / 12 + np.array([1, 1, 0]) * self.blur_mm**2
        signal = blur(signal, np.sqrt(variance) / grid.spacing_mm)
        counts = np.rint(grid.extent_mm / wanted)
        width, height, depth = (int(count) for count in counts)
        if depth != grid.shape[0]:
            signal = F.interpolate(signal.flatten(1).T[None], depth, mode="linear")[0].T.view(
                -1, *grid.shape[1:]
            )
        if (height, width) != grid.shape[1:]:
            signal = F.interpolate(signal[:, None], (height, width), mode="bilinear")[:, 0]
        signal = (signal.square() + (self.floor * self.noise) ** 2 * (1 - 1 / averages)).sqrt()
        real, imaginary = scene.white_noise(2, depth, height, width) * (self.noise / averages**0.5)
        acquired = Grid.around(grid.centre_mm, grid.axes, grid.extent_mm / counts, (depth, height, width))
        return Volume(torch.hypot(signal + real, imaginary).numpy(), acquired.affine)
