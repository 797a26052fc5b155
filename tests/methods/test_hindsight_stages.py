"""The kernels of the default method against plain references, and properties of its stages."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from bgs.methods.hindsight import background, evidence, exposure, sampling, shake, silhouettes
from bgs.methods.hindsight.frame import Frame, LazyFrame
from bgs.methods.hindsight.grid import Box, Grid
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


@pytest.mark.parametrize("shape", [(720, 1280), (2160, 3840)])
def test_cells_straight_from_strided_planes_match_those_of_the_pixels(shape):
    rng, (height, width) = np.random.default_rng(0), shape
    planes = (levels(rng, height // step, width // step + 48)[:, :-48] for step in (1, 2, 2))
    grid = Grid(shape, "yuv420", "rgb")
    frame = LazyFrame(Picture(tuple(planes), "yuv420"), grid, grid.blank())
    assert abs(frame.cells.astype(int) - Frame(frame.pixels).cells).max() <= 1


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
