"""Works out what `streamsr read` is to read, and with which settings, so that bad input is refused at the start."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from streamsr.alerts.rule import Rule
from streamsr.cli.output import complain
from streamsr.config.camera import CameraConfig, is_url
from streamsr.config.settings import Config, checked, name_sources, settings
from streamsr.errors import InputError
from streamsr.inference import download
from streamsr.video.folders import Entry, Listing, list_files
from streamsr.worker import probe
from streamsr.worker.job import Job


@dataclass(frozen=True, slots=True)
class Plan:
    """A plan has the files to read, and the settings that they share."""

    listing: Listing
    files: list[tuple[Entry, str]]
    """Each has the name of its camera."""
    has_folder: bool
    job: Job
    """Each file takes the place of this job's camera's `url`."""
    rules: list[Rule]
    start: datetime | None
    kind: str
    """This is what the rows of CSV are."""


def make_plan(
    paths: Sequence[str],
    config_file: Path | None,
    name: str | None,
    start: datetime | None,
    stores: bool,
    kind: str | None,
    **flags: object,
) -> Plan:
    """Raises InputError."""
    config = settings(config_file, [], **flags)
    name, camera = _camera(config, name)
    rules = [Rule(key, rule, config.cameras) for key, rule in config.rules.items()]
    rules = [rule for rule in rules if not rule.config.cameras or name in rule.config.cameras]
    rules = [rule for rule in rules if not rule.config.watches_cameras]
    listing, has_folder = list_files(paths), any(map(os.path.isdir, paths))
    if start and len(listing.entries) > 1:
        raise InputError("--start is the time of one file's first picture; give one file")
    if stores and any(is_url(path) or (os.path.exists(path) and not _is_stored(path)) for path in paths):
        raise InputError(
            "--data-dir is for files and folders, since a stream cannot be read again from where it stopped"
        )
    evidence = stores or bool(config_file) or kind == "passages"
    job = Job(camera, config.min_confidence, download.find(config.ppocr), config.methods, False, evidence)
    job, warnings = probe.on_usable_devices(replace(job, accelerator=config.accelerator))
    for warning in warnings:
        complain(warning)
    kind = kind or ("values" if camera.values else "passages" if camera.plates else "sightings")
    return Plan(listing, _named(listing.entries, name), has_folder, job, rules, start, kind)


def _is_stored(path: str) -> bool:
    return os.path.isfile(path) or os.path.isdir(path)


def _camera(config: Config, name: str | None) -> tuple[str | None, CameraConfig]:
    """With no camera in the config, the name only labels the events."""
    plain = CameraConfig(url="-")
    if not config.cameras:
        checked(Config, cameras={} if name is None else {name: plain})
        return name, plain
    if name is None and len(config.cameras) == 1:
        (name,) = config.cameras
    if name is None or name not in config.cameras:
        names = ", ".join(list(config.cameras)[:20]) + ", ..." * (len(config.cameras) > 20)
        raise InputError(f"--camera must name the config's camera that filmed this: {names}")
    return name, config.cameras[name]


def _named(entries: list[Entry], name: str | None) -> list[tuple[Entry, str]]:
    """With no camera's name, each file is named as `run` would name it, and no two alike.

    A folder's videos choose first, so that `ch01.jpg` does not take the name of `ch01.mp4`.
    """
    files, taken, counts = {}, set[str](), Counter[str]()
    for place, entry in sorted(enumerate(entries), key=lambda one: one[1].in_folder and not one[1].is_named_as_video):
        ((stem, source),) = name_sources([entry.path]).items()
        own, is_stream = stem, stem == "camera1" and Path(entry.path).stem != stem
        while own in taken:
            counts[stem] += 1
            own = f"camera{counts[stem] + 1}" if is_stream else f"{stem}-{counts[stem] + 1}"
        taken.add(own)
        files[place] = replace(entry, path=source.url), name or own
    return [files[place] for place in range(len(entries))]
