import cv2
import numpy as np
import pytest

from bgs.analysis.objects import MAX_REGIONS, MAX_RUNS, MIN_PIXELS, BlobExtractor
from bgs.errors import UsageError
from tests.analysis.scenes import draw


def extract(mask):
    extractor = BlobExtractor(mask.shape)
    extractor.add(mask, 0)
    return extractor.detections()


def painted(seen, shape):
    """Each pixel's region, counted from 1."""
    picture = np.zeros(shape[0] * shape[1], int)
    for start, length, region in seen.runs.tolist():
        picture[start : start + length] = region + 1
    return picture.reshape(shape)


def reference_regions(mask):
    count, labels = cv2.connectedComponents((mask == 1).astype(np.uint8), connectivity=8)
    for label in range(1, count):
        pixels = labels == label
        runs = np.count_nonzero(np.diff(pixels.astype(int), prepend=0) == 1)
        if pixels.sum() >= max(MIN_PIXELS, 2 * runs) and runs > 1:
            yield pixels


@pytest.mark.parametrize("shape", [(1, 1), (5, 7), (40, 1), (1, 70), (30, 2), (16, 64), (37, 53), (31, 200)])
@pytest.mark.parametrize("density", [0.1, 0.3, 0.55, 0.9, 1.0])
def test_regions_are_the_connected_components_that_are_not_speckle(shape, density):
    random = np.random.default_rng([*shape, int(100 * density)])
    for stretch in (1, 2, 5):
        foreground = np.repeat(random.random(shape) < density, stretch, axis=1)[:, : shape[1]]
        mask = np.where(foreground, 1, random.choice([0, 2, 255], shape)).astype(np.uint8)
        seen = extract(mask)
        expected = list(reference_regions(mask))
        found = painted(seen, shape)
        assert len(seen.regions) == len(expected)
        assert seen.frames[0, 1] == sum(pixels.sum() for pixels in expected)
        for pixels in expected:
            region = found[pixels][0]
            rows, columns = np.nonzero(pixels)
            box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            assert ((found == region) == pixels).all()
            assert seen.regions[region - 1, :5].tolist() == [*box, pixels.sum()]


@pytest.mark.parametrize("step", [2, 4])
def test_a_coarse_mask_gives_what_its_enlargement_does(step):
    mask = np.random.default_rng(step).choice(np.uint8([0, 0, 0, 1, 1, 2]), (19, 26))
    expected = extract(mask.repeat(step, 0).repeat(step, 1))
    extractor = BlobExtractor((19 * step, 26 * step))
    extractor.add(mask, 0, step=step)
    for found, wanted in zip(extractor.detections(), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_masks_may_be_read_only_strided_or_unaligned():
    mask = draw((10, 20, 30, 40))
    unaligned = np.frombuffer(b"x" + mask.tobytes(), np.uint8, offset=1).reshape(mask.shape)
    for variant in (unaligned, np.asfortranarray(mask), np.repeat(mask, 2, axis=1)[:, ::2]):
        assert extract(variant).regions[:, :5].tolist() == [[10, 20, 40, 60, 1200]]


def test_a_crowded_frame_keeps_its_largest_regions():
    small = [(x, y, 3, 3) for x in range(0, 320, 5) for y in range(0, 150, 5)]
    seen = extract(draw(*small, (100, 180, 20, 30)))
    assert len(seen.regions) == MAX_REGIONS
    assert seen.regions[0, :5].tolist() == [100, 180, 120, 210, 600]
    assert np.bincount(painted(seen, (240, 320)).ravel())[1:].tolist() == seen.regions[:, 4].tolist()


def test_a_ragged_frame_is_covered_by_a_bounded_number_of_runs():
    mask = (np.random.default_rng(0).random((240, 320)) < 0.7).astype(np.uint8)
    seen = extract(mask)
    assert len(seen.runs) <= MAX_RUNS
    for pixels in reference_regions(mask):
        assert painted(seen, mask.shape)[pixels].all()


def test_wrong_masks_and_huge_pictures_are_refused():
    with pytest.raises(ValueError, match="expected a uint8 mask"):
        BlobExtractor((4, 4)).add(np.zeros((40, 40), np.uint8), 0)
    with pytest.raises(UsageError, match="too large"):
        BlobExtractor((10, 70_000))
