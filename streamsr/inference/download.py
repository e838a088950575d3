"""Downloads, finds and loads the second reader, PP-OCRv6's small recognizer."""

import hashlib
import http.client
import os
import tempfile
import urllib.request
from collections.abc import Callable
from pathlib import Path
from urllib.error import URLError

import platformdirs
import yaml

from streamsr.core.redact import origin
from streamsr.errors import InputError

REPOSITORY = "PaddlePaddle/PP-OCRv6_small_rec_onnx"
REVISION = "b8f84f0b80c529de40b4fbb3544b84fa7233a513"
MODEL_SHA256 = "5435fd747c9e0efe15a96d0b378d5bd157e9492ed8fd80edf08f30d02fa24634"
MODEL_FILE = "inference.onnx"
SETTINGS_FILE = "inference.yml"
DETECTOR_FILE = "detector.onnx"
MAX_FILE_BYTES = 100_000_000
TIMEOUT_S = 20

Progress = Callable[[int, int | None], None]
"""Told how many bytes of a file have come, and how many it has."""


def cache_folder() -> Path:
    return platformdirs.user_cache_path("streamsr") / f"ppocr-{REVISION[:8]}"


def setting(configured: str | None) -> str | None:
    """`off`, a path, or None for the cache folder. The environment overrules the config."""
    return os.environ.get("STREAMSR_PPOCR") or configured or None


def find(configured: str | None = None) -> Path | None:
    """The second reader's folder or `.onnx` file. None if it is turned off, or was never pulled."""
    chosen = setting(configured)
    if chosen is None:
        return cache_folder() if cache_folder().is_dir() else None
    return None if chosen == "off" else Path(chosen).absolute()


def detector_beside(path: Path) -> Path | None:
    """The file of PP-OCR's detector that goes with what `find` returned, or None if there is none."""
    if path.name == "PP-OCRv6_rec_small.onnx":
        detector = path.with_name("PP-OCRv6_det_small.onnx")
    else:
        detector = path / DETECTOR_FILE
    return detector if detector.is_file() else None


def pull(progress: Progress | None = None, sha256: str = MODEL_SHA256) -> Path:
    """Puts both files in the cache folder, unless they are there and sound. A failure leaves nothing behind."""
    folder = cache_folder()
    try:
        if _is_sound(folder, sha256):
            return folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            for name in (SETTINGS_FILE, MODEL_FILE):
                _download(Path(scratch, name), progress)
            if (found := _sha256(Path(scratch, MODEL_FILE))) != sha256:
                raise InputError(f"the downloaded {MODEL_FILE} has SHA-256 {found}, not {sha256}; it was discarded")
            read_characters(Path(scratch, SETTINGS_FILE))
            folder.mkdir(exist_ok=True)
            for name in (SETTINGS_FILE, MODEL_FILE):
                Path(scratch, name).replace(folder / name)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    return folder


def _download(target: Path, progress: Progress | None) -> None:
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    url = f"{hub}/{REPOSITORY}/resolve/{REVISION}/{target.name}"
    failure = f"cannot download {target.name} from {origin(hub)}"
    with target.open("wb") as file:
        try:
            with urllib.request.urlopen(url, timeout=TIMEOUT_S) as response:
                size = response.length
                while chunk := response.read(1 << 16):
                    file.write(chunk)
                    if file.tell() > MAX_FILE_BYTES:
                        raise InputError(f"{failure}: it is too large to be the model")
                    if progress:
                        progress(file.tell(), size)
        except (ValueError, http.client.InvalidURL):
            raise InputError(f"{failure}: HF_ENDPOINT is not a valid URL") from None
        except (OSError, http.client.HTTPException) as error:
            cause = error.reason if type(error) is URLError else error
            raise InputError(f"{failure}: {cause}") from None
        if size is not None and file.tell() != size:
            raise InputError(f"{failure}: the connection was cut")


def _is_sound(folder: Path, sha256: str) -> bool:
    try:
        return _sha256(folder / MODEL_FILE) == sha256 and bool(read_characters(folder / SETTINGS_FILE))
    except (FileNotFoundError, InputError):
        return False


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_characters(path: Path) -> list[str]:
    try:
        # This loader makes only strings, so an unquoted 0 or ~ stays a character.
        characters = yaml.load(path.read_bytes(), yaml.CBaseLoader)["PostProcess"]["character_dict"]
    except OSError as error:
        raise InputError(f"second reader: {path}: {error.strerror}") from None
    except (yaml.YAMLError, KeyError, TypeError):
        characters = None
    if not isinstance(characters, list) or not all(isinstance(character, str) for character in characters):
        raise InputError(f"second reader: {path} has no list under PostProcess.character_dict")
    return characters
