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


def detail(message: Message) -> str:
    """Returns what an event says, in a few words."""
    match message["type"]:
        case "alert":
            near = "" if message.get("exact", True) else f" (near {message['listed']})"
            return f"{message['rule']}: {' '.join(message[key] for key in ('text', 'state') if message.get(key))}{near}"
        case "text.new" | "text.update" | "text.end":
            return "{text:<24}  {confidence:.2f} sure, {height_px:.1f} px high, {frames} frames".format_map(message)
        case "passage":
            return f"{message['text']:<24}  {' > '.join(message['zones'])}"
        case "value":
            reading = "unreadable" if message["value"] is None else f"{message['value']} {message['unit'] or ''}"
            return f"{message['name']}: {reading}"
        case "camera.online":
            return "{width}x{height}".format_map(message)
    return str(message.get("reason", ""))


def describe(message: Message) -> str:
    time = datetime.fromisoformat(message["time"]).astimezone()
    return f"{time:%H:%M:%S}  {message['seq'] or '-':>5}  {message['camera']}  {message['type']:<14}  {detail(message)}"
