"""A physicist's afternoon: shadow mode, two readers, the report, validation, and a software update."""

import httpx
import pytest
from playwright.sync_api import expect
from pydicom import dcmread
from scipy.stats import binomtest

from tests.harness.browser import chromium, signed_in
from tests.harness.exams import new_exam
from tests.harness.system import eventually

SCANNER = "NEW_3T"
WARPS_MM = [0, 9, 0, 9, 0, 9]
# One key for each exam. The readers are tied on the third, and both disagree with the service on the last.
KEYS = {"Dr Ames": "asasaa", "Dr Brook": "asssaa"}
RULING = "s"


def push(service, folder, warp_mm, software="D11"):
    exam = new_exam(folder, warp_mm)
    images = [dcmread(path) for path in exam.images]
    for image in images:
        image.SoftwareVersions = software
    service.send(images, SCANNER)
    return service.study(exam.uid)


def grade_all(page, keys_by_assessment):
    page.get_by_role("button", name="Start grading").click()
    for _ in keys_by_assessment:
        expect(page.get_by_role("button", name="severe")).to_be_enabled()
        expect(page.locator("canvas")).to_have_count(3)
        expect(page.locator("[aria-pressed=true]")).to_have_count(0)
        page.keyboard.press("ArrowUp")
        expect(page.locator("#position")).to_have_text("12 of 22")
        with page.expect_navigation():
            page.keyboard.press(keys_by_assessment[httpx.URL(page.url).path.rpartition("/")[2]])
    expect(page.get_by_text("No scan with stored images is waiting")).to_be_visible()


def worded(answers):
    interval = binomtest(sum(answers), len(answers)).proportion_ci(method="wilson")
    return f"{100 * sum(answers) / len(answers):.0f} % ({100 * interval.low:.0f}–{100 * interval.high:.0f})"


def kappa(first, second):
    agreed = sum(one == other for one, other in zip(first, second, strict=True)) / len(first)
    by_chance = sum(first.count(each) * second.count(each) for each in set(first)) / len(first) ** 2
    return (agreed - by_chance) / (1 - by_chance)


def test_from_shadow_mode_to_a_validation_that_lapses(service, tmp_path):
    service.http.patch(f"/api/v1/scanners/{SCANNER}", json={"shadow": True}).raise_for_status()
    studies = [push(service, tmp_path, warp_mm) for warp_mm in WARPS_MM]
    ids = [study["deciding_assessment_id"] for study in studies]
    labels_page = f"/labels?scanner={SCANNER}"

    with chromium() as browser:
        for reader, keys in KEYS.items():
            token = service.http.post("/api/v1/tokens", json={"name": reader, "role": "reader"}).json()[
                "token"
            ]
            with signed_in(browser, service.url, token, labels_page) as page:
                grade_all(page, dict(zip(ids, keys, strict=True)))

        with signed_in(browser, service.url, service.token, labels_page) as page:
            page.locator("#tied").get_by_role("link").click()
            expect(page.get_by_role("button", name="severe")).to_be_enabled()
            with page.expect_navigation():
                page.keyboard.press(RULING)
            page.goto("/commissioning")
            page.get_by_role("link", name=SCANNER).click()

            severe = [
                (one if one == other else RULING) == "s" for one, other in zip(*KEYS.values(), strict=True)
            ]
            rescan = [study["recommendation"] == "rescan" for study in studies]
            assert rescan == [warp_mm > 0 for warp_mm in WARPS_MM]
            pairs = list(zip(severe, rescan, strict=True))
            cells = page.locator("[data-opinion=rescan] td")
            expect(cells.nth(1)).to_have_text(worded([ours for theirs, ours in pairs if theirs]))
            expect(cells.nth(2)).to_have_text(worded([not ours for theirs, ours in pairs if not theirs]))
            expect(cells.nth(4)).to_have_text(f"{kappa(severe, rescan):.2f}")
            expect(page.locator(".confusion td")).to_have_text(list("20101020"))
            between = page.get_by_role("row", name="Dr Ames and Dr Brook").locator("td")
            expect(between.nth(2)).to_have_text(f"{kappa(*KEYS.values()):.2f}")
            for picture in (pictures := page.locator(".disagreement img")).all():
                expect(picture).not_to_have_js_property("naturalWidth", 0)
            expect(pictures).to_have_count(2)

            page.get_by_label("Severe warp").fill("20")
            page.get_by_role("button", name="Save the limits").click()
            expect(page.locator(".confusion td")).to_have_text(list("21001200"))
            assert push(service, tmp_path, 9)["recommendation"] == "review"
            page.get_by_label("Severe warp").fill("")
            page.get_by_role("button", name="Save the limits").click()
            expect(page.locator(".confusion td")).to_have_text(list("20101020"))

            page.get_by_role("button", name="Validate on this report").click()
            expect(page.locator("#standing")).to_contain_text("Validated by PQC_API_TOKEN")
            page.get_by_role("button", name="End shadow mode").click()
            expect(page.locator("#standing")).to_contain_text("Staff see its verdicts")

            covered, updated = push(service, tmp_path, 0), push(service, tmp_path, 0, software="XA50")
            page.reload()
            lapse = "No longer validated. The software changed from D11 to XA50."
            expect(page.locator("#standing")).to_contain_text(lapse)
            for study, badge in [
                (studies[0], "not validated"),
                (covered, "validated"),
                (updated, "not validated"),
            ]:
                page.goto(f"/assessments/{study['deciding_assessment_id']}")
                expect(page.get_by_text(f"Scanner {badge} by this site")).to_be_visible()

    def known_warps():
        report = service.http.get(f"/api/v1/scanners/{SCANNER}/commissioning").json()
        return not (found := report["without_labels"]["known_warps"])["waiting"] and found

    largest = eventually(known_warps, timeout_s=240, interval_s=1)["sizes"][-1]
    assert largest["exams"] == len(WARPS_MM) + 3
    assert largest["recovered_mm"] == pytest.approx(largest["added_mm"], rel=0.4)
