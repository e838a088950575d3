"""The `streamsr` command: its arguments, its help and its exit status."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from streamsr import __version__, defaults
from streamsr.cli.output import complain
from streamsr.errors import InputError
from streamsr.safe import redact

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
models = typer.Typer(help="Manage the optional second reader.", rich_markup_mode=None)
app.add_typer(models, name="models")

Json = Annotated[bool, Option("--json", help="Print each event as a line of JSON.")]
Publish = Annotated[
    str | None, Option(metavar="ENDPOINT", help=f"Where to publish events.  [default: {defaults.PUBLISH}]")
]
Http = Annotated[str | None, Option(metavar="HOST:PORT", help=f"Where to serve /metrics.  [default: {defaults.HTTP}]")]
MinConfidence = Annotated[
    float | None,
    Option(
        metavar="0..1",
        help=f"Report readings this sure; 0 gives the best guess at every line.  [default: {defaults.MIN_CONFIDENCE}]",
    ),
]


@app.callback(invoke_without_command=True)
def streamsr(
    context: typer.Context, version: Annotated[bool, Option("--version", help="Show the version and exit.")] = False
) -> None:
    """Read the text in camera streams, even text too small for any one frame."""
    if version or context.invoked_subcommand is None:
        print(f"streamsr {__version__}" if version else context.get_help())
        raise typer.Exit


@app.command()
def demo(
    seconds: Annotated[float | None, Option(min=0, metavar="N", help="Stop after N seconds of video.")] = None,
    json: Json = False,
    publish: Publish = None,
    http: Http = None,
    data_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Where to keep the journal.  [default: a temporary folder]")
    ] = None,
    min_confidence: MinConfidence = None,
) -> None:
    """Run the daemon on a simulated camera, and show what it reads."""
    from streamsr.cli.demo import run_demo

    run_demo(seconds, json, data_dir, publish=publish, http=http, min_confidence=min_confidence)


@app.command()
def run(
    sources: Annotated[
        list[str] | None, Argument(metavar="SOURCE", help="RTSP or HTTP URLs, V4L2 devices, or files.")
    ] = None,
    config: Annotated[Path | None, Option(metavar="FILE", help="A TOML config. Flags overrule it.")] = None,
    publish: Publish = None,
    http: Http = None,
    data_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Where to keep the journal.  [default: the user's data folder]")
    ] = None,
    min_confidence: MinConfidence = None,
) -> None:
    """Watch cameras, and publish the text in them over ZeroMQ."""
    from streamsr.cli.run import run_daemon

    run_daemon(sources or [], config, publish=publish, http=http, data_dir=data_dir, min_confidence=min_confidence)


@app.command()
def read(
    files: Annotated[list[str], Argument(metavar="FILE", help="Video files.")],
    json: Json = False,
    min_confidence: MinConfidence = None,
) -> None:
    """Read the text in video files, as fast as possible."""
    from streamsr.cli.read import read_files

    raise typer.Exit(read_files(files, json, min_confidence))


@app.command()
def tail(
    endpoint: Annotated[str, Argument(metavar="ENDPOINT", help="Where the daemon publishes.")] = defaults.PUBLISH,
    json: Json = False,
    since: Annotated[
        int | None, Option(min=0, max=2**63 - 1, metavar="SEQ", help="First replay what came after SEQ.")
    ] = None,
) -> None:
    """Print a daemon's events as they come."""
    from streamsr.cli.tail import print_events

    print_events(endpoint, json, since)


@models.command()
def pull() -> None:
    """Download the second reader from Hugging Face."""
    from streamsr.cli.models import pull_reader

    pull_reader()


def main() -> None:
    # Each camera has a process, so each library gets one thread. They read these when they are first imported.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
        os.environ[name] = "1"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A sign may be in a script that the locale lacks.
    try:
        sys.exit(app(prog_name="streamsr", standalone_mode=False))
    except InputError as error:
        complain(str(error))
        sys.exit(1)
    except typer.TyperException as error:
        complain(redact(error.format_message()))  # It may quote an argument.
        sys.exit(error.exit_code)
