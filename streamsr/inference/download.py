"""Downloads and finds PP-OCRv6's small nets: its recognizer, which is the second reader, and its detector."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import yaml

from streamsr.errors import InputError

MODEL_FILE = "inference.onnx"
SETTINGS_FILE = "inference.yml"
DETECTOR_FILE = "detector.onnx"


@dataclass(frozen=True)
class PinnedModel:
    """This names one revision of a repository on the hub, and the SHA-256 of the `MODEL_FILE` in it."""

    repository: str
    revision: str
    sha256: str


RECOGNIZER = PinnedModel(
    "PaddlePaddle/PP-OCRv6_small_rec_onnx",
    "b8f84f0b80c529de40b4fbb3544b84fa7233a513",
    "5435fd747c9e0efe15a96d0b378d5bd157e9492ed8fd80edf08f30d02fa24634",
)
DETECTOR = PinnedModel(
    "PaddlePaddle/PP-OCRv6_small_det_onnx",
    "28fe5895c24fd108c19eb3e8479f4ab385fbfc62",
    "d73e0058b7a8086bbd57f3d10b8bcd4ff95363f67e06e2762b5e814fe9c9410e",
)


def cache_folder() -> Path:
    return platformdirs.user_cache_path("streamsr") / f"ppocr-{RECOGNIZER.revision[:8]}"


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


def pull(recognizer: PinnedModel = RECOGNIZER, detector: PinnedModel = DETECTOR) -> Path:
    """Puts each net in the cache folder, unless a sound copy is there. A net that fails leaves nothing behind."""
    folder = cache_folder()
    if not (_matches(folder / MODEL_FILE, recognizer) and _has_characters(folder / SETTINGS_FILE)):
        with _staged(folder) as stage:
            (stage / SETTINGS_FILE).write_bytes(_fetch(recognizer, SETTINGS_FILE))
            if not _has_characters(stage / SETTINGS_FILE):
                raise InputError(f"the downloaded {SETTINGS_FILE} lists no characters; it was discarded")
            (stage / MODEL_FILE).write_bytes(_fetch_model(recognizer))
    if not _matches(folder / DETECTOR_FILE, detector):
        try:
            with _staged(folder) as stage:
                (stage / DETECTOR_FILE).write_bytes(_fetch_model(detector))
        except InputError as error:
            raise InputError(f"the second reader is kept in {folder}, but its detector failed: {error}") from None
    return folder


@contextmanager
def _staged(folder: Path) -> Iterator[Path]:
    """Gives a temporary folder, whose files move into `folder` only if the block succeeds."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as stage:
            yield Path(stage)
            folder.mkdir(exist_ok=True)
            for file in list(Path(stage).iterdir()):
                file.replace(folder / file.name)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None


def _fetch(model: PinnedModel, name: str) -> bytes:
    # Only a pull loads the hub's client, which reads this variable when it is imported.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from streamsr.inference.hub import fetch

    return fetch(model.repository, model.revision, name)


def _fetch_model(model: PinnedModel) -> bytes:
    content = _fetch(model, MODEL_FILE)
    if (found := hashlib.sha256(content).hexdigest()) != model.sha256:
        raise InputError(f"the downloaded {MODEL_FILE} has SHA-256 {found}, not {model.sha256}; it was discarded")
    return content


def _matches(path: Path, model: PinnedModel) -> bool:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == model.sha256
    except OSError:
        return False


def _has_characters(path: Path) -> bool:
    try:
        return bool(read_characters(path))
    except InputError:
        return False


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
