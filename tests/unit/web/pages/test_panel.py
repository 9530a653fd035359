"""Which exam the board takes for the one on the table."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from prostate_qc.store import scanners
from prostate_qc.web.pages.panel import panel_of
from prostate_qc.web.pages.status import status_of
from tests.harness.web import add_study, attempt, migrated_store, unique

NOW = datetime(2026, 3, 2, 9, 0, tzinfo=timezone(timedelta(hours=-8)))


class Room:
    def __init__(self, store):
        self.store, self.scanner = store, unique("MR")

    def receive(self, name, *, scanned, arrived, state="assessed", attempts=None):
        """Both times are in minutes ago."""
        add_study(
            self.store,
            *(attempts or [attempt("accept", 1)]),
            patient_name=name,
            scanner=self.scanner,
            state=state,
            acquired_at=None if scanned is None else (NOW - timedelta(minutes=scanned)).replace(tzinfo=None),
            received_at=(NOW - timedelta(minutes=arrived)).astimezone(UTC),
        )

    @property
    def panel(self):
        with self.store.read() as session:
            return panel_of(session, scanners.profile(session, self.scanner), NOW)

    @property
    def current(self):
        exam = self.panel.current
        return exam and exam.study.patient_name


@pytest.fixture(scope="module")
def shared_store(tmp_path_factory):
    return migrated_store(tmp_path_factory.mktemp("board") / "data")


@pytest.fixture
def room(shared_store):
    return Room(shared_store)


def test_the_next_patients_first_image_displaces_a_verdict(room):
    room.receive("BEFORE", scanned=12, arrived=6)
    assert room.current == "BEFORE"
    room.receive("NEXT", scanned=3, arrived=0, state="receiving")
    assert room.current == "NEXT"
    assert [exam.study.patient_name for exam in room.panel.earlier] == ["BEFORE"]


def test_a_verdict_leaves_the_stage_sooner_than_a_waiting_exam(room):
    room.receive("DONE", scanned=20, arrived=15)
    assert room.current is None
    room.receive("WAITING", scanned=18, arrived=14, state="waiting_for_dwi")
    assert room.current == "WAITING"


def test_the_previous_patients_late_series_does_not_take_the_stage_back(room):
    room.receive("NEXT", scanned=4, arrived=1, state="waiting_for_dwi")
    room.receive("BEFORE", scanned=12, arrived=0)
    assert room.current == "NEXT"


@pytest.mark.parametrize("scanned", [25, 60 * 24 * 400, -60 * 24, None])
def test_a_late_old_or_undatable_exam_is_never_current(room, scanned):
    room.receive("OTHER", scanned=scanned, arrived=0)
    assert room.current is None
    assert room.panel.just_arrived.study.patient_name == "OTHER"


def test_a_flood_of_old_exams_does_not_displace_the_current_one(room):
    room.receive("NOW", scanned=8, arrived=2)
    for day in range(1, 9):
        room.receive("OLD", scanned=1440 * day, arrived=1)
    assert room.current == "NOW"


@pytest.mark.parametrize(("state", "words"), [("receiving", "Receiving"), ("assessed", "Assessing")])
def test_an_earlier_verdict_is_not_shown_while_a_repeat_is_in_progress(room, state, words):
    attempts = [attempt(None, state="processing"), attempt("accept", 1)]
    room.receive("NOW", scanned=1, arrived=0, state=state, attempts=attempts)
    assert status_of(room.panel.current.study).words == words
