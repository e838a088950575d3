"""Fixtures for every test. No test reads or writes the user's own folders."""

import os
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import pytest

from tools.rig import NOT_INSTALLED

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(name, "1")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> Iterator[None]:
    """Ends the summary with one line on how to get the programs that skipped tests lacked."""
    yield
    reasons = [report.longrepr[2].removeprefix("Skipped: ") for report in terminalreporter.stats.get("skipped", [])]
    if missing := sorted({reason.removesuffix(NOT_INSTALLED) for reason in reasons if reason.endswith(NOT_INSTALLED)}):
        terminalreporter.write_line(
            f"Tests were skipped for lack of {', '.join(missing)}. "
            "On Debian with micromamba, `make programs` installs them."
        )


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """The other tests use the cores while the long ones wait."""
    first = {item.path for item in items if item.get_closest_marker("long")}
    items.sort(key=lambda item: item.path not in first)


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STREAMSR_PPOCR", "off")
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        patch.delenv("HF_HUB_OFFLINE", raising=False)
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        yield


@pytest.fixture(scope="session")
def ppocr_model() -> Path:
    """A copy of the second reader, with its characters in its metadata. `make test` installs it."""
    return Path(str(metadata.distribution("rapidocr").locate_file("rapidocr/models/PP-OCRv6_rec_small.onnx")))


@pytest.fixture(scope="session")
def bench() -> Path:
    """The benchmark's footage, which is not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "bench"
    if not folder.is_dir():
        pytest.skip("the benchmark's footage is not in ../shared/bench")
    return folder
