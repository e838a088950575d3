"""Times inside the process: one solve, and each frame of a hard scene."""

import time
import timeit

import numpy as np
from scipy import sparse

from streamsr.config.camera import CameraConfig
from streamsr.core.frame import Frame
from streamsr.core.geometry import Box
from streamsr.core.process import limit_process
from streamsr.inference import download
from streamsr.inference.ppocr import load_ppocr
from streamsr.pipeline import Pipeline
from streamsr.reconstruct.estimator import Estimator
from streamsr.reconstruct.priors import bimodal, find_modes, smooth_neighbours
from streamsr.simulate.camera import Camera, film
from streamsr.simulate.clips import sign_scene
from streamsr.track.track import Track
from streamsr.track.window import Window
from streamsr.video.decode import Video
from streamsr.video.source import locate
from tools.methods.sparse import SparseCamera
from tools.pages import table
from tools.speed.clips import Clips

ZOOM, PAPER_STEPS = 3, 50


def _descend(camera: sparse.csr_array, pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The paper's gradient descent on MAP-BS, from a flat image."""
    adjoint = camera.T.tocsr()
    step = 1 / (adjoint @ np.ones(len(pixels))).max()
    image = np.zeros(shape, np.float32)
    priors = smooth_neighbours(0.01), bimodal(np.full(shape, 0.01, np.float32), find_modes)
    for number in range(PAPER_STEPS):
        gradient = (adjoint @ (camera @ image.ravel() - pixels)).reshape(shape).astype(np.float32)
        for prior in priors[: 1 + (number > 5)]:
            prior.penalty(image, gradient)
        image -= np.float32(step) * gradient
    return image


def _matrices(window: Window) -> tuple[sparse.csr_array, np.ndarray]:
    """For the pixels that lie on the grid, as the default uses."""
    camera, (rows, columns) = SparseCamera(ZOOM, 1.0), window.grid.shape
    shape, matrices, pixels = (rows // ZOOM - 1, columns // ZOOM - 1), [], []
    for seen in window.observations:
        left, top = np.ceil(-seen.fit.to_grid[:2, 2] / ZOOM).astype(int)
        matrices.append(camera.matrix((rows, columns), shape, tuple(seen.fit.to_grid[:2] @ (left, top, 1))))
        pixels.append(seen.pixels[top : top + shape[0], left : left + shape[1]].ravel())
    greys = np.concatenate(pixels).astype(np.float64)
    return sparse.vstack(matrices, format="csr"), (greys - greys.mean()) / greys.std()


def one_solve(clips: Clips) -> str:
    scene = sign_scene(["HARBOUR 274"], 4, clips.seed)
    first, *rest = (Frame(p, k, k / 25) for k, p in enumerate(film(scene, Camera(), 32, np.random.default_rng(0))))
    true = scene.lines(0)[0].box
    track, start = Track(Box(true.x, true.y, 40, 4, true.angle), first), None
    for frame in rest:
        track.update(frame)
        if frame.index == 24:
            start = Estimator().reconstruct(track.window).sharp
    window = track.window

    def warm() -> None:
        Estimator().reconstruct(window, start)

    def best_ms(work, times: int) -> float:
        return 1000 * min(timeit.repeat(work, timer=time.thread_time, number=1, repeat=times))

    warm_ms, built = best_ms(warm, 200), _matrices(window)
    building_ms = best_ms(lambda: _matrices(window), 3)
    descent_ms = best_ms(lambda: _descend(*built, window.grid.shape), 3)
    rows = {
        "The default, warm, with 7 new frames": warm_ms,
        "The paper's way: building the matrices, and 50 steps from cold": building_ms + descent_ms,
        "Those steps alone": descent_ms,
    }
    header = ["A 4 x 40 px line in 32 frames", "ms", "To the default"]
    return table(header, ([name, f"{ms:.2f}", f"{ms / warm_ms:.0f}x"] for name, ms in rows.items()))


def budgets(clips: Clips) -> str:
    kinds = {
        "street": "The street",
        "page": "A page of 500 lines",
        "rain": "Rain over 20 signs",
        "leaves": "Leaves in the wind, over half the picture",
        "pan": "A panning camera",
        "cuts": "A cut to 20 new signs, every 2 s",
    }
    limit_process()
    second_reader, rows = load_ppocr(download.find()), []
    for kind, name in kinds.items():
        pipeline, times, texts = Pipeline(second_reader=second_reader), [], set()
        with Video(locate(CameraConfig(url=str(clips.path(kind, 6))))) as video:
            for frame in video:
                started_s = time.thread_time()
                texts |= {event.text for event in pipeline.process(frame)}
                times.append(1000 * (time.thread_time() - started_s))
        rows.append([name, float(np.mean(times)), *(f"{ms:.0f}" for ms in np.percentile(times, (99, 100))), len(texts)])
    return table(["6 s of 1080p, with nothing shed", "Mean ms a frame", "99th percentile", "Most", "Texts read"], rows)
