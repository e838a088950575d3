"""Real Firefox, which can reach nothing but loopback. Playwright cannot drive Debian's, so this speaks Marionette."""

import json
import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from tools.rig import PATIENCE_S, free_port, require, wait_for

KEYS = {"Tab": "\ue004", "Enter": "\ue006", "Escape": "\ue00c", "Left": "\ue012", "Up": "\ue013", "Right": "\ue014"}


class Firefox:
    """This is one tab, with a mouse and a keyboard."""

    def __init__(self, link: BinaryIO) -> None:
        self._link = link
        self._receive()
        self.send("NewSession", acceptInsecureCerts=True)

    def send(self, command: str, **parameters: object) -> Any:
        body = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._link.write(b"%d:%s" % (len(body), body))
        self._link.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result

    def evaluate(self, expression: str) -> Any:
        return self.send("ExecuteScript", script=f"return {expression}", args=[])["value"]

    def wait_for_text(self, selector: str, text: str) -> None:
        texts = f"[...document.querySelectorAll({json.dumps(selector)})].map(one => one.innerText).join()"
        wait_for(lambda: text in self.evaluate(texts), f"{text} in {selector}")

    def click(self, selector: str, x: float = 0.5, y: float = 0.5) -> None:
        """Clicks at these shares of an element's sides."""
        element = f"document.querySelector({json.dumps(selector)})"
        box = self.evaluate(
            f"({element}.scrollIntoView({{block: 'nearest'}}), {element}.getBoundingClientRect().toJSON())"
        )
        move = {
            "type": "pointerMove",
            "x": round(box["x"] + x * box["width"]),
            "y": round(box["y"] + y * box["height"]),
        }
        self._act("pointer", [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}])

    def press(self, *keys: str) -> None:
        self._act("key", [{"type": kind, "value": KEYS.get(key, key)} for key in keys for kind in ("keyDown", "keyUp")])

    def _act(self, device: str, actions: list[dict[str, Any]]) -> None:
        self.send("PerformActions", actions=[{"type": device, "id": device, "actions": actions}])

    def _receive(self) -> Any:
        length = b"".join(iter(lambda: self._link.read(1) or b":", b":"))
        return json.loads(self._link.read(int(length)))


@contextmanager
def firefox(profile: Path) -> Iterator[Firefox]:
    require(program := shutil.which("firefox-esr"), "firefox-esr")
    port_file, closed_port = profile / "MarionetteActivePort", free_port()
    # Loopback never goes through a proxy. All else goes to one that is not there, and no name is looked up.
    settings = {"marionette.port": 0, "network.proxy.type": 1, "network.proxy.failover_direct": False}
    settings |= {"network.proxy.allow_bypass": False, "network.dns.disabled": True}
    for scheme in ("http", "ssl"):
        settings |= {f"network.proxy.{scheme}": "127.0.0.1", f"network.proxy.{scheme}_port": closed_port}
    (profile / "user.js").write_text(
        "".join(f'user_pref("{key}", {json.dumps(one)});\n' for key, one in settings.items())
    )
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}, **quiet) as process:
        try:
            wait_for(lambda: port_file.exists() and port_file.read_text(), "Firefox")
            port = int(port_file.read_text())
            with socket.create_connection(("127.0.0.1", port), PATIENCE_S) as link, link.makefile("rwb") as file:
                yield Firefox(file)
        finally:
            process.kill()
