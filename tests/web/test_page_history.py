"""The page's history, in real Chromium."""

import csv
import re
from urllib.parse import parse_qs, urlsplit

from PIL import Image
from playwright.sync_api import expect

from tests.web.site import FILLERS, MARKUP, PHONE, at, give_secret, value, write_past
from tools.rig.commands import daemon


def card(page, text):
    return page.locator(".item", has=page.locator(".text", has_text=text))


def test_the_history_has_no_end_and_its_text_is_never_markup(page):
    while not card(page, "KX65 PRT").count():
        page.mouse.move(1000, 400)
        page.mouse.wheel(0, 4000)
        page.wait_for_timeout(100)
    expect(card(page, "LOT")).to_have_count(FILLERS)
    expect(card(page, "<img").locator(".text")).to_have_text(MARKUP)
    expect(card(page, "KX65 PRT")).to_contain_text("alert: vans")
    expect(card(page, "LOT 000")).to_contain_text("Its pictures are not kept")
    expect(card(page, "ARCHIVED")).to_contain_text(re.compile("time unknown.*tapes/1.mp4 at 12.5 s", re.DOTALL))
    assert page.locator("img[src=x], b").count() == 0


def test_the_address_holds_the_filters_and_what_is_shown_is_exported(page):
    page.get_by_role("link", name="Alerts").click()
    page.get_by_label("Camera", exact=True).select_option("dock")
    expect(page.locator(".item .text")).to_have_text(["KX65 PRT"])
    page.get_by_label("Camera", exact=True).select_option("")
    page.keyboard.press("/")
    page.keyboard.insert_text("lot\N{NO-BREAK SPACE}01")
    page.get_by_label("Time").select_option("between")
    for label, minutes in (("From", 22), ("to", 24)):
        page.get_by_label(label, exact=True).fill(f"{at(minutes):%Y-%m-%dT%H:%M}")
    shown = ["LOT 014", "LOT 013", "LOT 012"]
    expect(page.locator(".item .text")).to_have_text(shown)
    page.reload()
    expect(page.locator(".item .text")).to_have_text(shown)
    expect(page.get_by_label("From")).to_have_value(f"{at(22):%Y-%m-%dT%H:%M}")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    with open(download.value.path(), encoding="utf-8-sig") as file:
        assert [row["text"] for row in csv.DictReader(file)] == shown
    page.get_by_label("Rule").select_option("vans")
    expect(page.locator("#empty")).to_have_text("No alerts match these filters.")
    page.go_back()
    expect(page.locator(".item .text")).to_have_text(shown)


def test_a_long_heading_leaves_room_for_its_column(page, run):
    page.set_viewport_size(PHONE)
    page.goto(f"http://{run.http}/?kind=alerts&rule=vans")
    expect(page.locator(".item dd")).to_have_text(["Bakery", MARKUP])
    assert page.locator(".item dd").first.bounding_box()["width"] > PHONE["width"] / 3


def test_a_passage_is_one_card_whose_proof_is_one_click_away_and_which_can_be_corrected(page, folder):
    page.get_by_role("link", name="Passages").click()
    passage = page.locator(".item")
    expect(passage.locator(".facts")).to_have_text("dock · street → yard · 97% sure · “BAKERY”")
    with page.expect_download() as download:
        passage.get_by_role("link", name="Save proof").click()
    assert b"Camera: dock" in Image.open(download.value.path()).info["comment"]
    passage.get_by_role("button", name="Correct").click()
    page.keyboard.type("KX65 PRY\n")
    page.get_by_label("The secret").fill("a guess")
    page.keyboard.press("Enter")
    expect(page.locator("#secret-wrong")).to_have_text("That is not the secret.")
    give_secret(page, folder)
    expect(passage).to_contain_text("KX65 PRYalert: vanscorrected from KX65 PRT")
    passage.get_by_role("button", name="Correct").click()
    passage.get_by_role("button", name="Take back").click()
    expect(passage.locator(".text")).to_have_text("KX65 PRT")


def test_a_value_has_a_chart_with_its_limit(page, run):
    page.goto(f"http://{run.http}/?kind=values&camera=lab")
    chart = page.locator(".chart")
    expect(chart.locator("text.limit")).to_have_text("thawing: above -10")
    expect(page.locator(".item .text").nth(1)).to_have_text("freezer: unreadable")
    course, limit = (chart.locator(f"path.{name}").bounding_box() for name in ("course", "limit"))
    assert course["y"] < limit["y"] < course["y"] + course["height"] / 2
    page.mouse.move(course["x"] + 0.6 * course["width"], limit["y"])
    expect(chart.locator("output")).to_contain_text("-7.4 °C")


def test_news_waits_while_a_card_is_read_and_cards_take_their_later_confidence(page, run):
    def held_back(route):
        answer = route.fetch().json()
        route.fulfill(json=answer | {"items": [item | {"confidence": 0.5} for item in answer["items"][2:]]})

    def a_new_event(route):
        route.fulfill(json=route.fetch().json() | {"seq": 10**9})

    page.route("**/sightings?*", held_back)
    page.goto(f"http://{run.http}/?text=lot")
    first = card(page, "LOT 067")
    expect(first).to_contain_text("50% sure")
    first.hover()
    place = first.bounding_box()
    page.unroute_all(behavior="wait")
    page.route("**/state", a_new_event)
    expect(page.locator("#news")).to_have_text("2 new")
    expect(first).to_contain_text("95% sure")
    assert first.bounding_box() == place
    page.locator("#news").click()
    expect(page.locator(".item .text").first).to_have_text("LOT 069")
    page.unroute_all(behavior="wait")


def test_a_picture_that_failed_is_tried_again(page, run):
    page.route("**/scene.jpg", lambda route: route.abort(), times=1)
    with page.expect_event("requestfailed", lambda request: "scene.jpg" in request.url):
        page.goto(f"http://{run.http}/?camera=dock")
    expect(page.locator(".scene img")).to_have_js_property("naturalWidth", 960)


def test_a_daemon_with_no_camera_opens_on_the_history_of_its_recordings(browser, tmp_path):
    write_past(tmp_path)
    with daemon(tmp_path) as run, browser.new_context(viewport=PHONE) as context:
        run.until(lambda: run.logged("the live page"))
        page = context.new_page()
        page.goto(f"http://{run.http}/")
        expect(page.locator("#status")).to_have_text("No cameras")
        page.get_by_label("Camera", exact=True).select_option("tape")
        expect(page.locator(".item .text")).to_have_text(["ARCHIVED"])


def test_a_long_history_keeps_a_bounded_number_of_cards_and_a_way_back(page, run):
    def endless(route):
        start = int(parse_qs(urlsplit(route.request.url).query).get("cursor", [0])[0])
        items = [value(-seq, 0) | {"seq": seq} for seq in range(start, start + 100)]
        route.fulfill(json={"items": items, "next": str(start + 100)})

    page.route("**/values?*", endless)
    page.goto(f"http://{run.http}/?kind=values")
    while not card(page, "-599 ").count():
        page.keyboard.press("End")
        page.wait_for_timeout(100)
    expect(page.locator(".item")).to_have_count(300)
    page.get_by_role("button", name="Back to the newest").click()
    expect(card(page, ": 0 °C")).to_be_in_viewport()
    page.unroute_all(behavior="wait")
