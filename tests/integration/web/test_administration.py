"""Senders, the audit trail, erasure and the metrics, over REST."""

import sqlite3
import subprocess
from contextlib import closing
from datetime import date, timedelta

from prostate_qc.store import metrics, pulls
from prostate_qc.store.access import senders
from prostate_qc.store.database import SQLITE_FILE
from prostate_qc.store.schema import metadata
from prostate_qc.store.tables import Study
from prostate_qc.store.upkeep import erasure
from tests.harness.web import add_study, attempt, migrated_store, serving, unique


def trail(api, **wanted):
    entries = api.http.get("/api/v1/audit", params=wanted).raise_for_status().json()
    return sorted((entry["action"], entry["study_instance_uid"]) for entry in entries)


def preview(api, typed):
    return api.http.post("/api/v1/erasures/preview", json={"search": typed}).raise_for_status().json()


def erase(api, patient):
    return api.http.post("/api/v1/erasures", json={"studies": [each["key"] for each in patient["studies"]]})


def test_refusals_are_counted_and_bounded(api):
    with api.store.write() as session:
        for number in [*range(senders.REFUSALS_KEPT + 5), 50]:
            senders.note_refusal(session, f"AE{number}", "192.0.2.1", "not_listed", "Not a listed sender.")
    refusals = api.http.get("/api/v1/refusals").json()
    assert len(refusals) == senders.REFUSALS_KEPT
    assert (refusals[0]["calling_ae"], refusals[0]["count"]) == ("AE50", 2)


def test_an_admitted_sender_may_send_from_that_address_only_until_withdrawn(api, monkeypatch):
    monkeypatch.setattr(api.store, "settings", api.store.settings.model_copy(update={"dicom_host": "::"}))
    sender = {"calling_ae": unique("MR"), "host": "192.0.2.7"}
    with api.store.write() as session:
        senders.note_refusal(session, sender["calling_ae"], "::ffff:192.0.2.7", "not_listed", "Not listed.")

    def may_send():
        return [senders.may_send(api.store, sender["calling_ae"], f"::ffff:192.0.2.{end}") for end in (7, 8)]

    assert may_send() == [False, False]
    api.http.post("/api/v1/senders", json=sender).raise_for_status()
    assert may_send() == [True, False]
    assert sender["calling_ae"] not in api.http.get("/api/v1/refusals").text
    assert api.http.delete("/api/v1/senders", params=sender).status_code == 204
    assert may_send() == [False, False]


def test_the_audit_trail_is_searched_by_patient_day_and_action_and_forgets_the_erased(api):
    family = unique("Müller")
    study = add_study(api.store, verdict := attempt("rescan", 8), patient_name=f"{family}^Jürgen")
    staff = api.client(api.token("technologist", name := unique("console")))
    uid, other = study.study_instance_uid, add_study(api.store).study_instance_uid
    for viewed in (uid, uid, other):
        staff.get(f"/api/v1/studies/{viewed}")
    staff.put(f"/api/v1/assessments/{verdict.id}/action", json={"action": "rescanned"})

    his = [("rescanned", uid), ("viewed", uid)]
    assert trail(api, patient=f" jurgen {family.upper()}") == trail(api, patient_id=study.patient_id) == his
    assert trail(api, actor=name, action="rescanned") == his[:1]
    today, day = date.today(), timedelta(days=1)
    assert trail(api, study_instance_uid=uid, since=today - day, until=today) == his
    assert trail(api, actor=name, since=today + day) == trail(api, actor=name, until=today - 2 * day) == []
    assert trail(api, patient_id=study.patient_id, since="0001-01-01", until="9999-12-31") == his

    assert api.http.post("/api/v1/erasures", json={"patient_id": study.patient_id}).json()["studies"] == 1
    assert api.http.get(f"/api/v1/studies/{uid}").status_code == 404
    assert set(trail(api, study_instance_uid=other)) == {("viewed", other)}
    assert trail(api, actor=name, action="rescanned") == [("rescanned", None)]
    assert study.patient_id not in api.http.get("/api/v1/audit").text


def test_two_men_under_one_id_are_erased_one_at_a_time(api):
    shared = unique("P")
    for name in ("ONE^A", "one^a^^", "TWO^B"):
        add_study(api.store, patient_id=shared, patient_name=name)
    assert api.http.post("/api/v1/erasures", json={"patient_id": shared}).status_code == 409
    one, two = preview(api, shared)
    assert (len(one["studies"]), two["patient_name"]) == (2, "TWO^B")
    assert erase(api, one).json() == {"studies": 2, "purged": True}
    assert preview(api, shared) == [two]


def test_a_patient_without_an_id_is_erased_and_another_under_his_uid_keeps_his_trail(api):
    other = add_study(api.store)
    uid = other.study_instance_uid
    add_study(api.store, study_instance_uid=uid, patient_id="", patient_name=(name := unique("NOID")))
    api.http.get(f"/api/v1/studies/{uid}", params={"patient_id": other.patient_id})
    (found,) = preview(api, name[2:].lower())
    assert erase(api, found).json()["studies"] == 1
    assert [each["patient_id"] for each in preview(api, uid)] == [other.patient_id]
    assert ("viewed", uid) in trail(api, patient_id=other.patient_id)


def test_every_table_that_names_a_study_goes_with_it():
    tables, going = metadata().sorted_tables, {Study.__table__}
    for table in tables:
        if any(key.ondelete == "CASCADE" and key.column.table in going for key in table.foreign_keys):
            going.add(table)
    signs = ("study_id", "scan_id", "assessment_id", "_uid", "patient_id", "patient_name", "accession_number")
    staying = {
        table.name for table in {*tables} - going if any(c.name.endswith(signs) for c in table.columns)
    }
    assert staying == {"audit", "pulls"}  # `erase` sees to these two


def test_an_erasure_says_so_while_a_reader_holds_the_name_in_sqlite(tmp_path, monkeypatch):
    monkeypatch.setattr(erasure, "PURGE_TRIES", 2)
    store = migrated_store(tmp_path)

    def stored():  # by another process: closing a database file here would drop this one's locks on it
        return subprocess.check_output(["cat", *tmp_path.glob("*.sqlite*")])

    with serving(store) as api, closing(sqlite3.connect(tmp_path / SQLITE_FILE)) as reader:
        study, other = (
            add_study(store, attempt("accept", 1), patient_name=name) for name in ("GONE", "KEPT")
        )
        with store.write() as session:
            pulls.note_request(session, study.study_instance_uid, "PACS", [], reports_wanted=False, done=True)
        (patient,) = preview(api, study.patient_id)
        (store.files.make_folder(patient["studies"][0]["key"]) / "image.dcm").touch()
        reader.execute("BEGIN").execute("SELECT * FROM studies").fetchone()
        assert erase(api, patient).json() == {"studies": 1, "purged": False}
        assert b"GONE" in stored()
        reader.rollback()
        assert store.purge_log()
    assert other.patient_id.encode() in stored()
    traces = ("gone", study.patient_id.lower(), study.accession_number.lower(), study.study_instance_uid)
    assert [trace for trace in traces if trace.encode() in stored().lower()] == []
    assert list(store.files.root.glob("*/*")) == []


def test_the_metrics_withhold_verdicts_in_shadow_mode_from_all_but_an_administrator(api):
    hidden, shown = unique("MR"), unique("MR")
    api.http.patch(f"/api/v1/scanners/{hidden}", json={"shadow": True}).raise_for_status()
    with api.store.write() as session:
        for verdict in ("accept", "rescan"):
            metrics.count_verdict(session, hidden, verdict, 1)
        metrics.count_verdict(session, shown, "review", 1)
        metrics.count_verdict(session, shown, "rescan", 1, [shown, hidden])

    def verdicts(client, scanner):
        lines = [line for line in client.get("/metrics").text.splitlines() if line.startswith("pqc_verdicts")]
        return {line.split('"')[1]: float(line.split()[-1]) for line in lines if scanner in line}

    reader = api.client(api.token("reader"))
    assert (verdicts(reader, hidden), verdicts(reader, shown)) == (
        {"withheld": 2},
        {"review": 1, "withheld": 1},
    )
    assert verdicts(api.http, hidden) == {"accept": 1, "rescan": 1}
