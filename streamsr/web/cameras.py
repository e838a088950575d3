"""The API's operations on the cameras: their state, their live views, and their setups."""

import asyncio
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, Any

from aiohttp import web
from pydantic import Field

from streamsr.alerts.rule import Rule
from streamsr.config import editing
from streamsr.config.camera import CameraConfig, Polygon, ValueConfig
from streamsr.config.editing import setup_of
from streamsr.config.fields import Name
from streamsr.config.settings import Config, checked
from streamsr.core.redact import printable
from streamsr.core.view import ViewRequest
from streamsr.daemon.service import Daemon
from streamsr.errors import InputError
from streamsr.web import answers
from streamsr.web.operation import Input, Operation

MAX_VIEWS = 12
_UNSAVED = "It is in use now, but only until streamsr stops"
_PRIVATE = "It holds any passwords that the cameras have."


class _Views(Input):
    camera: list[str] = Field(max_length=MAX_VIEWS)
    box: list[float] = Field([], description="A value's box to try: give it four times, for x, y, width and height.")


class NewSetup(Input):
    """A new setup takes the place of all the camera's zones, masks and values."""

    zones: Annotated[dict[Name, Polygon], Field(max_length=50)]
    masks: Annotated[dict[Name, Polygon], Field(max_length=50)]
    values: Annotated[dict[Name, ValueConfig], Field(max_length=50)]
    text: bool = Field(description="Whether text other than the values is read.")


class CamerasApi:
    """This shows the daemon's cameras, and changes their setups one at a time."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._saving = daemon, asyncio.Lock()

    def operations(self) -> Iterator[Operation]:
        path, saves = "/cameras/{camera}/setup", "Saves a setup in the config file, and reloads."
        yield Operation("GET", "/state", "The daemon's problems, and its cameras.", self._state, answers.State)
        yield Operation("GET", "/views", "Live pictures, with their lines.", self._views, answers.Views, _Views)
        yield Operation("GET", path, "A camera's zones, masks and values.", self._show_setup, answers.Setup)
        yield Operation("PUT", path, saves, self._save_setup, answers.Saved, NewSetup)

    async def _state(self, *_: object) -> web.Response:
        return web.json_response(self._daemon.state())

    async def _views(self, _: web.Request, asked: _Views) -> web.Response:
        async def view(name: str) -> dict[str, Any] | None:
            camera = self._daemon.config.cameras.get(name)
            found = await self._daemon.view(name, ViewRequest(asked.box or None))
            return asdict(found) | {"setup": _shown(camera)} if found and camera else None

        if asked.box:
            checked(ValueConfig, box=asked.box)
        return web.json_response({"views": await asyncio.gather(*map(view, asked.camera))})

    async def _show_setup(self, request: web.Request, _: Input) -> web.Response:
        return web.json_response(_shown(self._camera(request)))

    async def _save_setup(self, request: web.Request, setup: NewSetup) -> web.Response:
        async with self._saving:
            daemon, name, old = self._daemon, request.match_info["camera"], self._camera(request)
            new = old.model_copy(update={kind: getattr(setup, kind) for kind in editing.SHAPES})
            new = new if new.reads_text == setup.text else new.model_copy(update={"text": setup.text})
            config = daemon.config.model_copy(update={"cameras": daemon.config.cameras | {name: new}})
            await asyncio.to_thread(lambda: [Rule(key, rule, config.cameras) for key, rule in config.rules.items()])
            text, message = await asyncio.to_thread(self._store, config, name)
            if refusal := await daemon.set_up(name, new if text else None):
                message = f"{'It is not in use' if text else message + ' But it is not in use'}: {refusal}"
        return web.json_response({"saved": not text, "message": printable(message), "config": text})

    def _camera(self, request: web.Request) -> CameraConfig:
        if not (camera := self._daemon.config.cameras.get(request.match_info["camera"])):
            raise web.HTTPNotFound(text="there is no such camera")
        return camera

    def _store(self, config: Config, name: str) -> tuple[str | None, str]:
        """Returns a whole config, unless the file could be written, and what to tell the user."""
        daemon, camera = self._daemon, config.cameras[name]
        start = "Save this config as streamsr.toml, stop streamsr, and run: streamsr run --config streamsr.toml"
        if not daemon.reloads:
            demo = editing.whole(Config(cameras={name: camera.model_copy(update={"url": "rtsp://camera.example/1"})}))
            return (
                demo,
                f"{_UNSAVED}, as the demo has no config file. Put your camera's URL in place of the example. {start}",
            )
        if not (path := daemon.config_file):
            return editing.whole(config), f"{_UNSAVED}, as there is no config file. {_PRIVATE} {start}"
        try:
            text = path.read_bytes().decode()
            mark, text = (
                "\N{BYTE ORDER MARK}" * text.startswith("\N{BYTE ORDER MARK}"),
                text.lstrip("\N{BYTE ORDER MARK}"),
            )
            if _lacks(text, name):
                again = f"Put this in place of {path}, and start streamsr again without that source. {_PRIVATE}"
                return text + editing.camera_table(
                    name, camera
                ), f"{_UNSAVED}, as this camera is not in the file. {again}"
            for other, before in daemon.stored_setups(name).items():
                if not _lacks(text, other):
                    text = editing.edited(text, other, before, setup_of(config.cameras[other]))
        except (OSError, UnicodeDecodeError, InputError) as error:
            again = f"Put this in its place, and reload. It lacks the file's comments. {_PRIVATE}"
            return editing.whole(config), f"{_UNSAVED}, as {path} cannot be edited: {_cause(error)}. {again}"
        try:
            editing.overwrite(path, mark + text)
        except OSError as error:
            return text, f"{_UNSAVED}, as {path} cannot be written: {_cause(error)}. Put this in its place, and reload."
        return None, f"Saved in {path}."


def _shown(camera: CameraConfig) -> editing.Setup:
    return setup_of(camera) | {"text": camera.reads_text}


def _lacks(text: str, camera: str) -> bool:
    with suppress(tomllib.TOMLDecodeError, TypeError):
        return camera not in tomllib.loads(text).get("cameras", {})
    return False


def _cause(error: Exception) -> str:
    return str(error.strerror if isinstance(error, OSError) else error)
