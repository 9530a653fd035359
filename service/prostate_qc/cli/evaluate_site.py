"""`prostate-qc evaluate autoiq` and `fields`: a site's own graded scans and reference fields."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from prostate_qc.cli.reading import progress
from prostate_qc.cli.serve import Config
from prostate_qc.errors import ProstateQCError

if TYPE_CHECKING:
    from prostate_qc.assess.examiner import Examination, Examiner
    from prostate_qc.imaging.diffusion import Diffusion
    from prostate_qc.imaging.volume import Volume
    from prostate_qc.spreadsheets.reading import Row

FACTORS = ("segmentation_factor", "registration_factor_mm")


def autoiq(
    cases: Annotated[
        Path, typer.Argument(help="A CSV with patient, label, and either t2 and dwi or both factors.")
    ],
    out: Annotated[Path, typer.Option(help="A folder for the two plots.")] = Path("runs/autoiq"),
    config: Config = None,
) -> None:
    """AutoIQ's protocol on graded scans: rank test, cross-validation, held-out set and plots."""
    import numpy as np

    from prostate_qc.evaluation.autoiq_report import autoiq_report
    from prostate_qc.site.grading.cases import graded_cases
    from prostate_qc.spreadsheets.reading import read_table

    (graded, undecided), examiner = graded_cases(read_table(cases, ["label"])), _examiner(config)
    rows = [case.row for case in graded]
    severe, patients = (
        np.array([case.is_severe for case in graded]),
        np.array([case.patient for case in graded]),
    )
    given = [_given_factors(row) for row in rows]
    factors = np.array(
        [
            known or _measured_factors(examiner, row)
            for row, known in progress(list(zip(rows, given, strict=True)), "Measuring")
        ],
        float,
    )
    measured = np.isfinite(factors).all(1)
    typer.echo(autoiq_report(factors[measured], severe[measured], patients[measured].tolist(), out))
    if len(lost := severe[~measured]):
        typer.echo(f"\nLeft out as unmeasurable: {len(lost)} scans, {lost.sum()} of them severe.")
    if undecided:
        typer.echo(f"\nLeft out because their readers are tied: {undecided} scans.")
    typer.echo(f"The plots are in {out}.", err=True)


def fields(
    cases: Annotated[Path, typer.Argument(help="A CSV with patient, t2, dwi and field.")],
    config: Config = None,
) -> None:
    """The error in mm against reference fields, from B0 maps or reversed-polarity scans."""

    from prostate_qc.evaluation.reference_fields import FieldComparison, read_reference, reference_report
    from prostate_qc.imaging.orientation import upright
    from prostate_qc.spreadsheets.reading import read_table

    rows, examiner = read_table(cases, ["patient", "t2", "dwi", "field"]), _examiner(config)
    patients, found = {row.line: row.text("patient") for row in rows}, {}
    for row in progress(rows, "Measuring"):
        t2, dwi = _images(row)
        low = next(iter(dwi.named().values()))
        named = upright(low).grid.axes[:, dwi.phase_direction.axis] if dwi.phase_direction else None
        reference, result = read_reference(row, named), examiner.volumes(t2, dwi)
        if result.maps and result.pair and result.verdict.phase_direction:
            direction = result.pair.dwi_axes[:, result.verdict.phase_direction.axis]
            found[row.line] = FieldComparison.of(row, reference, result.maps, direction)
        else:
            _report_unmeasured(row, result)
    if not found:
        raise ProstateQCError(f"No scan in {cases} could be measured.")
    typer.echo(reference_report(list(found), [patients[line] for line in found], list(found.values())))
    if len(found) < len(rows):
        typer.echo(f"\nLeft out as unmeasurable: {len(rows) - len(found)} scans.")


def _examiner(config: Path | None) -> "Examiner":
    from prostate_qc.assess.examiner import Examiner
    from prostate_qc.settings import load_settings

    return Examiner(load_settings(config))


def _given_factors(row: "Row") -> list[float] | None:
    """Read both factors, or give None where they are to be measured. Its files are looked for at once."""
    if not row.optional("t2") and all(
        name in row.cells for name in FACTORS
    ):  # an export: empty is unmeasured
        return [row.number(name) if row.optional(name) else math.nan for name in FACTORS]
    if any(map(row.optional, FACTORS)):
        return [row.number(name) for name in FACTORS]
    if not row.optional("t2"):
        raise row.error(f"give either t2 and dwi, or {' and '.join(FACTORS)}.")
    row.path("t2")
    row.path("dwi")
    return None


def _measured_factors(examiner: "Examiner", row: "Row") -> list[float | None]:
    result = examiner.volumes(*_images(row))
    factors = [getattr(result.verdict, name) for name in FACTORS]
    if None in factors:
        _report_unmeasured(row, result)
    return factors


def _images(row: "Row") -> tuple["Volume", "Diffusion"]:
    from prostate_qc.imaging.files import read_diffusion, read_volume
    from prostate_qc.results import PhaseAxis

    name = (row.optional("phase_axis") or "").lower()
    if name and name not in list(PhaseAxis):
        raise row.error(f"'phase_axis' is '{name}', but must be row, col or empty.")
    t2, dwi = read_volume(row.path("t2")), row.path("dwi")
    try:
        return t2, read_diffusion(dwi, row.optional("contrast"), PhaseAxis(name) if name else None)
    except ProstateQCError as error:
        raise row.error(str(error)) from error


def _report_unmeasured(row: "Row", result: "Examination") -> None:
    typer.echo(row.error(f"left out. {result.verdict.reasons[0].text}"), err=True)
