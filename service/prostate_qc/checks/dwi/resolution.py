"""Whether the voxels are small enough to show a 10 mm lesion."""

from prostate_qc.checks.check import Reading
from prostate_qc.checks.dwi.evidence import DwiCheck, DwiEvidence
from prostate_qc.results import Bounds, Cause, Note, Place

# What a lesion must span to fill one voxel wherever it lies. PI-RADS' 2.5 and 4 mm show one of 7 mm.
PIXELS_ACROSS, SLICES_ACROSS = 2.5, 1.7


class Resolution(DwiCheck):
    code = "dwi_resolution"
    label = "Smallest lesion that the voxels show"
    unit = "mm"
    bounds = Bounds(marginal=9.5, fail=10)  # a protocol that merely misses PI-RADS changes no verdict
    dicom_code = "ProtocolNotFollowed"
    step = Note(code="finer_resolution", text="use slices of at most 4 mm and pixels of at most 2.5 mm")
    cause = Cause.RESOLUTION
    pi_qual = ("dwi_signal", "dwi_adc")
    precedence = 14

    def measure(self, evidence: DwiEvidence) -> Reading:
        """Take the coarsest image, and the header's word for pixels that were interpolated."""
        protocol = evidence.protocol
        acquired_mm = max(protocol.phase_pixel_mm or 0, protocol.frequency_pixel_mm or 0)
        readings = []
        for name, volume in reversed(evidence.sent.named().items()):
            *sides_mm, spacing_mm = volume.grid.spacing_mm.tolist()
            pixel_mm, thickness_mm = max(*sides_mm, acquired_mm), protocol.thickness_mm or spacing_mm
            if spacing_mm > (protocol.slice_spacing_mm or 0) + 0.1:  # the header speaks of another image
                thickness_mm = spacing_mm
            slice_mm = max(thickness_mm, (thickness_mm + spacing_mm) / 2)  # a gap hides half as much
            lesion_mm = max(PIXELS_ACROSS * pixel_mm, SLICES_ACROSS * slice_mm)
            fault = (
                f"The resolution is too coarse: with slices of {thickness_mm:.1f} mm, {spacing_mm:.1f} mm "
                f"apart, and pixels of {pixel_mm:.1f} mm, a lesion under {lesion_mm:.0f} mm may not show."
            )
            place = Place(image=name, point_mm=evidence.gland.grid.centre_mm.tolist())
            readings.append(Reading(lesion_mm, place, fault))
        return max(readings, key=lambda reading: reading.value)
