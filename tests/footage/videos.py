"""What the decoding tests share."""

import av
import cv2
import numpy as np

from bgs.footage.index import Damaged
from bgs.footage.video import index_video, read_video
from bgs.location import Location

OPEN_GOP = "open-gop=1:keyint=10:min-keyint=10:scenecut=0:bframes=3:b-adapt=0"
HEVC = "log-level=none:pools=none:frame-threads=1:keyint=10"


def scene(count=60, shape=(64, 96)):
    """A texture that scrolls, so that no two frames are alike."""
    noise = np.random.default_rng(0).integers(0, 256, (shape[0], shape[1] + count, 3), np.uint8)
    texture = cv2.normalize(cv2.blur(noise, (5, 5)), None, 0, 255, cv2.NORM_MINMAX)
    return [np.ascontiguousarray(texture[:, at : at + shape[1]]) for at in range(count)]


def indexed(path, source_fps=None):
    return index_video(Location.parse(path), source_fps)


def pictures(path, index, positions=None, levels=None):
    positions = range(len(index)) if positions is None else positions
    return list(read_video(Location.parse(path), index, positions, levels))


def content(item):
    return None if isinstance(item, Damaged) else b"".join(plane.tobytes() for plane in item.planes)


def contents(path, index, positions=None):
    return [content(item) for item in pictures(path, index, positions)]


def plain_decode(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray().tobytes() for frame in container.decode(video=0)]


def assert_any_subset_agrees(path, index, sequential):
    count = len(index)
    stretches = [np.arange(at, min(at + 4, count)) for at in range(0, count, max(count // 9, 1))]
    chosen = np.flatnonzero(np.random.default_rng(1).random(count) < 0.1)
    for positions in [*stretches, chosen, np.arange(0, count, 7), np.flatnonzero(index.frames["key"])]:
        if len(positions):
            first, excerpt = index.excerpt(positions[0], positions[-1] + 1)
            assert contents(path, excerpt, positions - first) == [sequential[at] for at in positions]


def harmed(data, harm, random, *, units=True):
    """An MP4's packet with 512 bytes of its picture overwritten or wiped, or with its end cut off."""
    last = 0
    while units and (following := last + 4 + int.from_bytes(data[last : last + 4])) < len(data):
        last = following
    head, picture = data[:last], bytearray(data[last + 4 * units :])
    at = random.integers(min(16, len(picture) // 2), len(picture))
    size = min(512, len(picture) - at)
    if harm == "cut":
        del picture[at:]
    else:
        picture[at : at + size] = bytes(size) if harm == "wiped" else random.bytes(size)
    return head + len(picture).to_bytes(4) * units + picture
