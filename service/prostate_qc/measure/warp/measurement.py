"""From a pair to its displacement field, and all the figures drawn from that."""

import numpy as np
import torch
from scipy import ndimage

from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import Pair
from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.measure.measurements import Measurements
from prostate_qc.measure.segmenter import Segmenter
from prostate_qc.measure.warp import contour_factor, registration_factor
from prostate_qc.measure.warp.alignment import Alignment
from prostate_qc.measure.warp.cause import likely_cause
from prostate_qc.measure.warp.displacement import estimate
from prostate_qc.measure.warp.local_warp import LocalWarp
from prostate_qc.measure.warp.network import WarpNetwork
from prostate_qc.measure.warp.signal_fault import largest_fault_ml
from prostate_qc.results import PhaseDirection, SliceFactors

T2_WEIGHTED_UP_TO_B = 500


def measure_warp(
    segmenter: Segmenter, network: WarpNetwork, pair: Pair, gland: Volume, device: torch.device
) -> tuple[Measurements, Maps]:
    """Measure how the pair's DWI is displaced from its T2, in which `gland` was outlined."""
    dwi = torch.as_tensor(np.stack([pair.low.voxels, pair.covered.voxels]), device=device)
    dwi_gland = segmenter.near(dwi, pair.low.grid, gland)
    start_mm = _first_shift_mm(gland, dwi_gland)
    stated = pair.sent.phase_direction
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
        for index in ((stated.axis,) if stated else (0, 1))
    }
    found = estimate(network, list(candidates.values()))
    alignment = found.alignment
    phase_index = next(index for index, each in candidates.items() if each is alignment)

    field, inside = alignment.displacement(), alignment.volume(alignment.gland)
    warp = LocalWarp.of(field, inside, alignment.phase_direction)
    along_mm = Volume(warp.vectors_mm @ alignment.phase_direction, field.affine)
    slices = _slice_factors(field, inside, dwi_gland)
    t2_weighted = not pair.is_adc and (pair.low_b or 0) <= T2_WEIGHTED_UP_TO_B
    unknown = {} if pair.same_frame else {"bulk_shift_mm": None}
    measurements = Measurements(
        images_used=pair.images_used,
        gland_volume_ml=float((gland.voxels > 0.5).sum()) * gland.grid.voxel_ml,
        uncovered_fraction=float(1 - alignment.mean(alignment.pulled_back()[1])),
        displacement=warp.figures.model_copy(update={"uncertainty_mm": found.uncertainty_mm} | unknown),
        match=found.match,
        signal_fault_ml=largest_fault_ml(alignment, t2_weighted=t2_weighted),
        segmentation_factor=contour_factor.scan_factor([each.segmentation_factor for each in slices], 1),
        registration_factor_mm=contour_factor.scan_factor(
            [each.registration_factor_mm for each in slices], 2
        ),
        slices=slices,
        phase_direction=list(PhaseDirection)[phase_index],
        cause=likely_cause(along_mm, inside, pair),
    )
    local_mm = Volume(np.linalg.norm(warp.vectors_mm, axis=-1), field.affine)
    return measurements, Maps(gland, dwi_gland, field, local_mm, alignment.volume(alignment.unwarped()[0]))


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
