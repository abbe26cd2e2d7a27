"""A real browser."""

import shutil

import pytest
from support.servers import require, require_modules


def expect(target):
    from playwright.sync_api import expect

    return expect(target)


@pytest.fixture
def tab():
    """A page in headless Chromium. A script error or a breach of the content policy fails the test."""
    require_modules("playwright")
    require(shutil.which("chromium"), "Chromium", "install the system's package")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        complaints = []
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda line: "Content Security" in line.text and complaints.append(line.text))
        yield page
        assert not complaints
