"""Drawing an assessment's objects for PACS."""

from contextlib import suppress

from pydicom import Dataset

from prostate_qc.checks.catalogue import catalogue
from prostate_qc.dicom.report import result_objects
from prostate_qc.errors import UnusableImage
from prostate_qc.imaging.pictures import overlay_png, t2_overlay_png
from prostate_qc.pipeline.jobs.inputs import Inputs
from prostate_qc.pipeline.jobs.outbox import Outbox
from prostate_qc.pipeline.jobs.pacs import due_for_pacs
from prostate_qc.pipeline.jobs.planning import paired
from prostate_qc.plan.numbering import console_numbers
from prostate_qc.store.database import Store
from prostate_qc.store.folder.disk import LostFile
from prostate_qc.store.jobs import Job, Urgency, enqueue
from prostate_qc.store.tables import Assessment, T2Assessment
from prostate_qc.store.validations import is_validated


def draw_report(store: Store, assessment_id: str) -> None:
    """Draw the objects, unless they are waiting already, and have them sent. It may run many times."""
    with store.read() as session:
        if (assessment := due_for_pacs(session, assessment_id)) is None:
            return
        outbox = Outbox(store, assessment)
    try:
        outbox.unsent()
    except LostFile:
        if not (objects := _objects(store, assessment_id)):
            return
        outbox.fill(objects)
    with store.write() as session:
        enqueue(session, Job.SEND_REPORT, assessment_id, 0, priority=Urgency.LIVE.priority())


def _objects(store: Store, assessment_id: str) -> dict[str, Dataset]:
    """Make the report and the pictures: the DWI's, and before it the T2's if that is at fault."""
    with store.read() as session:
        assessment = session.get_one(Assessment, assessment_id)
        study, document = assessment.study.document(), assessment.document
        validated = is_validated(session, assessment.scan)
        at_fault = {each.series_uid for each in study.at_fault} & {document and document.t2_series_uid}
        t2 = next((each for each in study.t2_checks if each.series_uid in at_fault), None)
        t2_row = session.get(T2Assessment, t2.id) if t2 else None
        maps, t2_gland = store.files.maps(assessment), store.files.gland(t2_row) if t2_row else None
    current = paired(store, assessment.study_id)
    if document is None or current is None or (attempt := current.attempt(assessment_id)) is None:
        return {}
    inputs, pictures = Inputs(store, current), {}
    with suppress(UnusableImage):  # which is the verdict, and leaves nothing to show
        if attempt.t2 and t2:
            image, numbers = inputs.prepared_t2(attempt.t2), console_numbers(attempt.t2)
            pictures["t2_picture"] = t2_overlay_png(
                image, t2_gland, t2, validated=validated, numbering=numbers
            )
        if attempt.t2:
            pair, numbers = inputs.pair(assessment_id, attempt, attempt.t2), console_numbers(attempt)
            pictures["picture"] = overlay_png(pair, maps, document, validated=validated, numbering=numbers)
    keywords = {code: check.dicom_code for code, check in catalogue().items()}
    source = inputs.received(attempt.source_key)
    return result_objects(source, study, document, pictures, keywords, validated=validated)
