"""Having the analysis's kernels ready before a method's first masks are."""

from __future__ import annotations

import numpy as np

from bgs.analysis.linking import closeness
from bgs.analysis.objects import BlobExtractor
from bgs.analysis.tables import segment_tables
from bgs.numerics.numba_internals import is_cached
from bgs.time import SECOND

FRAMES, SIDE = 40, 8


def is_compiled() -> bool:
    """Whether a job has compiled them since bgs was installed."""
    return is_cached(closeness)


def warm_up_analysis() -> None:
    """Compile or load them, by tracking two squares that pass each other."""
    shape = (2 * SIDE, FRAMES + SIDE)
    extractor = BlobExtractor(shape)
    for frame in range(FRAMES):
        mask = np.zeros(shape, np.uint8)
        mask[:SIDE, frame : frame + SIDE] = 1
        extractor.add(mask | mask[:, ::-1], frame * SECOND // 10)
    segment_tables([extractor.detections()], stop=FRAMES * SECOND // 10, shape=shape, source_shape=shape)
