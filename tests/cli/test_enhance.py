"""`streamsr enhance`"""

from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from streamsr.baselines.estimators import ESTIMATORS
from streamsr.core.geometry import similarity
from streamsr.reconstruct.box import fuse_box
from streamsr.render.comparison import GAP_PX, LABEL_PX
from streamsr.simulate.clips import sign_pictures, sign_scene
from streamsr.simulate.codec import write_clip
from streamsr.simulate.scene import Scene
from streamsr.video.burst import burst, photographs_in
from streamsr.video.decode import Video
from tests.filming import as_frames, filmed
from tools.rig.clips import source
from tools.rig.commands import complaint, streamsr

TEXTS = ["HARBOUR LANE", "KX42 PRT"]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """The first sign for two seconds, and then the second in its place."""
    path = tmp_path_factory.mktemp("clips") / "yard.mp4"
    write_clip(path, [picture for text in TEXTS for picture in sign_pictures([text], 4.5, frames=50)], quality=16)
    return path


def enhanced(out, *arguments):
    """The fields of each line of output."""
    result = streamsr("enhance", *arguments, "--out", out)
    assert (result.returncode, result.stderr) == (0, "")
    return [line.split("\t") for line in result.stdout.splitlines()]


def test_each_line_gets_a_picture_and_nothing_is_overwritten(clip, tmp_path):
    (tmp_path / "yard-001.png").write_text("kept")
    rows = enhanced(tmp_path, clip)
    assert [(row[0], row[3]) for row in rows] == [(f"{tmp_path}/yard-00{2 + k}.png", TEXTS[k]) for k in (0, 1)]
    assert (tmp_path / "yard-001.png").read_text() == "kept"


def test_a_time_range_and_the_sheet_of_all_estimators(clip, tmp_path):
    ((path, _, _, text),) = enhanced(tmp_path, clip, "--start", "0:02.2", "--compare")
    ((single, _, _, first),) = enhanced(tmp_path, clip, "--end", "1.5")
    assert [first, text] == TEXTS
    assert Image.open(path).height == len(ESTIMATORS) // 2 * Image.open(single).height + Image.open(single).height


def test_a_box_shows_a_frame_beside_a_truer_picture(clip, tmp_path):
    scene, (left, top, width, height) = sign_scene(TEXTS[:1], 4.5), (100, 110, 120, 20)
    ((path,),) = enhanced(tmp_path, clip, "--box", f"{left},{top},{width},{height}", "--end", 1.9)
    sheet, ((placed, pose),) = np.asarray(Image.open(path).convert("L")), scene.poses(0)
    to_panel = similarity(1.5, 1.5, 4) @ similarity(-left, -top) @ pose
    grey, opacity = cv2.split(
        cv2.warpAffine(cv2.blur(placed.sign.texels, (2, 2)), to_panel[:2], (4 * width, 4 * height))
    )
    panels = [sheet[LABEL_PX:-GAP_PX, x : x + 4 * width] for x in (GAP_PX, 2 * GAP_PX + 4 * width)]
    frame, sharp = (np.corrcoef(panel[opacity > 0.99], grey[opacity > 0.99])[0, 1] for panel in panels)
    assert frame + 0.1 < sharp


@pytest.mark.parametrize("box", [[], ["--box", "100,100,120,40"]])
@pytest.mark.parametrize("kind", ["video", "photographs"])
def test_the_colour_lies_on_the_fused_sign(tmp_path, kind, box):
    """The left half of the sign's paper is yellow, and the rest is bluish. The camera pans."""

    def left_half(luma, stroke_px):
        paper = cv2.morphologyEx(luma, cv2.MORPH_CLOSE, np.ones((stroke_px, stroke_px))) > 160
        return paper & (np.arange(paper.shape[1]) < paper.nonzero()[1].mean())

    scene = sign_scene(["DOCK 7"], 8)
    pictures = filmed(Scene(scene.background / 2, scene.signs, lambda frame: similarity(1.3 * frame, 0.2 * frame)), 12)
    (source := tmp_path / "burst").mkdir()
    for number, grey in enumerate(pictures):
        planes = np.dstack([grey, np.full_like(grey, 128), np.where(left_half(grey, 7), 70, 160).astype(np.uint8)])
        Image.fromarray(cv2.cvtColor(planes, cv2.COLOR_YCrCb2RGB)).save(source / f"{number}.png")
    if kind == "video":
        with av.open(tmp_path / "clip.mp4", "w") as output:
            stream = output.add_stream("libx264", rate=25, width=320, height=240)
            for path in photographs_in(source):
                output.mux(stream.encode(av.VideoFrame.from_image(Image.open(path))))
            output.mux(stream.encode())
        source = tmp_path / "clip.mp4"
    ((path, *_),) = enhanced(tmp_path / "out", source, *box)
    sheet = np.asarray(Image.open(path).convert("YCbCr"))[LABEL_PX:-GAP_PX]
    luma, blue, _ = cv2.split(sheet[:, (sheet.shape[1] + GAP_PX) // 2 : -GAP_PX])
    rows = slice(len(luma) // 6, -len(luma) // 6)  # A thin dark rim would pass for a stroke on the paper.
    yellow, expected = blue[rows] < 115, left_half(luma, 31)[rows]
    assert (yellow & expected).sum() / (yellow | expected).sum() > 0.85


def test_a_late_start_skips_the_decoding_before_it(clip):
    with Video(source(clip), start_s=3.1) as video:
        times = [frame.pts_s for frame in video]
    assert times == pytest.approx([0, *np.arange(50, 100) / 25])


@pytest.fixture
def photographs(tmp_path):
    """Taken by hand, tens of pixels apart, on a phone that stores them on their side."""
    scene, rng = sign_scene(TEXTS[:1], 4), np.random.default_rng(0)
    jolts = [similarity(*rng.uniform(-30, 30, 2), 1, rng.normal(0, 0.003)) for _ in range(12)]
    exif = Image.Exif()
    exif[0x0112] = 6
    (folder := tmp_path / "burst").mkdir()
    for number, picture in enumerate(filmed(Scene(scene.background, scene.signs, jolts.__getitem__), 12), 1):
        Image.fromarray(np.rot90(picture)).convert("RGB").save(folder / f"IMG {number}.JPG", quality=95, exif=exif)
    (folder / "Thumbs.db").write_text("not a photograph")
    return folder


def test_a_burst_of_photographs_is_fused(photographs, tmp_path):
    paths = photographs_in(photographs)
    assert [path.name for path in paths] == [f"IMG {number}.JPG" for number in range(1, 13)]
    assert {frame.luma.shape for frame in burst(paths)} == {(240, 320)}
    for arguments in ([photographs], paths):
        ((_, _, confidence, text),) = enhanced(tmp_path / "out", *arguments)
        assert (text, float(confidence) > 0.9) == (TEXTS[0], True)


def test_one_jolt_is_not_taken_for_a_speed():
    scene = sign_scene(TEXTS[:1], 4)
    places = [(0, 0), (14, 9), (1.3, 0.4), (-9.6, 7.2), (2.7, -5.5), (0.5, 0.8)]
    moving = Scene(scene.background, scene.signs, lambda frame: similarity(*places[frame]))
    first, *later = (replace(frame, jolted=True) for frame in as_frames(filmed(moving, len(places))))
    box = moving.lines(0)[0].box
    assert len(fuse_box(first, iter(later), round(box.x) - 25, round(box.y) - 5, 50, 10, 4)) == len(places)


@pytest.mark.parametrize("mode, name", [("CMYK", "a.jpg"), ("P", "a.png"), ("I;16", "a.tif"), ("LA", "a.png")])
def test_photographs_as_people_save_them(tmp_path, mode, name):
    (picture,) = sign_pictures(TEXTS, frames=1)
    special = {"I;16": 257 * picture.astype(np.uint16), "LA": np.dstack([0 * picture, ~picture])}
    (Image.fromarray(special[mode]) if mode in special else Image.fromarray(picture).convert(mode)).save(
        tmp_path / name
    )
    (frame,) = burst([tmp_path / name])
    assert np.corrcoef(frame.luma.ravel(), picture.ravel())[0, 1] > 0.99


def test_a_photograph_that_is_cut_off_or_too_large_is_refused(photographs):
    cut, large = photographs / "IMG 1.JPG", photographs / "large.png"
    cut.write_bytes(cut.read_bytes()[:3000])
    Image.new("1", (10_000, 9_000)).save(large)
    assert "IMG 1.JPG: image file is truncated" in complaint(streamsr("enhance", photographs))
    assert "80 megapixels" in complaint(streamsr("enhance", large))
    assert "too long" in complaint(streamsr("enhance", 300 * "a"))


def test_a_clip_without_text_says_so_and_writes_nothing(tmp_path):
    write_clip(tmp_path / "empty.mp4", filmed(replace(sign_scene(["A"]), signs=[]), 5))
    result = streamsr("enhance", tmp_path / "empty.mp4", "--out", tmp_path / "out")
    assert (result.returncode, result.stdout) == (0, "")
    assert "no text found" in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["--box", "1,2,3"], "expected X,Y,W,H"),
        (["--box", "300,200,40,20"], "not inside the 320x240 picture"),
        (["--box", "0,0,2,20"], "each side must be 4 to 480"),
        (["--box", "0,0,9000,20"], "each side must be 4 to 960"),
        (["--box", "0,0,0,0"], "each side must be"),
        (["--start", "soon"], "expected seconds"),
        (["--start", "3", "--end", "2"], "--end must come after --start"),
        (["--start", "1:00"], "ends before --start"),
        (["--scale", "3"], "--scale is for a --box"),
        (["--estimator", "best"], "'map-b'"),
        (["{clip}"], "give one video, or several photographs"),
        (["--box", "0,0,20,20", "--end", "0.1", "--out", "{clip}/out"], "cannot write to"),
    ],
)
def test_bad_input_gets_one_line(clip, arguments, cause):
    assert cause in complaint(streamsr("enhance", clip, *(argument.format(clip=clip) for argument in arguments)))


def test_photographs_of_two_sizes_are_refused(photographs):
    Image.new("L", (64, 48)).save(photographs / "IMG 13.png")
    assert "IMG 13.png: it is 64x48" in complaint(streamsr("enhance", photographs, "--box", "0,0,20,20"))
