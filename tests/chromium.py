"""The machine's own Chromium, headless, making no requests of its own."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

PATH = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=PATH, args=[*_QUIET, "--disable-sync", "--no-first-run"])
