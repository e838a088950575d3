"""Imports Ray so that it contacts no outside host, and admits nobody without the token."""

import os
from pathlib import Path
from types import ModuleType

from streamsr.core.redact import redact
from streamsr.errors import InputError

CAMERA_SLOT = "streamsr_camera"
"""A node has one unit of this Ray resource for each camera that it will take."""
HELPERS_VARIABLE = "STREAMSR_NODE_HELPERS"
"""A node tells its actors the addresses of its helpers in this."""


def token_path() -> Path:
    return Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token").absolute()


def first_line(error: BaseException) -> str:
    """Returns what one of Ray's errors says, without its traceback or any URL's secrets."""
    return redact(str(getattr(error, "cause", None) or error).partition("\n")[0])


def import_ray(own_host: str) -> ModuleType:
    """What is set here is inherited by all that Ray starts."""
    try:
        token = token_path().read_text(errors="replace").strip()
    except OSError as error:
        raise InputError(f"{token_path()}: {error.strerror}; copy that file from the cluster's first node") from None
    if len(token) < 16:
        raise InputError(f"{token_path()}: a token is at least 16 characters")
    os.environ.pop("RAY_AUTH_TOKEN", None)
    os.environ.update(
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN_PATH=str(token_path()),
        RAY_USAGE_STATS_ENABLED="0",
        # With this, a process that has not been told its address takes loopback, and does not ask the way to 8.8.8.8.
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
    )
    try:
        import ray
        from ray._private import node, ray_constants, services, worker
    except ImportError:
        raise InputError("a cluster needs Ray; in streamsr's source folder, run: pip install '.[cluster]'") from None
    ray_constants.ENABLE_RAY_CLUSTER = True
    services.node_ip_address_from_perspective = lambda *_: own_host  # type: ignore[attr-defined]
    # Even with the dashboard off, its process would start, to report usage and to serve metrics with no token.
    node.Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]
    worker._worker_logs_enabled = False  # They would go to our stdout.
    return ray
