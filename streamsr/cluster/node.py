"""Makes this machine a node of a cluster, until it is stopped."""

import io
import json
import os
import secrets
import socket
import subprocess
import sys
from contextlib import redirect_stdout, suppress

import platformdirs

from streamsr.cluster.ray_setup import CAMERA_SLOT, HELPERS_VARIABLE, first_line, import_ray, token_path
from streamsr.config.addresses import check_cluster, split_address
from streamsr.errors import InputError
from streamsr.transport.keys import write_secret
from streamsr.worker import children
from streamsr.worker.helpers import keep_helpers

CAMERAS_PER_CORE = 3
OBJECT_STORE_BYTES = 100_000_000
"""No picture goes through Ray, so this is about the least that it accepts."""
HEALTH = {"health_check_period_ms": 1000, "health_check_timeout_ms": 1000, "health_check_failure_threshold": 9}
"""Ray gives a node up after 9 to 18 s, so that a camera that must move is not sent back to it."""


def run_node(cluster: str, address: str | None, cameras: int | None) -> None:
    try:
        host, port = split_address(check_cluster(cluster))
        check_cluster(f"{(own := address or host)}:1")
        socket.create_server((own, 0)).close()
    except ValueError as error:
        raise InputError(f"CLUSTER and --address: {error}") from None
    except OSError:
        raise InputError(f"{own} is not an address of this machine; give this one's with --address") from None
    room = CAMERAS_PER_CORE * children.cores() if cameras is None else cameras
    cpus = f"--num-cpus={children.cores() if room else 0}"  # Ray starts so many actors at once.
    arguments = [f"--node-ip-address={own}", cpus, "--num-gpus=0", f"--resources={json.dumps({CAMERA_SLOT: room})}"]
    arguments += [f"--object-store-memory={OBJECT_STORE_BYTES}", "--disable-usage-stats", "--include-log-monitor=false"]
    if own == host:
        _make_token()
        arguments += ["--head", f"--port={port}", "--include-dashboard=false", "--no-monitor"]
        arguments += [f"--system-config={json.dumps(HEALTH)}"]
    else:
        arguments += [f"--address={cluster}"]
    import_ray(own)
    from ray.scripts.scripts import start

    token = token_path()
    print("starting the node; the first time takes a minute", file=sys.stderr, flush=True)
    if room:
        subprocess.run(children.command("compiling"), env=children.environment(), check=True)
    _use_private_home()
    ready = f"ready, with room for {room} cameras; it runs until it is stopped"
    if own == host:
        ready += f"\nOn each other node, copy {token}, and run: streamsr node {cluster} --address IP"
    with keep_helpers() as helpers, redirect_stdout(_Banner(ready)):
        os.environ[HELPERS_VARIABLE] = " ".join(helpers or ())
        try:
            start.main([*arguments, "--block"], "streamsr node")
        except Exception as error:  # Ray raises the base class, as when it times out on a busy machine.
            raise InputError(f"Ray could not run this node: {first_line(error)}") from None


class _Banner(io.StringIO):
    """This replaces Ray's start-up message, which advises `ray start` and so a node without our settings."""

    def __init__(self, ready: str) -> None:
        super().__init__()
        self._ready = ready

    def write(self, text: str) -> int:
        if "Ray runtime started" in text:
            print(self._ready, file=sys.stderr, flush=True)
        return len(text)


def _make_token() -> None:
    try:
        token_path().parent.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            write_secret(token_path(), secrets.token_hex())
    except OSError as error:
        raise InputError(f"cannot write {token_path()}: {error.strerror}") from None


def _use_private_home() -> None:
    """Ray asks the clouds' metadata addresses where it is, unless its home folder has this file."""
    home = platformdirs.user_cache_path("streamsr") / "ray-home"
    try:
        home.mkdir(parents=True, exist_ok=True)
        (home / "ray_bootstrap_config.yaml").write_text("{}")
    except OSError as error:
        raise InputError(f"cannot write to {home}: {error.strerror}") from None
    os.environ.update(children.environment(), XDG_CACHE_HOME=str(home.parents[1]), HOME=str(home))
