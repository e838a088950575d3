"""Runs parts of the pipeline on simulated scenes."""

import numpy as np

from streamsr.core.frame import Frame
from streamsr.pipeline import Pipeline
from streamsr.simulate.camera import Camera, film
from streamsr.simulate.codec import compressed
from streamsr.track.track import Track

PLAIN = Camera()


def filmed(scene, count, camera=PLAIN):
    return list(film(scene, camera, count, np.random.default_rng(0)))


def as_frames(pictures):
    return [Frame(picture, index, index / 25) for index, picture in enumerate(pictures)]


def tracked(scene, count, camera=PLAIN, make_frames=as_frames):
    """Tracks the scene's first line from its true place. Yields each later frame's number, and the track."""
    first, *rest = make_frames(filmed(scene, count, camera))
    track = Track(scene.lines(0)[0].box, first)
    for frame in rest:
        track.update(frame)
        yield frame.index, track


def read_frames(frames, **settings):
    return list(Pipeline(**settings).run(frames))


def final_texts(events):
    return sorted(event.text for event in events if event.type == "text.end")


def read_scene(scene, count, camera=PLAIN, **settings):
    """The events for a scene that has been through H.264."""
    return read_frames(as_frames(compressed(filmed(scene, count, camera))), **settings)
