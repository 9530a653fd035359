"""`prostate-qc assess`."""

import atexit
import gc
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from prostate_qc.cli.reading import AsJson, Scanner, plans, print_json, progress, read
from prostate_qc.cli.serve import Config
from prostate_qc.errors import ProstateQCError

if TYPE_CHECKING:
    from prostate_qc.dicom.folder import Folder
    from prostate_qc.results import ScanDocument, StudyDocument
    from prostate_qc.settings import Settings


def assess(
    folder: Annotated[
        Path | None, typer.Argument(help="A folder of DICOM files, of any number of studies.")
    ] = None,
    t2: Annotated[Path | None, typer.Option(help="Instead of a folder: a NIfTI, MHA or NRRD volume.")] = None,
    dwi: Annotated[
        Path | None, typer.Option(help="Its DWI; of a 4D file the lowest b-value is used.")
    ] = None,
    phase_axis: Annotated[
        Literal["row", "col"] | None,
        typer.Option(help="Of --dwi: row is its first axis, col its second.  [default: worked out]"),
    ] = None,
    as_json: AsJson = False,
    out: Annotated[
        Path | None, typer.Option(help="Write each attempt's picture, masks and field here.")
    ] = None,
    anyway: Annotated[
        bool, typer.Option("--anyway", help="Also assess what names another body part.")
    ] = False,
    scanner: Scanner = None,
    config: Config = None,
) -> None:
    """Assess exams without a server."""
    # Collecting garbage while torch is imported, and again on the way out, is a fifth of a cold run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

    from prostate_qc.settings import load_settings

    settings = load_settings(config)
    if out and out.exists() and not out.is_dir():
        raise ProstateQCError(f"--out takes a folder, and {out} is a file.")
    if folder and not (t2 or dwi or phase_axis):
        documents = _assess_folder(read(folder), settings, scanner, anyway, out)
    elif t2 and dwi and not folder:
        documents = [_assess_volumes(t2, dwi, phase_axis, settings, out)]
    else:
        raise typer.BadParameter("give either a folder, or both --t2 and --dwi (and --phase-axis if known).")
    if as_json:
        print_json(documents)
    else:
        typer.echo("\n\n".join("\n".join(_study_lines(document)) for document in documents))


def _assess_folder(
    folder: "Folder", settings: "Settings", scanner: str | None, anyway: bool, out: Path | None
) -> list["StudyDocument"]:
    from prostate_qc.assess.examiner import Examiner

    examiner = Examiner(settings)
    documents = []
    exported: set[str] = set()
    for plan in progress(plans(folder, settings, scanner, assess_anyway=anyway), "Assessing studies"):
        examined = examiner.study(plan, folder.read)
        for attempt, examination in examined.attempts:
            uid = attempt.series_uid
            subfolder = f"{uid}_{plan.first.exam_key}" if uid in exported else uid  # a reused UID
            exported.add(uid)
            if out and attempt.t2:
                examination.export(out / subfolder, attempt.t2.stack.grid)
        documents.append(examined.document)
    return documents


def _assess_volumes(
    t2_path: Path, dwi_path: Path, phase_axis: str | None, settings: "Settings", out: Path | None
) -> "StudyDocument":
    from prostate_qc.assess.examiner import Examiner
    from prostate_qc.assess.loose_volumes import loose_document
    from prostate_qc.imaging.diffusion import Diffusion
    from prostate_qc.imaging.files import read_volume
    from prostate_qc.imaging.orientation import phase_direction
    from prostate_qc.results import PhaseAxis

    t2, axis = read_volume(t2_path), PhaseAxis(phase_axis) if phase_axis else None
    dwi = read_volume(dwi_path)
    typer.echo("Assessing", err=True)
    examination = Examiner(settings).volumes(
        t2, Diffusion(unlabelled=dwi, phase_direction=phase_direction(axis, dwi.grid))
    )
    document = loose_document(examination, (t2_path, t2.grid), (dwi_path, dwi.grid), axis)
    if out:
        examination.export(out / document.assessments[0].dwi_series_uid, t2.grid)
    return document


def _study_lines(study: "StudyDocument") -> Iterator[str]:
    patient = f", patient {study.patient_id}" if study.patient_id else ""
    yield f"Study {study.study_instance_uid}{patient}: {study.recommendation or study.state}"
    yield from (f"  {note.text}" for note in [*study.reasons, *study.comparison])
    for scan in study.scans:
        kind = "T2" if scan in study.t2_checks else "DWI"
        yield (
            f"  {kind} {scan.name.removeprefix(f'the {kind}')}".rstrip()
            + f": {scan.recommendation or scan.state}"
        )
        yield from (f"    {line}" for line in _scan_lines(scan))
    notes = dict.fromkeys(note.text for attempt in study.assessments for note in attempt.protocol)
    yield from (f"  Protocol: {text}" for text in notes)


def _scan_lines(scan: "ScanDocument") -> Iterator[str]:
    yield from (note.text for note in scan.reasons)
    yield from (f"Next: {note.text}" for note in scan.advice)
    yield from (f"{check.status:<10} {check.label}: {check.figure}" for check in scan.checks)
