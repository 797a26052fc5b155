import numpy as np
import pytest

from bgs.numerics.frames import median, ranked, spread


@pytest.mark.parametrize("count", [1, 2, 15, 255])
def test_ranked_values_equal_a_sort(count):
    random = np.random.default_rng(count)
    frames = random.integers(0, 256, (count, 3, 4, 5), np.uint8)
    positions, ordered = random.integers(0, count, (4, 5), np.uint8), np.sort(frames, axis=0)
    expected = np.take_along_axis(ordered, positions[None, None], axis=0)[0]
    np.testing.assert_array_equal(ranked(frames, positions), expected, strict=True)
    np.testing.assert_array_equal(median(frames), ordered[count // 2], strict=True)


def test_spread_reaches_both_ends_and_repeats_nothing():
    assert spread(101, 3).tolist() == [0, 50, 100]
    assert spread(3, 48).tolist() == [0, 1, 2]
