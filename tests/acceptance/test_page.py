"""The pages in real Chromium, as a technologist uses them."""

import re

import pytest
from playwright.sync_api import expect

from prostate_qc.simulation.phantom_exam import PhantomExam
from prostate_qc.store.access import senders
from tests.harness.browser import LAPTOP, PHONE, TABLET, chromium, signed_in
from tests.harness.console import derived
from tests.harness.service import Service
from tests.harness.system import free_port
from tests.harness.web import add_study, attempt, migrated_store, serving, unique

MARKUP = "<img src=x onerror=alert(1)>"
SLICES = 22
EXAM = PhantomExam(patient_name=f"{'PHANTOM' * 6}^DISTORTED", slices=SLICES)
OVERFLOWING = """[document.documentElement, ...document.querySelectorAll(".card, .verdict")]
    .filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.className)"""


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
    """An assessed exam on a scanner of its own, whose T2 is numbered from the head."""
    t2 = EXAM.t2()
    for image in t2:
        image.InstanceNumber = SLICES + 1 - image.InstanceNumber
    service.send(t2 + EXAM.dwi(9), unique("MR"))
    return service.study(EXAM.study_uid)


def view_of(study):
    return f"/assessments/{study['assessments'][0]['id']}"


def test_the_study_view_opens_on_the_worst_slice_and_shows_every_layer(browser, service, distorted):
    stack = service.http.get(f"/api/v1{view_of(distorted)}/slices").json()
    worst = stack["slices"][stack["worst"]]
    assert worst["warp_mm"] > 5
    with signed_in(browser, service.url, service.token, view_of(distorted), viewport=TABLET) as page:
        expect(page.get_by_label("Slice", exact=True)).to_have_value(str(stack["worst"]))
        for gland in ("t2", "dwi"):
            expect(page.locator(f"#pane-dwi .outline.{gland}")).to_have_attribute(
                "d", worst[f"{gland}_outline"]
            )
        looks = set()
        for choice, caption in [
            ("ADC calc.", "ADC, calculated here"),
            ("Warp", "Local warp (mm)"),
            ("Grad-CAM",) * 2,
            ("Unwarped", "Unwarped DWI, calculated here"),
        ]:
            page.get_by_role("radio", name=choice, exact=True).check()
            expect(page.locator("#caption-extra")).to_have_text(caption)
            looks.add(page.locator("#pane-extra").screenshot())
        assert len(looks) == 4
        expect(page.get_by_text("Not for diagnosis")).to_be_visible()
        page.get_by_label("Flicker").check()
        for caption in ("b=50", "T2"):
            page.wait_for_selector(f"#caption-t2:text-is('{caption}')")
        for scan in (distorted["assessments"][0], distorted["t2_checks"][0]):
            for check in scan["checks"]:
                expect(page.locator(f"[data-check={check['code']}]")).to_contain_text(check["label"])
        expect(page.locator(".worksheet tr")).to_have_count(len(distorted["pi_qual"]["items"]))
        expect(page.locator(".verdict")).to_contain_text(re.compile(r"Rescan DWI, series 3\s.*mm ± "))


def test_the_viewer_keeps_its_keys_and_its_slice_and_numbers_as_the_console_does(browser, service, distorted):
    with signed_in(browser, service.url, service.token, view_of(distorted), viewport=LAPTOP) as page:
        slider, pane = page.get_by_label("Slice", exact=True), page.locator("#pane-dwi")
        expect(page.locator("#caption-dwi")).to_have_text("b=50")
        expect(slider).to_be_in_viewport(ratio=1)
        slider.click(trial=True)
        at = int(slider.input_value())
        for control in (
            page.get_by_role("radio", name="b=800"),
            page.get_by_label("Outlines"),
            page.get_by_role("button", name="Reset"),
        ):
            control.click()
            page.keyboard.press("ArrowLeft")
            expect(slider).to_have_value(str(at := at - 1))
        expect(page.locator("#caption-dwi")).to_have_text("b=800")
        expect(page.locator("#slice-caption")).to_contain_text(f"Image {SLICES - at} of the T2")
        expect(pane.locator(".image-number")).to_have_text(f"Image {2 * SLICES + at + 1}")

        looks = [pane.screenshot()]
        for control, value in [("Zoom", "4"), ("Brightness", "0.2"), ("Contrast", "1")]:
            page.get_by_label(control, exact=True).fill(value)
            looks.append(pane.screenshot())
        assert len(set(looks)) == 4

        page.evaluate("window.neverReloaded = true")
        service.send(derived(EXAM.t2(number=99)), distorted["scanner"])
        expect(page.get_by_role("cell", name="Subtraction")).to_be_visible()
        page.get_by_role("button", name="Went on: No time").click()
        page.get_by_role("button", name="Undo").click()
        expect(page.get_by_role("button", name="Undo")).to_have_count(0)
        expect(slider).to_have_value(str(at))
        expect(page.get_by_label("Zoom", exact=True)).to_have_value("4")
        assert page.evaluate("window.neverReloaded")


def test_a_phone_shows_every_figure_and_result_and_the_slider_with_the_images(browser, service, distorted):
    board = f"/?scanner={distorted['scanner']}"
    with signed_in(browser, service.url, service.token, board, viewport=PHONE) as page:
        for path, wanted in [
            (board, ".figure"),
            (f"/studies{board[1:]}", ".chip"),
            (view_of(distorted), ".figure"),
        ]:
            page.goto(path)
            box = page.locator(wanted).bounding_box()
            assert box["x"] + box["width"] <= PHONE["width"]
            assert page.evaluate(OVERFLOWING) == []
        for pane in page.locator("#pane-t2, #pane-dwi").all():
            pane.scroll_into_view_if_needed()
            expect(page.get_by_label("Slice", exact=True)).to_be_in_viewport(ratio=1)


def test_an_open_study_follows_the_shadow_switch_and_leaves_the_bare_images(browser, service, distorted):
    pictures, setting = f"/api/v1{view_of(distorted)}", f"/api/v1/scanners/{distorted['scanner']}"
    with signed_in(browser, service.url, service.token, view_of(distorted)) as page:
        expect(page.locator(".verdict")).to_contain_text("Rescan")
        try:
            with page.expect_navigation():
                service.http.patch(setting, json={"shadow": True}).raise_for_status()
            expect(page.locator(".verdict")).to_have_text("Recorded, not shown")
            expect(page.locator("#caption-dwi")).to_have_text("b=50")
            assert not re.search("Rescan|[Ww]arp|PI-QUAL v2:", page.locator(".overview").inner_text())
            expect(page.locator(".checks, .worksheet, .actions, .outline:not([d=''])")).to_have_count(0)
            for name in ("layers/warp.png", "layers/unwarped.png", "grad-cam.png"):
                assert page.request.get(f"{pictures}/{name}").status == 404
            bare = page.request.get(f"{pictures}/overlay.png").body()
            assert bare == service.http.get(f"{pictures}/overlay.png?plain=true").content
            assert bare != service.http.get(f"{pictures}/overlay.png").content
        finally:
            service.http.patch(setting, json={"shadow": False})
        expect(page.locator(".verdict")).to_contain_text("Rescan")


def test_a_mistyped_scanner_is_unknown(browser, api):
    add_study(api.store, attempt("accept"), scanner=(scanner := unique("MR")))
    with signed_in(browser, api.url, Service.token, f"/?scanner={scanner}x") as page:
        expect(page.locator("#board .verdict")).to_have_text("Unknown scanner")
        page.get_by_role("link", name=scanner).click()
        expect(page.locator("#board .verdict")).to_have_text("Images acceptable")


def test_markup_from_a_sender_stays_text(browser, api):
    scanner = unique(MARKUP)
    names = {"patient_name": MARKUP, "patient_id": f'"{MARKUP}', "accession_number": MARKUP}
    add_study(api.store, attempt("cannot_assess"), scanner=scanner, **names)
    with api.store.write() as session:
        senders.note_refusal(session, MARKUP, "192.0.2.1", senders.NOT_LISTED, "Not a listed sender.")
    with signed_in(browser, api.url, Service.token) as page:
        expect(page.locator("#board")).to_contain_text(f"Refused {MARKUP} at 192.0.2.1")
        expect(page.locator("#board")).to_contain_text(
            re.compile("Service not ready:.* images cannot be received")
        )
        for link in (MARKUP, "Studies", "Trends", "Administration"):
            assert page.locator("img[src=x]").count() == 0
            with page.expect_navigation():
                page.get_by_role("link", name=link).last.click()
            expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("img[src=x]").count() == 0


def test_open_pages_say_when_the_service_is_unreachable_and_recover(browser, api):
    scanner, port = unique("MR"), free_port()
    add_study(api.store, verdict := attempt("accept"), scanner=scanner)
    first = serving(api.store, port)
    with signed_in(browser, first.__enter__().url, Service.token, f"/?scanner={scanner}") as board:
        study = board.context.new_page()
        study.goto(f"/assessments/{verdict.id}")
        expect(board.get_by_text("Images acceptable")).to_be_visible()
        first.__exit__(None, None, None)
        for page in (board, study):
            expect(page.get_by_text("Service unreachable")).to_be_visible()
        expect(board.get_by_text("Images acceptable")).to_have_count(0)
        with serving(api.store, port):
            for page in (board, study):
                expect(page.get_by_text("Service unreachable")).to_be_hidden()
                expect(page.locator(".verdict.accept")).to_be_visible()


def test_an_ended_session_clears_every_page_and_leads_back_to_it(browser, api):
    name = unique("wall")
    secret = api.token("technologist", name)
    study = add_study(api.store, attempt("accept"), patient_name=unique("PRIVATE"))
    with signed_in(browser, api.url, secret) as board:
        page = board.context.new_page()
        page.goto(path := f"/studies?search={study.patient_name}")
        expect(page.get_by_role("link", name=study.patient_name)).to_be_visible()
        api.http.delete(f"/api/v1/tokens/{name}").raise_for_status()
        for each in (board, page):
            expect(each.get_by_text("Your session has ended")).to_be_visible()
            expect(each.get_by_text(study.patient_name)).to_have_count(0)
        for token in (secret, Service.token):
            page.get_by_label("Access token").fill(token)
            page.get_by_role("button", name="Sign in").click()
            if token == secret:
                expect(page.locator("output")).to_contain_text("revoked")
        expect(page).to_have_url(api.url + path)
