"""Alerts, from a camera to real targets."""

import csv
import hmac
import io
import json
import re
import signal
import socket
import sqlite3
from contextlib import closing
from email.header import decode_header, make_header
from pathlib import Path

import pytest
from PIL import Image

from streamsr.journal import archive
from streamsr.simulate.clips import sign_pictures
from streamsr.simulate.codec import write_clip
from tests.sightings.test_passages import IN, driven
from tests.sightings.test_values import display
from tools.rig import free_port, wait_for
from tools.rig.commands import complaint, daemon, streamsr
from tools.rig.rtsp import RtspCamera
from tools.rig.targets import Mosquitto, inbox

RECIPES = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text().split("\n## ")[1:]


def follow_recipe(number, folder, texts, target, address, pictures=None):
    """Writes its files with our camera and target, runs its two commands, and gives the daemon."""
    camera = RtspCamera(folder.parent)
    folder.mkdir()
    for name, text in re.findall(r"(?s)`(\w+\.(?:csv|toml))`[^`]*```\w+\n(.*?)```", RECIPES[number]):
        (folder / name).write_text(text.replace("rtsp://camera.example/stream1", camera.url()).replace(target, address))
    config, ports = folder / "streamsr.toml", ("--publish", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0")
    with camera.running(pictures or sign_pictures(texts, 9, frames=30)):
        checked = streamsr("check", "--config", config, "--send-test-alert", *ports)
        assert checked.returncode == 0 and "it took a test alert" in checked.stdout, checked.stdout + checked.stderr
        with daemon(folder, "--config", config) as run:
            run.until(lambda: len(run.texts()) >= len("\n".join(texts).split("\n")) and run.of_type("alert"))
            yield run


def test_recipe_a_listed_plate_calls_a_webhook(tmp_path):
    with inbox() as hook:
        for run in follow_recipe(0, tmp_path / "blank", ["AB12\nCDE", "KX65 PRT"], "https://hooks.example", hook.url):
            run.until(lambda: len(hook.requests) == 2)
            run.stop()
    test, real = (json.loads(request.body) for request in hook.requests)
    assert (test["test"], test["text"]) == (True, "TEST")
    assert [real] == run.of_type("alert")
    assert (real["rule"], real["listed"], real["columns"]) == ("expected-vans", "AB12 CDE", {"Driver": "Bakery"})
    assert (hook.requests[1].path, hook.requests[1].headers["Idempotency-Key"]) == ("/vans", real["key"])


def searched(number, folder):
    """Returns the rows that the recipe's `search` command gives."""
    _, *arguments = re.search(r"streamsr search .*", RECIPES[number])[0].split()
    arguments[arguments.index("streamsr.toml")] = folder / "streamsr.toml"
    return list(csv.DictReader(io.StringIO(streamsr(*arguments, "--data-dir", folder / "data").stdout)))


def test_recipe_a_freezers_temperature_reaches_home_assistant(tmp_path):
    broker, folder, value = Mosquitto(tmp_path), tmp_path / "blank", "streamsr/value/lab/freezer"
    with broker.running(), broker.listening() as heard:
        for run in follow_recipe(1, folder, [], "mqtt://broker.example", broker.url, display(("-8.5", 1.5))):
            run.until(lambda: "raised" in heard["streamsr/alert/thawing"][0])
            with broker.listening() as late:
                run.until(lambda: len(late) == 7)
            assert 'streamsr_value{camera="lab",name="freezer",unit="°C"} -8.5\n' in run.metrics()
            run.stop()
        wait_for(lambda: heard["streamsr/status"][0] == "offline", "the last word")
    assert [json.loads(heard["streamsr/alert/thawing"][0])] == run.of_type("alert")
    assert (late["streamsr/status"], late[f"{value}/status"]) == (("online", True),) * 2
    assert (late[value], late["streamsr/camera/lab"]) == (("-8.5", True), ("online", True))
    entity = json.loads(late["homeassistant/event/streamsr/rule_thawing/config"][0])
    assert (entity["state_topic"], entity["event_types"]) == ("streamsr/alert/thawing", ["alert", "test"])
    assert "availability_topic" not in entity
    (sensor,) = (json.loads(payload) for topic, (payload, _) in late.items() if "/sensor/" in topic)
    assert (sensor["state_topic"], sensor["unit_of_measurement"], sensor["state_class"]) == (value, "°C", "measurement")
    assert [(row["name"], row["value"]) for row in searched(1, folder)] == [("freezer", "-8.5")]
    assert not run.of_type("text.new")


def test_recipe_a_gate_keeps_a_log_and_reports_strangers(tmp_path):
    """The camera plays its pictures backwards too, so each vehicle also drives out."""
    folder, way, wait = tmp_path / "blank", (30, -40, 360), (60, -99, -99)
    pictures = [frame.luma for frame in (*driven("AB12 CDE", wait, way), *driven("TM/HG 935", way, wait))]
    with inbox() as hook:
        for run in follow_recipe(3, folder, [], "https://hooks.example", hook.url, pictures):
            run.until(lambda run=run: len({one["plate"] for one in run.of_type("passage") if one["zones"] == IN}) > 1)
            run.until(lambda: len(hook.requests) > 1)
            run.stop()
    assert {json.loads(request.body)["text"] for request in hook.requests} == {"TEST", "TM HG 935"}
    rows = searched(3, folder)
    assert {(row["plate"], row["zones"]) for row in rows} == {
        (one, "street | yard") for one in ("AB12 CDE", "TM HG 935")
    }
    with archive.opened(folder / "data" / "journal.sqlite3") as stored:
        assert all(Image.open(io.BytesIO(stored.pictures(row["id"])[0])).size == (256, 320) for row in rows)


def test_recipe_any_new_sign_notifies_a_phone(tmp_path):
    with inbox() as ntfy:
        address = ntfy.url.replace("http", "ntfy")
        for run in follow_recipe(2, tmp_path / "blank", ["WET FLOOR"], "ntfys://ntfy.example", address):
            run.until(lambda: len(ntfy.requests) == 2)
            assert "your-topic" not in run.metrics() + run.log()
    assert ntfy.requests[1].path.startswith("/your-topic?")
    assert "WET FLOOR" in str(make_header(decode_header(ntfy.requests[1].headers["X-Message"])))
    assert [Image.open(io.BytesIO(request.body)).format for request in ntfy.requests] == ["JPEG"] * 2
    assert "github" not in str(ntfy.requests[1].headers)


@pytest.fixture
def clip(tmp_path):
    write_clip(tmp_path / "gate.mp4", sign_pictures(["AB12 CDE", "KX64 PRT"], 9, frames=20))
    return tmp_path / "gate.mp4"


def rules(folder, *targets, more=""):
    (folder / "streamsr.toml").write_text(f"[rules.all]\nnotify = {json.dumps(targets)}\n{more}")
    return "--config", folder / "streamsr.toml"


def test_dead_targets_delay_nobody_and_get_their_alerts_after_a_crash(tmp_path, clip):
    broker = Mosquitto(tmp_path)
    with inbox() as sound, inbox() as failing, socket.create_server(("127.0.0.1", 0)) as mute:
        failing.answer = lambda _: 307
        hung = f"127.0.0.1:{mute.getsockname()[1]}"
        secretive = failing.url.replace("//", "//me:SECRET@") + "/SECRET?key=SECRET"
        config = rules(
            tmp_path,
            f"http://{hung}",
            f"json://{hung}/SECRET",
            secretive,
            broker.url,
            sound.url,
            more="secret = '${KEY}'",
        )
        with daemon(tmp_path, clip, *config, KEY="SECRET") as run:
            run.until(lambda: len(sound.requests) == 2 and len(failing.requests) > 1)
            labels = {"rule": "all", "target": failing.url}
            assert run.metric("streamsr_target_up", **labels) == 0
            assert run.metric("streamsr_notifications_waiting", **labels) == 2
            run.until(lambda: run.metric("streamsr_notifications_waiting", rule="all", target=sound.url) == 0)
            assert "SECRET" not in run.metrics() + run.log() + run.get("/api/v1/state")[1]
        assert not any(b"SECRET" in path.read_bytes() for path in (tmp_path / "data").iterdir())
        failing.answer = lambda _: 200
        with broker.running(), broker.listening() as heard:
            with daemon(tmp_path, f"rtsp://127.0.0.1:{free_port()}/", *config, KEY="SECRET") as again:
                again.until(lambda: len(failing.taken()) == 2 and "KX64" in heard.get("streamsr/alert/all", [""])[0])
                again.until(lambda: "streamsr/status" in heard)
            wait_for(lambda: heard["streamsr/status"][0] == "offline", "the will")
    late, prompt = ([json.loads(one.body) | {"late_s": 0} for one in box.taken()] for box in (failing, sound))
    assert late == prompt
    assert not any("elsewhere" in request.path for request in failing.requests)
    for request in sound.requests:
        assert (
            request.headers["X-Streamsr-Signature"]
            == "sha256=" + hmac.new(b"SECRET", request.body, "sha256").hexdigest()
        )


def test_an_alert_that_is_refused_holds_up_no_other_and_a_new_target_gets_no_old_ones(tmp_path, clip):
    with inbox() as picky, inbox() as late:
        picky.answer = lambda request: 422 if "AB12" in request else 200
        with daemon(tmp_path, clip, *rules(tmp_path, picky.url)) as run:
            run.until(picky.taken)
            assert run.metric("streamsr_notifications_total", rule="all", target=picky.url, outcome="abandoned") == 1
            rules(tmp_path, late.url, more=f"[rules.down]\noffline_s = 0\nnotify = '{late.url}'")
            run.process.send_signal(signal.SIGHUP)
            run.until(lambda: late.requests)
            run.stop()
    assert [json.loads(request.body)["state"] for request in late.requests] == ["offline"]


def test_a_corrected_url_gets_what_was_waiting_and_its_neighbour_gets_nothing_twice(tmp_path, clip):
    with inbox() as hook:
        hook.answer = lambda request: 404 if "typo" in request else 200
        with daemon(tmp_path, clip, *rules(tmp_path, *(f"{hook.url}/{one}" for one in ("typo", "gate")))) as run:
            run.until(lambda: len(hook.taken()) == 2)
            rules(tmp_path, f"{hook.url}/gate", f"{hook.url}/mended")
            run.process.send_signal(signal.SIGHUP)
            run.until(lambda: len(hook.taken()) == 4)
            run.stop()
    assert [request.path for request in hook.taken()] == ["/gate", "/gate", "/mended", "/mended"]


def test_the_broker_may_come_and_go(tmp_path):
    broker = Mosquitto(tmp_path)
    with daemon(tmp_path, f"rtsp://127.0.0.1:{free_port()}/", *rules(tmp_path, f"{broker.url}/home/ocr")) as run:
        for _ in range(2):
            run.until(lambda: run.of_type("camera.offline"))
            run.until(lambda: run.metric("streamsr_target_up", rule="all", target=broker.url) == 0)
            with broker.running(), broker.listening() as heard:
                run.until(lambda heard=heard: heard.get("home/ocr/status", [""])[0] == "online")
        run.stop()
    assert "Traceback" not in run.log()


def test_a_list_is_edited_while_it_runs(tmp_path, clip):
    (tmp_path / "vans.csv").write_text("ZZ99 ZZZ")
    camera = RtspCamera(tmp_path)
    with daemon(tmp_path, camera.url(), *rules(tmp_path, more="watchlist = 'vans.csv'")) as run:
        run.until(lambda: run.logged("list loaded"))
        (tmp_path / "vans.csv").write_text("AB12 CDE")
        run.until(lambda: len(run.logged("list loaded")) == 2)
        (tmp_path / "vans.csv").write_text('"broken')
        run.until(lambda: run.metric("streamsr_watchlist_loaded", rule="all") == 0)
        with camera.running(sign_pictures(["AB12 CDE", "KX64 PRT"], 9, frames=20)):
            run.until(lambda: run.of_type("alert") and len(run.texts()) == 2)
            (tmp_path / "vans.csv").write_text("AB12 CDE\nKX64 PRT")
            run.until(lambda: len(run.of_type("alert")) == 2)
    assert [alert["text"] for alert in run.of_type("alert")] == ["AB12 CDE", "KX64 PRT"]


@pytest.mark.parametrize(
    "url", ["nosuch://SECRET", "https://me:SECRET/x@hooks.example", "mqtt://me:SECRET@a.example/+", "http://"]
)
def test_a_bad_target_stops_the_start_and_is_not_shown(tmp_path, clip, url):
    line = complaint(streamsr("run", clip, *rules(tmp_path, url)))
    assert "rules.all.notify.0" in line
    assert "SECRET" not in line


def test_a_renamed_rule_delivers_what_was_waiting_though_another_run_came_between(tmp_path, clip):
    with inbox() as hook:
        hook.answer = lambda _: 503
        config, offline = rules(tmp_path, hook.url), f"rtsp://127.0.0.1:{free_port()}/"
        with daemon(tmp_path, clip, *config) as run:
            run.until(lambda: len(run.of_type("alert")) == 2)
        with daemon(tmp_path, offline) as bare:
            bare.until(lambda: bare.logged("alerts are kept for a target"))
            assert bare.metric("streamsr_notifications_stranded") == 2
            bare.stop()
        config[1].write_text(config[1].read_text().replace("rules.all", "rules.renamed"))
        hook.answer = lambda _: 200
        with daemon(tmp_path, offline, *config) as again:
            again.until(lambda: len(hook.taken()) == 2)
    assert [json.loads(request.body)["key"] for request in hook.taken()] == [a["key"] for a in run.of_type("alert")]


def test_a_standing_sign_and_an_outage_alert_once_through_a_reload_a_blip_and_restarts(tmp_path):
    camera, config, alerts = RtspCamera(tmp_path), tmp_path / "streamsr.toml", []
    pictures = sign_pictures(["WET FLOOR"], 9, frames=20)
    config.write_text(
        f'[rules.sign]\nwords = "wet floor"\n[rules.down]\noffline_s = 0\ncameras = "yard"\n'
        '[rules.reloaded]\noffline_s = 0\ncameras = "gate"\n'
        f'[cameras.yard]\nurl = "rtsp://127.0.0.1:{free_port()}/"\n[cameras.gate]\nurl = "{camera.url()}"\n'
    )
    with daemon(tmp_path, "--config", config) as run:
        with camera.running(pictures):
            run.until(lambda: run.of_type("text.new"))
            config.write_text(config.read_text() + "patterns = ['WET FLOOR']\n")
            before = len(run.events)
            run.process.send_signal(signal.SIGHUP)
            run.until(lambda: len(run.of_type("text.new")) == 2)
            assert not [event for event in run.events[before:] if event.get("rule") == "reloaded"]
        with camera.running(pictures):
            run.until(lambda: len(run.of_type("text.new")) == 3)
            run.process.kill()
            run.process.wait()
            for _ in range(2):
                with daemon(tmp_path, "--config", config) as again:
                    again.until(
                        lambda again=again: again.of_type("text.new") and again.of_type("camera.offline", "yard")
                    )
                    again.stop()
                alerts += again.of_type("alert")
    assert sorted(a["rule"] for a in run.of_type("alert") + alerts if a["rule"] != "reloaded") == ["down", "sign"]


def test_events_and_alerts_go_on_while_another_program_has_the_journal_locked(tmp_path):
    camera = RtspCamera(tmp_path)
    with inbox() as hook, daemon(tmp_path, camera.url(), *rules(tmp_path, hook.url)) as run:
        run.until(lambda: run.of_type("camera.offline"))
        with closing(sqlite3.connect(tmp_path / "data" / "journal.sqlite3")) as other:
            other.execute("BEGIN IMMEDIATE")
            with camera.running(sign_pictures(["AB12 CDE"], 9, frames=20)):
                run.until(lambda: hook.requests and run.of_type("alert"))
                assert run.get("/healthz")[0] == 200
                other.rollback()
                run.stop()
            stored = [json.loads(body) for (body,) in other.execute("SELECT body FROM events")]
    assert stored == [event for event in run.events if event["camera"]]
    assert len(hook.requests) == 1


def test_home_assistant_is_rid_of_what_the_config_no_longer_has(tmp_path):
    broker, config = Mosquitto(tmp_path), tmp_path / "streamsr.toml"

    def write(camera, rule, url):
        offline = f"rtsp://127.0.0.1:{free_port()}/"
        config.write_text(f"[cameras.{camera}]\nurl = '{offline}'\n[rules.{rule}]\nnotify = {json.dumps(url)}")

    def topics(camera, rule):
        discovery = (f"event/streamsr/rule_{rule}", f"binary_sensor/streamsr/camera_{camera}")
        return {"streamsr/status", f"streamsr/camera/{camera}", *(f"homeassistant/{one}/config" for one in discovery)}

    with broker.running(), broker.listening() as heard:

        def retained():
            return {topic for topic, (payload, _) in heard.copy().items() if payload}

        write("a", "one", [broker.url])
        with daemon(tmp_path, "--config", config) as run:
            run.until(lambda: retained() == topics("a", "one"))
        write("b", "two", [broker.url])
        with daemon(tmp_path, "--config", config) as run:
            for camera, rule, urls in (("b", "two", [broker.url]), ("c", "three", [broker.url]), ("c", "three", [])):
                if camera != "b":
                    write(camera, rule, urls)
                    run.process.send_signal(signal.SIGHUP)
                wanted = topics(camera, rule) if urls else set()
                run.until(lambda wanted=wanted: retained() == wanted)
