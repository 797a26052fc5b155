import tracemalloc

import cv2
import numpy as np
import pytest

from bgs.errors import UsageError
from bgs.methods import registry
from bgs.methods.base import Save
from bgs.methods.in_process import ArrayClip, label_frames
from bgs.numerics.blocked import Block, LocalBlocked
from bgs.numerics.rpca import SOLVERS
from tests.scenes import f_measure, moving_square, tile_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
FORMS = [
    *(f"pcp solver={solver}" for solver in SOLVERS),
    "pcp svd=partial",
    "pcp centre=false weight=1",
    "pcp all_channels=true",
    "block-pcp",
    "block-pcp all_channels=true",
    "block-pcp form=lbd",
    "irls",
    "irls rank=2 all_channels=true",
]


def create(text):
    name, *pairs = text.split()
    return registry.create(name, dict(pair.split("=") for pair in pairs))


def run(text, frames):
    outputs = list(label_frames(create(text), ArrayClip(frames), Save(background=True)))
    return np.array([o.mask[0] for o in outputs]), np.array([o.background[0] for o in outputs])


def relit(frames, gains):
    return np.rint(frames * gains).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("form", FORMS)
def test_finds_the_square_with_no_empty_frame(form):
    frames, labels = moving_square(enters=0)
    least = 0.7 if "lbd" in form else 0.85  # whole-frame blocks leave ghosts
    assert f_measure(run(f"{form} clean_median=3 clean_close=0", frames)[0], labels) > least


@pytest.mark.parametrize("form", [form for form in FORMS if "centre=false" not in form])
def test_constant_and_single_frames_are_background(form):
    for count in (1, 5):
        masks, background = run(form, np.full((count, 5, 7, 3), 90, np.uint8))
        assert not masks.any() and (background == 90).all()


@pytest.mark.parametrize("name", ["pcp", "block-pcp", "irls"])
def test_a_change_of_light_is_background(name):
    frames, labels = moving_square(frames=80)
    frames = relit(frames * [1.5, 1, 0.3], np.where(np.arange(80) < 45, 1, 0.55)[:, None, None, None])
    assert f_measure(run(f"{name} clean_median=3", frames)[0], labels) > 0.9


def test_all_channels_follow_a_change_of_colour():
    frames, _ = moving_square(frames=80, enters=80)
    frames = relit(frames, np.where(np.arange(80)[:, None] < 45, 1, [1.6, 0.8, 0.4])[:, None, None])
    assert run("pcp", frames)[0].any() and not run("pcp all_channels=true", frames)[0].any()


def test_the_centre_is_the_ground_behind_a_crowd():
    ground, _ = moving_square(frames=60, enters=60)
    frames = ground.copy()
    frames[15:] = np.random.default_rng(0).integers(150, 256, frames[15:].shape)
    masks, _ = run("pcp weight=0.1", frames)
    assert not masks[:15].any() and masks[15:].all()


def test_flickering_pixels_need_a_larger_difference():
    frames, _ = moving_square(enters=48)
    frames[:, 10:30, 10:30] += np.random.default_rng(0).integers(0, 90, (48, 20, 20, 3), np.uint8)
    assert run("pcp flicker_factor=0", frames)[0].any() and not run("pcp", frames)[0].any()


def test_sensor_noise_does_not_hide_objects():
    frames, labels = moving_square(noise=12, side=14)
    assert f_measure(run("pcp", frames)[0], labels) > 0.85


@pytest.mark.parametrize("name", ["pcp", "block-pcp", "irls"])
def test_convergence_is_reported(name):
    tile = tile_of(create(name), moving_square()[0])
    full, cut = (
        create(name + extra).solve(LocalBlocked.from_tile(tile)) for extra in ("", " max_iterations=1")
    )
    assert full["converged"] and full["iterations"] > 1
    assert not cut["converged"] and cut["iterations"] == 1


@pytest.mark.parametrize("all_channels", [False, True])
def test_the_matrix_is_read_from_the_frames_less_their_centre(all_channels):
    frames = np.random.default_rng(0).integers(0, 256, (4, 9, 70, 3), np.uint8)
    method = create(f"pcp all_channels={all_channels}")
    tile = tile_of(method, frames)
    block = Block(tile, range(9), range(9), work={"centre": tile[0]})
    planes = tile if all_channels else np.array([[cv2.cvtColor(f, cv2.COLOR_RGB2GRAY)] for f in frames])
    expected = (planes.astype(int) - planes[0])[:, :, 2:7, 3:].reshape(4, -1)
    np.testing.assert_array_equal(method.matrix_reader(block)(range(2, 7), range(3, 70)), expected)


def test_a_solver_without_a_partial_svd_is_refused():
    with pytest.raises(UsageError, match="no partial SVD"):
        create("pcp solver=dual svd=partial")


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_declared_memory_covers_the_peak(form, grey):
    method = create(f"{form} window=32 max_iterations=2")
    shape = (120, 240)
    tile = np.random.default_rng(0).integers(0, 256, (32, 1 if grey else 3, *shape), np.uint8)
    method.solve(LocalBlocked.from_tile(tile[:, :, :8, :8]))  # compiles and imports
    tracemalloc.start()
    matrix = LocalBlocked.from_tile(tile)
    solution = method.solve(matrix)
    matrix.map(method.label, solution, range(32), Save())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # The figure allows for every block being worked on at once; here the four take turns.
    assert peak <= method.bytes_per_pixel(tile.shape[1]) * matrix.pixels <= 3.5 * peak
