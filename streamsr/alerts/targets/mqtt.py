"""Publishes alerts, values, and whether streamsr and its cameras are up, as Home Assistant expects."""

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
from streamsr.alerts.targets.target import TIMEOUT_S, DeliveryError, Notification, Sensor, Sensors, Target
from streamsr.core.backoff import Backoff
from streamsr.core.redact import origin
from streamsr.events import encode

POLL_S, KEEPALIVE_S = 0.5, 20

_AS_EVENT = "{{ dict(value_json, event_type='test' if value_json.test is defined else 'alert') | tojson }}"
_MEASUREMENT_CLASSES = {
    "temperature": ("°C", "°F"),
    "pressure": ("Pa", "hPa", "kPa", "bar", "mbar", "psi"),
    "voltage": ("V", "mV"),
    "current": ("A", "mA"),
    "power": ("W", "kW"),
    "weight": ("g", "kg", "lb"),
}
_COUNTER_CLASSES = {"energy": ("Wh", "kWh", "MWh")}
_Status = tuple[Mapping[str, str], list[Sensor]]
_SILENT = logging.Logger("silent", logging.CRITICAL)


def slug(name: str) -> str:
    """Returns a name that is safe in a topic and in Home Assistant's ids, and differs for each input."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return plain if plain == name else f"{plain}_{zlib.crc32(name.encode()):08x}"


class Broker(Target):
    """A broker is one MQTT connection, which all the rules that name its URL share."""

    def __init__(self, url: str) -> None:
        self.label, self._parts = origin(url), urlsplit(url)
        self.address: tuple[str, int] = (
            self._parts.hostname or "",
            self._parts.port or (8883 if self._parts.scheme == "mqtts" else 1883),
        )
        self.rules: list[str] = []
        self.retired = False
        """Set this before cancelling `stay_connected`, to have it clear everything that it has retained."""
        self._prefix = unquote(self._parts.path).strip("/") or "streamsr"
        if re.search(r"[+#\0]|^\$", self._prefix) or self._parts.fragment:
            raise ValueError
        self.topic_tree = self.address, self._prefix
        """Two URLs with the same value here publish the same topics."""
        self._connected: aiomqtt.Client | None = None
        self._persistent, self._tried = False, asyncio.Event()

    async def send(self, notification: Notification) -> None:
        alert = notification.alert
        payloads = {"picture": await notification.wanted_picture(), "alert": encode(alert).encode()}

        async def publish(client: aiomqtt.Client) -> None:
            for kind, payload in payloads.items():
                if payload:
                    await client.publish(f"{self._prefix}/{kind}/{slug(alert['rule'])}", payload, qos=1)

        if self._persistent:
            await self._tried.wait()
        try:
            if self._connected:
                await publish(self._connected)
                return
            if self._persistent:
                raise DeliveryError(self.fault or "the connection was lost")
            async with self._client(None) as client:
                await publish(client)
        except (aiomqtt.MqttError, ValueError) as error:
            raise DeliveryError(_cause(error)) from None

    async def stay_connected(self, states: Callable[[], Mapping[str, str]], sensors: Sensors = list) -> None:
        """Runs until it is cancelled. `states` returns the state of each camera."""
        status, backoff, loop = f"{self._prefix}/status", Backoff(0.5, 10.0), asyncio.get_running_loop()
        self._persistent = True
        while True:
            started_s = loop.time()
            try:
                async with self._client(aiomqtt.Will(status, "offline", qos=1, retain=True)) as client:
                    self._connected, self.fault = client, None
                    self._tried.set()
                    published: dict[str, str] = {}
                    try:
                        await self._keep_current(client, lambda: (states(), sensors()), published)
                    except asyncio.CancelledError:  # A broker discards the will after a clean disconnect.
                        last = dict.fromkeys(published, "") if self.retired else {status: "offline"}
                        with suppress(aiomqtt.MqttError):
                            for topic, payload in last.items():
                                await client.publish(topic, payload, qos=1, retain=True, timeout=1)
                        raise
                    finally:
                        self._connected = None
            except (aiomqtt.MqttError, ValueError) as error:
                self.fault = _cause(error)
                self._tried.set()
            if (task := asyncio.current_task()) and task.cancelling():  # An MqttError has hidden the cancellation.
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
            logger=_SILENT,
        )

    async def _keep_current(
        self, client: aiomqtt.Client, status: Callable[[], _Status], published: dict[str, str]
    ) -> None:
        """Keeps the retained topics up to date. Subscribing to them shows what an earlier config has left there."""
        ours = f"homeassistant/+/{slug(self._prefix)}/+/config", f"{self._prefix}/camera/+", f"{self._prefix}/value/#"
        await client.subscribe([(topic, 0) for topic in ours])
        shown: _Status | None = None
        while True:
            if (latest := status()) != shown:
                wanted, shown = dict(self._retained(*latest)), latest
                for topic in published.keys() - wanted.keys():
                    await client.publish(topic, "", qos=1, retain=True)
                    del published[topic]
                for topic, payload in wanted.items():
                    if published.get(topic) != payload:
                        published[topic] = payload
                        await client.publish(topic, payload, qos=1, retain=True)
            with suppress(TimeoutError):  # Waiting for a message also raises when the connection is lost.
                async with asyncio.timeout(POLL_S):
                    message = await anext(client.messages)
                if message.retain and message.topic.value not in published:
                    await client.publish(message.topic.value, "", qos=1, retain=True)

    def _retained(self, cameras: Mapping[str, str], sensors: list[Sensor]) -> Iterator[tuple[str, str]]:
        prefix, node = self._prefix, slug(self._prefix)

        def entity(kind: str, key: str, name: str, **settings: object) -> tuple[str, str]:
            device = {
                "identifiers": [f"streamsr_{node}"],
                "name": prefix,
                "model": "streamsr",
                "sw_version": __version__,
            }
            shared = {"name": name, "unique_id": f"{node}_{key}", "device": device}
            return f"homeassistant/{kind}/{node}/{key}/config", json.dumps(shared | settings)

        # An alert is an event entity with no availability. A state that came back would trigger automations again.
        for rule in self.rules:
            settings = {"state_topic": f"{prefix}/alert/{slug(rule)}", "value_template": _AS_EVENT}
            yield entity("event", f"rule_{slug(rule)}", rule, event_types=["alert", "test"], **settings)
        for camera, state in cameras.items():
            topic, on = f"{prefix}/camera/{slug(camera)}", "{{ 'ON' if value == 'online' else 'OFF' }}"
            settings = {"state_topic": topic, "value_template": on, "device_class": "connectivity"}
            settings["availability_topic"] = f"{prefix}/status"
            yield entity("binary_sensor", f"camera_{slug(camera)}", camera, **settings)
            yield topic, state
        for sensor in sensors:
            path = f"{slug(sensor.camera)}/{slug(sensor.name)}"
            topic = f"{prefix}/value/{path}"
            available = [{"topic": f"{prefix}/status"}, {"topic": f"{topic}/status"}]
            shown = {"state_topic": topic, "availability": available, "availability_mode": "all", **_kind_of(sensor)}
            yield entity("sensor", f"value_{slug(path)}", f"{sensor.camera} {sensor.name}", **shown)
            if sensor.value is not None:
                yield topic, f"{sensor.value:.15g}"
            yield f"{topic}/status", "offline" if sensor.value is None else "online"
        yield f"{prefix}/status", "online"


def _kind_of(sensor: Sensor) -> dict[str, str]:
    """Home Assistant refuses a device class that does not go with the unit and the state class."""
    classes = _COUNTER_CLASSES if sensor.is_counter else _MEASUREMENT_CLASSES
    kind = {
        "state_class": "total_increasing" if sensor.is_counter else "measurement",
        "unit_of_measurement": sensor.unit,
        "device_class": next((name for name, units in classes.items() if sensor.unit in units), None),
    }
    return {key: value for key, value in kind.items() if value}


def _cause(error: Exception) -> str:
    """These messages come from the socket or the broker's code, and hold no part of the URL."""
    return re.sub(r"^\[.*?\] ", "", str(error)) if isinstance(error, aiomqtt.MqttError) else "not a valid host name"
