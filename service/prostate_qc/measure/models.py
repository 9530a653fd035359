"""The trained networks, loaded once, and all that they measure on a pair."""

from pathlib import Path
from typing import get_args

import numpy as np
import torch
from scipy import ndimage

from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import Pair, prepare_pair
from prostate_qc.imaging.volume import Array, Grid, Volume
from prostate_qc.measure.bundle import DEFAULT_BUNDLE, DISPLACEMENT, PROTONET, SEGMENTER, bundle_version
from prostate_qc.measure.device import choose_device, placed
from prostate_qc.measure.protonet.embedder import Embedder
from prostate_qc.measure.sampling import NETWORK_SPACING_MM
from prostate_qc.measure.segmenter import Segmenter
from prostate_qc.measure.unet import GlandNetwork
from prostate_qc.measure.warp import contour_factor, registration_factor
from prostate_qc.measure.warp.alignment import Alignment
from prostate_qc.measure.warp.cause import likely_cause
from prostate_qc.measure.warp.displacement import estimate
from prostate_qc.measure.warp.local_warp import LocalWarp
from prostate_qc.measure.warp.network import WarpNetwork
from prostate_qc.measure.warp.signal_fault import largest_fault_ml
from prostate_qc.results import Measurements, PhaseDirection, SliceFactors

T2_WEIGHTED_UP_TO_B = 500


class Models:
    def __init__(self, bundle: Path = DEFAULT_BUNDLE, device: str = "auto") -> None:
        self.version = bundle_version(bundle)
        self.device = choose_device(device)
        self._segmenter = Segmenter(placed(GlandNetwork(), self.device, bundle / SEGMENTER), self.device)
        self._warp_network = placed(WarpNetwork(), self.device, bundle / DISPLACEMENT)
        self._embedder = Embedder(bundle / PROTONET, self.device)

    def warm_up(self) -> None:
        """Run every network once, so that the first exam does not pay for their set-up."""
        grid = Grid.around(np.zeros(3), np.eye(3), NETWORK_SPACING_MM, (24, 64, 64))
        voxels = np.zeros(grid.shape, np.float32)
        voxels[6:18, 18:46, 16:48] = 1
        block = Volume(voxels, grid.affine)
        self.measure(prepare_pair(block, Diffusion({0: block})), block)

    @torch.inference_mode()
    def find_gland(self, image: Volume) -> Volume:
        """The gland's probability, on a box round it. Raises `UnusableImage` if there is no plausible one."""
        return self._segmenter.find(image)

    @torch.inference_mode()
    def measure(self, pair: Pair, gland: Volume) -> tuple[Measurements, Maps]:
        """`gland` is what `find_gland` gave for the pair's T2."""
        dwi = torch.as_tensor(np.stack([pair.low.voxels, pair.covered.voxels]), device=self.device)
        dwi_gland = self._segmenter.near(dwi, pair.low.grid, gland)
        start_mm = _first_shift_mm(gland, dwi_gland)
        candidates = {
            index: Alignment(
                pair.t2,
                gland,
                dwi,
                pair.low.grid,
                pair.dwi_axes[:, index],
                start_mm,
                conserving=not pair.is_adc,
            )
            for index in ((0, 1) if pair.phase_index is None else (pair.phase_index,))
        }
        found = estimate(self._warp_network, list(candidates.values()))
        alignment = found.alignment
        phase_index = next(index for index, each in candidates.items() if each is alignment)

        field, inside = alignment.displacement(), alignment.volume(alignment.gland)
        warp = LocalWarp.of(field, inside, alignment.phase_direction)
        along_mm = Volume(warp.vectors_mm @ alignment.phase_direction, field.affine)
        slices = _slice_factors(field, inside, dwi_gland)
        t2_weighted = not pair.is_adc and (pair.low_b or 0) <= T2_WEIGHTED_UP_TO_B
        measurements = Measurements(
            model_version=self.version,
            images_used=pair.images_used,
            gland_volume_ml=float((gland.voxels > 0.5).sum()) * gland.grid.voxel_ml,
            uncovered_fraction=float(1 - alignment.mean(alignment.pulled_back()[1])),
            t2_cut=_cut(gland, pair.t2.grid),
            displacement=warp.figures.model_copy(update={} if pair.same_frame else {"bulk_shift_mm": None}),
            uncertainty_mm=found.uncertainty_mm,
            match=found.match,
            signal_fault_ml=largest_fault_ml(alignment, t2_weighted=t2_weighted),
            segmentation_factor=contour_factor.scan_factor([each.segmentation_factor for each in slices], 1),
            registration_factor_mm=contour_factor.scan_factor(
                [each.registration_factor_mm for each in slices], 2
            ),
            slices=slices,
            phase_direction=get_args(PhaseDirection)[phase_index],
            cause=likely_cause(along_mm, inside, pair),
            embedding=self.embed(pair, gland),
        )
        local_mm = Volume(np.linalg.norm(warp.vectors_mm, axis=-1), field.affine)
        return measurements, Maps(
            gland, dwi_gland, field, local_mm, alignment.volume(alignment.unwarped()[0])
        )

    def embed(self, pair: Pair, gland: Volume) -> list[float]:
        return self._embedder.embed(pair, gland)

    def grad_cam(self, pair: Pair, gland: Volume, prototypes: Array) -> Volume:
        """From 0 to 1: what draws the scan to the worse of two prototypes, (2, d)."""
        return self._embedder.grad_cam(pair, gland, prototypes)


def _first_shift_mm(t2_gland: Volume, dwi_gland: Volume) -> Array:
    """From centre to centre, if the DWI's outline is of a believable size. The two share a grid."""
    t2, dwi = t2_gland.voxels > 0.5, dwi_gland.voxels > 0.5
    if not 0.5 < dwi.sum() / t2.sum() < 2:
        return np.zeros(3)
    return (
        t2_gland.affine[:3, :3] @ np.subtract(ndimage.center_of_mass(dwi), ndimage.center_of_mass(t2))[::-1]
    )


def _slice_factors(field: Volume, t2_gland: Volume, dwi_gland: Volume) -> list[SliceFactors]:
    grid = field.grid
    pixel_mm = float(grid.spacing_mm[0])
    in_plane, dwi = field.voxels @ grid.axes[:, :2], dwi_gland.resampled(grid).voxels
    return [
        SliceFactors(
            position_mm=float(grid.to_patient(np.array([0.0, 0.0, z])) @ grid.axes[:, 2]),
            segmentation_factor=contour_factor.slice_factor(t2, dwi[z], pixel_mm),
            registration_factor_mm=registration_factor.slice_factor_mm(in_plane[z], t2 > 0.5, pixel_mm),
        )
        for z, t2 in enumerate(t2_gland.voxels)
        if t2.max() > 0.5
    ]


def _cut(gland: Volume, t2: Grid) -> float:
    """The gland's larger area on the T2's two end slices, over its widest."""
    areas = (gland.voxels > 0.5).sum((1, 2))
    ends = gland.grid.to_index(t2.to_patient(np.array([[0.0, 0, 0], [0, 0, t2.shape[0] - 1]])))[:, 2]
    inward = np.array([np.ceil(ends[0] - 0.01), np.floor(ends[1] + 0.01)])
    return float(np.interp(inward, np.arange(len(areas)), areas, 0, 0).max() / areas.max())
