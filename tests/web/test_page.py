"""The page's cameras, its editor and its guard, in real Chromium."""

import signal
from itertools import combinations

import numpy as np
from playwright.sync_api import expect

from streamsr.config.settings import load
from streamsr.transport import keys
from tests.web.site import PHONE, give_secret, tls_proxy
from tools.rig import free_port, web
from tools.rig.commands import daemon


def tile(page, name):
    return page.locator(".camera", has=page.get_by_role("heading", name=name))


def overlap(one, other):
    return all(
        one[at] < other[at] + other[size] and other[at] < one[at] + one[size]
        for at, size in (("x", "width"), ("y", "height"))
    )


def test_a_camera_that_is_down_comes_first_and_the_others_are_live(page):
    gate = tile(page, "gate")
    expect(page.locator("#status")).to_have_text("lab is offline")
    expect(page.locator(".camera").first).to_contain_text("Connection refused")
    expect(gate.locator(".labels .read")).to_have_count(3)
    expect(gate.locator("img")).not_to_have_attribute("src", gate.locator("img").get_attribute("src"))
    expect(gate.locator(".rate")).to_contain_text("frames a second")


def test_a_line_tells_its_reading_to_the_pointer_and_the_keyboard(page):
    gate = tile(page, "gate")
    gate.get_by_role("button", name="NORTH GATE").hover(force=True)
    expect(gate.locator(".caption")).to_contain_text("NORTH GATE: read, ")
    page.mouse.move(0, 0)
    gate.get_by_role("button", name="Set up").focus()
    page.keyboard.press("Tab")
    told = page.evaluate("document.activeElement.ariaLabel").partition(",")[0]
    for _ in range(3):
        expect(gate.locator("img")).not_to_have_attribute("src", gate.locator("img").get_attribute("src"))
    expect(gate.locator(".caption")).to_contain_text(told)


def test_labels_cover_neither_each_other_nor_any_text(page):
    def crowd(route):
        answer = route.fetch().json()
        corners = np.array([[0, 0], [38, 0], [38, 9], [0, 9]])
        for view in filter(None, answer["views"]):
            places = [(x, y) for x in (1, 45, 140, 281) for y in (1, 14, 60, 90, 230)]
            line = {"text": "", "confidence": 0, "state": "unknown characters"}
            view["lines"] = [line | {"polygon": (corners + place).tolist()} for place in places]
        route.fulfill(json=answer)

    page.route("**/views?*", crowd)
    expect(page.locator(".spots button")).to_have_count(20)
    boxes = "all => [...document.querySelectorAll(all)].map(one => one.getBoundingClientRect().toJSON())"
    labels, lines = page.evaluate(f"['.labels li', '.spots button'].map({boxes})")
    page.unroute_all(behavior="wait")
    assert len(labels) >= 5
    assert not any(overlap(*pair) for pair in combinations(labels + lines, 2))


def test_on_a_phone_what_was_read_is_one_tap_away(page):
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("#past")).to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.get_by_role("link", name="History").click()
    expect(page.locator(".item").first).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def open_editor(page):
    expect(tile(page, "gate").locator("img")).to_be_visible()
    tile(page, "gate").get_by_role("button", name="Set up").click()
    expect(page.get_by_role("button", name="Add a zone")).to_be_focused()
    return page.locator("#editor"), page.locator("#editor .picture")


def test_shapes_are_drawn_changed_deleted_and_saved_behind_a_tls_proxy(page, run, folder, config, tmp_path):
    def point(x, y):
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def drag(start, end):
        page.mouse.move(*point(*start))
        page.mouse.down()
        page.mouse.move(*point(*end), steps=3)
        page.mouse.up()

    shapes = [("zone", 0.1), ("zone", 0.2), ("mask", 0.7), ("mask", 0.8), ("mask", 0.9)]
    with tls_proxy(tmp_path, run.http) as address:
        page.goto(address)
        editor, picture = open_editor(page)
        box = picture.bounding_box()
        for kind, x in shapes:
            editor.get_by_role("button", name=f"Add a {kind}").click()
            for corner in ((x, 0.1), (x + 0.05, 0.1), (x, 0.3)):
                page.mouse.click(*point(*corner))
        drag((0.9, 0.3), (0.9, 0.5))
        editor.locator("li.mask").nth(1).get_by_role("button", name="Delete").click()
        editor.locator("li.mask").first.get_by_label("Name").press("Enter")
        page.keyboard.press("ArrowLeft")
        editor.get_by_role("button", name="Add a value").click()
        drag((0.25, 0.68), (0.75, 0.82))
        expect(editor.locator(".trial")).to_have_text("Reads 87.5")
        editor.locator("li.value").get_by_label("Name").fill("boiler room")
        editor.locator("li.value").get_by_label("Unit").fill("°C")
        editor.locator("li.zone").last.get_by_label("Name").fill("zone1")
        editor.get_by_role("button", name="Save").click()
        expect(editor.locator(".result")).to_have_text("Two zones are named zone1.")
        editor.locator("li.zone").last.get_by_label("Name").fill("yard")
        editor.get_by_role("button", name="Save").click()
        give_secret(page, folder)
        expect(editor.locator(".result")).to_have_text(f"Saved in {config}.")
        assert picture.bounding_box() == box
        editor.get_by_role("button", name="Close").click()
        expect(tile(page, "gate").locator(".shapes polygon")).to_have_count(5)
        expect(tile(page, "gate").locator(".values")).to_have_text("boiler room: 87.5 °C")
        page.goto("about:blank")
    gate = load(config).cameras["gate"]
    assert (list(gate.zones), list(gate.masks), gate.reads_text) == (["zone1", "yard"], ["mask1", "mask3"], True)
    np.testing.assert_allclose(gate.masks["mask1"][0], (0.69, 0.1), atol=0.003)
    np.testing.assert_allclose(gate.masks["mask3"], [(0.9, 0.1), (0.95, 0.1), (0.9, 0.5)], atol=0.005)
    np.testing.assert_allclose(gate.values["boiler room"].box, (0.25, 0.68, 0.5, 0.14), atol=0.005)
    assert "# Our site.\n" in config.read_text() and "  # By the road.\n" in config.read_text()


def test_a_mask_by_keyboard_alone_on_a_phone_may_leave_nothing_to_read(page, folder, config):
    page.set_viewport_size(PHONE)
    editor, _ = open_editor(page)
    corners = [["ArrowLeft"] * 10 + ["ArrowUp"] * 10, ["ArrowRight"] * 20, ["ArrowDown"] * 20, ["ArrowLeft"] * 20]
    for key in [
        "Tab",
        "Enter",
        "Enter",
        "Backspace",
        *(key for moves in corners for key in [*moves, "Enter"]),
        "Escape",
    ]:
        page.keyboard.press(key)
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    give_secret(page, folder)
    expect(editor.locator(".result")).to_contain_text("Saved in")
    assert load(config).cameras["gate"].masks == {"mask1": [[0, 0], [1, 0], [1, 1], [0, 1]]}
    page.keyboard.press("Escape")
    expect(tile(page, "gate").locator(".faults")).to_contain_text("The zones and masks leave nothing")


def test_a_refused_reload_is_said(page, run, config):
    config.write_text("camras = 1")
    run.process.send_signal(signal.SIGHUP)
    expect(page.locator("#problems")).to_contain_text("The config was not reloaded, and the old one is still in use.")
    expect(page.locator("#problems")).to_contain_text("unknown key camras")


def test_when_the_daemon_does_not_answer_nothing_says_online(page):
    expect(tile(page, "gate").locator(".state")).to_have_text("online")
    page.context.set_offline(True)
    expect(page.locator("#problems")).to_contain_text("The daemon does not answer")
    assert "online" not in page.locator("body").inner_text()
    expect(tile(page, "gate").locator("img")).to_be_hidden()
    page.context.set_offline(False)
    expect(tile(page, "gate").locator("img")).to_be_visible()


def test_other_sites_cannot_read_it(browser, run, tmp_path):
    port, picture = run.http.rpartition(":")[2], "/api/v1/sightings/van/scene.jpg"
    for headers in ({"Host": f"rebound.test:{port}"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}):
        paths = "/", "/api/v1/sightings", "/api/v1/events/stream", "/metrics"
        assert [run.get(path, **headers)[0] for path in paths] == [403] * 4
    assert run.get("/api/v1/state", Host=f"localhost:{port}", Origin=f"http://localhost:{port}")[0] == 200
    assert run.get("/static/../server.py")[0] in (403, 404)
    (tmp_path / "index.html").write_text(f'<img src="http://{run.http}{picture}"><a href="http://{run.http}/">link</a>')
    with web.serve(web.folder(tmp_path)) as site, browser.new_context() as context:
        page = context.new_page()
        assert page.goto(f"http://rebound.test:{port}/api/v1/sightings").status == 403
        page.goto(site)
        assert page.evaluate("document.images[0].naturalWidth") == 0
        assert not page.evaluate("url => fetch(url).then(() => true, () => false)", f"http://{run.http}/api/v1/state")
        page.get_by_text("link").click()
        expect(page.locator(".item").first).to_be_visible()


def test_a_browser_gives_the_token_as_its_password_and_is_told_when_that_changes(browser, tmp_path):
    keys.make(tmp_path / "keys", [])
    token, config = tmp_path / "keys" / "http.token", tmp_path / "streamsr.toml"
    config.write_text(f'keys_dir = "keys"\n[cameras."<b>yard"]\nurl = "rtsp://127.0.0.1:{free_port()}/"')
    with (
        daemon(tmp_path, "--config", config) as run,
        browser.new_context(http_credentials={"username": "me", "password": token.read_text().strip()}) as context,
    ):
        run.until(lambda: run.logged("the live page"))
        assert f"http://{run.http}/" in run.logged("the live page")[0]["event"]
        assert [run.get(path)[0] for path in ("/", "/api/v1/openapi.json", "/api/v1/events/stream")] == [401] * 3
        page = context.new_page()
        page.goto(f"http://{run.http.replace('127.0.0.1', 'rebound.test')}/")
        expect(page.locator("#status")).to_have_text("<b>yard is offline")
        expect(page.locator(".camera h3")).to_have_text("<b>yard")
        token.write_text("another-token-of-some-length")
        run.process.send_signal(signal.SIGHUP)
        expect(page.locator("#problems")).to_contain_text("The token has changed.")
