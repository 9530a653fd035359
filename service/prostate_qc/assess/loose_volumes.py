"""The study document of two volumes that come from files without DICOM headers."""

from pathlib import Path

from pydicom.uid import generate_uid

from prostate_qc.assess.advice import DEFAULT_REMEDIES, advise
from prostate_qc.dicom.header import digest
from prostate_qc.imaging.volume import Grid
from prostate_qc.results import (
    AssessmentDocument,
    AttemptState,
    Finding,
    PhaseAxis,
    Role,
    SeriesDocument,
    StudyDocument,
    StudyState,
)


def loose_document(
    finding: Finding, t2: tuple[Path, Grid], dwi: tuple[Path, Grid], phase_axis: PhaseAxis | None
) -> StudyDocument:
    """Its UIDs follow from the files' paths, so a second run gives the same ones."""
    series = [_series(*t2, Role.T2, None), _series(*dwi, Role.DWI, phase_axis)]
    uids = [each.series_instance_uid for each in series]
    attempt = AssessmentDocument(
        **dict(finding),
        id=digest(uids),
        t2_series_uid=uids[0],
        dwi_series_uid=uids[1],
        state=AttemptState.ASSESSED,
    )
    return StudyDocument(
        study_instance_uid=generate_uid(entropy_srcs=uids),
        patient_id="",
        patient_name="",
        accession_number="",
        scanner="",
        state=StudyState.ASSESSED,
        revision=1,
        recommendation=finding.recommendation,
        deciding_assessment_id=attempt.id,
        series=series,
        assessments=[attempt.model_copy(update={"advice": advise(attempt, [], DEFAULT_REMEDIES)})],
    )


def _series(path: Path, grid: Grid, role: Role, phase_axis: PhaseAxis | None) -> SeriesDocument:
    slices, rows, columns = grid.shape
    return SeriesDocument(
        series_instance_uid=generate_uid(entropy_srcs=[role, path.resolve().as_uri()]),
        series_number=None,
        description=path.name,
        role=role,
        b_values=[],
        rows=rows,
        columns=columns,
        slices=slices,
        phase_axis=phase_axis,
    )
