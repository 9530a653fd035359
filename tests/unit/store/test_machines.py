"""Which scanner a sender's images go under."""

import pytest

from prostate_qc.dicom.machines import scanner_of
from prostate_qc.dicom.parse import read_header
from prostate_qc.settings import Settings
from prostate_qc.store import machines, scanners
from tests.harness.series import encoded, t2

IMAGE = read_header(encoded(t2(StationName=None)[0]))
SKYRA, OTHER_SKYRA, TRIO = ("45001", "MRC1", "Skyra"), ("45002", "MRC2", "Skyra"), ("35000", "", "TrioTim")


def made_by(serial_number, station_name, model_name, **more):
    stated = {"serial_number": serial_number, "station_name": station_name, "model_name": model_name}
    return IMAGE.model_copy(update=stated | more)


@pytest.fixture
def name(store):
    def ask(sender, machine, *, pulled=False, settings=store.settings, **more):
        with store.write() as session:
            found = machines.scanner_for(session, settings, made_by(*machine, **more), sender, pulled=pulled)
            scanners.note_contact(session, found)
            return found

    return ask


def test_a_console_keeps_its_title_through_renaming_upgrading_and_de_identifying(name):
    later = [SKYRA, ("45001", "NEW", "Skyra"), ("45001", "MRC1", "Skyra_fit"), ("", "", "Skyra")]
    assert {name("MR1", each) for each in [("ANONYMOUS", "", "Skyra"), *later, ("", "", "")]} == {"MR1"}


def test_a_routers_first_scanner_keeps_its_title_and_the_others_are_split_off(name, store):
    with store.write() as session:
        scanners.change(session, "ROUTER", shadow=True)
    twin = ("45003", "MRC2", "Skyra")
    expected = ["ROUTER", "MRC2", "TrioTim 35000", "MRC2 45003", "Prisma (by model)"]
    for _ in range(2):
        assert [
            name("ROUTER", each) for each in (SKYRA, OTHER_SKYRA, TRIO, twin, ("", "", "Prisma"))
        ] == expected
    with store.read() as session:
        assert scanners.profile(session, "MRC2").shadow


def test_a_known_scanner_is_known_from_a_router_and_from_an_archive(name):
    assert name("MR1", SKYRA) == name("ROUTER", SKYRA) == name("PACS", SKYRA, pulled=True) == "MR1"
    assert name("ROUTER", OTHER_SKYRA) == name("PACS", OTHER_SKYRA, pulled=True) == "MRC2"


def test_consoles_that_nothing_tells_apart_keep_their_titles(name):
    for machine in [("", "", "Skyra"), ("", "PHANTOM", "")]:
        titles = [f"{machine[1]}{number}" for number in (1, 2)]
        assert [name(title, machine) for title in titles] == titles
    assert [name("A", ("1234", "", "Ingenia")), name("B", ("1234", "", "Achieva"))] == ["A", "B"]


def test_the_settings_have_the_last_word(name):
    settings = Settings(scanners={"East": {"ae_titles": ["mr1"]}, "West": {"serial_numbers": ["35000"]}})
    found = [name("MR1", each, settings=settings) for each in (SKYRA, OTHER_SKYRA, TRIO)]
    assert found == ["East", "East", "West"]
    assert name("PACS", SKYRA, pulled=True, settings=settings) == "East"
    assert [scanner_of(made_by(*each), settings) for each in (SKYRA, TRIO)] == ["MRC1", "West"]


def test_what_a_workstation_made_adds_no_scanner(name):
    processed = IMAGE.technique.model_copy(update={"derived": True, "processed": True})
    assert (
        name("MR1", SKYRA) == name("MR1", TRIO, technique=processed) == name("MR1", TRIO, frames=()) == "MR1"
    )


def test_made_up_serial_numbers_do_not_make_scanners_without_end(name, monkeypatch):
    monkeypatch.setattr(machines, "MAX_PER_SENDER", 3)
    assert len({name("ROUTER", (f"7{number}", "", "Skyra")) for number in range(9)}) == 3


def test_after_an_upgrade_the_name_stays_with_the_machine_that_had_it_whichever_sends_first(name, store):
    with store.write() as session:  # as the migration leaves it: release 0.1.0 kept no model
        stated = {"serial_number": "45001", "station_name": "MRC1", "model_name": ""}
        session.add(machines.KnownMachine(sender="ROUTER", scanner="ROUTER", **stated))
    assert [name("ROUTER", each) for each in (OTHER_SKYRA, SKYRA)] == ["MRC2", "ROUTER"]
