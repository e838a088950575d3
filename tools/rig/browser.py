"""Real Chromium, which can reach nothing but loopback."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, expect, sync_playwright

from tools.rig import PATIENCE_S, require

ONLY_LOOPBACK = (
    "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
)


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium")
    require(program, "chromium")
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[ONLY_LOOPBACK, "--no-proxy-server"])
        try:
            yield browser
        finally:
            browser.close()
