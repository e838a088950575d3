"""Draws a sighting's stored pictures for people. Each carries its label, wherever it is copied to."""

import io
import json
import textwrap
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont, ImageOps

WIDTH, HEIGHT, LABEL_PX = 640, 160, 28
SCENE_PX = 960
KINDS = "scene", "frame", "reconstruction"
CAPTION_PX, CAPTION_COLUMNS = 24, 62
_INK, _PAPER, _MARK = (235, 238, 242), (16, 19, 24), (255, 190, 40)


class Pictures(NamedTuple):
    """These are a sighting's pictures, as the journal stores them."""

    scene: bytes | None
    """It is None if it may have shown a text that was forgotten."""
    frame: bytes
    sharp: bytes
    corners: str


def draw(pictures: Pictures, kind: str) -> bytes | None:
    """Returns one of KINDS as a JPEG, if it is kept."""
    panel = _scene(pictures) if kind == "scene" else _crop(pictures, kind)
    return _jpeg(panel) if panel else None


def collage(lines: list[Pictures], caption: Sequence[str] = ()) -> bytes:
    """Returns a JPEG of the caption, the scene, and each line's frame and reconstruction, from the top down."""
    heads = _caption(caption) if caption else None, _scene(lines[-1])
    panels = [*filter(None, heads), *(_crop(line, kind) for line in lines for kind in KINDS[1:])]
    size = max(panel.width for panel in panels), sum(panel.height for panel in panels)
    whole, top = Image.new("RGB", size, _PAPER), 0
    for panel in panels:
        whole.paste(panel, ((whole.width - panel.width) // 2, top))
        top += panel.height
    return _jpeg(whole, "\n".join(caption))


def test_card() -> bytes:
    """Returns a JPEG to send with a test alert, since a service may take text and refuse a picture."""
    card = Image.new("RGB", (WIDTH, HEIGHT), _PAPER)
    ImageDraw.Draw(card).text((WIDTH / 2, HEIGHT / 2), "TEST", _INK, ImageFont.load_default(HEIGHT / 2), "mm")
    return _jpeg(card)


def _caption(caption: Sequence[str]) -> Image.Image:
    rows = [row for line in caption for row in textwrap.wrap(line, CAPTION_COLUMNS, max_lines=3)]
    pitch_px = 3 * CAPTION_PX // 2
    panel = Image.new("RGB", (SCENE_PX, pitch_px * (len(rows) + 1)), _PAPER)
    for place, row in enumerate(rows):
        ImageDraw.Draw(panel).text((16, pitch_px * (place + 0.6)), row, _INK if place else _MARK, _caption_font())
    return panel


@cache
def _caption_font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font has few letters beyond ASCII, so a common system font is preferred."""
    try:
        return ImageFont.truetype("DejaVuSans.ttf", CAPTION_PX)
    except OSError:
        return ImageFont.load_default(CAPTION_PX)


def _scene(pictures: Pictures) -> Image.Image | None:
    if not pictures.scene:
        return None
    scene = ImageOps.contain(_opened(pictures.scene), (SCENE_PX, SCENE_PX))
    outline = [(x * scene.width, y * scene.height) for x, y in json.loads(pictures.corners)]
    ImageDraw.Draw(scene).line([*outline, *outline[:2]], _MARK, 3, "curve")
    return scene


def _crop(pictures: Pictures, kind: str) -> Image.Image:
    single = kind == "frame"
    resampling = Image.Resampling.NEAREST if single else Image.Resampling.LANCZOS
    crop = ImageOps.contain(_opened(pictures.frame if single else pictures.sharp), (WIDTH, HEIGHT), resampling)
    panel = Image.new("RGB", (WIDTH, HEIGHT + LABEL_PX), _PAPER)
    panel.paste(crop, ((WIDTH - crop.width) // 2, (HEIGHT - crop.height) // 2))
    label = "One frame" if single else "Reconstruction: an estimate, computed from the frames"
    ImageDraw.Draw(panel).text((8, HEIGHT + 4), label, _INK, ImageFont.load_default(16))
    return panel


def _opened(stored: bytes) -> Image.Image:
    return Image.open(io.BytesIO(stored), formats=("JPEG", "PNG")).convert("RGB")


def _jpeg(picture: Image.Image, comment: str = "") -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90, comment=comment.encode(errors="replace"))
    return file.getvalue()
