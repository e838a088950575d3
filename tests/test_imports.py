"""The import contracts in pyproject.toml cannot tell a lazy import from an eager one, so this does."""

import subprocess
import sys


def test_the_default_path_loads_no_baseline():
    script = (
        "import sys, streamsr.api, streamsr.cli.read, streamsr.cli.run, streamsr.daemon.preflight;"
        "from streamsr.pipeline import Pipeline; Pipeline(); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "streamsr.pipeline" in loaded
    assert [name for name in loaded if name.startswith("streamsr.baselines")] == []
