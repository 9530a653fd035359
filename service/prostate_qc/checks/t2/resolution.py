"""Whether the voxels are small enough to show a 10 mm lesion."""

from prostate_qc.checks.check import Reading
from prostate_qc.checks.t2.evidence import T2Check, T2Evidence
from prostate_qc.results import Bounds, Cause, Limits, Note

# What a lesion must span: enough pixels to show its shape and its margin, and one whole slice.
PIXELS_ACROSS, SLICES_ACROSS = 4.5, 1.7


class Resolution(T2Check):
    code = "t2_resolution"
    label = "Smallest lesion that the T2's voxels show"
    unit = "mm"
    bounds = Bounds(fail=10)  # a protocol that merely misses PI-RADS changes no verdict
    dicom_code = "ProtocolNotFollowed"
    step = Note(code="finer_resolution", text="use slices of 3 mm with no gap, and pixels of at most 0.7 mm")
    cause = Cause.RESOLUTION
    pi_qual = ("t2_structures",)
    precedence = 14
    mimics = ("t2_blur", "t2_motion", "t2_ghosts", "t2_wrap", "t2_stagger", "t2_cuts_gland")

    def bounds_under(self, limits: Limits) -> Bounds:
        """Let a site ask for finer voxels, but never accept coarser ones."""
        own = super().bounds_under(limits)
        return own.model_copy(
            update={"fail": min(each.fail for each in (own, self.bounds) if each.fail is not None)}
        )

    def measure(self, evidence: T2Evidence) -> Reading:
        """Take the stored voxels, or the header's word where they were interpolated from larger ones."""
        protocol = evidence.protocol
        *sides_mm, spacing_mm = evidence.image.grid.spacing_mm.tolist()
        pixel_mm = max(*sides_mm, protocol.phase_pixel_mm or 0, protocol.frequency_pixel_mm or 0)
        slice_mm = max(spacing_mm, protocol.thickness_mm or 0)
        lesion_mm = max(PIXELS_ACROSS * pixel_mm, SLICES_ACROSS * slice_mm)
        fault = (
            f"The T2 is too coarse: with slices of {slice_mm:.1f} mm and pixels of {pixel_mm:.1f} mm, "
            f"a lesion under {lesion_mm:.0f} mm may not show."
        )
        return Reading(lesion_mm, evidence.on_slice(), fault)
