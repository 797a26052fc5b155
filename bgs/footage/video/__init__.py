"""Video files: an index made by demuxing, and a reader that gives any of its frames exactly."""

from bgs.footage.video.indexing import index_video
from bgs.footage.video.reading import read_video

__all__ = ["index_video", "read_video"]
