"""From a pair to its displacement field, and all the figures drawn from that."""

import numpy as np
import torch

from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import Pair
from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.measure.measurements import Measurements
from prostate_qc.measure.segmenter import Segmenter
from prostate_qc.measure.warp import contour_factor, registration_factor
from prostate_qc.measure.warp.alignment import Alignment
from prostate_qc.measure.warp.cause import likely_cause
from prostate_qc.measure.warp.displacement import LIKELY, estimate
from prostate_qc.measure.warp.images import images_of
from prostate_qc.measure.warp.network import WarpNetwork
from prostate_qc.measure.warp.outline import dwi_outline, first_shift_mm
from prostate_qc.measure.warp.signal_fault import largest_fault
from prostate_qc.results import Displacement, PhaseDirection, SliceFactors

OUTLINE_ENDS, FIELD_ENDS = 1, 2  # slices that AutoIQ drops at each end of the gland, for its two factors


def measure_warp(
    segmenter: Segmenter, network: WarpNetwork, pair: Pair, gland: Volume, device: torch.device
) -> tuple[Measurements, Maps]:
    """Measure how the pair's DWI is displaced from its T2, in which `gland` was outlined."""
    pair = pair.identified(gland)
    image, *others = images_of(pair, gland.grid, device)
    start_mm = first_shift_mm(segmenter, image, gland)
    stated = pair.sent.phase_direction
    candidates = {
        phase: Alignment(pair.t2, gland, image, pair.dwi_axes[:, phase.axis], start_mm)
        for phase in ([stated] if stated else PhaseDirection)
    }
    leading, found = estimate(network, list(candidates.values()), others, fuse=pair.sent.is_one_acquisition)
    phase = next(phase for phase, each in candidates.items() if each is leading)

    alignment = found.alignment
    field, inside, warp = alignment.displacement(), alignment.volume(alignment.gland), alignment.local_warp()
    dwi_gland = dwi_outline(segmenter, alignment, gland, phase)
    slices = _slice_factors(field, inside, dwi_gland)
    fault_ml, fault_place = largest_fault(leading)
    possible = pair.dwi_axes[:, [phase.axis]] if stated else pair.dwi_axes
    measurements = Measurements(
        images_used=alignment.image.name,
        gland_volume_ml=float((gland.voxels > 0.5).sum()) * gland.grid.voxel_ml,
        uncovered_fraction=_uncovered(leading, is_matched=found.match >= LIKELY),
        displacement=Displacement(
            local_p95_mm=warp.p95_mm,
            posterior_p95_mm=warp.posterior_p95_mm,
            bulk_shift_mm=float(np.linalg.norm(warp.shift_mm)) if pair.same_frame else None,
            uncertainty_mm=found.doubt.uncertainty_mm(warp.p95_mm),
        ),
        sure_motion_mm=_beyond_drift_mm(warp.shift_mm, possible) if pair.same_frame else None,
        b_value_disagreement_mm=found.doubt.disagreement_mm,
        match=found.match,
        signal_fault_ml=fault_ml,
        signal_fault_place=fault_place,
        segmentation_factor=contour_factor.scan_factor([s.segmentation_factor for s in slices], OUTLINE_ENDS),
        registration_factor_mm=contour_factor.scan_factor(
            [s.registration_factor_mm for s in slices], FIELD_ENDS
        ),
        slices=slices,
        phase_direction=phase,
        cause=likely_cause(Volume(warp.vectors_mm @ alignment.phase_vector, field.affine), inside, pair),
    )
    local_mm = Volume(np.linalg.norm(warp.vectors_mm, axis=-1), field.affine)
    return measurements, Maps(gland, dwi_gland, field, local_mm, leading.volume(leading.unwarped()[0]))


def _uncovered(alignment: Alignment, *, is_matched: bool) -> float:
    """Measure the share of the gland outside the DWI. Without a match, only the headers say where that is."""
    if not is_matched:
        alignment = alignment.showing(alignment.image)
        alignment.field_mm = torch.zeros_like(alignment.field_mm)
    return float(1 - alignment.mean(alignment.pulled_back()[1]))


def _beyond_drift_mm(shift_mm: Array, phase_vectors: Array) -> float:
    """Measure the part of a shift that no drift explains, along whichever of the columns the phase runs."""
    along_mm = np.abs(shift_mm @ phase_vectors).max()
    return float(np.sqrt(max(shift_mm @ shift_mm - along_mm**2, 0)))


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
