"""How examples are kept in the work folder. Shard 0 of each kind is held out."""

import pickle
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from streamsr.core.geometry import Pixels
from streamsr.simulate.sign import Line

Example = tuple[Pixels, Line, float]
"""An example is the sharp image and the mean on a line's grid, the truth there, and the line's height in pixels."""
IGNORED = 255


class Picture(NamedTuple):
    """A picture is one of the detectors' examples."""

    greys: Pixels
    lines: list[Line]
    owners: Pixels
    """For each pixel, the number of the line that it is near, counted from 1. Otherwise 0, or IGNORED."""


class Shard(NamedTuple):
    """A shard holds lines for the readers, and pictures for the detectors. Its mosaics are pictures of its lines."""

    lines: Sequence[Example]
    pictures: Sequence[Picture]
    mosaics: Sequence[Picture] = ()


def shard_path(work: Path, kind: str, number: int) -> Path:
    return work / f"{kind}-{number:04}.pickle"


def save(shard: Shard, path: Path) -> None:
    path.with_suffix(".part").write_bytes(pickle.dumps(shard))
    path.with_suffix(".part").replace(path)


def held_out(work: Path, kind: str) -> Shard:
    return pickle.loads(shard_path(work, kind, 0).read_bytes())


class Arrivals:
    """This watches the work folder, so that a net can train while its examples are still being made."""

    def __init__(self, work: Path, kinds: Collection[str]) -> None:
        self._work, self._kinds = work, kinds
        self._known = {shard_path(work, kind, 0) for kind in kinds}

    def new(self) -> Iterator[tuple[str, Shard]]:
        """Yields each training shard that has not been yielded before, after its kind."""
        for path in sorted(set(self._work.glob("*.pickle")) - self._known):
            self._known.add(path)
            if (kind := path.stem.split("-")[0]) in self._kinds:
                yield kind, pickle.loads(path.read_bytes())
