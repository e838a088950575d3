"""Loads an ONNX net with onnxruntime, for one thread of the CPU or for an accelerator."""

import json
import os
from pathlib import Path
from typing import Any

from streamsr.core.geometry import Image
from streamsr.core.process import telemetry_off
from streamsr.core.stats import release_free_memory
from streamsr.errors import InputError

with telemetry_off():
    import onnxruntime

_PROVIDERS = {
    "cuda": ("CUDAExecutionProvider", "onnxruntime-gpu"),
    "openvino": ("OpenVINOExecutionProvider", "onnxruntime-openvino"),
}


class Session:
    """A session holds a net that has one input. Several threads may run it at once."""

    def __init__(self, path: Path, accelerator: str = "cpu", threads: int = 1) -> None:
        """`threads` is how many will run it. Raises InputError if the accelerator is missing."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it keeps a plan for every input shape, without bound
        options.enable_cpu_mem_arena = False  # it keeps what the widest line ever needed, and is no quicker
        options.log_severity_level = 4
        provider, settings = _provider(accelerator, threads, options)
        with path.open("rb") as file:  # onnxruntime refuses a name that is not UTF-8, and keeps bytes that it is given.
            self._session = onnxruntime.InferenceSession(f"/dev/fd/{file.fileno()}", options, [provider], [settings])
        if self._session.get_providers()[0] != provider:  # onnxruntime falls back on the CPU by itself.
            raise InputError(f"no {accelerator} device was found, or its driver or libraries are missing")
        release_free_memory()  # Loading takes twice the net's size for a moment.
        (image,) = self._session.get_inputs()
        self._input, self.takes_batches = image.name, not isinstance(image.shape[0], int)
        self.metadata: dict[str, str] = dict(self._session.get_modelmeta().custom_metadata_map)

    def run(self, images: Image) -> list[Image]:
        return list(self._session.run(None, {self._input: images}))


def _provider(accelerator: str, threads: int, options: Any) -> tuple[str, dict[str, str]]:
    """Each computes in 32 bits where the device can, since the confidences were calibrated with those."""
    kind, _, device = accelerator.partition(":")
    if kind == "cpu":
        return "CPUExecutionProvider", {}
    provider, package = _PROVIDERS[kind]
    if provider not in onnxruntime.get_available_providers():
        raise InputError(
            f"this onnxruntime was built without {kind}; in streamsr's source folder, run:"
            f" pip install '.[{kind}]' && pip install --force-reinstall --no-deps {package}"
        )
    if kind == "cuda":
        onnxruntime.preload_dlls()  # The extra installs CUDA's libraries where the system does not look.
        # Nearly every input has a new shape, for which cuDNN would otherwise time all of its algorithms.
        return provider, {"device_id": device or "0", "cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # OpenVINO has its own.
    cpu = {"INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": str(threads), "INFERENCE_NUM_THREADS": str(threads)}
    properties = {"CPU": cpu, "GPU": {"INFERENCE_PRECISION_HINT": "f32"}}
    return provider, {"device_type": device.upper() or "CPU", "load_config": json.dumps(properties)}
