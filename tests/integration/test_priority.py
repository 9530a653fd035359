"""The order in which workers would take their jobs. No worker runs here."""

from prostate_qc.pipeline.jobs.progress import advance
from prostate_qc.store import jobs
from prostate_qc.store.intake import Origin, drafted, note_pause, take_in
from prostate_qc.store.tables import T2Assessment
from tests.harness.exams import new_exam


def receive(store, paths, scanner):
    for path in paths:
        with drafted(store, path.read_bytes()) as (header, draft):
            study_id = take_in(store, header, draft, Origin(scanner, pulled=scanner == "PACS"))
    with store.write() as session:
        note_pause(session, study_id, since_s=0)
    advance(store, study_id)
    return study_id


def queued(store, name):
    return sorted(jobs.client(store.engine).list_queued_workflows(name=name), key=lambda job: job.priority)


def test_the_newest_exam_goes_first_and_no_scanner_buries_another(store, tmp_path):
    first, older, pulled, live, newest = (
        receive(store, new_exam(tmp_path).images, name) for name in ("BUSY", "BUSY", "PACS", "OTHER", "BUSY")
    )
    with store.read() as session:
        order = [session.get(T2Assessment, job.input["args"][0]).study_id for job in queued(store, "read_t2")]
    assert order == [live, first, newest, older, pulled]


def test_a_t2_is_read_before_its_dwi_comes_and_only_once(store, tmp_path):
    advance(store, receive(store, new_exam(tmp_path).t2, "MR1"))
    assert len(queued(store, "read_t2")) == 1
