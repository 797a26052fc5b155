"""From a method's outputs for bands of rows to finished frames."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bgs.methods.base import Method, Output, State
from bgs.numerics.morphology import clean


def without_halo(output: Output, rows: range, own: range) -> Output:
    """The rows `own` of an output that covers `rows`."""
    keep = slice(own.start - rows.start, own.stop - rows.start)
    extras = (None if array is None else array[..., keep, :] for array in (output.score, output.background))
    return Output(output.mask[:, keep], *extras, output.suppressed)


def finish(method: Method, bands: Sequence[Output], frame: int) -> Output:
    """One frame of the bands, joined and cleaned, as a single-frame output. The bands are left unchanged."""

    def join(name: str) -> np.ndarray | None:
        parts = [getattr(band, name) for band in bands]
        if parts[0] is None:
            return None
        parts = [part[frame : frame + 1] for part in parts]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-2)

    mask = join("mask")
    assert mask is not None
    steps = {
        "median": method.clean_median,
        "opening": method.clean_open,
        "closing": method.clean_close,
        "min_area": method.clean_min_area,
    }
    if any(steps.values()):
        mask = mask.copy()
        clean(mask[0], **steps)
    notes = [(0, note) for band in bands for position, note in band.suppressed if position == frame]
    return Output(mask, join("score"), join("background"), notes)


def model_rows(model: State, shape: tuple[int, int], rows: range) -> State:
    """The part of a trained model that describes these rows."""
    band = slice(rows.start, rows.stop)
    return {name: a[..., band, :].copy() if a.shape[-2:] == shape else a.copy() for name, a in model.items()}
