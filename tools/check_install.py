"""Installs streamsr into a clean environment, and runs it there: python -m tools.check_install [wheel|sdist|git]

The commands have no PATH. Where namespaces can be made, they have no network, and the environment is read-only.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from streamsr import __version__
from streamsr.simulate.clips import sign_pictures
from streamsr.simulate.codec import write_clip
from tools.cluster.hosts import can_isolate, isolated

ROOT = Path(__file__).parents[1]
UNWANTED = {"torch", "ray", "playwright", "scipy"}
_SEAL = 'ip link set lo up && mount --bind "$0" "$0" && mount -o remount,ro,bind "$0" && exec "$@"'


def _package(kind: str, folder: Path) -> str:
    if kind == "git":
        return f"git+{ROOT.as_uri()}"
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True, stdout=subprocess.DEVNULL)
    return str(next(folder.glob("*.whl" if kind == "wheel" else "*.tar.gz")))


def check(kind: str, python: str, folder: Path) -> None:
    venv, sealed = folder / "venv", can_isolate()
    subprocess.run([python, "-m", "venv", venv], check=True)
    pip = [venv / "bin" / "python", "-I", "-m", "pip", "--disable-pip-version-check"]
    subprocess.run(
        [*pip, "install", "--quiet", "--only-binary=:all:", "--no-binary=streamsr", _package(kind, folder)], check=True
    )
    installed = {
        one["name"].lower(): one["version"]
        for one in json.loads(subprocess.check_output([*pip, "list", "--format=json"]))
    }
    assert not UNWANTED & installed.keys()
    (package,) = venv.glob("lib/python3.*/site-packages/streamsr")
    shipped = {
        path.relative_to(ROOT / "streamsr")
        for path in (ROOT / "streamsr").rglob("*.*")
        if path.suffix not in (".pyc", ".nbi", ".nbc")
    }
    assert [path for path in shipped if not (package / path).exists()] == []

    def streamsr(*arguments: str) -> str:
        command = [
            shutil.which("env"),
            "-i",
            "PATH=/nowhere",
            f"HOME={folder}",
            str(venv / "bin" / "streamsr"),
            *arguments,
        ]
        return subprocess.check_output(
            isolated("sh", "-c", _SEAL, str(venv), *command) if sealed else command, cwd=folder, text=True
        )

    write_clip(folder / "gate.mp4", sign_pictures(["GATE 42"]))
    assert streamsr("--version") == f"streamsr {__version__}\n"
    assert json.loads(streamsr("schema", "events"))["title"]
    assert "GATE 42" in streamsr("read", "gate.mp4")
    assert "text.new" in streamsr("demo", "--seconds", "5", "--publish", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0")
    how = "read-only and with no network" if sealed else "NOT sealed, as namespaces cannot be made here"
    print(f"The {kind} works on {package.parents[1].name} with PyAV {installed['av']}, {how}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", nargs="?", choices=("wheel", "sdist", "git"), default="wheel")
    parser.add_argument("--python", default=sys.executable)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        check(args.kind, args.python, Path(folder))


if __name__ == "__main__":
    main()
