"""Release 0.1.0 kept an action with its assessment, and could search for nothing."""

import sqlite3
from pathlib import Path
from shutil import unpack_archive

from prostate_qc.store import actions, listing
from prostate_qc.store.blinding import Sight
from tests.harness.web import migrated_store


def test_a_stored_action_goes_to_its_scan_and_stored_studies_can_be_searched(tmp_path):
    unpack_archive(Path(__file__).with_name("stored-0.1.0.tar.xz"), tmp_path, filter="data")
    path = next(tmp_path.rglob("*.sqlite")).rename(tmp_path / "prostate-qc.sqlite")
    old = sqlite3.connect(path)
    assessment_id, study_id = old.execute(
        "SELECT id, study_id FROM assessments WHERE recommendation > ''"
    ).fetchone()
    done = (assessment_id, study_id, "review", "went_on", "no_time", "Sam", "2026-01-02 03:04:05.000000")
    old.execute("INSERT OR REPLACE INTO actions VALUES (?, ?, ?, ?, ?, ?, ?)", done)
    (patient_id,) = old.execute("SELECT patient_id FROM studies WHERE id = ?", [study_id]).fetchone()
    old.commit()
    old.close()
    with migrated_store(path.parent).read() as session:
        (action,) = actions.of_study(session, study_id)
        assert (action.recommendation, action.action, action.reason, action.actor) == done[2:6]
        assert (action.at.hour, listing.present_assessment_id(session, action.scan)) == (3, assessment_id)
        wanted = listing.StudyFilter(search=patient_id.lower())
        assert study_id in listing.ordered_ids(session, wanted, Sight(frozenset()), 5)
