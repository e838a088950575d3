"""Turns the rules' `notify` URLs into targets. A library is imported only if a target needs it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from streamsr.config_rules import RuleConfig
from streamsr.deliver.notify.target import Target
from streamsr.deliver.notify.webhook import Webhook, check_url
from streamsr.errors import InputError

if TYPE_CHECKING:
    from streamsr.deliver.notify.mqtt import Broker


class Route(NamedTuple):
    rule: str
    name: str
    """It stays the same when a password or a path is corrected, so the alerts that are waiting still go."""
    target: Target

    @property
    def key(self) -> str:
        return f"{self.rule}/{self.name}"


class Routes(NamedTuple):
    routes: list[Route]
    brokers: list["Broker"]


def routes(rules: Mapping[str, RuleConfig]) -> Routes:
    """Raises InputError."""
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
            labels.append(target.label)
            count = labels.count(target.label)
            found.append(Route(rule, target.label + (f" ({count})" if count > 1 else ""), target))
    return Routes(found, list(brokers.values()))


def _target(scheme: str, url: str, rule: str, secret: str | None, brokers: dict[str, "Broker"]) -> Target:
    if scheme not in ("http", "https", "mqtt", "mqtts"):
        from streamsr.deliver.notify.services import Service

        return Service(url)
    check_url(url)
    if scheme.startswith("http"):
        return Webhook(url, secret)
    from streamsr.deliver.notify.mqtt import Broker

    broker = brokers.setdefault(url, Broker(url))
    broker.rules.append(rule)
    return broker
