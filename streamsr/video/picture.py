"""Takes the upright luma and chroma, and the places of its fields, from a decoded picture."""

from dataclasses import dataclass
from fractions import Fraction

import av.filter
import numpy as np
from av import VideoFrame
from av.sidedata.sidedata import SideDataContainer
from av.video.plane import VideoPlane

from streamsr.core.geometry import Pixels

MAX_PIXELS = 8192 * 4352


def stored_luma(picture: VideoFrame) -> Pixels:
    """Returns 8-bit luma as it is stored. It may be a view of the decoder's own plane, so do not write to it."""
    luma, *others = picture.format.components
    own_plane = luma.is_luma and luma.bits == 8 and all(other.plane != 0 for other in others)
    if not own_plane or picture.format.has_palette or picture.planes[0].line_size < 0:
        picture = picture.reformat(format="gray", threads=1)
    return _viewed(picture.planes[0])


def upright_chroma(picture: VideoFrame, orientation: "Orientation") -> tuple[Pixels, Pixels]:
    """The 8-bit Cb and Cr planes. The usual formats need no conversion."""
    if picture.format.name not in ("yuv420p", "yuvj420p"):
        picture = picture.reformat(format="yuv420p", threads=1)
    return orientation.upright(_viewed(picture.planes[1])), orientation.upright(_viewed(picture.planes[2]))


def _viewed(plane: VideoPlane) -> Pixels:
    memory = memoryview(plane)  # type: ignore[arg-type, unused-ignore]  # PyAV's stubs hide this before 3.12.
    rows = np.frombuffer(memory, np.uint8).reshape(plane.height, plane.line_size)
    return rows[:, : plane.width]


@dataclass(frozen=True, slots=True)
class Orientation:
    """An orientation shows the stored picture by swapping its axes first, then flipping the result."""

    swap: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def of(cls, picture: VideoFrame) -> "Orientation":
        """The quarter turn and mirror nearest to the display matrix, which shows (x, y) at (ax + cy, bx + dy)."""
        # `picture.side_data` makes a cycle, which would hold the picture until the next collection.
        matrix = SideDataContainer(picture).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        if matrix is None:
            return cls()
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def upright(self, stored: Pixels) -> Pixels:
        if self == Orientation():
            return stored
        shown = stored.T if self.swap else stored
        return np.ascontiguousarray(shown[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1])

    def field(self, first_row: int, stored_height: int) -> tuple[tuple[int, int], tuple[int, int]]:
        """The `step` and `origin`, when shown, of the field that is stored in every other row from `first_row`."""
        flipped = self.flip_x if self.swap else self.flip_y
        first = (stored_height - 1 - first_row) % 2 if flipped else first_row
        return ((2, 1), (first, 0)) if self.swap else ((1, 2), (0, first))


def field_rows(picture: VideoFrame) -> tuple[int, int]:
    """The first stored row of the earlier field, and of the later one.

    PyAV does not expose a picture's top-field-first flag, and DV sets no other. FFmpeg's `separatefields`
    obeys it and copies nothing, so the field it gives first shows the order by where its memory starts.
    """
    if picture.height % 2:  # The filter refuses these.
        return (0, 1)
    graph = av.filter.Graph()
    source = graph.add_buffer(width=picture.width, height=picture.height, format=picture.format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add("separatefields"), graph.add("buffersink")).configure()
    graph.vpush(picture)
    return (0, 1) if graph.vpull().planes[0].buffer_ptr == picture.planes[0].buffer_ptr else (1, 0)
