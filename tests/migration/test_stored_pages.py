"""What release 0.1.0 stored, as a technologist meets it: its pages and actions, and the search."""

import json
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


def test_a_stored_study_has_its_page_though_its_pixels_are_gone(database):
    finished = json.loads(database.with_name("documents.json").read_text())[0]
    address = f"/assessments/{finished['assessments'][0]['id']}"
    with serving(migrated_store(database.parent)) as api:
        page = api.http.get(address, follow_redirects=True).raise_for_status().text
        assert "Only distortion was judged" in page
        assert f"{finished['assessments'][0]['displacement']['local_p95_mm']:.1f} mm" in page
        assert api.http.get(f"/api/v1{address}/overlay.png").status_code == 410


def test_a_stored_action_goes_to_its_scan_and_stored_studies_can_be_searched(database):
    old = sqlite3.connect(database)
    assessment_id, study_id = old.execute(
        "SELECT id, study_id FROM assessments WHERE recommendation > ''"
    ).fetchone()
    done = (assessment_id, study_id, "review", "went_on", "no_time", "Sam", "2026-01-02 03:04:05.000000")
    old.execute("INSERT OR REPLACE INTO actions VALUES (?, ?, ?, ?, ?, ?, ?)", done)
    (patient_id,) = old.execute("SELECT patient_id FROM studies WHERE id = ?", [study_id]).fetchone()
    old.commit()
    old.close()
    with migrated_store(database.parent).read() as session:
        (action,) = actions.of_study(session, study_id)
        assert (action.recommendation, action.action, action.reason, action.actor) == done[2:6]
        assert (action.at.hour, listing.present_assessment_id(session, action.scan)) == (3, assessment_id)
        wanted = listing.StudyFilter(search=patient_id.lower())
        assert study_id in listing.ordered_ids(session, wanted, Sight(frozenset()), 5)
