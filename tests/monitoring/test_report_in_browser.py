"""These need Chromium and playwright. `scripts/test-browser` installs both and runs them."""

import shutil
import subprocess
import sys

import pytest

from tests.monitoring.runs import CONTROLS, MARKUP

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")


@pytest.fixture
def browse(tmp_path):
    """Opens a run's report offline. Any error, alert or request for something else fails the test."""
    out, trouble = tmp_path / "report.html", []

    def open_report(folder):
        subprocess.run(
            [sys.executable, "-m", "calibforge", "report", "--dir", folder.path, "--out", out], check=True
        )
        page.goto(out.as_uri())
        page.wait_for_selector("body.ready")
        return page

    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        for kind in ("pageerror", "dialog", "console"):
            page.on(kind, lambda found: trouble.append(found))
        page.on("request", lambda request: request.url == out.as_uri() or trouble.append(request.url))
        yield open_report
    assert trouble == []


def test_charts_are_drawn_and_a_search_leads_to_a_diff(browse, simulated):
    page = browse(simulated)
    assert page.locator(".chart:has(.main-svg)").count() == page.locator(".chart").count() >= 7
    page.click("#more")
    name = page.locator("#rows a").last.inner_text()
    page.fill("#search", name[-8:].upper())
    assert page.locator("#rows a").all_inner_texts() == [name]
    page.click("#rows a")
    assert name in page.locator("dialog[open] h2").inner_text()
    page.keyboard.press("Escape")
    page.fill("#search", "")
    page.select_option("#order", "rounds")
    page.locator("#rows a").first.click()
    page.wait_for_selector("dialog[open] .diff .removed", state="attached")


def test_outside_text_stays_text(browse, tricky):
    page = browse(tricky.folder)
    page.click("#rows a")
    story = page.locator("dialog[open] article").text_content()
    assert story.count(MARKUP) >= 10
    assert not set(CONTROLS) & set(story)
    assert page.locator("img, dialog a").count() == 0
