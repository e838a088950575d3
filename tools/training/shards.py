"""How examples are kept in the work folder. Shard 0 of each kind is held out."""

import pickle
from pathlib import Path
from typing import NamedTuple

from streamsr.core.geometry import Pixels
from streamsr.simulate.sign import Line

Example = tuple[Pixels, Line, float]
"""An example is the sharp image and the mean on a line's grid, the truth there, and the line's height in pixels."""
Picture = tuple[Pixels, list[Line]]


class Shard(NamedTuple):
    """A shard holds lines for the reader, and whole pictures for the detector."""

    lines: list[Example]
    pictures: list[Picture]


def shard_path(work: Path, kind: str, number: int) -> Path:
    return work / f"{kind}-{number:03}.pickle"


def save(shard: Shard, path: Path) -> None:
    path.with_suffix(".part").write_bytes(pickle.dumps(shard))
    path.with_suffix(".part").replace(path)


def load(work: Path, kind: str, held_out: bool) -> Shard:
    """Returns all that has been made of one kind, which may be nothing."""
    whole = Shard([], [])
    for path in sorted(work.glob(f"{kind}-*.pickle")):
        if held_out == (path == shard_path(work, kind, 0)):
            shard = pickle.loads(path.read_bytes())
            whole.lines.extend(shard.lines)
            whole.pictures.extend(shard.pictures)
    return whole
