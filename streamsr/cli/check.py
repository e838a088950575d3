"""`streamsr check`: tries what `run` would need, changes nothing, and says what to fix."""

import asyncio
import os
import re
import shutil
import socket
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from streamsr.alerts.rule import Rule
from streamsr.alerts.targets.routes import Route, routes
from streamsr.alerts.targets.target import TIMEOUT_S, DeliveryError, Target, cause_of
from streamsr.config.camera import CameraConfig
from streamsr.config.settings import Config, settings
from streamsr.core.redact import printable
from streamsr.daemon import preflight
from streamsr.errors import InputError
from streamsr.events import Alert, envelop
from streamsr.inference import download
from streamsr.journal import database, folder
from streamsr.transport.sockets import Sockets, require_free_path
from streamsr.web import server
from streamsr.worker import probe

AT_ONCE = 8
MIN_FREE_MB = 50

_ADVICE = {
    r"\b401\b": "check the user name and password; percent-encode any / ? # % in them",
    r"\b403\b": "this user may not view the stream",
    r"\b404\b": "check the path in the URL, and that the stream is turned on",
    "Connection refused": "nothing listens there; check the port, and that the camera's stream is turned on",
    "timed out|unreachable|No route": "check the address, the camera's power and cable, and any firewall",
    "not a video": "check that this is the video stream, and not the camera's web page",
}


def check(sources: Sequence[str], config_file: Path | None, test_alert: bool, **flags: object) -> int:
    """Returns the exit status."""
    config = settings(config_file, sources, **flags)
    preflight.require_cameras(config.cameras)
    running = folder.is_claimed(config.data_dir)
    checks: dict[str, Callable[[], str]] = {
        "data folder": partial(_data_folder, config, running),
        "access": partial(_access, config),
        "readers": partial(_readers, config),
    }
    if not running:
        checks["addresses"] = partial(_addresses, config)
    if config.cluster:
        checks["cluster"] = partial(_cluster, config.cluster, len(config.cameras))
    elif config.accelerator != "cpu":
        checks["accelerator"] = partial(probe.ask, "accelerator", config.accelerator)
    for name, camera in config.cameras.items():
        checks[f"camera {name}"] = partial(_camera, camera)
        if camera.hwaccel and not config.cluster:
            checks[f"camera {name}'s hwaccel"] = partial(probe.ask, "decoder", camera.hwaccel)
    if config.mqtt:
        checks["mqtt"] = partial(_mqtt, config.mqtt)
    for name in config.rules:
        checks[f"rule {name}"] = partial(_rule, config, name)
        with suppress(InputError):  # The rule's own check tells of it.
            for route in routes({name: config.rules[name]}).routes if test_alert else ():
                checks[f"rule {name}, {route.name}"] = partial(_send_test, route, next(iter(config.cameras)))
    status = 0
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for name, future in {name: pool.submit(work) for name, work in checks.items()}.items():
            try:
                line = f"ok   {name}: {future.result()}"
            except InputError as error:
                line, status = f"FIX  {name}: {error}", 1
            print(printable(line), flush=True)
    return status


def _data_folder(config: Config, running: bool) -> str:
    place, path = config.data_dir, config.data_dir / database.FILE_NAME
    nearest = next(above for above in (place, *place.absolute().parents) if os.path.exists(above))
    if not nearest.is_dir() or not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
        raise InputError(f"{nearest} is not a folder that this user can write to; choose another --data-dir")
    if (free_mb := shutil.disk_usage(nearest).free / 1e6) < MIN_FREE_MB:
        raise InputError(f"{place} has only {free_mb:.0f} MB free; make room, or events cannot be stored")
    database.require_sqlite()
    if path.exists():
        try:
            database.verify(path)
        except (sqlite3.Error, UnicodeDecodeError) as error:
            remedy = (
                "the daemon will set it aside, and save what it can" if database.is_damage(error) else "check its owner"
            )
            raise InputError(f"{path}: {error}; {remedy}") from None
    return f"{place}, with {free_mb / 1000:.1f} GB free" + ("; a daemon is using it" if running else "")


def _access(config: Config) -> str:
    if not (keys := preflight.server_keys(config)):
        return "events and HTTP are for this machine only"
    if not keys.clients:
        raise InputError(f"no client may subscribe; add one with: streamsr keys {config.keys_dir} CLIENT")
    return f"by key; clients: {len(keys.clients)}"


def _readers(config: Config) -> str:
    names = preflight.readers(config.methods, preflight.find_second_reader(config.ppocr))
    lacking = names == ["builtin"] and download.setting(config.ppocr) is None
    return ", ".join(names) + ("; it reads more after: streamsr models pull" if lacking else "")


def _addresses(config: Config) -> str:
    async def bind_all() -> None:
        for endpoint in filter(None, (config.publish, config.replay)):
            require_free_path(endpoint)  # Binding a path would make a file there.
        publish, replay = (None if str(one).startswith("ipc") else one for one in (config.publish, config.replay))
        with closing(Sockets(publish or "tcp://127.0.0.1:0", replay)):
            async with server.listening(config.http):
                pass

    try:
        asyncio.run(bind_all())
    except InputError as error:
        raise InputError(f"{error}; choose another or, if streamsr has it, give that daemon's --data-dir") from None
    return f"{config.publish} and {config.http} are free"


def _cluster(cluster: str, cameras: int) -> str:
    from streamsr.cluster.launch import node_capacities

    rooms = node_capacities(cluster)
    if sum(rooms) < cameras:
        raise InputError(f"its nodes have room for {sum(rooms)} of {cameras} cameras; add one with `streamsr node`")
    spare = "enough" if sum(rooms) - max(rooms) >= cameras else "NOT enough"
    return f"nodes: {len(rooms)}, with room for {sum(rooms)} cameras, which is {spare} if the largest node fails"


def _rule(config: Config, name: str) -> str:
    rule, targets = Rule(name, config.rules[name], config.cameras), routes({name: config.rules[name]}).routes
    parts = []
    if rule.watchlist:
        parts.append(rule.watchlist.file.summary())
    for route in targets:
        _reach(route.name, route.target)
    parts.append(f"notifies {', '.join(route.name for route in targets) or 'subscribers only'}")
    return "; ".join(parts)


def _mqtt(url: str) -> str:
    (broker,) = routes({}, url).brokers
    _reach(broker.label, broker)
    return f"{broker.label} answers"


def _reach(name: str, target: Target) -> None:
    try:
        if target.address:
            socket.create_connection(target.address, TIMEOUT_S).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"{name}: {cause_of(error)}; check its address and port") from None


def _send_test(route: Route, camera: str) -> str:
    from streamsr.render.labelled import test_card

    about = {"text": "TEST", "confidence": 1.0, "exact": True, "test": True}
    try:
        alert = envelop(Alert(route.rule, about), camera, datetime.now(UTC))
        warning = asyncio.run(route.target.send(route.notification(alert, test_card, set())))
    except DeliveryError as error:
        raise InputError(str(error)) from None
    return "it took a test alert" + (f"; {warning}" if warning else "")


def _camera(camera: CameraConfig) -> str:
    try:
        return probe.ask("camera", camera, True)
    except InputError as error:
        cause = str(error).rpartition(": ")[2]
        advice = [advice for sign, advice in _ADVICE.items() if re.search(sign, cause)]
        raise InputError("; ".join([str(error), *advice[:1]])) from None
