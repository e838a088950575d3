"""`streamsr check`: tries what `run` would need, changes nothing, and says what to fix."""

import errno
import os
import re
import shutil
import socket
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from streamsr import hub
from streamsr.config import CameraConfig, Config, settings, split_address
from streamsr.daemon import preflight, probe
from streamsr.deliver import folder, journal, store
from streamsr.errors import InputError
from streamsr.safe import printable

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


def check(sources: Sequence[str], config_file: Path | None, **flags: object) -> int:
    """Returns the exit status."""
    config = settings(config_file, sources, **flags)
    preflight.require_cameras(config.cameras)
    running = folder.is_claimed(config.data_dir)
    checks: dict[str, Callable[[], str]] = {
        "data folder": partial(_data_folder, config, running),
        "access": partial(_access, config),
        "readers": partial(_readers, config),
    }
    for key in ("publish", "replay", "http"):
        if (address := getattr(config, key)) and not running:
            checks[key] = partial(_address, address)
    for name, camera in config.cameras.items():
        checks[f"camera {name}"] = partial(_camera, camera)
        if camera.hwaccel:
            checks[f"camera {name}'s hwaccel"] = partial(probe.ask, "decoder", camera.hwaccel)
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
    place, path = config.data_dir, config.data_dir / journal.FILE_NAME
    nearest = next(above for above in (place, *place.absolute().parents) if os.path.exists(above))
    if not nearest.is_dir() or not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
        raise InputError(f"{nearest} is not a folder that this user can write to; choose another --data-dir")
    if (free_mb := shutil.disk_usage(nearest).free / 1e6) < MIN_FREE_MB:
        raise InputError(f"{place} has only {free_mb:.0f} MB free; make room, or events cannot be stored")
    if path.exists():
        try:
            store.verify(path)
        except (sqlite3.Error, UnicodeDecodeError) as error:
            remedy = (
                "the daemon will set it aside, and save what it can" if store.is_damage(error) else "check its owner"
            )
            raise InputError(f"{path}: {error}; {remedy}") from None
    return f"{place}, with {free_mb / 1000:.1f} GB free" + ("; a daemon is using it" if running else "")


def _access(config: Config) -> str:
    if not (keys := preflight.server_keys(config)):
        return "this machine only"
    if not keys.clients:
        raise InputError(f"no client may subscribe; add one with: streamsr keys {config.keys_dir} CLIENT")
    return f"by key; clients: {len(keys.clients)}"


def _readers(config: Config) -> str:
    names = preflight.readers(config.methods, preflight.find_second_reader(config.ppocr))
    lacking = names == ["builtin"] and hub.setting(config.ppocr) is None
    return ", ".join(names) + ("; it reads more after: streamsr models pull" if lacking else "")


def _address(address: str) -> str:
    if address.startswith("ipc://"):
        if not address.startswith("ipc://@") and not os.access(Path(address.removeprefix("ipc://")).parent, os.W_OK):
            raise InputError(f"{address} is not in a folder that this user can write to")
        return address
    host, port = split_address(address.removeprefix("tcp://"))
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server(("" if host == "*" else host, port), family=family).close()
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None)
        cause = os.strerror(number) if number in (errno.EADDRINUSE, errno.EACCES) else "not an address of this machine"
        raise InputError(f"{address}: {cause}; choose another") from None
    return f"{address} is free"


def _camera(camera: CameraConfig) -> str:
    try:
        return probe.ask("camera", dict(camera), True)
    except InputError as error:
        cause = str(error).rpartition(": ")[2]
        advice = [advice for sign, advice in _ADVICE.items() if re.search(sign, cause)]
        raise InputError("; ".join([str(error), *advice[:1]])) from None
