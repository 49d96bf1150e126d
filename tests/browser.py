"""Headless Chromium and the grading server, for the tests of pages."""

import shutil
import threading
from contextlib import contextmanager

import pytest

from lensfinder.grading.server import GradingServer
from lensfinder.grading.session import Session

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@contextmanager
def serving(run):
    with GradingServer(Session(run, "first")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def open_page(**options):
    """A page that fails the test if a script on it throws."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page, errors = browser.new_page(**options), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        browser.close()
    assert not errors
