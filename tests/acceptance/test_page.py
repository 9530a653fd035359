"""The pages in real Chromium, as a technologist uses them."""

import io
import re
from datetime import datetime, timedelta

import pytest
from PIL import Image
from playwright.sync_api import expect

from prostate_qc.simulation.phantom_exam import PhantomExam
from prostate_qc.store import scanners
from tests.harness.browser import TABLET, chromium, signed_in
from tests.harness.service import Service
from tests.harness.system import free_port
from tests.harness.web import add_study, attempt, migrated_store, serving, unique

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with serving(migrated_store(tmp_path_factory.mktemp("page") / "data")) as running:
        yield running


@pytest.fixture(scope="module")
def distorted(service):
    """An assessed exam on a scanner of its own."""
    exam = PhantomExam(patient_name="PHANTOM^DISTORTED")
    service.send(exam.t2() + exam.dwi(9), unique("MR"))
    return service.study(exam.study_uid)


def test_a_distorted_exam_turns_to_rescan_and_its_clean_repeat_to_accept_with_no_reload(browser, service):
    scanner = unique("MR")
    exam = PhantomExam(patient_name="PHANTOM^LIVE", started_at=datetime.now() - timedelta(minutes=14))
    with signed_in(browser, service.url, service.token, f"/?scanner={scanner}") as page:
        verdict = page.locator("#board .verdict")
        expect(verdict).to_have_text("No current exam")
        page.evaluate("window.neverReloaded = true")

        service.send(exam.t2(), scanner)
        expect(verdict).to_have_text("Waiting for DWI")
        expect(page.locator(".current .name")).to_have_text("PHANTOM, LIVE")

        service.send(exam.dwi(9), scanner)
        expect(verdict).to_contain_text("Rescan")
        first = service.study(exam.study_uid)["assessments"][0]
        expect(page.locator("#board .step")).to_have_text(first["advice"][0]["text"])
        expect(page.locator(".picture img")).to_have_js_property("naturalWidth", 1216)
        page.get_by_role("button", name="Rescanned").click()
        expect(page.get_by_role("button", name="Rescanned")).to_have_attribute("aria-pressed", "true")

        service.send(exam.dwi(repeat=1), scanner)
        expect(verdict).to_contain_text("Distortion acceptable")
        expect(page.locator("#board .guidance")).to_contain_text(re.compile(r"mm, now .* mm\.Read series 4"))
        expect(page.locator("#board")).to_contain_text("Scanner not validated by this site")
        expect(page.locator("footer")).to_contain_text("Research use only")
        assert page.evaluate("window.neverReloaded")

    (trends,) = service.http.get("/api/v1/trends", params={"scanner": scanner}).json()
    assert [trends["overall"][name] for name in ("exams_with_rescan", "repeats_helped", "actions")] == [
        1,
        1,
        1,
    ]


def test_the_study_view_opens_on_the_worst_slice_and_shows_every_layer(browser, service, distorted):
    assessment = distorted["assessments"][0]["id"]
    slices = service.http.get(f"/api/v1/assessments/{assessment}/slices").json()["slices"]
    worst = max(range(len(slices)), key=lambda index: slices[index]["warp_mm"] or 0)
    with signed_in(
        browser, service.url, service.token, f"/assessments/{assessment}", viewport=TABLET
    ) as page:
        expect(page.get_by_label("Slice", exact=True)).to_have_value(str(worst))
        for gland in ("t2", "dwi"):
            outline = page.locator(f"#pane-dwi .outline.{gland}")
            expect(outline).to_have_attribute("d", slices[worst][f"{gland}_outline"])
        looks = set()
        for choice, caption in [
            ("Warp", "Local warp (mm)"),
            ("Grad-CAM",) * 2,
            ("Unwarped", "DWI, unwarped"),
        ]:
            page.get_by_role("radio", name=choice, exact=True).check()
            expect(page.locator("#caption-extra")).to_have_text(caption)
            looks.add(page.locator("#pane-extra").screenshot())
        assert len(looks) == 3
        expect(page.get_by_text("Not for diagnosis")).to_be_visible()

        page.get_by_label("Slice", exact=True).press("ArrowLeft")
        expect(page.locator("#slice-caption")).to_contain_text(f"Slice {worst} of")
        page.get_by_label("Flicker").check()
        for caption in ("DWI (b=50)", "T2"):
            page.wait_for_selector(f"#caption-t2:text-is('{caption}')")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_shadow_mode_leaves_readers_the_bare_images(browser, service, distorted):
    pictures = f"/api/v1/assessments/{distorted['assessments'][0]['id']}"
    setting = f"/api/v1/scanners/{distorted['scanner']}"
    with signed_in(browser, service.url, service.token, "/administration") as page:
        form = page.locator(f"form[data-scanner={distorted['scanner']}]")
        form.get_by_label("Shadow mode").check()
        with page.expect_navigation():
            form.get_by_role("button", name="Save").click()
        try:
            page.goto(pictures.removeprefix("/api/v1"))
            expect(page.locator(".verdict")).to_have_text("Recorded, not shown")
            expect(page.locator("#caption-dwi")).to_have_text("DWI (b=50)")
            expect(page.locator("#pane-extra")).to_be_hidden()
            for name in ("layers/warp.png", "layers/unwarped.png", "grad-cam.png"):
                assert page.request.get(f"{pictures}/{name}").status == 404
            bare = Image.open(io.BytesIO(page.request.get(f"{pictures}/overlay.png").body()))
            assert (
                bare.width < Image.open(io.BytesIO(service.http.get(f"{pictures}/overlay.png").content)).width
            )
        finally:
            service.http.patch(setting, json={"shadow": False})


def test_markup_from_a_sender_stays_text(browser, api):
    scanner = unique(MARKUP)
    names = {"patient_name": MARKUP, "patient_id": f'"{MARKUP}', "accession_number": MARKUP}
    add_study(api.store, attempt("cannot_assess"), scanner=scanner, **names)
    with api.store.write() as session:
        scanners.note_refusal(session, MARKUP, "192.0.2.1", "Not a listed sender.")
    with signed_in(browser, api.url, Service.token) as page:
        expect(page.locator("#board")).to_contain_text(f"Refused {MARKUP} at 192.0.2.1")
        expect(page.locator("#board")).to_contain_text("Service not ready: images cannot be received")
        for link in (MARKUP, "Studies", "Trends", "Administration"):
            assert page.locator("img[src=x]").count() == 0
            with page.expect_navigation():
                page.get_by_role("link", name=link).last.click()
            expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("img[src=x]").count() == 0


def test_the_board_drops_its_verdict_while_the_service_is_unreachable(browser, api):
    scanner, port = unique("MR"), free_port()
    add_study(api.store, attempt("accept"), scanner=scanner)
    first = serving(api.store, port)
    with signed_in(browser, first.__enter__().url, Service.token, f"/?scanner={scanner}") as page:
        expect(page.get_by_text("Distortion acceptable")).to_be_visible()
        first.__exit__(None, None, None)
        expect(page.get_by_text("Service unreachable")).to_be_visible()
        expect(page.get_by_text("Distortion acceptable")).to_have_count(0)
        with serving(api.store, port):
            expect(page.get_by_text("Distortion acceptable")).to_be_visible()
            expect(page.get_by_text("Service unreachable")).to_be_hidden()


def test_a_new_token_signs_in_until_it_is_revoked(browser, api):
    name = unique("wall")
    with signed_in(browser, api.url, Service.token, "/administration") as page:
        page.get_by_label("Name").fill(name)
        page.get_by_role("button", name="Create token").click()
        secret = page.locator("output.done").inner_text().split()[-1]
        with signed_in(browser, api.url, secret) as wall:
            page.reload()
            page.on("dialog", lambda dialog: dialog.accept())
            page.get_by_role("row", name=name).get_by_role("button", name="Revoke").click()
            wall.get_by_label("Access token").fill(secret)
            wall.get_by_role("button", name="Sign in").click()
            expect(wall.locator("output")).to_contain_text("revoked")
