"""Chromium, for the tests of pages."""

import os
import shutil
from contextlib import closing, contextmanager

import pytest

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@contextmanager
def chromium(*arguments):
    """Yield Playwright's browser, or skip the test where there is none."""
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no chromium on the PATH")
    options = {"args": [*_QUIET, *arguments], "chromium_sandbox": os.geteuid() != 0}
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=path, **options)) as browser,
    ):
        yield browser
