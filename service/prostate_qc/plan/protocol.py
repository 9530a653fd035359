"""Where a protocol departs from PI-RADS v2.1: notes for the physicist, which change no recommendation."""

from collections.abc import Iterator, Sequence

from prostate_qc.dicom.machines import Machine
from prostate_qc.dicom.series import Series
from prostate_qc.imaging.diffusion import HIGH_B
from prostate_qc.plan.facts import acquired_pixel_mm
from prostate_qc.results import Note, Purpose, Role

ROUNDING = 1.03  # consoles round what they show: 0.41 mm is planned as 0.4

Departure = tuple[str, str, str]  # code, what was found, what is recommended


def protocol_notes(
    t2: Series | None, dwi: Series, b_values: Sequence[float], purpose: Purpose, study: Sequence[Series]
) -> list[Note]:
    """List the notes on an attempt and its T2. What the headers do not state is not remarked on."""
    departures = [*(_t2(t2, study) if t2 else ()), *_dwi(dwi)]
    if purpose == Purpose.ADC and b_values:
        departures += _b_values(b_values, study)
    notes = [
        Note(code=code, text=f"{found}; PI-RADS v2.1 recommends {wanted}.")
        for code, found, wanted in departures
    ]
    if (machine := Machine.of(dwi.header)).is_only_a_model:
        text = (
            "The images state no serial number or station name, so from a router or an archive their scanner "
            f"is known only by its model, {machine.model_name}."
        )
        notes.append(Note(code="scanner_by_model", text=text))
    return notes


def telling_series(study: Sequence[Series]) -> list[Series]:
    """Narrow a study to the series that `protocol_notes` looks for: a second plane, and the highest b."""
    highest = max(study, key=lambda series: max(series.b_values, default=0), default=None)
    return list(filter(None, [next(filter(is_second_plane, study), None), highest]))


def _t2(t2: Series, study: Sequence[Series]) -> Iterator[Departure]:
    yield from _slices(t2, "T2", max_thickness_mm=3, field_cm=(12, 20))
    match acquired_pixel_mm(t2):
        case (phase, frequency) if phase > 0.7 * ROUNDING or frequency > 0.4 * ROUNDING:
            found = f"T2 is acquired at {phase:.2f} mm (phase) × {frequency:.2f} mm"
            yield "t2_resolution", found, "at most 0.7 × 0.4 mm"
    if not t2.header.technique.three_d and not any(map(is_second_plane, study)):
        yield "t2_second_plane", "No sagittal or coronal T2 has been received", "a second plane"


def _dwi(dwi: Series) -> Iterator[Departure]:
    yield from _slices(dwi, "DWI", max_thickness_mm=4, field_cm=(16, 22))
    if (pixel_mm := acquired_pixel_mm(dwi)) and max(pixel_mm) > 2.5 * ROUNDING:
        found = f"DWI is acquired at {pixel_mm[0]:.1f} mm (phase) × {pixel_mm[1]:.1f} mm"
        yield "dwi_resolution", found, "at most 2.5 mm"
    if (echo_ms := dwi.stack.echo_time_ms) and round(echo_ms) > 90:
        yield "dwi_echo_time", f"The DWI's TE is {echo_ms:.0f} ms", "at most 90 ms"
    if (repetition_ms := dwi.header.technique.repetition_time_ms) and round(repetition_ms) < 3000:
        yield "dwi_repetition_time", f"The DWI's TR is {repetition_ms:.0f} ms", "at least 3000 ms"


def _b_values(acquired: Sequence[float], study: Sequence[Series]) -> Iterator[Departure]:
    listed = "The b-values are " + ", ".join(f"{b_value:g}" for b_value in acquired)
    if min(acquired) > 100 * ROUNDING:
        yield "dwi_low_b", listed, "a low one of 0–100 s/mm²"
    if not any(800 / ROUNDING <= b_value <= 1000 * ROUNDING for b_value in acquired):
        yield "dwi_middle_b", listed, "a middle one of 800–1000 s/mm²"
    if not any(b_value >= HIGH_B / ROUNDING for series in study for b_value in series.b_values):
        yield "dwi_high_b", "No image states a b-value of 1400 or more", "one, acquired or calculated"


def _slices(
    series: Series, name: str, max_thickness_mm: float, field_cm: tuple[int, int]
) -> Iterator[Departure]:
    grid, code = series.stack.grid, name.lower()
    if thickness_mm := series.header.technique.thickness_mm:
        if thickness_mm > max_thickness_mm * ROUNDING:
            yield (
                f"{code}_thickness",
                f"{name} slices are {thickness_mm:.1f} mm",
                f"at most {max_thickness_mm} mm",
            )
        if (gap_mm := grid.spacing_mm[2] - thickness_mm) > 0.05 and series.stack.positions > 1:
            yield f"{code}_gap", f"{name} slices have a gap of {gap_mm:.1f} mm", "none"
    width_cm = grid.extent_mm[:2].max() / 10
    if not field_cm[0] / ROUNDING <= width_cm <= field_cm[1] * ROUNDING:
        found = f"The {name}'s field of view is {width_cm:.0f} cm"
        yield f"{code}_field_of_view", found, f"{field_cm[0]}–{field_cm[1]} cm"


def is_second_plane(series: Series) -> bool:
    """Tell whether the series is a sagittal or coronal T2."""
    if series.role not in (Role.T2, Role.OTHER) or not series.stacks or series.stack.is_axial:
        return False
    technique = series.header.technique
    return (
        (series.stack.echo_time_ms or 0) >= 55
        and (technique.thickness_mm or 0) <= 5
        and not technique.localizer
    )
