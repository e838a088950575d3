"""Runs ONNX nets, each on one thread."""

from functools import lru_cache
from importlib.resources import files
from pathlib import Path

import numpy as np

from streamsr.core.geometry import Image
from streamsr.core.process import telemetry_off
from streamsr.core.stats import release_free_memory

with telemetry_off():
    import onnxruntime

MODELS = Path(str(files("streamsr") / "models"))


class Net:
    """This is an ONNX net with one input."""

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it keeps a plan for every input shape, without bound
        options.enable_cpu_mem_arena = False  # it keeps what the widest line ever needed, and is no quicker
        options.log_severity_level = 4
        with path.open("rb") as file:  # onnxruntime refuses a name that is not UTF-8, and keeps bytes that it is given.
            self._session = onnxruntime.InferenceSession(f"/dev/fd/{file.fileno()}", options, ["CPUExecutionProvider"])
        release_free_memory()  # Loading takes twice the net's size for a moment.
        self._input = self._session.get_inputs()[0].name

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self._session.get_modelmeta().custom_metadata_map)

    def run(self, channels: np.ndarray) -> list[Image]:
        """The outputs for one image, which is [channel, row, column]."""
        return [output[0] for output in self.run_batch(channels[None])]

    def run_batch(self, images: np.ndarray) -> list[Image]:
        return list(self._session.run(None, {self._input: np.ascontiguousarray(images, np.float32)}))


@lru_cache(maxsize=8)
def own_net(path: Path) -> Net:
    """Loads one of our own nets once in a process, however many sources that reads."""
    return Net(path)
