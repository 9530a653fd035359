"""The API role alone, on a real socket, over studies that a test writes straight into the store."""

import threading
from contextlib import contextmanager
from datetime import datetime
from uuid import uuid4

import httpx
import uvicorn

from prostate_qc.results import (
    AssessmentDocument,
    Displacement,
    DwiVerdict,
    Note,
    StudyDocument,
    T2Document,
    Verdict,
)
from prostate_qc.settings import Settings
from prostate_qc.store import outcomes, scanners, search
from prostate_qc.store.bell import STUDIES
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.scans import note_verdict
from prostate_qc.store.schema import migrate
from prostate_qc.store.tables import Assessment, Scan, Study, T2Assessment, Visit, body_of
from prostate_qc.web.app import create_app
from prostate_qc.web.server import Server
from tests.harness.service import Service
from tests.harness.system import eventually, free_port

WHO = ("patient_name", "patient_id", "accession_number")


def unique(prefix):
    return f"{prefix}{uuid4().hex[:8]}"


def attempt(recommendation, warp_mm=None, **fields):
    defaults = {
        "id": uuid4().hex,
        "t2_series_uid": "1.2",
        "dwi_series_uid": "1.3",
        "state": "assessed",
        "reasons": [Note(code="measured", text=f"The gland is warped by {warp_mm} mm.")],
    }
    displacement = Displacement(local_p95_mm=warp_mm)
    return AssessmentDocument(recommendation=recommendation, displacement=displacement, **defaults | fields)


def t2_check(recommendation, **fields):
    defaults = {"id": uuid4().hex, "series_uid": unique("1.2."), "state": "assessed"}
    return T2Document(recommendation=recommendation, **defaults | fields)


def add_study(store, *attempts, received_at=None, **fields):
    """Store a study whose last attempt decides, and return its document."""
    last = attempts[-1] if attempts else None
    defaults = {
        "study_instance_uid": f"2.25.{uuid4().int}",
        "patient_id": unique("P"),
        "patient_name": "PHANTOM^STORED",
        "accession_number": unique("A"),
        "scanner": "MR1",
        "state": "assessed",
        "revision": 1,
        "recommendation": last and last.recommendation,
        "deciding_assessment_id": last and last.id,
        "acquired_at": datetime.now(),
        "last_received_at": received_at or now(),
        "series": [],
    }
    fields = defaults | fields
    scans = [
        each if each.scanner else each.model_copy(update={"scanner": fields["scanner"]}) for each in attempts
    ]
    attempts, made_on = scans, list(dict.fromkeys([*(each.scanner for each in scans), fields["scanner"]]))
    document = StudyDocument(assessments=attempts, **{"scanners": made_on} | fields)
    columns = {name: value for name, value in document if hasattr(Study, name) and name != "pi_qual"}
    with store.write() as session:
        study = Study(
            key=uuid4().hex, study_uid=document.study_instance_uid, body=body_of(document), **columns
        )
        scanners.note_contact(session, document.scanner)
        session.add(study)
        session.flush()
        search.note(session, study.id, **{name: fields[name] for name in WHO})
        times = {"scanned_at": document.acquired_at, "received_at": document.last_received_at}
        session.add_all(
            Visit(study=study, scanner=name, has_scans=True, **times) for name in document.scanners
        )
        for each in document.t2_checks:
            row = T2Assessment(id=each.id, study=study, state=each.state, verdict=Verdict(**dict(each)))
            row.scan, row.published_at = scan_row(study, each, each.series_uid, "t2"), now()
            session.add(row)
        for position, each in enumerate(attempts):
            session.add(
                Assessment(
                    id=each.id,
                    study=study,
                    dwi_series_uid=each.dwi_series_uid,
                    state=each.state,
                    published_at=now(),
                    recommendation=each.recommendation,
                    local_p95_mm=each.displacement.local_p95_mm,
                    purpose=each.purpose,
                    position=position,
                    verdict=DwiVerdict(**dict(each)),
                    scan=scan_row(study, each, each.dwi_series_uid, "dwi", purpose=each.purpose),
                    document=each,
                )
            )
        outcomes.note(session, study, document)
    return document


def scan_row(study, document, series_uid, role, **columns):
    row = Scan(
        study=study,
        role=role,
        series_uid=series_uid,
        scanner=document.scanner or study.scanner,
        scanned_at=document.acquired_at or study.acquired_at,
        received_at=study.last_received_at,
        software_version=document.software_version,
        protocol=document.scan_protocol,
        **columns,
    )
    note_verdict(row, document)
    return row


def change_study(store, study, **columns):
    with store.write() as session:
        changed = {"revision": Study.revision + 1, "changed_at": now(), **columns}
        session.query(Study).filter_by(study_uid=study.study_instance_uid).update(changed)
        store.bell.ring(session, STUDIES)


class Api:
    def __init__(self, app, port):
        self.app, self.store, self.url = app, app.state.store, f"http://127.0.0.1:{port}"
        self.http = self.client(Service.token)

    def client(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)

    def token(self, role, name=None):
        created = self.http.post("/api/v1/tokens", json={"name": name or unique(role), "role": role})
        return created.raise_for_status().json()["token"]


def migrated_store(folder, **settings):
    store = Store(Settings(data_dir=folder, api_token=Service.token, min_free_mb=1, **settings))
    migrate(store)
    return store


@contextmanager
def serving(store, port=None):
    port = port or free_port()
    config = uvicorn.Config(create_app(store), port=port, log_level="error")
    server = Server(config)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    eventually(lambda: server.started, interval_s=0.02)
    try:
        yield Api(config.app, port)
    finally:
        server.should_exit = True
        thread.join()
