"""One daemon for the tests of the API and the page. It has a past, a live camera, and one that is down."""

import re
import signal

import pytest

from streamsr.simulate.clips import sign_pictures
from tests.web.site import write_past
from tools.rig import free_port
from tools.rig.browser import chromium
from tools.rig.commands import daemon
from tools.rig.rtsp import RtspCamera


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("site")


@pytest.fixture(scope="package")
def run(folder):
    write_past(folder)
    camera = RtspCamera(folder)
    (folder / "streamsr.toml").write_text(
        f'# Our site.\n[cameras.gate]\nurl = "{camera.url()}"  # By the road.\n\n'
        f'[cameras.lab]\nurl = "rtsp://127.0.0.1:{free_port()}/"\n'
        'values.freezer = { box = [10, 10, 90, 30], unit = "°C" }\n\n'
        '[rules.thawing]\nvalue = "freezer"\nabove = -10\n',
        encoding="utf-8",
    )
    pictures = sign_pictures(["AB12 CDE", "NORTH GATE", "87.5"], 12, frames=40)
    with camera.running(pictures), daemon(folder, "--config", folder / "streamsr.toml") as run:
        run.until(lambda: len(run.of_type("text.new")) == 3)
        yield run


@pytest.fixture
def config(run, folder):
    """Gives the config's path, and afterwards puts its text back."""
    path = folder / "streamsr.toml"
    text = path.read_bytes()
    yield path
    path.write_bytes(text)
    reloads = len(run.logged("reloaded"))
    run.process.send_signal(signal.SIGHUP)
    run.until(lambda: len(run.logged("reloaded")) > reloads)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, run):
    """Gives the page at a desk's size. Afterwards it fails on any error, dialog or request to another host."""
    with browser.new_context(ignore_https_errors=True, timezone_id="UTC") as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: line.type != "error" or "Failed to load" in line.text or faults.append(line))
        page.on("request", lambda one: re.match(r"data:|https?://127.0.0.1:", one.url) or faults.append(one.url))
        page.goto(f"http://{run.http}/")
        yield page
    assert faults == []
