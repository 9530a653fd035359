"""`prostate-qc inspect`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

from prostate_qc.cli.reading import AsJson, FolderArgument, Scanner, plans, print_json, read
from prostate_qc.cli.serve import Config

if TYPE_CHECKING:
    from prostate_qc.plan.attempts import Plan

ROW = "{:>6}  {:<14}  {:<16}  {:<5}  {:<20}  {}"


def inspect(
    folder: FolderArgument, as_json: AsJson = False, scanner: Scanner = None, config: Config = None
) -> None:
    """Show how each series in a folder is understood."""
    from prostate_qc.settings import load_settings

    settings = load_settings(config)
    studies = plans(read(folder), settings, scanner)
    if as_json:
        print_json(series for plan in studies for series in plan.series)
    else:
        typer.echo("\n\n".join("\n".join(_lines(plan)) for plan in studies))


def _lines(plan: "Plan") -> Iterator[str]:
    from prostate_qc.dicom.series import series_name

    yield f"Study {plan.first.study_instance_uid}, patient {plan.first.patient_id}"
    yield ROW.format("Series", "Role", "Size", "Phase", "b-values", "Description")
    for series in plan.series:
        size = f"{series.rows} x {series.columns} x {series.slices}" if series.slices else "-"
        b_values = " ".join(f"{b_value:g}" for b_value in series.b_values) or "-"
        number = "-" if series.series_number is None else series.series_number
        yield ROW.format(number, series.role, size, series.phase_axis or "-", b_values, series.description)
        yield from (f"{'':8}{note.text}" for note in series.notes)
    for attempt in plan.attempts:
        t2 = series_name(attempt.t2.stack.header.series_number) if attempt.t2 else "none"
        dwi = series_name(attempt.series_number)
        yield f"Attempt ({attempt.purpose}): DWI {dwi}, T2 {t2}"
    if note := plan.ignored or plan.awaited:
        yield note.text
