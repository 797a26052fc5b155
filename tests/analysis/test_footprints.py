import numpy as np
import pytest

from bgs.analysis import footprints
from bgs.analysis.geometry import parse_region, region_mask
from bgs.errors import UsageError


def coded(pictures):
    runs = []
    for number, picture in enumerate(pictures):
        pixels = np.flatnonzero(picture) + (number << footprints.SHIFT)
        runs.append([pixels, pixels + 1])
    return footprints.encode(*np.concatenate(runs, axis=1))


def test_the_code_is_the_documented_one():
    picture = np.zeros((3, 100), bool)
    picture[1, 10:14] = picture[2, 9:15] = True
    bounds, data = coded([picture])
    assert bounds.tolist() == [0, 5]
    assert data.tobytes() == bytes.fromhex("dc 01 08 1d 04")


@pytest.mark.parametrize("shape", [(1, 1), (7, 9), (300, 400)])
def test_footprints_come_back_whole_and_overlap_exactly(shape):
    random = np.random.default_rng(shape)
    pictures = [random.random(shape) < density for density in (0, 1e-4, 1e-2, 0.5, 1, 0)]
    for picture in pictures:
        picture.flat[random.integers(picture.size)] = True
    bounds, data = coded(pictures)
    owners, starts, stops = footprints.decode(bounds, data)
    for number, picture in enumerate(pictures):
        assert (footprints.paint(starts[owners == number], stops[owners == number], shape) == picture).all()
    for density in (0, 1e-4, 1e-2, 0.5):
        region = random.random(shape) < density
        covered = np.append(0, region.cumsum()).astype(np.int32)
        hits = footprints.overlapping(bounds.astype(np.int32), data, np.arange(len(pictures)), covered)
        assert hits.tolist() == [(picture & region).any() for picture in pictures]


def inside(polygon, x, y):
    edges = zip(polygon, np.roll(polygon, 1, axis=0), strict=True)
    return (
        sum(
            (a[1] > y) != (b[1] > y) and x < a[0] + (y - a[1]) * (b[0] - a[0]) / (b[1] - a[1])
            for a, b in edges
        )
        % 2
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_region_holds_the_pixels_whose_centres_are_inside(seed):
    polygon = np.random.default_rng(seed).uniform(-10, 50, (3 + seed, 2))
    expected = [[inside(polygon, 2 * x + 1, 2 * y + 1) for x in range(20)] for y in range(15)]
    assert (region_mask([polygon], (30, 40), (15, 20)) == expected).all()


def test_regions_add_up_and_tiny_ones_keep_a_pixel():
    rectangle, speck = parse_region(" 10,0 30, 0  30,20 10,20 "), parse_region("71,71 72,71 72.5,72")
    expected = np.zeros((10, 10), bool)
    expected[:2, 1:3] = expected[7, 7] = True
    assert (region_mask([rectangle, rectangle, speck], (100, 100), (10, 10)) == expected).all()
    assert not region_mask([rectangle], (5, 5), (5, 5)).any()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs 3"),
        ("0,0 5,5", "needs 3"),
        ("0,0 5,0 " * 501, "needs 3"),
        ("0,0 5,5 9,9", "one line"),
        ("0 0 5 0 5 5", "'0' is not a point"),
        ("0,0 5,0 a,b", "'a,b' is not a point"),
        ("0,0,5 5,0 5,5", "is not a point"),
        ("0,0 5,0 nan,1", "between"),
        ("0,0 5,0 1e99,1", "between"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_regions_are_explained(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse_region(text)


@pytest.mark.parametrize(
    "text",
    [
        "(0,0) (9,0) (9,5)",
        "[[0, 0], [9, 0], [9, 5]]",
        "(0 0),(9 0),(9 5)",
        "[0,0 9,0 9,5]",
        "0,0; 9,0;\xa09,5",
    ],
)
def test_points_may_be_bracketed(text):
    assert parse_region(text) == ((0, 0), (9, 0), (9, 5))
