"""Defaults that the config and the commands' help share."""

from pathlib import Path

import platformdirs

PUBLISH = "tcp://127.0.0.1:5556"
HTTP = "127.0.0.1:8470"
ACCELERATOR = "cpu"
MIN_CONFIDENCE = 0.9
POLL_S = 1.0


def data_dir() -> Path:
    return platformdirs.user_data_path("streamsr")
