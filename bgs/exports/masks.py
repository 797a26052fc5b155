"""Masks as the PNG files that CDnet scores."""

from __future__ import annotations

from functools import partial

import cv2
import numpy as np

from bgs.exports.request import Request
from bgs.location import Location
from bgs.numerics.labels import FOREGROUND
from bgs.results.numbering import Run
from bgs.results.parallel import in_parallel
from bgs.results.pictures import mask_at


def cdnet(request: Request) -> int:
    """Write a mask for each analysed frame, and count them."""
    written = 0
    for camera in request.cameras:
        write = partial(_write_masks, request, request.folder(camera))
        counts = list(in_parallel(write, request.runs(camera)))
        written += sum(done for done, _ in counts)
        if lost := sum(lost for _, lost in counts):
            request.omit(f"{camera.name}: no mask is written for the {lost:,} frames that were not analysed")
    return written


def _write_masks(request: Request, folder: Location, run: Run) -> tuple[int, int]:
    written = 0
    for place, mask in run.masks():
        image = foreground(mask, run.segment.source_shape) * np.uint8(255)
        file = folder / f"bin{run.numbers[place]:06}.png"
        request.dest.write(file, cv2.imencode(".png", image)[1].tobytes())
        written += 1
    return written, len(run.positions) - written


def foreground(mask: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """0 and 1 in source pixels. Shadows are background."""
    return mask_at((mask == FOREGROUND).view(np.uint8), shape)
