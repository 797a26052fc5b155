import numpy as np
import pytest
from scipy import ndimage

from bgs.numerics.labels import FOREGROUND, NOT_ANALYSED, SHADOW
from bgs.numerics.morphology import clean


def reference(mask, median, opening, closing, min_area):
    """On the whole frame, with SciPy."""
    before = found = mask == FOREGROUND
    low, high = ndimage.minimum_filter, ndimage.maximum_filter
    found = ndimage.median_filter(found, median | 1, mode="nearest")
    for operation, side in ((low, opening), (high, opening), (high, closing), (low, closing)):
        found = operation(found, side | 1, mode="nearest")
    objects, _ = ndimage.label(found, np.ones((3, 3)))
    found = found & (np.bincount(objects.ravel())[objects] >= min_area)
    return np.where(found | before, found, mask)


@pytest.mark.parametrize("seed", range(40))
def test_equals_filtering_the_whole_frame(seed):
    random = np.random.default_rng(seed)
    mask = np.zeros(random.integers(1, 220, 2), np.uint8)
    for _ in range(random.integers(1, 6)):
        top, left = (max(0, random.integers(-10, size)) for size in mask.shape)
        patch = mask[top : top + random.integers(1, 30), left : left + random.integers(1, 30)]
        patch[:] = random.choice(3, patch.shape, p=[0.15, 0.75, 0.1])
    steps = {
        name: int(random.choice([0, 0, 3, 4, 7])) for name in ("median", "opening", "closing", "min_area")
    }
    expected = reference(mask, **steps)
    clean(mask, **steps)
    np.testing.assert_array_equal(mask, expected)


@pytest.mark.parametrize("value", [0, SHADOW, NOT_ANALYSED])
def test_a_frame_without_foreground_is_unchanged(value):
    mask = np.full((9, 9), value, np.uint8)
    clean(mask, median=5, opening=3, closing=3, min_area=4)
    assert (mask == value).all()
