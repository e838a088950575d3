"""Defaults that the config and the commands' help share."""

PUBLISH = "tcp://127.0.0.1:5556"
HTTP = "127.0.0.1:8470"
MIN_CONFIDENCE = 0.9
