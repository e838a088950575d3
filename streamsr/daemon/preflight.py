"""What is checked before a config takes effect, so that bad input gets one line and no more."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from streamsr.alerts.rule import Rule
from streamsr.alerts.targets.routes import Routes, routes
from streamsr.config import defaults
from streamsr.config.addresses import is_loopback, split_address
from streamsr.config.camera import CameraConfig
from streamsr.config.methods import Methods
from streamsr.config.settings import Config
from streamsr.errors import InputError, SourceError
from streamsr.inference import download
from streamsr.journal.database import FILE_NAME
from streamsr.transport.keys import ServerKeys, load_server
from streamsr.video.source import locate
from streamsr.worker import probe
from streamsr.worker.job import Job


@dataclass(frozen=True, slots=True)
class Plan:
    """A plan is a config that has passed its checks, with all that was loaded for it."""

    config: Config
    keys: ServerKeys | None
    readers: list[str]
    jobs: dict[str, Job]
    live: set[str]
    """These cameras are worth trying for ever."""
    hardware_faults: dict[str, str]
    """Each camera whose `hwaccel` cannot be used has the reason."""
    accelerator_fault: str | None
    """Why this machine's cameras cannot use the `accelerator`, if they cannot."""
    rules: list[Rule]
    routes: Routes


def plan(config: Config) -> Plan:
    """Raises InputError."""
    keys, live = server_keys(config), set() if _shows_recordings(config) else _live_cameras(config.cameras)
    rules, targets = (
        [Rule(name, rule, config.cameras) for name, rule in config.rules.items()],
        routes(config.rules, config.mqtt),
    )
    second_reader = find_second_reader(config.ppocr)
    names = readers(config.methods, second_reader)
    here = {name: camera for name, camera in config.cameras.items() if not (config.cluster and can_move(camera.url))}
    tried = {setting: probe.decoder_fault(setting) for setting in {camera.hwaccel for camera in here.values()}}
    faults = {name: fault for name, camera in here.items() if (fault := tried[camera.hwaccel])}
    jobs = {name: _job(config, camera, second_reader, name not in faults) for name, camera in config.cameras.items()}
    if accelerator_fault := probe.accelerator_fault(config.accelerator) if here else None:
        jobs |= {name: replace(jobs[name], accelerator="cpu") for name in here}
    return Plan(config, keys, names, jobs, live, faults, accelerator_fault, rules, targets)


def server_keys(config: Config) -> ServerKeys | None:
    if config.keys_dir:
        return load_server(config.keys_dir)
    for address in (config.publish, config.replay, config.http):
        if address and not _is_local(address):
            raise InputError(
                f"{address} is open to the network, so it needs keys: run `streamsr keys DIR CLIENT`,"
                " then give --keys-dir DIR or set keys_dir in the config"
            )
    return None


def can_move(url: str) -> bool:
    """Returns whether another machine would find the same camera at it."""
    with suppress(ValueError):
        parts = urlsplit(url)
        return parts.scheme not in ("file", "udp") and bool(parts.hostname) and not is_loopback(parts.hostname or "")
    return False


def require_cameras(cameras: Mapping[str, CameraConfig]) -> None:
    if not cameras:
        raise InputError(
            "no camera: give a SOURCE, or a --config with a [cameras.NAME] table, or the --data-dir of recordings"
        )


def find_second_reader(configured: str | None) -> Path | None:
    """Loads it once here, so that a bad one fails the start and not every camera's process."""
    path = download.find(configured)
    if path:
        probe.ask("second reader", path)
    return path


def readers(methods: Methods, second_reader: Path | None) -> list[str]:
    """Returns their names. Tesseract is tried here, so that a missing language fails the start."""
    if not methods.tesseract_language:
        return ["builtin", "ppocr"] if second_reader else ["builtin"]
    from streamsr.baselines.tesseract import Tesseract

    Tesseract(methods.tesseract_language)
    return [f"tesseract {methods.tesseract_language}"]


def _shows_recordings(config: Config) -> bool:
    """A daemon needs no camera to show a journal that it was pointed at."""
    return not config.cameras and config.data_dir != defaults.data_dir() and os.path.exists(config.data_dir / FILE_NAME)


def _is_local(address: str) -> bool:
    return address.startswith("ipc://") or is_loopback(split_address(address.removeprefix("tcp://"))[0])


def _live_cameras(cameras: Mapping[str, CameraConfig]) -> set[str]:
    """One bad camera stops nothing, but there must be one that may work."""
    require_cameras(cameras)
    live = set()
    for name, camera in cameras.items():
        with suppress(SourceError):  # Its process will report it.
            if locate(camera).live:
                live.add(name)
    if not live:
        _require_one_video(cameras)
    return live


def _require_one_video(cameras: Mapping[str, CameraConfig]) -> None:
    problems = []
    for name, camera in cameras.items():
        try:
            locate(camera)
            probe.ask("camera", camera, False)
            return
        except InputError as error:
            problems.append(f"camera {name}: {error}")
    raise InputError("; ".join(problems))


def _job(config: Config, camera: CameraConfig, second_reader: Path | None, hardware: bool) -> Job:
    job = Job(camera, config.min_confidence, second_reader, config.methods, accelerator=config.accelerator)
    return job if hardware else job.with_camera(hwaccel=None)
