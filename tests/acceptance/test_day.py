"""A day on two scanners, watched in a browser whose clock is wrong too."""

import re
import time
from dataclasses import replace
from datetime import datetime, timedelta

from playwright.sync_api import expect
from pydicom.uid import generate_uid

from prostate_qc.simulation.phantom_exam import PhantomExam
from tests.harness.browser import chromium, signed_in
from tests.harness.console import derived, stamped
from tests.harness.web import unique

HOUR = timedelta(hours=1)
TWO_B = {"b_values": (50, 800)}
WATCH = """() => {
    window.shown = new Set();
    new MutationObserver(() => {
        for (const exam of document.querySelectorAll(".current")) {
            const [name, verdict] = [".name", ".verdict"].map((part) => exam.querySelector(part));
            const { scanner } = exam.closest(".panel").dataset;
            shown.add([scanner, name.textContent, verdict.classList[1]].join(" "));
        }
    }).observe(document.body, {subtree: true, childList: true, attributes: true, characterData: true});
}"""


class Scanner:
    """A console whose clock is `ahead` of the true time, and its panel on the board."""

    def __init__(self, service, page, ahead):
        self.service, self.name, self.ahead = service, unique("MR"), ahead
        self.panel = page.locator(f".panel[data-scanner={self.name}]")

    def scan(self, series):
        self.service.send(stamped(series, datetime.now() + self.ahead), self.name)
        return series

    def shows(self, name, verdict):
        expect(self.panel.locator(".current")).to_contain_text(re.compile(f"{name}.*{verdict}", re.DOTALL))


def test_no_verdict_is_ever_shown_under_the_wrong_patient_or_scanner(service):
    adams, baker, clark, davis, evans, old = (
        PhantomExam(patient_name=name) for name in ("ADAMS", "BAKER", "CLARK", "DAVIS", "EVANS", "OLD")
    )
    with (
        chromium() as browser,
        signed_in(browser, service.url, service.token, timezone_id="Asia/Tokyo") as page,
    ):
        page.evaluate(WATCH)
        mr3t, mr15 = Scanner(service, page, timedelta()), Scanner(service, page, -HOUR)

        # A ruined T2 is caught before the DWI, and so is gas on its repeat.
        mr3t.scan(adams.t2(fault="motion"))
        mr3t.shows("ADAMS", "Rescan T2, series 2")
        expect(mr3t.panel.locator(".step")).to_contain_text("Repeat series 2")
        expect(mr3t.panel.locator("img")).to_have_js_property("naturalWidth", 1216)
        sent = mr3t.scan(adams.t2(number=3, gas_ml=20))
        mr3t.shows("ADAMS", "Before the DWI.*gas")
        sent += mr3t.scan(adams.dwi(repeat=1, **TWO_B))
        mr3t.shows("ADAMS", "Images acceptable")
        rescanned = mr3t.panel.get_by_role("group", name="T2, series 2").get_by_role(
            "button", name="Rescanned"
        )
        expect(rescanned).to_have_attribute("aria-pressed", "true")

        # Neither a derived series, a resend nor an old exam takes the table from the next patient.
        mr3t.scan(baker.t2())
        mr3t.shows("BAKER", "Waiting for DWI")
        mr3t.scan(baker.dwi(fault="noise", **TWO_B))
        mr3t.shows("BAKER", "Rescan DWI, series 3")
        service.send(derived(adams.t2(number=99)) + sent, mr3t.name)
        earlier = datetime.now() - 3 * HOUR
        service.send(stamped(old.t2(), earlier - HOUR / 12) + stamped(old.dwi(**TWO_B), earlier), mr3t.name)
        assert [service.study(each.study_uid)["recommendation"] for each in (adams, old)] == ["accept"] * 2
        expect(mr3t.panel.get_by_role("row", name="OLD")).to_contain_text("Images acceptable")
        expect(mr3t.panel).to_contain_text("Not the current exam: OLD")
        mr3t.shows("BAKER", "Rescan")

        # The other console is an hour behind. Baker goes there, and Davis takes his place.
        mr15.scan(clark.t2(fault="motion"))
        mr15.shows("CLARK", "Rescan")
        mr3t.scan(davis.t2(fault="motion"))
        mr3t.shows("DAVIS", "Rescan")
        moved = replace(baker, frame_uid=generate_uid())
        mr15.scan(moved.t2(number=12))
        mr15.shows("BAKER", "Waiting for DWI")
        mr15.scan(moved.dwi(repeat=10, **TWO_B))
        mr15.shows("BAKER", "Images acceptable")
        mr3t.shows("DAVIS", "Rescan")
        expect(mr3t.panel.get_by_role("row", name="BAKER")).to_contain_text(
            re.compile(f"{mr15.name}\\s+Rescan")
        )
        (done,) = service.http.get(f"/api/v1/studies/{baker.study_uid}/actions").json()
        assert (done["action"], done["recommendation"]) == ("rescanned", "rescan")

        # The first console's clock is put back, and then a DWI comes under another name than its T2.
        mr3t.ahead = -HOUR
        began = time.monotonic()
        mr3t.scan(evans.t2())
        service.study(evans.study_uid, until="t2")
        time.sleep(time.monotonic() - began)  # on a scanner, scanning takes longer than sending
        mr3t.scan(replace(evans, patient_name="EVENS").dwi(fault="noise", **TWO_B))
        mr3t.shows("EV.NS", "Check the patient.*EVANS .series 2.; EVENS .series 3")
        mr3t.panel.get_by_role("button", name="Confirm").click()
        mr3t.shows("EV.NS", "Rescan DWI")
        shown = {tuple(each.split()) for each in page.evaluate("[...shown]")}

    assert {
        each
        for each in shown
        if each[0] in (mr3t.name, mr15.name) and each[2] in ("accept", "review", "rescan")
    } == {
        *[(mr3t.name, name, "rescan") for name in ("ADAMS", "BAKER", "DAVIS", "EVANS")],
        (mr3t.name, "ADAMS", "accept"),
        (mr15.name, "CLARK", "rescan"),
        (mr15.name, "BAKER", "accept"),
    }
