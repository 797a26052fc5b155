"""Motion blur: a frame taken during a fast turn is smeared, and the scene that it is compared with is not."""

from __future__ import annotations

import cv2
import numpy as np

SHUTTERS = (0.25, 0.5, 1.0)  # shares of the time between frames
SHORTEST = 3  # pixels: a shorter smear is within the tolerance for edges
LONGEST = 64
BETTER = 0.9


def undone(pixels: np.ndarray, scene: np.ndarray, shown: np.ndarray, sweep: np.ndarray) -> np.ndarray:
    """The frame with the scene's sharpness put back, if it is smeared along the (x, y) `sweep`.

    Objects stay smeared, and keep a trace of the edges behind them.
    """
    length = float(np.hypot(*sweep))
    if not length >= SHORTEST:
        return pixels
    direction = sweep / length
    seen, plain, where = (cv2.resize(each, None, fx=0.5, fy=0.5) for each in (pixels[0], scene[0], shown))
    lengths = [0, *(min(LONGEST, length * shutter) for shutter in SHUTTERS if length * shutter >= SHORTEST)]
    errors = [cv2.norm(seen, _smeared(plain, direction * each / 2), cv2.NORM_L1, where) for each in lengths]
    if min(errors) >= BETTER * errors[0]:
        return pixels
    sharp, smear = pixels.copy(), direction * lengths[int(np.argmin(errors))]
    for plane, ground in zip(sharp, scene, strict=True):
        plane[:] = cv2.add(
            plane, cv2.subtract(ground, _smeared(ground, smear), dtype=cv2.CV_16S), dtype=cv2.CV_8U
        )
    return sharp


def _smeared(plane: np.ndarray, smear: np.ndarray) -> np.ndarray:
    if not smear.any():
        return plane
    reach = np.ceil(abs(smear) / 2).astype(int)
    columns, rows = np.rint(np.linspace(reach - smear / 2, reach + smear / 2, 4 * LONGEST)).astype(int).T
    line = np.zeros(2 * reach[::-1] + 1, np.float32)
    np.add.at(line, (rows, columns), 1 / len(rows))
    return cv2.filter2D(plane, -1, line)
