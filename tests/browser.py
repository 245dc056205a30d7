"""Pages in headless Chromium."""

import shutil
from contextlib import contextmanager

import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
NO_LOOKUPS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextmanager
def chromium_page():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*QUIET, NO_LOOKUPS], timeout=180_000)
        page = browser.new_page(viewport={"width": 1200, "height": 900})
        page.set_default_timeout(120_000)
        yield page
        browser.close()


@contextmanager
def opened(browser, file, width=1280, dark=False, scripts=True):
    """A file in a tab of its own. It must ask for nothing else, and leave nothing in the console."""
    viewport, scheme = {"width": width, "height": 900}, "dark" if dark else "light"
    page = browser.new_page(viewport=viewport, color_scheme=scheme, java_script_enabled=scripts)
    page.set_default_timeout(60_000)
    events = []
    page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.goto(file.as_uri())
    yield page
    page.close()
    assert events == [file.as_uri()]


def wake(page, sections="section.table, section.chart"):
    """Scroll to each of a report's tables and charts, and wait until it is live."""
    for section in page.locator(sections).all():
        section.evaluate("section => section.scrollIntoView()")
        section.and_(page.locator(".is-live")).wait_for()
