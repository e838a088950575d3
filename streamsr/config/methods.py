"""Which method each stage of the pipeline uses. docs/methods.md explains them."""

import re
from dataclasses import dataclass
from typing import Literal, get_args

from streamsr.errors import InputError

DetectorName = Literal["net", "mser"]
RegistrationName = Literal["incremental", "all-pairs"]
EstimatorName = Literal[
    "default",
    "bicubic",
    "mean",
    "interpolation",
    "papoulis-gerchberg",
    "back-projection",
    "ml",
    "map-s",
    "map-b",
    "map-bs",
]
ReaderName = Literal["builtin", "tesseract"]
LANGUAGE_HINT = "expected Tesseract's three-letter codes, such as jpn or hin+eng"


@dataclass(frozen=True, slots=True, kw_only=True)
class Methods:
    """This chooses the method of each stage of the pipeline."""

    detector: DetectorName = "net"
    registration: RegistrationName = "incremental"
    estimator: EstimatorName = "default"
    binarize: bool = False
    """Cut the image at the midpoint of its two modes before it is read."""
    reader: ReaderName | None = None
    """None is Tesseract if a language is given, and else the built-in reader."""
    language: str | None = None
    """Tesseract's codes, such as `jpn` or `hin+eng`. None is English."""

    def __post_init__(self) -> None:
        kinds = {
            "detector": DetectorName,
            "registration": RegistrationName,
            "estimator": EstimatorName,
            "reader": ReaderName,
        }
        for name, kind in kinds.items():
            if (value := getattr(self, name)) not in get_args(kind) and (name, value) != ("reader", None):
                raise InputError(f"unknown {name} {value!r}; known: {', '.join(get_args(kind))}")
        if self.language is not None and not re.fullmatch(r"[a-z0-9_]{3,}(\+[a-z0-9_]{3,})*", self.language):
            raise InputError(f"language: {LANGUAGE_HINT}")
        if self.language and self.reader == "builtin":
            raise InputError("language: the builtin reader has none to choose; use the tesseract reader")

    @property
    def tesseract_language(self) -> str | None:
        """None if the reader is not Tesseract."""
        return self.language or ("eng" if self.reader == "tesseract" else None)


DEFAULT_METHODS = Methods()
