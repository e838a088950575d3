"""An alert for a webhook or a broker can carry its picture, or a link to it."""

import asyncio
import base64
import json

import pytest

from streamsr.alerts.targets.routes import routes
from streamsr.config.rules import RuleConfig
from tools.rig import wait_for
from tools.rig.targets import Mosquitto, inbox

ALERT = {"type": "alert", "rule": "vans", "key": "k", "id": "ab12", "seq": 7}


def send(url, alert=ALERT, **keys):
    (route,) = routes({"vans": RuleConfig(notify=url, **keys)}).routes
    asyncio.run(route.target.send(route.notification(alert, lambda: b"a JPEG", set())))


def test_a_webhook_gets_only_what_its_rule_asks_for():
    with inbox() as hook:
        send(hook.url)
        send(hook.url, picture=True)
        send(hook.url, page_url="https://site.example/cameras/")
        send(hook.url, ALERT | {"seq": None}, page_url="https://site.example")
    plain, with_picture, linked, unstored = (json.loads(request.body) for request in hook.requests)
    assert plain == ALERT
    assert base64.b64decode(with_picture["picture"]) == b"a JPEG"
    assert linked == ALERT | {"picture_url": "https://site.example/cameras/api/v1/alerts/7/proof.jpg"}
    assert "picture_url" not in unstored


def test_a_broker_gets_the_picture_before_the_alert(tmp_path):
    broker = Mosquitto(tmp_path)
    with broker.running(), broker.listening() as heard:
        send(broker.url, picture=True)
        wait_for(lambda: "streamsr/alert/vans" in heard, "the alert")
    assert [payload for payload, _ in heard.values()] == ["a JPEG", json.dumps(ALERT)]
    assert next(iter(heard)) == "streamsr/picture/vans"


def test_a_link_never_carries_a_password():
    with pytest.raises(ValueError, match="no password"):
        RuleConfig(page_url="https://me:token@site.example/")
