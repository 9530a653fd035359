"""Where, when and how a scan was made, as far as its headers say."""

import re
from collections.abc import Sequence

from prostate_qc.dicom.series import Series
from prostate_qc.imaging.orientation import phase_direction
from prostate_qc.results import PhaseAxis, ScanFacts, ScanProtocol

# Spellings that were thought likely: no exam with such a coil, and with its headers, was at hand.
_ENDORECTAL = re.compile(r"endo|rectal|(?<![a-z])(erc?|en|e.?coil|atd)(?![a-z])|atd.?torso", re.I)


def scan_facts(series: Series, b_values: Sequence[float] = ()) -> ScanFacts:
    """Describe a scan by the series that names it, and by the `b_values` that it acquired."""
    header, grid = series.header, series.stack.grid
    technique = header.technique
    phase_mm, frequency_mm = acquired_pixel_mm(series) or (None, None)
    protocol = ScanProtocol(
        name=header.protocol_name or header.series_description,
        field_strength_t=technique.field_strength_t,
        readout=technique.readout,
        three_d=technique.three_d,
        endorectal_coil=bool(_ENDORECTAL.search(header.coil_name)),
        phase_direction=phase_direction(technique.phase_axis, grid),
        thickness_mm=technique.thickness_mm,
        slice_spacing_mm=round(float(grid.spacing_mm[2]), 3),
        field_of_view_mm=round(float(grid.extent_mm[:2].max()), 1),
        pixel_mm=round(float(grid.spacing_mm[:2].max()), 3),
        phase_pixel_mm=phase_mm and round(phase_mm, 3),
        frequency_pixel_mm=frequency_mm and round(frequency_mm, 3),
        echo_time_ms=series.stack.echo_time_ms,
        repetition_time_ms=technique.repetition_time_ms,
        b_values=list(b_values),
    )
    return ScanFacts(
        scanner=header.scanner,
        acquired_at=header.acquired_at,
        software_version=header.software_version,
        coil=header.coil_name,
        scan_protocol=protocol,
    )


def acquired_pixel_mm(series: Series) -> tuple[float, float] | None:
    """Give the pixel's size along the phase and the frequency axis, before any interpolation."""
    technique = series.header.technique
    if not (technique.phase_axis and technique.phase_steps and technique.frequency_steps):
        return None
    width, height = series.stack.grid.extent_mm[:2].tolist()
    phase, frequency = (width, height) if technique.phase_axis == PhaseAxis.ROW else (height, width)
    return phase / technique.phase_steps, frequency / technique.frequency_steps
