"""Opens ONNX nets: on one thread, and with no telemetry."""

import os
from importlib.resources import files
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

Session = onnxruntime.InferenceSession
MODELS = Path(str(files("streamsr") / "models"))


def open_net(path: Path) -> Session:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it keeps a plan for every input shape, without bound
    options.log_severity_level = 4
    return Session(path.read_bytes(), options, providers=["CPUExecutionProvider"])
