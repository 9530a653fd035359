"""Which exam the board takes for the one on the table."""

from datetime import UTC, datetime, timedelta

import pytest

from prostate_qc.results import Note
from prostate_qc.store import listing, scanners
from prostate_qc.store.tables import Scan, Visit
from prostate_qc.web.pages.panel import panel_of
from prostate_qc.web.pages.status import status_of
from tests.harness.web import add_study, attempt, migrated_store, t2_check, unique

NOW = datetime(2026, 3, 2, 9, 0).astimezone()
DAY = 24 * 60
SKEWS = [0, 35, -35, 60, -60, 9 * 60, -12 * 60]


class Room:
    """Times are in minutes before `NOW`. The console's clock is `skew` minutes ahead."""

    def __init__(self, store):
        self.store, self.scanner, self.skew = store, unique("MR"), 0

    def receive(self, name, *, scanned, arrived, verdict="accept", t2="live", has_scans=True, **fields):
        """The T2 is five minutes older, and came `live` or `with` the DWI. With None there is no DWI."""
        acquired_at = (
            None if scanned is None else (NOW - timedelta(minutes=scanned - self.skew)).replace(tzinfo=None)
        )
        received_at, before = (NOW - timedelta(minutes=arrived)).astimezone(UTC), timedelta(minutes=5)
        first = t2_check("accept", acquired_at=acquired_at and acquired_at - before * bool(t2))
        study = add_study(
            self.store,
            *([attempt(verdict, 1)] if t2 else []),
            **{"state": "assessed" if t2 else "waiting_for_dwi"} | fields,
            t2_checks=[first],
            patient_name=name,
            scanner=self.scanner,
            acquired_at=acquired_at,
            received_at=received_at,
        )
        with self.store.write() as session:
            (row,) = listing.with_uid(session, study.study_instance_uid)
            session.query(Scan).filter_by(series_uid=first.series_uid).update(
                {"received_at": received_at - before * (t2 == "live")}
            )
            session.query(Visit).filter_by(study_id=row.id).update({"has_scans": has_scans})
        return row

    @property
    def panel(self):
        with self.store.read() as session:
            return panel_of(session, scanners.profile(session, self.scanner), NOW, timedelta(minutes=30))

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


@pytest.fixture(params=SKEWS)
def skewed(room, request):
    room.skew = request.param
    return room


def test_the_next_patients_t2_displaces_a_verdict(skewed):
    skewed.receive("BEFORE", scanned=12, arrived=6, verdict="rescan")
    assert skewed.current == "BEFORE"
    skewed.receive("NEXT", scanned=3, arrived=0, t2=None)
    assert (skewed.current, skewed.panel.is_sure) == ("NEXT", True)
    assert [exam.study.patient_name for exam in skewed.panel.earlier] == ["BEFORE"]


def test_the_previous_patients_late_series_does_not_take_the_table_back(skewed):
    skewed.receive("NEXT", scanned=4, arrived=1, t2=None)
    skewed.receive("BEFORE", scanned=12, arrived=0)
    assert skewed.current == "NEXT"


def test_no_old_exam_displaces_the_current_one(skewed):
    skewed.receive("NOW", scanned=8, arrived=2, verdict="rescan")
    for scanned in (40, 65, 120, 9 * 60, *range(DAY, 9 * DAY, DAY)):
        skewed.receive("OLD", scanned=scanned, arrived=1, t2="with")
    assert skewed.current == "NOW"
    assert skewed.panel.just_arrived.study.patient_name == "OLD"


def test_an_exam_from_before_the_last_one_is_not_current_on_an_empty_table(room):
    room.receive("LAST", scanned=50, arrived=45)
    room.receive("OLD", scanned=110, arrived=0, t2="with")
    assert room.current is None


@pytest.mark.parametrize("scanned", [DAY, 400 * DAY])
def test_an_old_exam_is_not_current_even_as_a_scanners_first(room, scanned):
    room.receive("OLD", scanned=scanned, arrived=0, t2="with")
    assert room.current is None
    assert room.panel.just_arrived.study.patient_name == "OLD"


@pytest.mark.parametrize("scanned", [65, -55, -DAY, None])
def test_a_first_exam_whose_time_proves_nothing_is_shown_with_a_caution(room, scanned):
    room.receive("MAYBE", scanned=scanned, arrived=0, t2="with")
    assert (room.current, room.panel.is_sure) == ("MAYBE", False)


@pytest.mark.parametrize(
    ("before", "after"), [(0, -60), (60, 0), (0, 60), (365 * DAY, 0), (0, -9 * 365 * DAY)]
)
def test_a_live_exam_shows_after_the_consoles_clock_was_changed(room, before, after):
    room.skew = before
    room.receive("BEFORE", scanned=14, arrived=9)
    room.skew = after
    room.receive("NEXT", scanned=4, arrived=0, verdict="rescan")
    assert room.current == "NEXT"


def test_a_t2_alone_shows_on_an_empty_table_after_the_clock_was_put_back(room):
    room.receive("BEFORE", scanned=25, arrived=20)
    room.skew = -60
    room.receive("NEXT", scanned=4, arrived=0, t2=None)
    assert room.current == "NEXT"


def test_an_exam_that_asks_for_something_stays_longer(room):
    room.receive("DONE", scanned=25, arrived=20)
    assert room.current is None
    room.receive("BAD", scanned=22, arrived=18, verdict="rescan")
    assert room.current == "BAD"


def test_an_exam_without_a_dwi_outstays_the_wait_with_its_step(room):
    step = Note(code="resend", text="Send the DWI.")
    room.receive(
        "HALF",
        scanned=49,
        arrived=45,
        t2=None,
        state="assessed",
        recommendation="cannot_assess",
        advice=[step],
    )
    assert room.panel.current.study.advice == [step]


@pytest.mark.parametrize(("verdict", "current"), [("accept", "STRAY"), ("rescan", "LAST")])
def test_a_study_without_a_scan_clears_a_green_verdict_only(room, verdict, current):
    room.receive("LAST", scanned=6, arrived=2, verdict=verdict)
    room.receive("STRAY", scanned=0, arrived=0, t2=None, has_scans=False)
    assert room.current == current


def test_an_exam_pulled_from_an_archive_is_not_on_the_board(room):
    row = room.receive("PULLED", scanned=4, arrived=0)
    with room.store.write() as session:
        session.merge(row).pulled = True
    assert (room.current, room.panel.earlier) == (None, [])


@pytest.mark.parametrize(("state", "words"), [("receiving", "Receiving"), ("assessed", "Assessing")])
def test_an_earlier_verdict_is_not_shown_while_a_repeat_is_in_progress(room, state, words):
    study = add_study(room.store, attempt(None, state="processing"), attempt("accept", 1), state=state)
    assert status_of(study).words == words
