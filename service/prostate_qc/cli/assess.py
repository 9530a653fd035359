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
    from prostate_qc.assess.examiner import Examiner
    from prostate_qc.assess.study import Outcome
    from prostate_qc.dicom.folder import Folder
    from prostate_qc.plan.attempts import Attempt
    from prostate_qc.results import AssessmentDocument, StudyDocument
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
    from prostate_qc.assess.study import study_document

    examiner = Examiner(settings)
    documents = []
    exported: set[str] = set()
    for name, plan in progress(plans(folder, settings, scanner, assess_anyway=anyway), "Assessing studies"):
        outcomes = {}
        for attempt in plan.attempts:
            if attempt.t2:
                uid = attempt.dwi_series_uid
                subfolder = f"{uid}_{plan.first.exam_key}" if uid in exported else uid  # a reused UID
                exported.add(uid)
                outcomes[attempt.key] = _outcome(examiner, attempt, folder, out and out / subfolder)
        documents.append(study_document(plan, outcomes, scanner=name, revision=1, timed_out=True))
    return documents


def _outcome(examiner: "Examiner", attempt: "Attempt", folder: "Folder", out: Path | None) -> "Outcome":
    from prostate_qc.assess.study import Outcome
    from prostate_qc.results import AttemptState, Finding, Note

    try:
        examination = examiner.attempt(attempt, folder.read)
    except ProstateQCError:
        raise
    except Exception as error:  # one exam must not cost the rest of the folder
        reason = Note(code="failed", text=f"The assessment failed: {type(error).__name__}: {error}")
        return Outcome(attempt.fingerprint, AttemptState.FAILED, Finding(reasons=[reason]))
    if out and attempt.t2:
        examination.export(out, attempt.t2.stack.grid)
    return Outcome(attempt.fingerprint, AttemptState.ASSESSED, examination.finding)


def _assess_volumes(
    t2_path: Path, dwi_path: Path, phase_axis: str | None, settings: "Settings", out: Path | None
) -> "StudyDocument":
    from prostate_qc.assess.examiner import Examiner
    from prostate_qc.assess.loose_volumes import loose_document
    from prostate_qc.imaging.diffusion import Diffusion
    from prostate_qc.imaging.files import read_volume
    from prostate_qc.results import PhaseAxis

    t2, axis = read_volume(t2_path), PhaseAxis(phase_axis) if phase_axis else None
    dwi = read_volume(dwi_path)
    typer.echo("Assessing", err=True)
    examination = Examiner(settings).volumes(t2, Diffusion(unlabelled=dwi, phase_axis=axis))
    document = loose_document(examination.finding, (t2_path, t2.grid), (dwi_path, dwi.grid), axis)
    if out:
        examination.export(out / document.assessments[0].dwi_series_uid, t2.grid)
    return document


def _study_lines(study: "StudyDocument") -> Iterator[str]:
    patient = f", patient {study.patient_id}" if study.patient_id else ""
    yield f"Study {study.study_instance_uid}{patient}: {study.recommendation or study.state}"
    yield from (f"  {note.text}" for note in [*study.reasons, *study.comparison])
    for attempt in study.assessments:
        if attempt.t2_series_uid:
            name = "" if attempt.dwi_series_number is None else f" series {attempt.dwi_series_number}"
            yield f"  DWI{name}: {attempt.recommendation or attempt.state}"
            yield from (f"    {line}" for line in _attempt_lines(attempt))


def _attempt_lines(attempt: "AssessmentDocument") -> Iterator[str]:
    yield from (note.text for note in attempt.reasons)
    yield from (f"Next: {note.text}" for note in attempt.advice)
    figures = {
        "local warp {:.1f} mm": attempt.displacement.local_p95_mm,
        "posterior {:.1f} mm": attempt.displacement.posterior_p95_mm,
        "bulk shift {:.1f} mm": attempt.displacement.bulk_shift_mm,
        "segmentation factor {:.2f}": attempt.segmentation_factor,
        "registration factor {:.1f} mm": attempt.registration_factor_mm,
    }
    if measured := [text.format(value) for text, value in figures.items() if value is not None]:
        yield f"On {attempt.images_used}: {', '.join(measured)}."
    yield from (f"Protocol: {note.text}" for note in attempt.protocol)
