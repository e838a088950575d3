"""Delivery from a real journal to HTTP servers that behave as the services do."""

import asyncio
import base64
import json
import re
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import partial
from http.server import BaseHTTPRequestHandler

import pytest

from streamsr.alerts import delivery
from streamsr.alerts.delivery import Dispatcher
from streamsr.alerts.targets.apprise import wording
from streamsr.alerts.targets.mqtt import slug
from streamsr.alerts.targets.routes import routes
from streamsr.alerts.targets.target import Notification
from streamsr.alerts.targets.webhook import Webhook, retry_after_s
from streamsr.config.rules import RuleConfig
from streamsr.config.settings import JournalConfig
from streamsr.events import Alert, envelop
from streamsr.journal.journal import Journal
from streamsr.journal.thread import in_thread
from streamsr.render import labelled
from tools.rig import PATIENCE_S, web
from tools.rig.commands import streamsr
from tools.rig.targets import inbox


def alert(text):
    return envelop(Alert("rule", {"text": text, "confidence": 1.0, "exact": True}), "gate", datetime.now(UTC))


@asynccontextmanager
async def delivering(folder, url, *texts):
    async with in_thread(partial(Journal, folder, JournalConfig())) as journal, asyncio.TaskGroup() as group:
        dispatcher = Dispatcher(journal, dict)
        await dispatcher.apply(routes({"rule": RuleConfig(notify=url)}), group)
        for stored in await journal.call(lambda one: one.append(list(map(alert, texts)))):
            dispatcher.announce(stored)
        yield next(iter(dispatcher.workers.values()))
        await dispatcher.stop()


def deliver(folder, url, texts, until):
    async def run():
        async with delivering(folder, url, *texts) as worker, asyncio.timeout(PATIENCE_S):
            while not until(worker):  # noqa: ASYNC110
                await asyncio.sleep(0.02)

    asyncio.run(run())


def messages(ntfy, topic):
    bodies = (json.loads(request.body) for request in ntfy.taken())
    return [re.search("Read: (.*)", body["message"])[1] for body in bodies if body["topic"] == topic]


def test_an_ntfy_that_refuses_pictures_gets_the_alerts_without_and_check_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(delivery, "_picture", lambda *_: labelled.test_card())
    with inbox() as ntfy:
        ntfy.answer = lambda request: 400 if "filename=" in request else 200
        url = f"{ntfy.url.replace('http', 'ntfy')}/gate"
        deliver(tmp_path, url, ["ONE", "TWO"], lambda worker: not worker.waiting)
        assert messages(ntfy, "gate") == ["ONE", "TWO"]
        (tmp_path / "streamsr.toml").write_text(f"[rules.a]\nnotify = '{url}'")
        ports = "--publish", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0"
        checked = streamsr("check", "gone.mp4", "--config", tmp_path / "streamsr.toml", "--send-test-alert", *ports)
    assert "it took a test alert; it refuses the picture" in checked.stdout


def test_a_failing_recipient_causes_no_repeats_holds_up_no_other_and_catches_up_after_a_restart(tmp_path):
    with inbox() as ntfy:
        ntfy.answer = lambda request: 500 if '"topic": "bad"' in request else 200
        url = f"{ntfy.url.replace('http', 'ntfy')}/good/bad?mode=private"
        deliver(tmp_path, url, ["ONE", "TWO"], lambda worker: worker.outcomes["failed"] >= 4)
        assert (messages(ntfy, "good"), messages(ntfy, "bad")) == (["ONE", "TWO"], [])
        ntfy.answer = lambda _: 200
        deliver(tmp_path, url, [], lambda worker: not worker.waiting)
    assert messages(ntfy, "good") == messages(ntfy, "bad") == ["ONE", "TWO"]


def test_a_webhook_is_left_alone_for_as_long_as_it_asks_and_is_told_how_late_the_alert_is(tmp_path, monkeypatch):
    monkeypatch.setattr(delivery, "LATE_S", 2.0)
    posts = []

    class Busy(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append((time.monotonic(), json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(429 if len(posts) == 1 else 204)
            self.send_header("Retry-After", "2")
            self.end_headers()

    with web.serve(Busy) as url:
        deliver(tmp_path, url, ["ONE"], lambda worker: not worker.waiting)
    (first_s, first), (second_s, second) = posts
    assert second_s - first_s >= 2
    assert second["late_s"] >= 2 and second["key"] == first["key"]
    assert "late by 1:02:03" in wording(second | {"late_s": 3723})[1]


@pytest.mark.parametrize(
    ("asked", "wait_s"),
    [("120", 120), ("Mon, 04 Jan 2027 12:01:00 GMT", 60), ("", 0), ("soon", 0), ("-5", 0), ("9" * 400, 3600)],
    ids=lambda value: str(value)[:8],
)
def test_retry_after(asked, wait_s):
    assert retry_after_s({"Retry-After": asked, "Date": "Mon, 04 Jan 2027 12:00:00 GMT"}) == wait_s


@pytest.mark.parametrize("password", ["5€:é", "5%E2%82%AC%3A%C3%A9"])
def test_a_password_is_sent_as_utf_8(password):
    with inbox() as hook:
        webhook = Webhook(hook.url.replace("//", f"//me:{password}@") + "/a?b=c", None)
        asyncio.run(webhook.send(Notification(alert("ONE"), lambda: None)))
    (request,) = hook.requests
    assert (request.path, base64.b64decode(request.headers["Authorization"][6:]).decode()) == ("/a?b=c", "me:5€:é")


def test_markdown_in_a_sign_reaches_mattermost_as_text(tmp_path):
    sign = "[pay](https://evil.example) ![x](y) www.evil.example <a|b> *@everyone* `x` ~town\nX: y"
    with inbox() as mattermost:
        url = f"{mattermost.url.replace('http', 'mmost')}/token"
        deliver(tmp_path, url, [sign], lambda worker: not worker.waiting)
    text = json.loads(mattermost.requests[0].body)["text"]
    assert "pay" in text
    assert not re.search(r"[\[\]<>*`~]|://|www\.e|evil\.e|@e|\nX", text)


def test_a_name_stays_text_in_a_topic():
    assert len({slug(name) for name in ("a b", "a_b", "a+b", "a#b")}) == 4
    assert re.fullmatch(r"[\w-]+", slug("+/# é"), re.ASCII)
