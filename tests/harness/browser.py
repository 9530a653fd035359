"""Real Chromium on our own pages."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.harness.system import require

DESKTOP = {"width": 1440, "height": 900}
LAPTOP = {"width": 1366, "height": 768}
PHONE = {"width": 390, "height": 844}
TABLET = {"width": 820, "height": 1180}
PATIENCE_MS = 90_000


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium"))
        yield browser
        browser.close()


@contextmanager
def signed_in(browser, url, token, path="/", *, viewport=DESKTOP, **options):
    """A page reached through the sign-in form. Script errors and requests to other hosts fail the test."""
    faults = []
    with browser.new_context(base_url=url, viewport=viewport, **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(path)
        page.get_by_label("Access token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        yield page
    assert not faults, faults
