"""The page, in real Chromium."""

import tomllib
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
from playwright.sync_api import expect

from streamsr.config.settings import Config, JournalConfig
from streamsr.events import TextEvent, envelop
from streamsr.journal.journal import Journal
from streamsr.simulate.clips import sign_pictures
from streamsr.transport import keys
from tools.rig import free_port, web
from tools.rig.browser import chromium
from tools.rig.commands import daemon
from tools.rig.rtsp import RtspCamera

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    with closing(Journal(folder / "data", JournalConfig())) as journal:
        sign = TextEvent("text.end", "1", "1", 0, 0.0, MARKUP, 0.95, [[0, 0]] * 4, 5.0, 9)
        journal.append([envelop(sign, "gate", datetime.now(UTC))])
    camera = RtspCamera(folder)
    (folder / "vans.csv").write_text(f"Plate,Owner\nAB12 CDE,{MARKUP}")
    (folder / "streamsr.toml").write_text(
        f'[cameras.gate]\nurl = "{camera.url()}"\n[cameras."<b>yard"]\nurl = "rtsp://127.0.0.1:{free_port()}/"\n'
        '[rules.vans]\nwatchlist = "vans.csv"'
    )
    pictures = sign_pictures(["AB12 CDE", "NORTH GATE"], 8, frames=40)
    with camera.running(pictures), daemon(folder, "--config", folder / "streamsr.toml") as run:
        run.until(lambda: len(run.of_type("text.new")) == 2)
        yield run


@pytest.fixture
def page(browser, run):
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: line.type == "error" and "404" not in line.text and faults.append(line.text))
        page.on("request", lambda one: one.url.startswith((f"http://{run.http}/", "data:")) or faults.append(one.url))
        page.goto(f"http://{run.http}/")
        yield page
    assert faults == []


def test_cameras_are_live_and_each_sighting_has_its_proof(page, run):
    gate, yard = page.locator(".camera").first, page.locator(".camera").last
    expect(gate.locator(".labels .read")).to_have_count(2)
    expect(gate.locator(".labels")).to_contain_text("NORTH GATE")
    expect(gate.locator("img")).not_to_have_attribute("src", gate.locator("img").get_attribute("src"))
    expect(gate.locator(".detail")).to_contain_text("frames a second")
    expect(yard).to_contain_text("Connection refused")
    card = page.locator(".sighting", has_text="AB12 CDE")
    expect(card.locator(".fused figcaption")).to_contain_text("Reconstruction")
    card.locator("summary").click()
    for kind in ("frame", "reconstruction", "scene"):
        expect(card.locator(f"img.{kind}")).to_have_js_property("naturalWidth", 960 if kind == "scene" else 640)
    assert f"http://{run.http}/" in run.logged("the live page")[0]["event"]


def test_text_is_never_markup(page):
    expect(page.locator(".sighting .text").last).to_have_text(MARKUP)
    expect(page.locator(".camera h3").last).to_have_text("<b>yard")
    page.get_by_role("button", name="Alerts").click()
    expect(page.locator(".sighting")).to_have_count(1)
    expect(page.locator(".sighting dd")).to_have_text(MARKUP)
    assert page.locator("img[src=x], b").count() == 0


def test_searching_and_drawing_a_zone_by_keyboard_alone(page):
    expect(page.locator(".sighting")).to_have_count(3)
    page.keyboard.press("/")
    page.keyboard.type("a812cde")
    expect(page.locator(".sighting")).to_have_count(1)
    expect(page.locator(".sighting")).to_contain_text("near match")
    for key in (
        "Tab",
        "Tab",
        "Enter",
        "Enter",
        "ArrowRight",
        "Enter",
        "ArrowUp",
        "Enter",
        "Backspace",
        "ArrowUp",
        "Enter",
    ):
        page.keyboard.press(key)
    pasted = tomllib.loads(page.locator("pre").first.inner_text())
    assert pasted == {"zones": {"drive": [[0.5, 0.5], [0.55, 0.5], [0.55, 0.4]]}}
    assert Config.model_validate({"cameras": {"gate": {"url": "a", **pasted}}})


def test_a_mask_on_a_phone_in_the_dark(page):
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme="dark")
    gate = page.locator(".camera").first
    expect(gate.locator("img")).to_be_visible()
    gate.get_by_role("button", name="Draw a zone").click()
    gate.get_by_label("Kind").select_option("mask")
    box, corners = gate.locator(".picture").bounding_box(), [(0.1, 0.2), (0.9, 0.2), (0.5, 0.8)]
    for x, y in corners:
        gate.locator(".picture").click(position={"x": x * box["width"], "y": y * box["height"]})
    np.testing.assert_allclose(tomllib.loads(gate.locator("pre").inner_text())["masks"], [corners], atol=0.01)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_other_sites_cannot_read_it(browser, run, tmp_path):
    port, picture = run.http.rpartition(":")[2], f"/api/pictures/{run.of_type('text.new')[0]['id']}/scene.jpg"
    for headers in ({"Host": f"rebound.test:{port}"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}):
        assert [run.get(path, **headers)[0] for path in ("/", "/api/sightings", "/metrics")] == [403] * 3
    assert run.get("/api/state", Host=f"localhost:{port}", Origin=f"http://localhost:{port}")[0] == 200
    assert run.get("/static/../page.py")[0] in (403, 404)
    (tmp_path / "index.html").write_text(f'<img src="http://{run.http}{picture}"><a href="http://{run.http}/">link</a>')
    with web.serve(web.folder(tmp_path)) as site, browser.new_context() as context:
        page = context.new_page()
        assert page.goto(f"http://rebound.test:{port}/api/sightings").status == 403
        page.goto(site)
        assert page.evaluate("document.images[0].naturalWidth") == 0
        assert page.evaluate("url => fetch(url).then(() => true, () => false)", f"http://{run.http}/api/state") is False
        page.get_by_text("link").click()
        expect(page.locator(".sighting")).to_have_count(3)


def test_with_keys_a_browser_gives_the_token_as_its_password(browser, tmp_path):
    keys.make(tmp_path / "keys", [])
    token = (tmp_path / "keys" / "http.token").read_text().strip()
    with (
        daemon(tmp_path, f"rtsp://127.0.0.1:{free_port()}/", "--keys-dir", tmp_path / "keys") as run,
        browser.new_context(http_credentials={"username": "me", "password": token}) as context,
    ):
        run.until(lambda: run.logged("the live page"))
        assert run.get("/")[0] == 401
        page = context.new_page()
        page.goto(f"http://{run.http.replace('127.0.0.1', 'rebound.test')}/")
        expect(page.get_by_role("status").first).to_have_text("0 of 1 online")
