"""`streamsr keys`"""

from collections.abc import Sequence
from pathlib import Path

from streamsr.core.redact import printable
from streamsr.transport import keys


def make_keys(folder: Path, clients: Sequence[str]) -> None:
    lines = [f"For {path.stem}: streamsr tail ENDPOINT --key {path}" for path in keys.make(folder, clients)]
    lines += [f"For HTTP, the bearer token is in {folder / keys.TOKEN_FILE}"]
    lines += [f"For the daemon: streamsr run --keys-dir {folder}, or send SIGHUP if it has these keys already"]
    print(*map(printable, lines), sep="\n")
