import pytest
from sqlalchemy import update

from prostate_qc.errors import ProstateQCError
from prostate_qc.pipeline.pull import pace
from prostate_qc.store import heartbeats
from prostate_qc.store.intake import Origin, drafted, take_in
from prostate_qc.store.tables import Study
from tests.harness.series import encoded, t2


def test_a_pull_needs_the_service(store):
    with pytest.raises(ProstateQCError, match=r"not ready.*listener"):
        pace.require_service(store)


@pytest.mark.parametrize(("pulled", "ahead", "waits"), [(False, 8, 1), (True, 8, 0), (True, 1, 1)])
def test_a_pull_waits_for_a_live_exam_and_for_its_own_backlog(store, monkeypatch, pulled, ahead, waits):
    with store.write() as session:
        for role in heartbeats.ServiceRole:
            heartbeats.beat(session, role, role, ready=True)
    with drafted(store, encoded(t2()[0])) as (header, arrival):
        take_in(store, header, arrival, Origin("MR1", pulled=pulled))
    slept = []

    def finish(seconds):
        slept.append(seconds)
        with store.write() as session:
            session.execute(update(Study).values(state="assessed"))

    monkeypatch.setattr(pace.time, "sleep", finish)
    pace.wait_for_turn(store, "another", ahead=ahead, keep_free_mb=0)
    assert len(slept) == waits
