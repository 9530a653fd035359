from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from prostate_qc.dicom.limits import Refused
from prostate_qc.pipeline.listener import places
from prostate_qc.pipeline.listener.places import Place, Places


@pytest.fixture
def hall():
    """Lets connections in, and lists the hosts of those that were hung up on."""
    with ExitStack() as stack:
        held, evicted = Places(), []

        def enter(host, silent_s=0, *, is_used=False):
            place = Place(host, lambda: evicted.append(host), is_used=is_used)
            place.opened_at -= silent_s
            stack.enter_context(held.taken(place))
            return place

        yield SimpleNamespace(places=held, enter=enter, evicted=evicted)


def test_silent_connections_give_way_from_the_host_that_has_most(hall):
    hall.enter("console", silent_s=5)
    for _ in range(places.MAX_UNANNOUNCED + 9):
        hall.enter("scanner of ports")
    assert hall.evicted == ["scanner of ports"] * 10


@pytest.mark.parametrize(
    ("silent_s", "is_used", "has_room"), [(2, False, True), (0, True, False), (99, True, True)]
)
def test_when_all_places_are_taken_only_an_idle_association_gives_way(hall, silent_s, is_used, has_room):
    assert hall.places.admit(hall.enter("console", 2 * silent_s, is_used=is_used), "MR1")
    for number in range(places.MAX_ASSOCIATIONS - 1):
        assert hall.places.admit(hall.enter("hog", silent_s, is_used=is_used), f"TITLE{number}")
    assert hall.places.admit(hall.enter("newcomer"), "MR2") == has_room
    assert hall.evicted == ["hog"] * has_room


def test_a_peer_has_only_its_share_of_the_disk_for_unfinished_objects(hall):
    hog, other = hall.enter("hog"), hall.enter("console")
    hog.connection = SimpleNamespace(bytes_on_disk=places.MAX_PEER_SPOOL_BYTES + 1)
    hall.places.check_spool(other)
    with pytest.raises(Refused, match="fewer at once"):
        hall.places.check_spool(hog)
