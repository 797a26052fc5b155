"""Video files: an index made by demuxing, and a reader that gives any of its frames exactly."""

from bgs.footage.video.indexing import index_video
from bgs.footage.video.reading import read_video
from bgs.footage.video.remote import prefetched

__all__ = ["index_video", "prefetched", "read_video"]
