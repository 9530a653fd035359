"""An administrator's afternoon, in a browser."""

import re

import pytest
from playwright.sync_api import expect

from prostate_qc.store import scanners
from prostate_qc.store.access import senders
from prostate_qc.store.access.tokens import Token
from tests.harness.browser import chromium, signed_in
from tests.harness.service import Service
from tests.harness.web import add_study, attempt, migrated_store, serving

MARKUP = '<b>"A&B"</b>'


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with serving(migrated_store(tmp_path_factory.mktemp("administration") / "data")) as running:
        for scanner, name in [("MR1", "ONE^ALAN"), ("MR 2", "TWO^BORIS")]:
            add_study(
                running.store, attempt("accept", 1), scanner=scanner, patient_id="P7", patient_name=name
            )
        with running.store.write() as session:
            session.add(Token(name=".", role="reader", digest="as release 0.1.0 allowed"))
            for title in ("CONSOLE", MARKUP):
                senders.note_refusal(
                    session, title, "192.0.2.1", "not_listed", "It is not an allowed sender."
                )
        yield running


@pytest.fixture(scope="module")
def signed_in_page(api):
    with chromium() as browser, signed_in(browser, api.url, Service.token, "/administration") as page:
        page.on("dialog", lambda dialog: dialog.accept())
        yield page


@pytest.fixture
def page(signed_in_page):
    signed_in_page.goto("/administration")
    return signed_in_page


def profile(api, name):
    with api.store.read() as session:
        return scanners.profile(session, name)


def test_a_stale_save_changes_nothing_and_no_save_drops_other_ticks(api, page):
    first, second = (page.locator(f'[data-scanner="{name}"]') for name in ("MR1", "MR 2"))
    api.http.patch("/api/v1/scanners/MR1", json={"shadow": True}).raise_for_status()
    second.get_by_label("Non-EPI diffusion").check()
    first.get_by_label("Non-EPI diffusion").check()
    first.get_by_role("button", name="Save").click()
    expect(first).to_contain_text("changed meanwhile")
    expect(first.get_by_label("Shadow mode")).to_be_checked()
    assert (profile(api, "MR1").shadow, profile(api, "MR1").remedies) == (True, None)
    second.get_by_role("button", name="Save").click()
    expect(second).to_contain_text("Saved")
    assert "non_epi" in profile(api, "MR 2").remedies

    page.get_by_label("Scanner", exact=True).fill(" MR/3 ")
    page.get_by_role("button", name="Add in shadow mode").click()
    expect(page.locator('[data-scanner="MR/3"]').get_by_label("Shadow mode")).to_be_checked()


def test_a_secret_outlives_a_second_click_and_a_revocation(api, page):
    page.get_by_label("Name", exact=True).fill("wall")
    page.get_by_role("button", name="Create token").dblclick()
    expect(page.locator("#tokens")).to_contain_text("wall")
    page.get_by_role("button", name="Create token").click()
    page.locator("#tokens tr", has=page.get_by_text(".", exact=True)).get_by_role("button").click()
    expect(page.locator("#tokens")).to_contain_text("Revoked")
    assert api.client(page.locator("#secrets code").inner_text()).get("/api/v1/scanners").is_success


def test_a_refused_sender_is_admitted(api, page):
    page.locator("#senders tr", has_text=MARKUP).get_by_role("button", name="Admit").click()
    expect(page.get_by_role("button", name="Withdraw")).to_be_visible()
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator("#senders")).not_to_contain_text("CONSOLE")
    assert [each["calling_ae"] for each in api.http.get("/api/v1/senders").json()] == [MARKUP]


def test_an_erasure_shows_whom_it_takes_and_the_audit_trail_finds_the_other(api, page):
    page.get_by_label("Name, ID or accession number").fill("alan")
    page.get_by_role("button", name="Find").click()
    expect(page.locator("#patients h3")).to_have_text(["ONE, ALAN ID P7", "TWO, BORIS ID P7"])
    page.get_by_role("button", name="Erase the ticked studies").first.click()
    expect(page.locator("#patients")).to_contain_text("Erased 1 study of ONE, ALAN.")
    assert [each["patient_name"] for each in api.http.get("/api/v1/studies").json()] == ["TWO^BORIS"]

    page.get_by_role("link", name="Audit trail").click()
    page.get_by_role("searchbox", name="Patient").fill("boris")
    page.get_by_role("button", name="Find").click()
    expect(page.locator("tbody tr")).to_have_text([re.compile("listed.*TWO, BORIS", re.DOTALL)])


def test_the_reference_shows_bodies_and_roles_and_can_try_a_request(page):
    page.goto("/docs")
    (erasing := page.locator("#operations-administration-erase")).click()
    expect(erasing).to_contain_text("Role: administrator")
    expect(erasing).to_contain_text('"patient_id"')
    (listing := page.locator("#operations-administration-list_tokens")).click()
    listing.get_by_role("button", name="Try it out").click()
    listing.get_by_role("button", name="Execute").click()
    expect(listing.locator(".live-responses-table")).to_contain_text("PQC_API_TOKEN")
