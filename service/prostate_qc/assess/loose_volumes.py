"""The study document of two volumes that come without DICOM headers."""

from typing import NamedTuple

from pydicom.uid import generate_uid

from prostate_qc.assess.advice import DEFAULT_REMEDIES, advise
from prostate_qc.assess.exam import Exam
from prostate_qc.assess.examiner import Examination
from prostate_qc.dicom.header import digest
from prostate_qc.imaging.volume import Grid
from prostate_qc.results import (
    AssessmentDocument,
    AttemptState,
    PhaseAxis,
    Role,
    SeriesDocument,
    StudyDocument,
    StudyState,
    T2Document,
)


class Origin(NamedTuple):
    """Where an image came from. Its UID follows from `identity`, so a second run gives the same one."""

    name: str
    identity: str
    grid: Grid


def loose_document(
    examination: Examination, t2: Origin, dwi: Origin, b_values: list[float], phase_axis: PhaseAxis | None
) -> StudyDocument:
    """Write the document of a study that has just these two scans."""
    series = [_series(t2, Role.T2, [], None), _series(dwi, Role.DWI, b_values, phase_axis)]
    t2_uid, dwi_uid = uids = [each.series_instance_uid for each in series]
    done = AttemptState.ASSESSED
    t2_check = T2Document(
        **examination.t2.verdict.on(t2_uid), id=digest(t2_uid), series_uid=t2_uid, state=done
    )
    attempt = AssessmentDocument(
        **examination.verdict.on(dwi_uid),
        id=digest(uids),
        t2_series_uid=t2_uid,
        dwi_series_uid=dwi_uid,
        state=done,
    )
    t2_check = t2_check.model_copy(update={"advice": advise(t2_check, [], DEFAULT_REMEDIES)})
    attempt = attempt.model_copy(update={"advice": advise(attempt, [], DEFAULT_REMEDIES)})
    return StudyDocument(
        **Exam([t2_check], [attempt]).conclusion(),
        study_instance_uid=generate_uid(entropy_srcs=uids),
        patient_id="",
        patient_name="",
        accession_number="",
        scanner="",
        state=StudyState.ASSESSED,
        revision=1,
        series=series,
        t2_checks=[t2_check],
        assessments=[attempt],
    )


def _series(
    origin: Origin, role: Role, b_values: list[float], phase_axis: PhaseAxis | None
) -> SeriesDocument:
    slices, rows, columns = origin.grid.shape
    return SeriesDocument(
        series_instance_uid=generate_uid(entropy_srcs=[role, origin.identity]),
        series_number=None,
        description=origin.name,
        role=role,
        b_values=b_values,
        rows=rows,
        columns=columns,
        slices=slices,
        phase_axis=phase_axis,
    )
