import sys

import pytest

from tools.soak.faults import FAULTS
from tools.soak.run import soak


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_two_minutes_of_every_fault_lose_nothing(tmp_path):
    result = soak(tmp_path, seconds=120, faults=len(FAULTS), kills=2, seed=0)
    assert result.problems == []
    assert result.events > 100
    for name, warm in result.warm.items():
        assert result.end[name].threads <= warm.threads
        assert result.end[name].files <= warm.files
