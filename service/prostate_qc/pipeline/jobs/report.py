"""Making an assessment's objects for PACS. They are kept as files, so that every try sends the same ones."""

from io import BytesIO

from prostate_qc.dicom.report import result_objects
from prostate_qc.imaging.pictures import overlay_png
from prostate_qc.pipeline.jobs.pacs import due_for_pacs
from prostate_qc.pipeline.jobs.planning import paired
from prostate_qc.store import scanners
from prostate_qc.store.database import Store
from prostate_qc.store.files import write_durably
from prostate_qc.store.jobs import Job, Urgency, enqueue


def draw_report(store: Store, assessment_id: str) -> None:
    with store.read() as session:
        if (assessment := due_for_pacs(session, assessment_id)) is None:
            return
        study, document = assessment.study, assessment.document
        validated = scanners.profile(session, assessment.scan.scanner).validated
    current = paired(store, study.id)
    if document is None or current is None or (attempt := current.attempt(assessment_id)) is None:
        return
    folder, pair = store.files.folder(study.key), store.files.pair(assessment)
    picture = overlay_png(pair, store.files.maps(assessment), document, validated=validated) if pair else None
    source = (folder / f"{attempt.source_key}.dcm").read_bytes()
    for number, dataset in enumerate(
        result_objects(source, study.document(), document, picture, validated=validated)
    ):
        dataset.save_as(encoded := BytesIO(), enforce_file_format=True)
        write_durably(folder / f"{assessment_id}.{number}.report", encoded.getvalue())
    with store.write() as session:
        enqueue(session, Job.SEND_REPORT, assessment_id, 0, priority=Urgency.LIVE.priority())
