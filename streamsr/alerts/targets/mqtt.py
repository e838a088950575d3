"""Publishes alerts, and whether streamsr and its cameras are up, as Home Assistant expects."""

import asyncio
import json
import logging
import re
import ssl
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import aiomqtt

from streamsr import __version__
from streamsr.alerts.targets.target import TIMEOUT_S, DeliveryError, DrawPicture, Target
from streamsr.core.backoff import Backoff
from streamsr.core.redact import origin
from streamsr.events import Message, encode

POLL_S, KEEPALIVE_S = 0.5, 20

_UNHEARD = logging.Logger("unheard", logging.CRITICAL)


def slug(name: str) -> str:
    """Safe in a topic and in Home Assistant's ids, and different for each name."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return plain if plain == name else f"{plain}_{zlib.crc32(name.encode()):08x}"


class Broker(Target):
    """One connection, which all the rules that name its URL share."""

    def __init__(self, url: str) -> None:
        self.label, self._parts = origin(url), urlsplit(url)
        self.address: tuple[str, int] = (
            self._parts.hostname or "",
            self._parts.port or (8883 if self._parts.scheme == "mqtts" else 1883),
        )
        self.rules: list[str] = []
        self._prefix = unquote(self._parts.path).strip("/") or "streamsr"
        if re.search(r"[+#\0]|^\$", self._prefix) or self._parts.fragment:
            raise ValueError
        self._connected: aiomqtt.Client | None = None
        self._kept, self._tried = False, asyncio.Event()

    async def send(self, alert: Message, picture: DrawPicture) -> None:
        topic = f"{self._prefix}/alert/{slug(alert['rule'])}"
        if self._kept:
            await self._tried.wait()
        try:
            if self._connected:
                await self._connected.publish(topic, encode(alert), qos=1)
                return
            if self._kept:
                raise DeliveryError(self.fault or "the connection was lost")
            async with self._client(None) as client:
                await client.publish(topic, encode(alert), qos=1)
        except (aiomqtt.MqttError, ValueError) as error:
            raise DeliveryError(_cause(error)) from None

    async def stay_connected(self, states: Callable[[], Mapping[str, str]]) -> None:
        """Until it is cancelled. `states` gives each camera's."""
        status, backoff, loop = f"{self._prefix}/status", Backoff(0.5, 10.0), asyncio.get_running_loop()
        self._kept = True
        while True:
            started_s = loop.time()
            try:
                async with self._client(aiomqtt.Will(status, "offline", qos=1, retain=True)) as client:
                    self._connected, self.fault = client, None
                    self._tried.set()
                    try:
                        await self._keep_current(client, states)
                    except asyncio.CancelledError:  # A broker drops the will of one who leaves politely.
                        with suppress(aiomqtt.MqttError):
                            await client.publish(status, "offline", qos=1, retain=True, timeout=1)
                        raise
                    finally:
                        self._connected = None
            except (aiomqtt.MqttError, ValueError) as error:
                self.fault = _cause(error)
                self._tried.set()
            if (task := asyncio.current_task()) and task.cancelling():  # Leaving a dead broker raised in its place.
                raise asyncio.CancelledError
            await asyncio.sleep(backoff.after(loop.time() - started_s))

    def _client(self, will: aiomqtt.Will | None) -> aiomqtt.Client:
        parts, secure = self._parts, self._parts.scheme == "mqtts"
        return aiomqtt.Client(
            *self.address,
            username=parts.username and unquote(parts.username),
            password=parts.password and unquote(parts.password),
            tls_context=ssl.create_default_context() if secure else None,
            will=will,
            keepalive=KEEPALIVE_S,
            timeout=TIMEOUT_S,
            logger=_UNHEARD,
        )

    async def _keep_current(self, client: aiomqtt.Client, states: Callable[[], Mapping[str, str]]) -> None:
        told: dict[str, str] = {}
        shown: Mapping[str, str] | None = None
        while True:
            if (cameras := states()) != shown:
                retained = dict(self._retained(cameras))
                for topic, payload in (dict.fromkeys(told, "") | retained).items():
                    if told.get(topic) != payload:
                        await client.publish(topic, payload, qos=1, retain=True)
                told, shown = retained, cameras
            with suppress(TimeoutError):  # No message comes. This raises when the connection is lost.
                async with asyncio.timeout(POLL_S):
                    await anext(client.messages)

    def _retained(self, cameras: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        prefix, node = self._prefix, slug(self._prefix)

        def entity(kind: str, key: str, name: str, **settings: object) -> tuple[str, str]:
            device = {
                "identifiers": [f"streamsr_{node}"],
                "name": prefix,
                "model": "streamsr",
                "sw_version": __version__,
            }
            shared = {"name": name, "unique_id": f"{node}_{key}", "availability_topic": f"{prefix}/status"}
            return f"homeassistant/{kind}/{node}/{key}/config", json.dumps(shared | settings | {"device": device})

        for rule in self.rules:
            topic, text = f"{prefix}/alert/{slug(rule)}", "{{ (value_json.text | default(value_json.state))[:255] }}"
            settings = {"state_topic": topic, "json_attributes_topic": topic, "value_template": text}
            yield entity("sensor", f"rule_{slug(rule)}", rule, force_update=True, **settings)
        for camera, state in cameras.items():
            topic, on = f"{prefix}/camera/{slug(camera)}", "{{ 'ON' if value == 'online' else 'OFF' }}"
            settings = {"state_topic": topic, "value_template": on, "device_class": "connectivity"}
            yield entity("binary_sensor", f"camera_{slug(camera)}", camera, **settings)
            yield topic, state
        yield f"{prefix}/status", "online"


def _cause(error: Exception) -> str:
    """These messages come from the socket or the broker's code, and hold no part of the URL."""
    return re.sub(r"^\[.*?\] ", "", str(error)) if isinstance(error, aiomqtt.MqttError) else "not a valid host name"
