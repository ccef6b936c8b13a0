"""A page in headless Chromium that must log no error, and ask nothing of any other host."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=120_000)  # it only keeps a failure from hanging


@contextmanager
def visit(url, **options):
    """`options` are those of Playwright's `new_page`."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("chromium is not installed")
    errors, requests = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page(**options)
        page.set_default_timeout(120_000)
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        yield page
    assert errors == []
    assert [request for request in requests if not request.startswith((url, "data:"))] == []
