"""Plain lines for the terminal: results on stdout, complaints on stderr."""

import sys
from datetime import datetime

from streamsr.core.redact import printable
from streamsr.events import Message, encode


def complain(message: str) -> None:
    print(f"streamsr: {printable(message)}", file=sys.stderr, flush=True)


def show(message: Message, as_json: bool) -> None:
    """Prints an event at once. Heartbeats are printed only as JSON."""
    if as_json:
        print(encode(message), flush=True)
    elif message["type"] != "heartbeat":
        print(printable(describe(message)), flush=True)


def describe(message: Message) -> str:
    detail = ""
    if message["type"] == "alert":
        near = "" if message.get("exact", True) else f" (near {message['listed']})"
        detail = f"{message['rule']}: {message.get('text') or message['state']}{near}"
    elif "text" in message:
        detail = "{text:<24}  {confidence:.2f} sure, {height_px:.1f} px high, {frames} frames".format_map(message)
    elif message["type"] == "camera.online":
        detail = "{width}x{height}".format_map(message)
    elif message["type"] == "camera.offline":
        detail = message["reason"]
    time = datetime.fromisoformat(message["time"]).astimezone()
    return f"{time:%H:%M:%S}  {message['seq'] or '-':>5}  {message['camera']}  {message['type']:<14}  {detail}"
