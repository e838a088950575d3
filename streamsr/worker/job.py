"""The settings of a worker."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from streamsr.config import defaults
from streamsr.config.camera import CameraConfig
from streamsr.config.methods import DEFAULT_METHODS, Methods
from streamsr.worker.parts import Part

if TYPE_CHECKING:
    from streamsr.inference.ppocr import PPOCR


@dataclass(frozen=True, slots=True)
class Job:
    """A job is one source, with everything that a worker needs to read it."""

    camera: CameraConfig
    min_confidence: float = defaults.MIN_CONFIDENCE
    second_reader: Path | None = None
    methods: Methods = DEFAULT_METHODS
    realtime: bool = True
    """The daemon plays a source at its own speed and reconnects to it. Otherwise it is read once, at full speed."""
    evidence: bool = True
    """Whether to report the sightings' pictures, zones and blocks."""
    part: Part = field(default_factory=Part)
    """This and the rest are for a job that is not in real time."""
    workers: int = 1
    """A long file is cut into parts for this many."""
    in_folder: bool = False
    """In a folder, a photograph or a playlist counts as no video, and the search goes on from the file before."""
    weight: float = 0.0
    """This is how much the whole file counts for in the pool's progress."""
    accelerator: str = defaults.ACCELERATOR
    net_server: str | None = None
    """With an accelerator, the nets run in the process at this address. Whatever starts the worker fills it in."""

    def with_camera(self, **changes: object) -> "Job":
        """Returns this job with some of its camera's settings replaced."""
        return replace(self, camera=self.camera.model_copy(update=changes))


def prepare_nets(job: Job) -> "PPOCR | None":
    """Makes this process's nets run where the job says, and returns its second reader."""
    from streamsr.inference.net import Net  # The daemon, which makes jobs, never loads onnxruntime.
    from streamsr.inference.serving import NetClient

    Net.client = NetClient(job.net_server, job.accelerator) if job.net_server and job.accelerator != "cpu" else None
    return _load_second_reader(job.second_reader)


@lru_cache(maxsize=1)
def _load_second_reader(path: Path | None) -> "PPOCR | None":
    """Loads it once for all the jobs of a process, and of the workers that it forks."""
    from streamsr.inference.ppocr import load_ppocr

    return load_ppocr(path) if path else None
