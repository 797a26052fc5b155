import cv2
import numpy as np
import pytest

from bgs.analysis.objects import OUTLINE, BlobExtractor
from bgs.analysis.outlines import GHOST, THING


def outline(mask, planes):
    extractor = BlobExtractor(mask.shape)
    extractor.add(mask, 0, (), planes)
    return extractor.detections().regions[:, OUTLINE].tolist()


@pytest.mark.parametrize("seed", range(10))
def test_a_light_or_dark_thing_has_an_outline_and_the_ground_has_none(seed):
    random = np.random.default_rng(seed)
    ground = np.stack([cv2.blur(random.integers(80, 170, (60, 80), np.uint8), (5, 5)) for _ in range(3)])
    centre, axes = random.integers(8, 52, 2).tolist(), random.integers(5, 12, 2).tolist()
    mask = cv2.ellipse(np.zeros((60, 80), np.uint8), centre, axes, 18 * seed, 0, 360, 1, -1)
    thing = ground.copy()
    thing[0, mask > 0] = (70, 180)[seed % 2]
    assert (outline(mask, thing), outline(mask, ground), outline(mask, None)) == ([THING], [GHOST], [0])


@pytest.mark.parametrize("area", [np.s_[:, :40], np.s_[20:24, 20:24]])
def test_it_is_not_known_where_little_of_the_rim_is_in_the_picture(area):
    mask = np.zeros((60, 80), np.uint8)
    mask[area] = 1
    assert outline(mask, np.stack([200 * mask] * 3)) == [0]
