"""Turns the rules' `notify` URLs into targets. A library is imported only if a target needs it."""

import hashlib
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from streamsr.alerts.targets.target import Notification, Target
from streamsr.alerts.targets.webhook import Webhook
from streamsr.config.rules import RuleConfig
from streamsr.core.redact import hides_a_password
from streamsr.errors import InputError
from streamsr.events import Message

if TYPE_CHECKING:
    from streamsr.alerts.targets.mqtt import Broker


class Route(NamedTuple):
    """A route is one target of one rule."""

    rule: str
    name: str
    target: Target
    key: str
    """This names the route in the journal as `RULE/LABEL HASH`. The hash is of the URL without its password."""
    wants_picture: bool = False
    page_url: str | None = None

    def notification(self, alert: Message, draw_picture: Callable[[], bytes | None], reached: set[str]) -> Notification:
        if self.page_url and "id" in alert and alert["seq"]:
            alert = alert | {"picture_url": f"{self.page_url}/api/v1/alerts/{alert['seq']}/proof.jpg"}
        return Notification(alert, draw_picture, reached, self.wants_picture)


class Routes(NamedTuple):
    """These are all the routes of a config, and the connections to brokers that they share."""

    routes: list[Route]
    brokers: list["Broker"]


def routes(rules: Mapping[str, RuleConfig], mqtt: str | None = None) -> Routes:
    """`mqtt` is a broker that needs no rule. Raises InputError."""
    found, brokers = list[Route](), dict[str, "Broker"]()
    for rule, config in rules.items():
        labels: list[str] = []
        for place, url in enumerate(dict.fromkeys(config.notify)):
            scheme = url.partition("://")[0].lower()
            try:
                target = _target(scheme, url, rule, config.secret, brokers)
            except ValueError:
                raise InputError(
                    f"rules.{rule}.notify.{place}: not a valid {scheme}:// URL, or not a service that Apprise knows;"
                    " percent-encode any / ? # @ in a password"
                ) from None
            digest = hashlib.sha256(re.sub(r":[^:/@]*@", "@", url).encode(errors="replace")).hexdigest()[:8]
            key = f"{rule}/{target.label} {digest}"
            if any(route.key == key for route in found):
                raise InputError(f"rules.{rule}.notify.{place}: the same target twice, with two passwords")
            labels.append(target.label)
            count = labels.count(target.label)
            name = target.label + (f" ({count})" if count > 1 else "")
            found.append(Route(rule, name, target, key, config.picture, config.page_url))
    try:
        if mqtt:
            _broker(mqtt, brokers)
    except ValueError:
        raise InputError(
            "mqtt: not a valid mqtt:// or mqtts:// URL; percent-encode any / ? # @ in a password"
        ) from None
    return Routes(found, list(brokers.values()))


def _target(scheme: str, url: str, rule: str, secret: str | None, brokers: dict[str, "Broker"]) -> Target:
    if scheme not in ("http", "https", "mqtt", "mqtts"):
        from streamsr.alerts.targets.apprise import Service

        return Service(url)
    if scheme.startswith("http"):
        _require_host(url)
        return Webhook(url, secret)
    broker = _broker(url, brokers)
    broker.rules.append(rule)
    return broker


def _require_host(url: str) -> None:
    if not urlsplit(url).hostname or urlsplit(url).port == 0 or hides_a_password(url):
        raise ValueError


def _broker(url: str, brokers: dict[str, "Broker"]) -> "Broker":
    from streamsr.alerts.targets.mqtt import Broker

    _require_host(url)
    if urlsplit(url).scheme not in ("mqtt", "mqtts"):
        raise ValueError
    broker = brokers.setdefault(url, Broker(url))
    # Two logins to one tree of topics announce the same rules, or each would clear the other's.
    broker.rules = next(other.rules for other in brokers.values() if other.topic_tree == broker.topic_tree)
    return broker
