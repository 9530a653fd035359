"""`prostate-qc assess`."""

import atexit
import gc
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from prostate_qc.cli.reading import AsJson, Scanner, print_json
from prostate_qc.cli.serve import Config

if TYPE_CHECKING:
    from prostate_qc.results import ScanDocument, StudyDocument


def assess(
    source: Annotated[
        Path | None, typer.Argument(help="A folder or a zip of DICOM files, of any number of exams.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Write a report, a table and each attempt's pictures here. A second run resumes."),
    ] = None,
    nifti: Annotated[
        bool,
        typer.Option("--nifti", help="Also write each attempt's T2, DWI and ADC, and the unwarped ones."),
    ] = False,
    deidentify: Annotated[
        bool,
        typer.Option(
            "--deidentify", help="Leave names, IDs, UIDs, exact dates and paths out of all results."
        ),
    ] = False,
    key: Annotated[
        Path | None, typer.Option(help="De-identify, and keep the key in this file.  [default: OUT-key.csv]")
    ] = None,
    as_json: AsJson = False,
    anyway: Annotated[
        bool,
        typer.Option("--anyway", help="Also assess what names another body part, or several patient names."),
    ] = False,
    scanner: Scanner = None,
    workers: Annotated[
        int | None,
        typer.Option(min=1, help="How many exams to assess at once.  [default: one for each core]"),
    ] = None,
    t2: Annotated[Path | None, typer.Option(help="Instead of SOURCE: a NIfTI, MHA or NRRD volume.")] = None,
    dwi: Annotated[Path | None, typer.Option(help="Its DWI or ADC map, 3D or 4D.")] = None,
    contrast: Annotated[
        str | None,
        typer.Option(
            help="What --dwi shows: adc, its b-value (1400), or one b-value for each volume of a 4D file "
            "(50,400,800).  [default: worked out]"
        ),
    ] = None,
    phase_axis: Annotated[
        Literal["row", "col"] | None,
        typer.Option(help="Of --dwi: row is its first axis, col its second.  [default: worked out]"),
    ] = None,
    config: Config = None,
) -> None:
    """Assess exams without a server: one, or a year's archive."""
    # Collecting garbage during the imports, and again on the way out, is a fifth of a cold run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

    from prostate_qc.archive.layout import Outputs
    from prostate_qc.archive.pool import Pool

    say = partial(typer.echo, err=True)
    show = print_json if as_json else _print_text
    outputs = Outputs.asked_for(out, nifti=nifti, deidentify=deidentify, key_file=key)
    if source and not (t2 or dwi or phase_axis or contrast):
        with closing(Pool(workers)) as pool:  # first, so that a worker imports while we do
            from prostate_qc.archive.messages import Options
            from prostate_qc.archive.progress import Progress
            from prostate_qc.archive.run import assess_source
            from prostate_qc.settings import load_settings

            options = Options(scanner=scanner, anyway=anyway)
            progress = Progress(say, say, names_files=not (deidentify or key))
            with closing(
                assess_source(source, load_settings(config), options, pool, progress, outputs)
            ) as found:
                show(found)
    elif t2 and dwi and not (source or deidentify or key):
        from prostate_qc.archive.volumes import assess_loose
        from prostate_qc.settings import load_settings

        say("Assessing")
        show(
            [assess_loose(t2, dwi, load_settings(config), outputs, contrast=contrast, phase_axis=phase_axis)]
        )
    else:
        raise typer.BadParameter(
            "give either a folder or a zip, or both --t2 and --dwi. "
            "--contrast and --phase-axis go only with those two, and --deidentify only without them."
        )


def _print_text(studies: Iterable["StudyDocument"]) -> None:
    for number, study in enumerate(studies):
        typer.echo("\n" * bool(number) + "\n".join(_study_lines(study)))


def _study_lines(study: "StudyDocument") -> Iterator[str]:
    patient = f", patient {study.patient_id}" if study.patient_id else ""
    yield f"Study {study.study_instance_uid}{patient}: {study.recommendation or study.state}"
    yield from (
        f"  {note.text}" for note in dict.fromkeys([*study.conflicts, *study.reasons, *study.comparison])
    )
    for scan in (each for each in study.scans if each.reasons):
        kind = "T2" if scan in study.t2_checks else "DWI"
        yield (
            f"  {kind} {scan.name.removeprefix(f'the {kind}')}".rstrip()
            + f": {scan.recommendation or scan.state}"
        )
        yield from (f"    {line}" for line in _scan_lines(scan))
    if sheet := study.pi_qual:
        t2, dwi, score = ("?" if each is None else each for each in (sheet.t2, sheet.dwi, sheet.score))
        yield f"  PI-QUAL {sheet.version}, automatic: {score} of 3 (T2 {t2} of 4, DWI {dwi} of 4)"
    notes = dict.fromkeys(note.text for attempt in study.assessments for note in attempt.protocol)
    yield from (f"  Protocol: {text}" for text in notes)


def _scan_lines(scan: "ScanDocument") -> Iterator[str]:
    yield from (note.text for note in scan.reasons)
    is_measured = any(check.code == "warp" and check.value is not None for check in scan.checks)
    if is_measured and (images_used := getattr(scan, "images_used", None)):
        yield f"The warp is measured on {images_used}."
    yield from (f"Next: {note.text}" for note in scan.advice)
    yield from (f"{check.status:<10} {check.label}: {check.figure}" for check in scan.checks)
