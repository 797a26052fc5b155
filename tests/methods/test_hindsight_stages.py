"""The kernels of the default method against plain references, and properties of its stages."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy import ndimage

from bgs.methods.hindsight import (
    background,
    evidence,
    exposure,
    filters,
    lamps,
    sampling,
    shadows,
    shake,
    silhouettes,
)
from bgs.methods.hindsight.grid import Box, Grid, to_cells
from bgs.methods.hindsight.plates import Plate
from bgs.numerics.picture import Picture, to_tile

seeds = pytest.mark.parametrize("seed", range(4))


def levels(rng, *shape, low=0, high=256):
    return rng.integers(low, high, shape).astype(np.uint8)


@seeds
def test_support_is_a_sum_of_cauchy_kernels(seed):
    cells = levels(np.random.default_rng(seed), 7, 3, 5, 9, low=100, high=115)
    apart = np.einsum("abcyx,c->abyx", abs(cells[:, None].astype(int) - cells), [1, 2, 2])
    np.testing.assert_allclose(background.support(cells), (25 / (25 + apart**2)).sum(axis=1) - 1, rtol=1e-4)


@seeds
def test_the_score_counts_deviations(seed):
    rng = np.random.default_rng(seed)
    mean = levels(rng, 3, 12, 40, low=60, high=200)
    frame = (mean + rng.integers(-30, 30, mean.shape)).astype(np.uint8)
    variance = rng.uniform(4, 40, (2, 12, 40)).astype(np.float32)
    box, plates = Box(3, 2, 35, 9), [Plate(mean, variance)]
    found = evidence.compare(frame, plates, exposure.unchanged(), np.ones((2, 1, 1), np.float32), box, 0)

    fade = np.clip((frame[0] + 8.0) / (mean[0] + 8.0), 0.4, 1)
    chroma = ((frame[1:] - 128.0 - fade * (mean[1:] - 128.0)) ** 2).sum(axis=0)
    deviations = np.sqrt((frame[0] - mean[0].astype(float)) ** 2 / variance[0] + chroma / variance[1])
    np.testing.assert_allclose(found.score, np.minimum(8 * deviations, 255)[box.area] - 0.5, atol=0.51)


@seeds
def test_exposure_is_measured_despite_a_third_being_covered(seed):
    rng = np.random.default_rng(seed)
    before = rng.uniform(60, 150, (3, 600)).astype(np.float32)
    light = np.stack([rng.uniform(0.6, 1.4, 3), rng.uniform(-20, 20, 3)], axis=1)
    after = (light[:, :1] * before + light[:, 1:] + rng.normal(0, 0.5, before.shape)).astype(np.float32)
    after[:, :200] = rng.uniform(0, 255, (3, 200))
    found, share = exposure.measure(before, after, 0)
    np.testing.assert_allclose(found @ [[60, 150], [1, 1]], light @ [[60, 150], [1, 1]], atol=1)
    assert share == pytest.approx(2 / 3, abs=0.02)


@seeds
def test_a_shift_is_found(seed):
    rng = np.random.default_rng(seed)
    luma = cv2.resize(levels(rng, 40, 50), (200, 160))
    shift = tuple(rng.integers(-11, 12, 2).tolist())
    assert (
        shake.find(shake.shifted(luma, *shift), shake.landmarks(luma), exposure.unchanged(), True)[:2]
        == shift
    )


def halve(planes):
    *others, height, width = planes.shape
    return (planes.reshape(*others, height // 2, 2, width // 2, 2).sum(axis=(-3, -1)) + 2) // 4


@pytest.mark.parametrize("shape", [(720, 1280), (2160, 3840)])
def test_pixels_and_cells_are_means_of_a_decoders_padded_planes(shape):
    rng, (height, width) = np.random.default_rng(0), shape
    planes = tuple(levels(rng, height // step, width // step + 48)[:, :-48] for step in (1, 2, 2))
    grid = Grid(shape, "yuv420", "rgb")
    pixels = grid.load(Picture(planes, "yuv420"), grid.blank())
    expected = np.stack([halve(planes[0]), *planes[1:]])
    assert (pixels == (expected if grid.scale == 2 else halve(expected))).all()
    assert (to_cells(pixels) == halve(halve(pixels))).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2), (23, 70)])
@pytest.mark.parametrize("radius", [1, 2, 6])
def test_filters_take_the_extremes_of_squares(shape, radius):
    plane, side = levels(np.random.default_rng(radius), *shape), 2 * radius + 1
    assert (filters.grown(plane, radius) == ndimage.maximum_filter(plane, side, mode="nearest")).all()
    assert (filters.shrunk(plane, radius) == ndimage.minimum_filter(plane, side, mode="nearest")).all()


@seeds
def test_light_is_a_gain_and_an_offset_that_saturate(seed):
    rng = np.random.default_rng(seed)
    pixels = levels(rng, 3, 9, 50)
    light = np.stack([rng.uniform(0.5, 2, 3), rng.uniform(-60, 60, 3)], axis=1).astype(np.float32)
    expected = np.clip(light[:, :1, None] * pixels + light[:, 1:, None], 0, 255)
    np.testing.assert_allclose(exposure.apply(light, pixels), expected, atol=0.501)


@seeds
def test_shapes_are_the_seeded_majorities_with_their_holes_filled(seed):
    rng, threshold = np.random.default_rng(seed), 28.0
    blobs = cv2.resize(rng.random((9, 12), np.float32) ** 2, (120, 88), interpolation=cv2.INTER_CUBIC)
    score = np.clip(100 * blobs + rng.normal(0, 8, blobs.shape), 0, 255).astype(np.uint8)
    distance, cells = score // 2, levels(rng, 22, 30, high=2)

    peak = ndimage.maximum_filter(distance, 5, mode="nearest") + 0.01
    votes = np.minimum(np.minimum(score / threshold, distance / peak / 0.22), 2)
    sure = (score > 1.6 * threshold) & (votes > 1.5) & np.kron(cells, np.ones((4, 4))).astype(bool)
    votes = np.where(sure, 2.3, votes)
    shapes = ndimage.grey_closing(ndimage.uniform_filter(votes, 3, mode="mirror") > 1.01, 5, mode="nearest")
    labels, count = ndimage.label(shapes, np.ones((3, 3)))
    for shape in (labels == label for label in range(1, count + 1)):
        shapes[shape] = sure[shape].sum() >= max(5, 0.08 * shape.sum())
    labels, count = ndimage.label(ndimage.binary_fill_holes(shapes) & ~shapes)
    for hole in (labels == label for label in range(1, count + 1)):
        shapes[hole] = hole.sum() <= 0.02 * score.size and votes[hole].mean() > 0.5

    found = silhouettes.trace(score, distance, cells, threshold, score.size)
    assert 0.1 < shapes.mean() < 0.9
    assert (found != shapes).mean() < 0.005  # votes are whole hundredths there


@seeds
def test_a_dimmed_patch_is_light_and_lends_it_to_an_object_inside(seed):
    ground = np.full((3, 40, 60), 128, np.uint8)
    ground[0] = levels(np.random.default_rng(seed), 40, 60, low=120, high=200)
    seen = ground.copy()
    seen[0, 5:35, 10:50] = np.rint((ground[0, 5:35, 10:50] + 8.0) * 0.7 - 8)
    seen[0, 18:22, 28:32] = 30
    factor = lamps.shading(seen, ground, (seen != ground).any(axis=0).view(np.uint8), 0)
    np.testing.assert_allclose(factor[10:30, 15:45], 0.7, atol=0.01)
    assert (factor[:5] == 1).all()

    seen[0, 5:35, 10:50] = 30
    assert lamps.shading(seen, ground, (seen != ground).any(axis=0).view(np.uint8), 0) is None


def test_shade_beside_an_object_is_its_shadow_and_shade_alone_is_an_object():
    shapes, shade = np.zeros((80, 120), np.uint8), np.full((80, 120), 100, np.uint8)
    body, beside, alone = np.s_[10:60, 10:30], np.s_[44:60, 30:70], np.s_[10:30, 80:110]
    for part, brightness in ((body, 255), (beside, 60), (alone, 60)):
        shapes[part], shade[part] = 1, brightness
    shadows.mark_cast(shapes, shade, (abs(np.arange(256) - 60) < 10).view(np.uint8))
    assert (shapes[body] == 1).all()
    assert (shapes[alone] == 1).all()
    assert (shapes[44:60, 36:70] == 2).all()
    assert not shapes[shade == 100].any()


def test_a_colour_survives_the_working_planes():
    for colour in levels(np.random.default_rng(0), 20, 3):
        picture, grid = Picture.from_array(np.tile(colour, (5, 7, 1))), Grid((5, 7), "rgb", "rgb")
        back = to_tile([grid.picture(grid.load(picture, grid.blank()))], "rgb")
        assert abs(back[0].T.astype(int) - colour).max() <= 2


@seeds
def test_regions_cover_each_sure_cell_once(seed):
    chance = np.random.default_rng(seed).random((90, 300))
    changed, sure = (chance < 0.004).view(np.uint8), (chance < 0.0005).view(np.uint8)
    covered = np.zeros(chance.shape, int)
    for box in silhouettes.boxes_around(changed, sure):
        covered[box.area] += 1
    assert covered.max() == 1
    assert covered[sure > 0].all()


@pytest.mark.parametrize("interval", [25, 100, 250])
def test_samples_span_the_clip_for_little_decoding(interval):
    frames, window = np.arange(10_000), range(3500, 6500)
    clip = SimpleNamespace(
        seconds=frames / 25, keyframes=frames % interval == 0, shape=(1080, 1920), reduction=1
    )
    chosen = sampling.choose(clip, window, 48, thorough=True)
    deepest = {frame // interval: frame % interval + 1 for frame in chosen}
    assert 30 <= len(chosen) <= 48
    assert np.diff([0, *chosen, len(frames)]).max() < 800
    assert sum(deepest.values()) < 0.07 * len(window)
