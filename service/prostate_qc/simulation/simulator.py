"""A simulated exam: real anatomy in a new pose, a diffusion scan made from it, and the true displacement."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.displace import carry, displace
from prostate_qc.imaging.pair import Pair, prepare_pair
from prostate_qc.imaging.volume import Array, Grid, Volume
from prostate_qc.measure.sampling import blur, network_grid, offsets_mm, sample
from prostate_qc.results import PhaseDirection
from prostate_qc.simulation.anatomy import Anatomy
from prostate_qc.simulation.contrast import Tissue, diffusion_tissue
from prostate_qc.simulation.fields import Family, Field, draw_field
from prostate_qc.simulation.lookalikes import Finding, Lookalike
from prostate_qc.simulation.scanner import Protocol, shading
from prostate_qc.simulation.scene import Scene

EXAM_GRID = Grid.around(np.zeros(3), np.eye(3), np.array([1.25, 1.25, 3.0]), (30, 112, 112))
SNUG_MARGIN_MM = np.array([24.0, 26.0, 9.0])  # the network's box, and room for the gland to move
# Fat resonates off water, so echo-planar imaging shows it far along the phase axis.
FAT_SHIFT_MM = (6.0, 40.0)
ADC_FROM_B = (0, 900)  # s/mm²; PI-RADS v2.1 asks for a low b-value and one of 800 to 1000


@dataclass(frozen=True)
class Warp:
    """`size_mm` is the true `local_p95_mm`, and `bulk_mm` a shift along the phase axis on top of it."""

    family: Family
    size_mm: float
    bulk_mm: float = 0.0


class Exam:
    """Each part is simulated when first asked for. The patient's gland lies at the origin of `grid`'s space.

    `gland_ml` scales the patient; by default it is drawn from 15 to 200 ml. `motion` scales how far he moves
    between the scans: about 1.5 mm and 1.5° on each axis at 1.
    With no `grid`, a small one is fitted round the gland.
    A real DWI as the anatomy keeps its contrast, whatever b-value is asked for.
    """

    def __init__(
        self,
        anatomy: Anatomy,
        rng: np.random.Generator,
        warp: Warp,
        *,
        grid: Grid | None = EXAM_GRID,
        gland_ml: float | None = None,
        motion: float = 1.0,
        findings: Sequence[Finding] = (),
    ) -> None:
        self.anatomy, self.rng, self._motion = anatomy, rng, motion

        own_ml = anatomy.gland_ml * (1 if anatomy.true_scale else 0.6)
        self.gland_ml = gland_ml or float(np.clip(own_ml * np.exp(rng.normal(0, 0.4)), 15, 200))
        stretch = np.exp(rng.normal(0, [0.06, 0.06, 0.1]))
        stretch *= (anatomy.gland_ml / self.gland_ml / stretch.prod()) ** (1 / 3)
        self.radii_mm = anatomy.radii_mm / stretch
        self.grid = grid or network_grid(np.zeros(3), np.eye(3), 2 * (self.radii_mm + SNUG_MARGIN_MM))
        self.points_mm = offsets_mm(self.grid) + _tensor(self.grid.centre_mm)
        stretch[0] *= rng.choice([-1, 1])
        self._pose = _tensor(
            Rotation.from_rotvec(rng.normal(0, [0.1, 0.04, 0.08])).as_matrix() * stretch[:, None]
        )
        self._lookalikes = [Lookalike.draw(finding, self.radii_mm, rng) for finding in findings]
        self._start_dwi(warp)

    def again(self, rng: np.random.Generator, warp: Warp) -> "Exam":
        """Simulate another DWI for the same T2."""
        other = copy(self)
        kept = {"_still": self._still, "t2": self.t2}
        other.__dict__ = {name: value for name, value in vars(self).items() if not hasattr(Exam, name)} | kept
        other.rng = rng
        other._start_dwi(warp)
        return other

    def _start_dwi(self, warp: Warp) -> None:
        rng, motion = self.rng, self._motion
        self.warp, self.phase_direction = warp, list(PhaseDirection)[rng.integers(2)]
        self.turn = Rotation.from_rotvec(rng.normal(0, 0.026 * motion, 3) * [1, 0.6, 0.8]).as_matrix()
        self.move_mm = rng.normal(0, 1.5 * motion, 3)

    def look(self, points_mm: Tensor) -> Tensor:
        """Sample the anatomy's maps at points of the posed patient."""
        source = self.anatomy.grid
        centre = _tensor((self.anatomy.centre_mm - source.centre_mm) @ source.axes)
        return sample(self.anatomy.maps, source, source, points_mm @ self._pose.T + centre, extend=True)

    @cached_property
    def _still(self) -> Tensor:
        maps = self.look(self.points_mm)
        for each in self._lookalikes:
            maps[0] = each.on_t2(maps[0], each.share(self.points_mm, maps[2]))
        return maps

    @cached_property
    def gland(self) -> Volume:
        """Where the gland is in the T2."""
        return Volume(self._still[2].numpy(), self.grid.affine)

    @cached_property
    def t2(self) -> Volume:
        return self.t2_of(self._still)

    def t2_of(self, maps: Tensor) -> Volume:
        """Acquire a T2 of the maps that `look` gave."""
        scene = Scene(self.grid, maps[2], self.rng)
        signal = maps[0].clamp(min=1e-4) ** self.rng.uniform(0.7, 1.4) * shading(scene, maps[1])
        return Protocol.t2(scene).acquire(scene, signal)

    @cached_property
    def _moved_points_mm(self) -> Tensor:
        return (self.points_mm - _tensor(self.move_mm)) @ _tensor(self.turn)

    @cached_property
    def _moved(self) -> Tensor:
        """The patient during the DWI: moved, with bladder and rectum changed around the same gland."""
        points = self._moved_points_mm
        scene = Scene(self.grid, torch.ones(self.grid.shape), self.rng)
        away = ((points / _tensor(self.radii_mm + 4)).norm(dim=-1) - 1.1).clamp(0, 1)
        change = torch.stack([scene.noise(35) for _ in range(3)], -1) * self.rng.uniform(0, 4)
        return self.look(points + change * away[..., None])

    @cached_property
    def scene(self) -> Scene:
        return Scene(self.grid, self._moved[2], self.rng)

    @cached_property
    def field(self) -> Field:
        return draw_field(self.scene, self.warp.family, self.warp.size_mm, self.warp.bulk_mm)

    @cached_property
    def protocol(self) -> Protocol:
        protocol = Protocol.diffusion(self.scene)
        if self.anatomy.has_diffusion:  # a real DWI brings its own blur and noise
            return replace(protocol, pixel_mm=0, blur_mm=0, noise=protocol.noise / 2)
        return protocol

    @cached_property
    def tissue(self) -> Tissue:
        image, falloff, gland, bladder, *own = self._moved
        if own:
            water, adc = own
            falloff = torch.ones_like(falloff)  # the real DWI has it already
            water = water.clamp(min=1e-4) ** self.rng.uniform(0.8, 1.2)
            tissue = Tissue(water, water * 0, adc * self.rng.uniform(0.85, 1.15))
        elif self.anatomy.is_t2:
            tissue = diffusion_tissue(self.scene, image, bladder)
        else:
            tissue = Tissue(image.clamp(min=1e-4) ** self.rng.uniform(0.7, 1.3), image * 0, image * 0)
        for each in self._lookalikes:
            tissue = each.in_tissue(tissue, each.share(self._moved_points_mm, gland))
        gain = shading(self.scene, falloff) * self.field.signal * (1 - self.field.gas)
        axis = self.phase_direction.axis
        shift = self.rng.choice([-1, 1]) * self.rng.uniform(*FAT_SHIFT_MM) / self.grid.spacing_mm[axis]
        fat = (tissue.fat * gain).roll(round(shift), 2 - axis)
        return Tissue(tissue.water * gain, fat, tissue.adc)

    @property
    def _shift_voxels(self) -> Array:
        return self.field.shift_mm.numpy() / float(self.grid.spacing_mm[self.phase_direction.axis])

    def displaced(self, signal: Tensor) -> Tensor:
        """Move a (z, y, x) signal by the exam's field."""
        return torch.from_numpy(displace(signal.numpy(), self._shift_voxels, self.phase_direction.axis))

    def dwi(self, b: float) -> Volume:
        """Acquire the image at `b`, with more averages the higher it is."""
        signal = self.displaced(self.tissue.at(b))
        return self.protocol.acquire(self.scene, signal, self.phase_direction, averages=1 + b / 150)

    def adc(self) -> Volume:
        """Fit an ADC map in 10⁻³ mm²/s to two noisy images, as a console does."""
        low, adc = self._fitted
        return Volume(adc * (low.voxels > 0), low.affine)

    def calculated(self, b: float) -> Volume:
        """Calculate the image at `b` from that fit, as a console does."""
        low, adc = self._fitted
        return Volume(low.voxels * np.exp(-adc * np.float32(b / 1000)), low.affine)

    @cached_property
    def _fitted(self) -> tuple[Volume, Array]:
        """The image at b = 0, often with its background cut off, and the ADC."""
        low, high = (self.dwi(b) for b in ADC_FROM_B)
        decay = np.log((low.voxels + 1e-3) / (high.voxels + 1e-3))
        level = np.median(low.voxels[self.dwi_gland.resampled(low.grid).voxels > 0.5].tolist() or [1])
        kept = low.voxels > self.rng.uniform(-0.25, 0.4) * level
        return Volume(low.voxels * kept, low.affine), (decay * 1000 / ADC_FROM_B[1]).clip(0, 3.5)

    @cached_property
    def dwi_gland(self) -> Volume:
        """Where the DWI shows the gland."""
        gland = carry(self.scene.gland.numpy(), self._shift_voxels, self.phase_direction.axis)
        share = blur(torch.from_numpy(gland), (0.4, 0.4, 0)).clamp(max=1)
        return Volume(share.numpy(), self.grid.affine)

    @cached_property
    def displacement(self) -> Volume:
        """The true field u: tissue at T2 point x appears in the DWI at x + u(x)."""
        moved = self.points_mm @ _tensor(self.turn).T + _tensor(self.move_mm)
        at_mm = moved - _tensor(self.grid.centre_mm)
        moved[..., self.phase_direction.axis] += sample(
            self.field.shift_mm[None], self.grid, self.grid, at_mm, extend=True
        )[0]
        return Volume((moved - self.points_mm).numpy(), self.grid.affine)

    def pair(self, b_values: tuple[float, ...] = (50, 1400), *, name_axis: bool = True) -> Pair:
        """Prepare the exam as the preprocess worker hands it on."""
        return prepare_pair(self.t2, self.diffusion(b_values, name_axis=name_axis))

    def diffusion(self, b_values: tuple[float, ...], *, name_axis: bool = True) -> Diffusion:
        """Acquire a scan of several b-values."""
        direction = self.phase_direction if name_axis else None
        return Diffusion({b: self.dwi(b) for b in b_values}, phase_direction=direction)


def _tensor(values: Array) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
