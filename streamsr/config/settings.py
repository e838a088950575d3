"""The daemon's settings, and the strict TOML file that holds them."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationError, ValidationInfo, field_validator, model_validator

from streamsr.config import defaults
from streamsr.config.addresses import check_address, check_cluster, check_endpoint
from streamsr.config.camera import CameraConfig, ValueConfig, is_url
from streamsr.config.fields import MAX_NAME, ConfigPath, Name, Table, beside_config, expand
from streamsr.config.methods import DEFAULT_METHODS, DetectorName, EstimatorName, Methods, ReaderName, RegistrationName
from streamsr.config.rules import RuleConfig, TargetUrl
from streamsr.core.redact import printable
from streamsr.errors import InputError

MAX_CONFIG_CHARACTERS = 16_000_000
MAX_CAMERAS, MAX_RULES = 2000, 500

Endpoint = Annotated[str, AfterValidator(check_endpoint)]


def _check_accelerator(setting: str) -> str:
    if not re.fullmatch(
        r"cpu|cuda(:[0-9]{1,2})?|openvino(:(cpu|gpu(\.[0-9])?|npu))?", setting := setting.strip().lower()
    ):
        raise ValueError("expected cpu, cuda, cuda:N, openvino, openvino:gpu or openvino:npu")
    return setting


class JournalConfig(Table):
    """These limits say how long and how much the journal keeps."""

    max_age_days: float = Field(default=30, gt=0)
    max_size_mb: float = Field(default=500, gt=0)


class Config(Table):
    """The config holds all the settings of a daemon."""

    publish: Endpoint = defaults.PUBLISH
    replay: Endpoint | None = None
    http: Annotated[str, AfterValidator(check_address)] = defaults.HTTP
    data_dir: ConfigPath = Field(default_factory=defaults.data_dir)
    cluster: Annotated[str, AfterValidator(check_cluster)] | None = None
    keys_dir: ConfigPath | None = None
    min_confidence: float = Field(default=defaults.MIN_CONFIDENCE, ge=0, le=1)
    ppocr: str | None = None
    accelerator: Annotated[str, AfterValidator(_check_accelerator)] = defaults.ACCELERATOR
    detector: DetectorName = DEFAULT_METHODS.detector
    registration: RegistrationName = DEFAULT_METHODS.registration
    estimator: EstimatorName = DEFAULT_METHODS.estimator
    binarize: bool = DEFAULT_METHODS.binarize
    reader: ReaderName | None = None
    language: str | None = None
    mqtt: TargetUrl | None = Field(default=None, repr=False)
    journal: JournalConfig = JournalConfig()
    cameras: dict[Name, CameraConfig] = Field(default={}, max_length=MAX_CAMERAS)
    rules: dict[Name, RuleConfig] = Field(default={}, max_length=MAX_RULES)

    @field_validator("ppocr")
    @classmethod
    def _resolve(cls, ppocr: str | None, info: ValidationInfo) -> str | None:
        return ppocr if not ppocr or ppocr == "off" else str(beside_config(Path(ppocr), info))

    @model_validator(mode="after")
    def _read_text_for_rules(self) -> Self:
        """A rule on text asks for the text of the cameras that it names, or of all if it would otherwise get none."""
        for rule in (rule for rule in self.rules.values() if rule.watches_text):
            served = any(camera.reads_text for camera in self.cameras.values())
            for name in rule.cameras or ([] if served else list(self.cameras)):
                if (camera := self.cameras.get(name)) and camera.text is None and not camera.reads_text:
                    self.cameras[name] = camera.model_copy(update={"text": True})
        return self

    @property
    def methods(self) -> Methods:
        """Raises InputError if they do not go together."""
        return Methods(**{field.name: getattr(self, field.name) for field in fields(Methods)})


def load(path: Path, only: str | None = None) -> Config:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CONFIG_CHARACTERS + 1)
        if len(text) > MAX_CONFIG_CHARACTERS:
            raise InputError(f"{path}: too large for a config; the limit is 16 MB")
        table = {key: value for key, value in tomllib.loads(text).items() if only in (None, key)}
        return Config.model_validate(table, context={"folder": path.absolute().parent})
    except OSError as error:
        cause = error.strerror
    except UnicodeDecodeError:
        cause = "not UTF-8 text; save it as UTF-8"
    except tomllib.TOMLDecodeError as error:
        cause = f"not valid TOML: {error}"
    except ValidationError as error:
        # A misspelt key is also a missing one. The misspelling is the cause.
        cause = _explain(min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden"))
    except (RecursionError, ValueError):
        cause = "not valid TOML: a value is too deep or too long"
    raise InputError(f"{path}: {cause}")


def data_dir_in(path: Path) -> Path:
    """The rest of the file is not checked, so its secrets need not be in the environment."""
    return load(path, only="data_dir").data_dir


def settings(path: Path | None, sources: Sequence[str], **flags: object) -> Config:
    return with_flags(load(path) if path else Config(), sources, **flags)


def with_flags(config: Config, sources: Sequence[str], **flags: object) -> Config:
    """Returns `config` with the command line's sources added, and its flags in place of the config's values."""
    given = {key: value for key, value in flags.items() if value is not None}
    # Each of these two flags also overrules a value of the other key that would contradict it.
    if given.get("reader") == "builtin":
        given.setdefault("language", None)
    if "language" in given:
        given.setdefault("reader", None)
    try:
        return Config.model_validate(
            {**dict(config), **given, "cameras": config.cameras | name_sources(sources, taken=config.cameras)}
        )
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"--{str(problem['loc'][0]).replace('_', '-')}: {_cause(problem)}") from None


def checked(table: type[Table], **values: object) -> None:
    """Holds values that come from elsewhere to the rules for the config's keys of the same names."""
    try:
        table.model_validate(values)
    except ValidationError as error:
        raise InputError(_explain(error.errors()[0])) from None


def name_sources(sources: Sequence[str], taken: Iterable[str] = ()) -> dict[str, CameraConfig]:
    """Names each file after its stem, and the other sources `camera1`, `camera2` and so on."""
    used = set(taken)
    cameras: dict[str, CameraConfig] = {}
    for source in sources:
        if not source:
            raise InputError("a source is an empty string")
        if is_url(source) or source.startswith("/dev/"):
            names = [f"camera{number}" for number in range(1, len(used) + 2)]
        else:
            stem = printable(Path(source).stem)[: MAX_NAME - 5] or "file"
            names = [stem, *(f"{stem}-{number}" for number in range(2, len(used) + 2))]
        name = next(name for name in names if name not in used)
        used.add(name)
        try:
            url = expand(source) if is_url(source) else source
        except ValueError as error:
            raise InputError(f"{name}: {error}") from None
        cameras[name] = CameraConfig.model_construct(url=url)  # A file's name need not be valid Unicode.
    return cameras


def _cause(problem: Mapping[str, Any]) -> str:
    if problem["type"] in ("model_type", "dict_type"):
        return "expected a table"
    cause: str = problem["msg"].removeprefix("Value error, ")
    return cause[0].lower() + cause[1:]


def _explain(problem: Mapping[str, Any]) -> str:
    """Names the key and never its value, which may be a secret."""
    parts = [str(part) for part in problem["loc"] if part != "[key]"]
    key = ".".join(parts)
    if problem["type"] == "missing":
        return f"missing key {key}"
    if parts[2:3] in (["zones"], ["masks"]) and problem["type"] in ("list_type", "dict_type", "too_short", "too_long"):
        form = "{ NAME = [[X, Y], [X, Y], [X, Y]] }" if parts[2] == "zones" else "[[[X, Y], [X, Y], [X, Y]]]"
        return f"{key}: expected up to 50 polygons of 3 to 200 corners, as in {parts[2]} = {form}"
    if parts[2:3] == ["values"] and parts[4:5] == ["box"]:
        return f"{'.'.join(parts[:5])}: expected [X, Y, WIDTH, HEIGHT] in pixels, or as shares of the picture's sides"
    if problem["type"] != "extra_forbidden":
        return f"{key}: {_cause(problem)}"
    inner: dict[str, type[Table]] = {"cameras": CameraConfig, "rules": RuleConfig, "journal": JournalConfig}
    table = Config if len(parts) == 1 else ValueConfig if len(parts) == 5 else inner[parts[0]]
    near = difflib.get_close_matches(parts[-1].lower(), table.model_fields, n=1)
    return f"unknown key {key}; " + (f"did you mean {near[0]}?" if near else f"known: {', '.join(table.model_fields)}")
