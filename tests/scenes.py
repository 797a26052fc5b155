"""Seeded scenes with known truth."""

import cv2
import numpy as np

from bgs.methods.base import Place, Save
from bgs.methods.in_process import ArrayClip


def moving_square(frames=48, shape=(44, 37), *, grey=False, enters=16, side=10, noise=1.5, seed=0):
    """A bright textured square that bounces over dim textured ground from frame `enters` on.

    Returns uint8 frames, (time, row, column) if grey and else (time, row, column, 3), and their 0/1 labels.
    """
    random = np.random.default_rng(seed)
    height, width = shape
    ground = cv2.GaussianBlur(random.uniform(10, 130, (height, width, 3)), (0, 0), 1)
    pattern = random.uniform((200, 150, 20), (255, 255, 120), (side, side, 3))
    video = ground + random.normal(0, noise, (frames, height, width, 3))
    labels = np.zeros((frames, height, width), np.uint8)
    for t in range(enters, frames):
        top, left = _bounce(2 * (t - enters), height - side), _bounce(3 * (t - enters), width - side)
        video[t, top : top + side, left : left + side] = pattern[:height, :width]
        labels[t, top : top + side, left : left + side] = 1
    video = np.rint(video).clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(video[..., 1]) if grey else video, labels


def _bounce(distance, room):
    return room - abs(distance % (2 * room) - room) if room > 0 else 0


def tile_of(method, frames):
    """The frames as the (time, channel, row, column) tile that the method wants."""
    return ArrayClip(frames).tile(method, range(len(frames)))


def f_measure(masks, labels):
    found, truth = masks == 1, labels == 1
    return 2 * np.sum(found & truth) / max(1, found.sum() + truth.sum())


def step_through(method, tile, fps=25.0):
    """An online method's raw output for a whole tile, with score and background, and its final state."""
    place = Place(0, range(tile.shape[2]), tile.shape[2], fps)
    state = method.start(tile[: method.training_frames], place)
    return method.step(state, tile, place, Save(score=True, background=True)), state
