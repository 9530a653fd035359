"""What release 0.1.0 stored, as a technologist meets it: its pages and actions, and the search."""

import sqlite3
from pathlib import Path
from shutil import unpack_archive

import pytest

from prostate_qc.store import actions, listing
from prostate_qc.store.blinding import Sight
from tests.harness.web import migrated_store, serving


@pytest.fixture
def database(tmp_path):
    unpack_archive(Path(__file__).with_name("stored-0.1.0.tar.xz"), tmp_path, filter="data")
    return (tmp_path / "backup.sqlite").rename(tmp_path / "prostate-qc.sqlite")


def test_a_stored_verdict_has_its_page_which_says_what_was_judged(database):
    with serving(migrated_store(database.parent)) as api:
        scans = [scan for study in api.http.get("/api/v1/studies").json() for scan in study["assessments"]]
        scan = next(scan for scan in scans if scan["images_used"])
        page = api.http.get(f"/assessments/{scan['id']}", follow_redirects=True).raise_for_status().text
    assert "Only distortion was judged" in page
    assert f"{scan['displacement']['local_p95_mm']:.1f} mm" in page


def test_a_stored_action_goes_to_its_scan_and_stored_studies_can_be_searched(database):
    old = sqlite3.connect(database)
    assessment_id, study_id = old.execute(
        "SELECT id, study_id FROM assessments WHERE recommendation > '' AND superseded_at IS NULL"
    ).fetchone()
    done = (assessment_id, study_id, "review", "went_on", "no_time", "Sam", "2026-01-02 03:04:05.000000")
    old.execute("INSERT OR REPLACE INTO actions VALUES (?, ?, ?, ?, ?, ?, ?)", done)
    (patient_id,) = old.execute("SELECT patient_id FROM studies WHERE id = ?", [study_id]).fetchone()
    old.commit()
    old.close()
    with migrated_store(database.parent).read() as session:
        action = next(each for each in actions.of_study(session, study_id) if each.actor == "Sam")
        assert (action.recommendation, action.action, action.reason, action.actor) == done[2:6]
        assert (action.at.hour, listing.present_assessment_id(session, action.scan)) == (3, assessment_id)
        wanted = listing.StudyFilter(search=patient_id.lower())
        assert study_id in listing.ordered_ids(session, wanted, Sight(frozenset()), 5)
