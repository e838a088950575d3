"""The `streamsr` command: its arguments, its help and its exit status."""

import gc
import io
import re
import resource
import signal
import sys
from contextlib import suppress
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, get_args

import typer
from typer import Argument, Option

from streamsr import __version__
from streamsr.cli.output import complain
from streamsr.config import defaults
from streamsr.config.methods import DetectorName, EstimatorName, Methods, ReaderName, RegistrationName
from streamsr.core.process import limit_process
from streamsr.core.redact import origin, printable, redact
from streamsr.errors import InputError

app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False)
models = typer.Typer(help="Manage PP-OCR's optional nets.", rich_markup_mode=None)
app.add_typer(models, name="models")

Json = Annotated[bool, Option("--json", help="Print each event as a line of JSON.")]
Publish = Annotated[
    str | None, Option(metavar="ENDPOINT", help=f"Where to publish events.  [default: {defaults.PUBLISH}]")
]
Http = Annotated[
    str | None, Option(metavar="HOST:PORT", help=f"Where to serve the page and /metrics.  [default: {defaults.HTTP}]")
]
Sources = Annotated[list[str] | None, Argument(metavar="SOURCE", help="RTSP or HTTP URLs, V4L2 devices, or files.")]
ConfigFile = Annotated[Path | None, Option(metavar="FILE", help="A TOML config. Flags overrule it.")]
DataDir = Annotated[
    Path | None, Option(metavar="DIR", help="Where the journal is kept.  [default: the user's data folder]")
]
KeysDir = Annotated[Path | None, Option(metavar="DIR", help="Let in only those with keys from `streamsr keys`.")]
MinConfidence = Annotated[
    float | None,
    Option(
        metavar="0..1",
        help=f"The least confidence to report; 0 gives every best guess.  [default: {defaults.MIN_CONFIDENCE}]",
    ),
]
Accelerator = Annotated[
    str | None, Option(metavar="NAME", help="Where the nets run: cpu, cuda or openvino.  [default: cpu]")
]
DetectorFlag = Annotated[DetectorName | None, Option(help="What finds the lines.  [default: net]")]
RegistrationFlag = Annotated[
    RegistrationName | None, Option(help="What aligns a line's frames.  [default: incremental]")
]
EstimatorFlag = Annotated[
    EstimatorName | None, Option(metavar="NAME", help=f"What fuses them: {', '.join(get_args(EstimatorName))}.")
]
Binarize = Annotated[bool | None, Option(help="Cut the fused image to black and white.  [default: no]")]
ReaderFlag = Annotated[
    ReaderName | None, Option(help="What reads it.  [default: builtin, or tesseract with a --language]")
]
Language = Annotated[str | None, Option(metavar="CODE", help="Tesseract's language, such as jpn or hin+eng.")]


def _pipeline_flags(context: typer.Context) -> dict[str, object]:
    return {name: context.params[name] for name in ("min_confidence", *(field.name for field in fields(Methods)))}


def _seconds(time: str) -> float:
    if not re.fullmatch(r"([0-9]{1,9}:){0,2}[0-9]{1,9}(\.[0-9]+)?", time):
        raise typer.BadParameter("expected seconds, MM:SS or HH:MM:SS")
    return float(sum(float(part) * 60**place for place, part in enumerate(reversed(time.split(":")))))


def _moment(time: str) -> datetime:
    with suppress(ValueError):
        if 1970 <= (moment := datetime.fromisoformat(time.strip())).year < 3000 and len(time.strip()) > 10:
            return moment.astimezone()
    raise typer.BadParameter("expected a date and a time, such as '2027-01-31 14:00' or 2027-01-31T13:00:00Z")


def _box(box: str) -> tuple[int, int, int, int]:
    if not re.fullmatch(r" *[0-9]{1,9}( *, *[0-9]{1,9}){3} *", box):
        raise typer.BadParameter("expected X,Y,W,H in whole pixels, such as 120,40,64,16", param_hint="'--box'")
    left, top, width, height = map(int, box.split(","))
    return left, top, width, height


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
    keys_dir: KeysDir = None,
    min_confidence: MinConfidence = None,
) -> None:
    """Run the daemon on a simulated camera, and show what it reads."""
    from streamsr.cli.demo import run_demo

    run_demo(seconds, json, data_dir, publish=publish, http=http, keys_dir=keys_dir, min_confidence=min_confidence)


@app.command()
def run(
    context: typer.Context,
    sources: Sources = None,
    config: ConfigFile = None,
    publish: Publish = None,
    replay: Annotated[
        str | None, Option(metavar="ENDPOINT", help="Where to replay missed events.  [default: a free port]")
    ] = None,
    http: Http = None,
    data_dir: DataDir = None,
    keys_dir: KeysDir = None,
    min_confidence: MinConfidence = None,
    accelerator: Accelerator = None,
    detector: DetectorFlag = None,
    registration: RegistrationFlag = None,
    estimator: EstimatorFlag = None,
    binarize: Binarize = None,
    reader: ReaderFlag = None,
    language: Language = None,
) -> None:
    """Watch cameras, and publish the text in them over ZeroMQ."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # The daemon sets its handler later.
    from streamsr.cli.run import run_daemon

    flags = _pipeline_flags(context) | {"replay": replay, "accelerator": accelerator}
    run_daemon(sources or [], config, publish=publish, http=http, data_dir=data_dir, keys_dir=keys_dir, **flags)


@app.command()
def check(
    sources: Sources = None,
    config: ConfigFile = None,
    publish: Publish = None,
    http: Http = None,
    data_dir: DataDir = None,
    keys_dir: KeysDir = None,
    test_alert: Annotated[bool, Option("--send-test-alert", help="Send one to each rule's targets.")] = False,
) -> None:
    """Try the config, each camera and each rule, and say what to fix."""
    from streamsr.cli.check import check

    raise typer.Exit(
        check(sources or [], config, test_alert, publish=publish, http=http, data_dir=data_dir, keys_dir=keys_dir)
    )


@app.command()
def keys(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where the keys are kept.")],
    clients: Annotated[list[str] | None, Argument(metavar="CLIENT", help="A name for each new subscriber.")] = None,
) -> None:
    """Make the keys that let other machines subscribe and fetch metrics."""
    from streamsr.cli.keys import make_keys

    make_keys(folder, clients or [])


@app.command()
def read(
    context: typer.Context,
    paths: Annotated[list[str], Argument(metavar="PATH", help="Video files, or folders to search to any depth.")],
    config: Annotated[Path | None, Option(metavar="FILE", help="Apply this config's settings and rules.")] = None,
    camera: Annotated[str | None, Option(metavar="NAME", help="The camera that filmed them.")] = None,
    data_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Store what is read there, and skip what is stored already.")
    ] = None,
    start: Annotated[
        datetime | None,
        Option(parser=_moment, metavar="TIME", help="When the file's first picture was filmed: '2027-01-31 14:00'."),
    ] = None,
    json: Json = False,
    csv: Annotated[bool, Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    kind: Annotated[
        Literal["sightings", "passages", "values", "alerts"] | None,
        Option(help="What the rows of --csv are.  [default: what the camera is set up for]"),
    ] = None,
    srt: Annotated[bool, Option("--srt", help="Print SubRip captions for one file.")] = False,
    vtt: Annotated[bool, Option("--vtt", help="Print WebVTT captions for one file.")] = False,
    min_confidence: MinConfidence = None,
    accelerator: Accelerator = None,
    detector: DetectorFlag = None,
    registration: RegistrationFlag = None,
    estimator: EstimatorFlag = None,
    binarize: Binarize = None,
    reader: ReaderFlag = None,
    language: Language = None,
) -> None:
    """Read the text in recordings, as fast as possible."""
    if json + csv + srt + vtt > 1:
        raise InputError("give only one of --json, --csv, --srt and --vtt")
    if kind and not csv:
        raise InputError("--kind chooses the rows of --csv; give that too")
    from streamsr.cli.read import read_files
    from streamsr.cli.read_output import Form

    form: Form = "json" if json else "csv" if csv else "srt" if srt else "vtt" if vtt else "table"
    flags = _pipeline_flags(context) | {"accelerator": accelerator}
    raise typer.Exit(read_files(paths, form, kind, config, camera, data_dir, start, **flags))


@app.command()
def enhance(
    context: typer.Context,
    files: Annotated[list[str], Argument(metavar="FILE", help="One video, or a burst of photographs, or its folder.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Where the pictures go.  [default: NAME-enhanced]")] = None,
    box: Annotated[
        str | None, Option(metavar="X,Y,W,H", help="Enhance this place in the first frame, and not each line.")
    ] = None,
    scale: Annotated[
        int | None, Option(min=2, max=5, metavar="N", help="Enlarge the box N times.  [default: 4]")
    ] = None,
    start: Annotated[float | None, Option(parser=_seconds, metavar="TIME", help="Seconds, or MM:SS.")] = None,
    end: Annotated[
        float | None, Option(parser=_seconds, metavar="TIME", help="[default: the end, or 4 s on with a --box]")
    ] = None,
    compare: Annotated[bool, Option("--compare", help="Show every estimator, in one picture.")] = False,
    min_confidence: Annotated[
        float | None, Option(metavar="0..1", help="Show only the lines read with this confidence.  [default: 0]")
    ] = None,
    detector: DetectorFlag = None,
    registration: RegistrationFlag = None,
    estimator: EstimatorFlag = None,
    binarize: Binarize = None,
    reader: ReaderFlag = None,
    language: Language = None,
) -> None:
    """Write pictures of each line: one frame beside its reconstruction."""
    place = None if box is None else _box(box)
    limit_process()
    from streamsr.cli.enhance import enhance_files

    enhance_files(files, out, place, scale, start, end, compare, **_pipeline_flags(context))


@app.command()
def tail(
    endpoint: Annotated[str, Argument(metavar="ENDPOINT", help="Where the daemon publishes.")] = defaults.PUBLISH,
    json: Json = False,
    since: Annotated[
        int | None, Option(min=0, max=2**63 - 1, metavar="SEQ", help="First replay what came after SEQ.")
    ] = None,
    key: Annotated[Path | None, Option(metavar="FILE", help="This client's file from `streamsr keys`.")] = None,
) -> None:
    """Print a daemon's events as they come."""
    from streamsr.cli.tail import print_events

    print_events(endpoint, json, since, key)


@app.command()
def search(
    text: Annotated[str, Argument(metavar="TEXT", help="What to look for. Without it, every sighting.")] = "",
    config: ConfigFile = None,
    data_dir: DataDir = None,
    kind: Annotated[
        Literal["sightings", "passages", "values", "alerts"] | None, Option(help="What to list.  [default: sightings]")
    ] = None,
    camera: Annotated[str, Option(metavar="NAME", help="Only this camera's.", show_default=False)] = "",
    rule: Annotated[str, Option(metavar="NAME", help="Only those that met this rule.", show_default=False)] = "",
    zone: Annotated[str, Option(metavar="NAME", help="Only passages through this zone.", show_default=False)] = "",
    name: Annotated[str, Option("--name", metavar="NAME", help="Only values of this name.", show_default=False)] = "",
    since: Annotated[str | None, Option(metavar="TIME", help="Such as 2h, 7d or '2027-01-31 14:00'.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="The same. A date includes its day.")] = None,
    limit: Annotated[
        int | None, Option(min=1, max=1_000_000, metavar="N", help="The most to show.  [default: 50, or all as CSV]")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print each as a line of JSON.")] = False,
    csv: Annotated[bool, Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
) -> None:
    """Find past sightings, passages, values or alerts, with near matches."""
    if json and csv:
        raise InputError("give --json or --csv, and not both")
    from streamsr.cli.search import search

    form = "json" if json else "csv" if csv else "table"
    search(text, config, data_dir, kind, since, until, limit, form, camera=camera, rule=rule, zone=zone, name=name)


@app.command()
def correct(
    subject: Annotated[str, Argument(metavar="ID", help="The id of a sighting or a passage.")],
    text: Annotated[str, Argument(metavar="TEXT", help="What it really says. An empty text takes a correction back.")],
    config: ConfigFile = None,
    data_dir: DataDir = None,
) -> None:
    """Correct a wrong reading. The original is kept beside it."""
    from streamsr.cli.search import correct

    correct(subject, text, config, data_dir)


@app.command()
def forget(
    text: Annotated[str, Argument(metavar="TEXT", help="The whole line, or the whole plate.")],
    config: ConfigFile = None,
    data_dir: DataDir = None,
) -> None:
    """Erase a text's sightings, alerts and pictures for good."""
    from streamsr.cli.search import forget

    forget(text, config, data_dir)


@app.command()
def node(
    cluster: Annotated[str, Argument(metavar="CLUSTER", help="The first node's IP:PORT, as in the config.")],
    address: Annotated[str | None, Option(metavar="IP", help="This machine's, unless it is the first node.")] = None,
    cameras: Annotated[
        int | None, Option(min=0, max=10_000, metavar="N", help="The most to run here.  [default: 3 for each core]")
    ] = None,
) -> None:
    """Lend this machine to a cluster."""
    from streamsr.cluster.node import run_node

    run_node(cluster, address, cameras)


@app.command()
def schema(kind: Annotated[Literal["events", "config"], Argument(help="What it describes.")]) -> None:
    """Print a JSON Schema."""
    print((Path(__file__).parents[1] / "config" / "schemas" / f"{kind}.json").read_text(), end="")


@models.command()
def pull() -> None:
    """Download PP-OCR's optional recognizer and detector from Hugging Face."""
    from streamsr.cli.models import pull_reader

    pull_reader()


def _hide_secrets() -> None:
    """Hides the arguments' passwords from `ps`, for this process and those that it forks."""
    shown = [origin(argument) if "://" in argument else argument for argument in sys.argv[1:]]
    if shown != sys.argv[1:]:
        from setproctitle import setproctitle

        setproctitle(printable(" ".join(["streamsr", *shown])))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would store them.


def main() -> None:
    _hide_secrets()
    limit_process(video=False)  # The commands that decode call it again.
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
    finally:
        gc.freeze()  # Python's last collections would walk all that was imported, for up to half a second.
