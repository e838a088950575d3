"""The keys that let other machines in: CURVE for ZeroMQ, and a token for HTTP."""

import os
import re
import secrets
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import zmq
from pydantic import AfterValidator, BaseModel, ValidationError
from zmq.utils import z85

from streamsr.errors import InputError

SERVER_FILE, TOKEN_FILE, CLIENTS_FOLDER = "server.key", "http.token", "clients"
SECRET_FILE = "owner.secret"
MAX_FILE_BYTES = 4096

_TOKEN = re.compile(r"[!-~]{16,}")
_Z85 = re.compile(r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}")


def _check_key(key: str) -> str:
    with suppress(struct.error):  # Five characters may be more than 32 bits.
        if _Z85.fullmatch(key) and z85.decode(key):
            return key
    raise ValueError("not a key of 40 characters in Z85")


Key = Annotated[str, AfterValidator(_check_key)]


class ClientKey(BaseModel, strict=True):
    """A client key is all that a subscriber needs to connect."""

    public_key: Key
    secret_key: Key
    server_key: Key


@dataclass(frozen=True, slots=True)
class ServerKeys:
    """The server keys are the daemon's secrets, and the list of the clients that it admits."""

    secret_key: bytes = field(repr=False)
    token: str = field(repr=False)
    clients: frozenset[bytes]
    """These public keys may subscribe."""


def load_server(folder: Path) -> ServerKeys:
    if not os.path.exists(folder / SERVER_FILE) and (os.access(folder, os.X_OK) or not os.path.exists(folder)):
        raise InputError(f"no keys in {folder}; make them with: streamsr keys {folder} CLIENT")
    secret_key, token = _key_in(folder / SERVER_FILE), _text(folder / TOKEN_FILE)
    if not _TOKEN.fullmatch(token):
        raise InputError(f"{folder / TOKEN_FILE}: a token is at least 16 ASCII characters, with no space")
    return ServerKeys(secret_key, token, frozenset(map(_key_in, (folder / CLIENTS_FOLDER).glob("[!.]*.pub"))))


def load_client(path: Path) -> ClientKey:
    try:
        return ClientKey.model_validate_json(_text(path))
    except ValidationError:
        raise InputError(f"{path}: not a client's key; give the NAME.json that `streamsr keys` made") from None


def owner_secret(folder: Path) -> str:
    """Returns the secret that changes over HTTP need. It is made anew if it is missing, weak, or open to others."""
    path = folder / SECRET_FILE
    with suppress(FileNotFoundError):
        if not path.stat().st_mode & 0o077 and _TOKEN.fullmatch(secret := _text(path)):
            return secret
    path.unlink(missing_ok=True)
    write_secret(path, secret := secrets.token_urlsafe())
    return secret


def make(folder: Path, clients: Sequence[str]) -> list[Path]:
    """Adds what the folder lacks, and overwrites nothing. Returns the file to give to each client."""
    for name in clients:
        if not re.fullmatch(r"\w[\w.-]{0,49}", name):
            raise InputError("a client's name is up to 50 letters, digits, dots and dashes")
        if any(map(os.path.exists, (folder / f"{name}.json", folder / CLIENTS_FOLDER / f"{name}.pub"))):
            raise InputError(f"{name} has a key already; to replace it, delete {name}.json and clients/{name}.pub")
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / CLIENTS_FOLDER).mkdir(0o700, exist_ok=True)
        for name, secret in ((SERVER_FILE, zmq.curve_keypair()[1].decode()), (TOKEN_FILE, secrets.token_urlsafe())):
            if not (folder / name).exists():
                write_secret(folder / name, secret)
        server_key = zmq.curve_public(_key_in(folder / SERVER_FILE)).decode()
        for name in dict.fromkeys(clients):
            public_key, secret_key = (key.decode() for key in zmq.curve_keypair())
            key = ClientKey(public_key=public_key, secret_key=secret_key, server_key=server_key)
            write_secret(folder / f"{name}.json", key.model_dump_json(indent=2))
            write_secret(folder / CLIENTS_FOLDER / f"{name}.pub", public_key)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    return [folder / f"{name}.json" for name in dict.fromkeys(clients)]


def _key_in(path: Path) -> bytes:
    try:
        return _check_key(_text(path)).encode()
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(MAX_FILE_BYTES).strip()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def write_secret(path: Path, text: str) -> None:
    with open(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600), "w", encoding="ascii") as file:
        if os.geteuid() == 0:  # The service's user must be able to read what root adds to its folder.
            os.fchown(file.fileno(), path.parent.stat().st_uid, -1)
        print(text, file=file)
