"""Runs ONNX nets, on this process's CPU thread or through the net server."""

from functools import cached_property, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import ClassVar

import numpy as np

from streamsr.core.geometry import Image
from streamsr.inference.serving import NetClient
from streamsr.inference.session import Session

MODELS = Path(str(files("streamsr") / "models"))


class Net:
    """This is an ONNX net with one input."""

    client: ClassVar[NetClient | None] = None
    """While this is set, every net of the process runs through it, and none is loaded here."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self.metadata = self.client.metadata(self._path) if self.client else self._session.metadata

    @cached_property
    def _session(self) -> Session:
        return Session(self._path)

    def run(self, channels: np.ndarray) -> list[Image]:
        """The outputs for one image, which is [channel, row, column]."""
        return [output[0] for output in self.run_batch(channels[None])]

    def run_batch(self, images: np.ndarray) -> list[Image]:
        images = np.ascontiguousarray(images, np.float32)
        return self.client.run(self._path, images) if self.client else self._session.run(images)


@lru_cache(maxsize=8)
def own_net(path: Path) -> Net:
    """Loads one of our own nets once in a process, however many sources that reads."""
    return Net(path)
