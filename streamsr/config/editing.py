"""Writes a camera's zones, masks and values into the text of a config, and leaves the rest of that text alone."""

import errno
import os
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Comment, InlineTable, Item, Table, Whitespace

from streamsr.config.camera import CameraConfig, is_url
from streamsr.config.settings import Config
from streamsr.errors import InputError

SHAPES = "zones", "masks", "values"

Setup = dict[str, Any]
"""A setup is the part of a camera's table that the page edits: SHAPES, and `text`."""


def setup_of(camera: CameraConfig) -> Setup:
    values = {name: value.model_dump(exclude_defaults=True) for name, value in camera.values.items()}
    return {"zones": camera.zones, "masks": camera.masks, "values": values, "text": camera.text}


def edited(text: str, name: str, old: Setup, new: Setup) -> str:
    """Returns the text with the differences between two setups of one of its cameras. Raises InputError."""
    try:
        document, expected = tomlkit.parse(text.replace("\r\n", "\n")), tomllib.loads(text)
        with _last_comments_kept_last(document["cameras"][name]) as table:
            _change(table, old, new, _as_toml)
        _change(expected["cameras"][name], old, new, lambda value: value)
        result = tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n")
        if _without_empty(tomllib.loads(result)) == _without_empty(expected):
            return result
    except (TOMLKitError, ValueError, LookupError, TypeError, AttributeError):
        pass
    raise InputError("it is not valid, or is laid out in a way that cannot be edited")


def whole(config: Config) -> str:
    """Returns a config file that gives these settings wherever it is saved."""
    table = config.model_dump(mode="json", exclude_defaults=True, exclude_none=True, exclude={"cameras"})
    for key in table.keys() & {"data_dir", "keys_dir"}:
        table[key] = os.path.abspath(table[key])
    return tomlkit.dumps(table) + "".join(camera_table(name, camera) for name, camera in config.cameras.items())


def camera_table(name: str, camera: CameraConfig) -> str:
    table = tomlkit.table()
    table["url"] = camera.url if is_url(camera.url) else os.path.abspath(camera.url)
    table.update(camera.model_dump(mode="json", exclude_defaults=True, exclude={"url", "text", *SHAPES}))
    _change(table, setup_of(CameraConfig(url="-")), setup_of(camera), _as_toml)
    return "\n" + tomlkit.dumps({"cameras": {name: table}})


def overwrite(path: Path, text: str) -> None:
    """Replaces the file in one step, keeping its owner, its mode and any link to it. Raises OSError."""
    path, found = path.resolve(), path.stat()
    if not (os.access(path, os.W_OK) and found.st_mode & 0o222):
        raise PermissionError(0, "it is read-only")
    try:
        with tempfile.TemporaryDirectory(prefix=".streamsr-", dir=path.parent) as folder:
            _write(new := Path(folder, path.name), text)
            if (found.st_uid, found.st_gid) != (os.geteuid(), os.getegid()):
                os.chown(new, found.st_uid, found.st_gid)
            new.chmod(found.st_mode)
            new.replace(path)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY):
            raise
        _write(path, text)  # Its folder is not ours, or it is a mount of its own, as in a container.


def _write(path: Path, text: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _last_comments_kept_last(table: Any) -> Iterator[Any]:
    """tomlkit counts the comments before the next table as the end of this one, and would add our keys after them."""
    inner, tail = table, list[tuple[object, Item]]()
    while isinstance(inner, Table) and (body := inner.value.body):
        while body and isinstance(body[-1][1], Comment | Whitespace):
            tail.insert(0, body.pop())
        inner = body[-1][1] if body else None
    yield table
    if tail:
        table.value.body.extend(tail)


def _change(table: Any, old: Setup, new: Setup, form: Any) -> None:
    if new["text"] != old["text"]:
        table["text"] = new["text"]
    for kind in (kind for kind in SHAPES if new[kind] != old[kind]):
        before = old[kind]
        if isinstance(listed := table.get(kind), list):  # These masks have no names yet.
            del table[kind]
            before = {}
            if isinstance(listed, Item) and listed.trivia.comment:
                table.add(tomlkit.comment(listed.trivia.comment.lstrip("# ")))
        for name, shape in new[kind].items():
            if shape != before.get(name):
                _put(table, kind, name, shape, form)
        for name in (before.keys() - new[kind].keys()) & table.get(kind, {}).keys():
            del table[kind][name]


def _put(table: Any, kind: str, name: str, shape: Any, form: Any) -> None:
    if kind not in table and isinstance(table, Table):
        table.append(tomlkit.key([kind, name]), form(shape))
    elif isinstance(written := table.setdefault(kind, form({})).get(name), Mapping):
        for key in written.keys() - shape.keys():
            del table[kind][name][key]
        for key in (key for key in shape if written.get(key) != shape[key]):
            table[kind][name][key] = form(shape[key])
    else:
        table[kind][name] = form(shape)


def _as_toml(value: object) -> object:
    """Tables go on one line, and whole numbers have no point."""
    if isinstance(value, dict):
        inline: InlineTable = tomlkit.inline_table()
        inline.update({key: _as_toml(one) for key, one in value.items()})
        return inline
    if isinstance(value, list):
        return list(map(_as_toml, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _without_empty(value: object) -> object:
    if not isinstance(value, dict):
        return value
    return {key: _without_empty(one) for key, one in value.items() if one != {}}
