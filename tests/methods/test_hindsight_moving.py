"""The default method on a camera that moves over a drawn scene, and the registration behind it."""

from functools import partial

import cv2
import numpy as np
import pytest

from bgs.methods.base import Save
from bgs.methods.hindsight import Hindsight
from bgs.methods.hindsight.moving import blur, lens, mosaics, overlay
from bgs.methods.in_process import ArrayClip
from bgs.numerics.homography import (
    displacement,
    lattice,
    magnification,
    outline,
    project,
    translation,
    unit,
    warp,
)
from bgs.numerics.labels import FOREGROUND, NOT_ANALYSED
from bgs.numerics.registration import Sketch, align, locate
from tests.methods.test_hindsight import RED, ground

SHAPE, FPS = (96, 128), 5
WORLD = ground(shape=(240, 480))


def aim(x, y=120, zoom=1, roll=0):
    """The homography from the world to a picture whose middle shows x, y."""
    turned = np.vstack([cv2.getRotationMatrix2D((0, 0), roll, zoom), [0, 0, 1]])
    return translation(SHAPE[1] / 2, SHAPE[0] / 2) @ turned @ translation(-x, -y)


def film(maps, places=None, world=WORLD):
    """The frames, and their truth, given the left edge of a square in each frame that has one."""
    frames, truth, rng = [], [], np.random.default_rng(1)
    for number, matrix in enumerate(maps):
        scene, square = world.copy(), np.zeros(world.shape[:2], np.uint8)
        if number in (places or {}):
            area = np.s_[112:128, places[number] : places[number] + 16]
            scene[area], square[area] = RED, 1
        frames.append(warp(scene, matrix, SHAPE) + rng.integers(-2, 3, (*SHAPE, 3)))
        truth.append(warp(square, matrix, SHAPE, 0, nearest=True) > 0)
    return np.clip(frames, 0, 255).astype(np.uint8), np.array(truth)


def label(frames, **parameters):
    method, clip, everything = (
        Hindsight(**{"samples": 16} | parameters),
        ArrayClip(frames, FPS),
        range(len(frames)),
    )
    model = method.fit(clip, everything)
    again = partial(method.label, model, clip)
    return list(again(everything, Save())), again


def assert_right(outputs, truth, overlap=0.7):
    found = np.concatenate([output.mask for output in outputs]) == FOREGROUND
    assert not found[~truth.any(axis=(1, 2))].any()
    assert (found & truth).sum() > overlap * (found | truth).sum()


WAVE = np.sin(np.arange(50) / 5)
COURSES = {
    "pan": [aim(200 + 60 * each) for each in WAVE],
    "zoom": [aim(200, zoom=2 ** (0.5 + each / 2)) for each in WAVE],
    "mast": [aim(200 + 3 * np.sin(n * 1.3), roll=3 * np.sin(n)) for n in range(50)],
}
WALK = {frame: 170 + 4 * (frame - 30) for frame in range(30, 42)}


@pytest.mark.parametrize("name", COURSES)
def test_an_object_is_found_and_each_frame_is_placed(name):
    maps = COURSES[name]
    frames, truth = film(maps, WALK)
    outputs, again = label(frames)
    assert_right(outputs, truth)
    for output, matrix in zip(outputs, maps, strict=True):
        to_first = np.linalg.inv(outputs[0].pose.matrix) @ output.pose.matrix
        assert displacement(matrix @ np.linalg.inv(maps[0]) @ to_first, SHAPE) < 2
    for part in (range(31, 33), range(35, 36)):
        for output, whole in zip(again(part, Save(True, True)), outputs[part.start :], strict=False):
            np.testing.assert_array_equal(output.mask, whole.mask)
            np.testing.assert_array_equal(output.pose.matrix, whole.pose.matrix)
            assert (output.score.shape, output.background.shape) == ((1, *SHAPE), (1, 3, *SHAPE))


def test_a_glance_between_two_samples_is_neither_an_event_nor_quiet():
    maps = [aim(200)] * 60
    maps[20:25] = map(aim, (215, 240, 270, 240, 215))
    frames, truth = film(maps, {frame + 10: left for frame, left in WALK.items()})
    outputs, again = label(frames, samples=8)
    assert_right(outputs, truth)
    assert outputs[10].pose is None
    assert project(outputs[22].pose.matrix, np.zeros((1, 2)))[0] == pytest.approx([70, 0], abs=1.5)
    assert (outputs[22].mask[0, :, -24:] == NOT_ANALYSED).all()
    assert not outputs[22].mask[0, 8:-8, 8:40].any()
    np.testing.assert_array_equal(next(again(range(23, 24), Save())).mask, outputs[23].mask)


def test_frames_that_cannot_be_placed_are_blind():
    frames, _ = film([aim(200 + 50 * (n >= 20)) for n in range(40)])
    frames[18:21] = [ground(seed, SHAPE) for seed in (5, 6, 7)]
    outputs, _ = label(frames)
    assert [n for n, output in enumerate(outputs) if output.blind == "moving"] == [18, 19, 20]
    assert outputs[19].mask.min() == NOT_ANALYSED
    assert not any((output.mask == FOREGROUND).any() for output in outputs)


def test_a_camera_that_comes_from_far_away_to_its_position_is_followed():
    maps = [aim(70 + 11 * min(frame, 20)) for frame in range(55)]
    frames, truth = film(maps, {frame: 130 + 3 * frame for frame in range(8, 11)})
    outputs, _ = label(frames)
    assert all(output.pose for output in outputs[:18])
    assert_right(outputs, truth, overlap=0.5)


def test_a_panning_camera_keeps_its_course_behind_a_lorry():
    maps = [aim(200 + 25 * np.sin(frame / 12)) for frame in range(70)]
    frames, side = film(maps)[0], np.uint8(ground(9, (SHAPE[0], 600)) * [1.4, 0.6, 0.6])
    for step, front in enumerate(range(25, 380, 25)):
        frames[30 + step, :, max(0, front - 250) : front] = side[:, 400 - front :][:, :128][
            :, max(0, front - 250) : front
        ]
    outputs, _ = label(frames)
    assert not any(output.blind for output in outputs)
    assert (outputs[37].mask == FOREGROUND).mean() > 0.8
    for output, matrix in zip(outputs, maps, strict=True):
        to_first = np.linalg.inv(outputs[0].pose.matrix) @ output.pose.matrix
        assert displacement(matrix @ np.linalg.inv(maps[0]) @ to_first, SHAPE) < 4


def test_a_shift_that_the_picture_keeps_returning_from_is_shake():
    frames, _ = film([aim(200 + 5 * (frame % 25 >= 14)) for frame in range(100)])
    assert "in_place" in Hindsight().fit(ArrayClip(frames, FPS), range(100))


@pytest.mark.parametrize("shape", [(4, 4), (8, 1200), (600, 12)])
def test_pictures_of_any_shape_can_be_compared(shape):
    one, other = (Sketch(each) for each in np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8))
    assert locate(one, other) is None
    assert locate(one, other, np.full((3, 3), np.nan), search=False) is None


def test_mosaics_shrink_to_fit_their_memory(monkeypatch):
    monkeypatch.setattr(mosaics, "MOST_PIXELS", 20_000)
    frames, truth = film(COURSES["pan"], WALK)
    outputs, again = label(frames)
    assert sum(each[0].size for name, each in again.args[0].items() if "/mean." in name) < 22_000
    assert_right(outputs, truth, overlap=0.6)


def test_a_lorry_that_fills_the_view_is_not_a_moving_camera():
    frames, _ = film([aim(200)] * 40)
    side = np.uint8(ground(9, (SHAPE[0], 300)) * [1.4, 0.6, 0.6])
    for step in range(1, 21):
        front = 20 * step
        frames[9 + step, :, max(0, front - 300) : front] = side[:, max(0, 300 - front) :][
            :, : SHAPE[1] - max(0, front - 300)
        ]
    outputs, _ = label(frames)
    assert not any(output.pose or output.blind for output in outputs)
    assert (outputs[20].mask == FOREGROUND).mean() > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_two_pictures_are_registered_though_part_of_one_is_covered(seed):
    rng = np.random.default_rng(seed)
    maps = (
        aim(200),
        aim(*rng.uniform((175, 105), (225, 135)), zoom=rng.uniform(0.8, 1.5), roll=rng.uniform(-20, 20)),
    )
    one, other = film(maps)[0][..., 1]
    other[:, :35] = ground(8, SHAPE)[:, :35, 1]
    fit = locate(Sketch(one), Sketch(other // 2))
    assert displacement(maps[0] @ np.linalg.inv(maps[1]) @ fit.matrix, SHAPE) < 1.5
    assert magnification(fit.matrix, SHAPE) == pytest.approx(np.hypot(*maps[1][0, :2]), rel=0.02)
    assert locate(Sketch(one), Sketch(np.uint8(ground(seed + 1, SHAPE)[..., 1])), np.eye(3)) is None


def test_a_blurred_picture_is_found_by_its_shift():
    one, other = film([aim(200), aim(222, 113)])[0][..., 1]
    fit = locate(Sketch(cv2.blur(other, (5, 1))), Sketch(one), np.eye(3), search=False)
    assert displacement(translation(-22, 7) @ fit.matrix, SHAPE) < 1.5


@pytest.mark.parametrize("seed", range(3))
def test_a_close_guess_is_made_exact(seed):
    picture = np.uint8(WORLD[..., 1])
    corners = outline(SHAPE).astype(np.float32)
    moved = corners + np.random.default_rng(seed).uniform(-3, 3, (4, 2)).astype(np.float32)
    matrix = unit(cv2.getPerspectiveTransform(corners, moved)) @ aim(200)
    one, other = Sketch(warp(picture, aim(200), SHAPE)), Sketch(warp(picture, matrix, SHAPE))
    fit = align(one, other, np.eye(3))
    assert displacement(aim(200) @ np.linalg.inv(matrix) @ fit.matrix, SHAPE) < 0.3
    assert fit.spread > 0.95
    np.testing.assert_allclose(align(one, other, fit.matrix, steps=0).matrix, fit.matrix, atol=1e-9)


def test_stripes_are_aligned_across_and_left_alone_along():
    stripes = np.tile(np.uint8(WORLD[100, :, 1]), (240, 1))
    one, other = (Sketch(warp(stripes, aim(x), SHAPE)) for x in (200, 202))
    fit = align(one, other, translation(0, 5))
    assert displacement(translation(2, -5) @ fit.matrix, SHAPE) < 0.3


def test_samples_are_filled_evenly_and_never_twice_in_a_row_from_one():
    shown = np.zeros((6, 1, 3), bool)
    shown[:, 0, 0], shown[[1, 4], 0, 1] = True, True
    layers = np.uint8(np.arange(6)[:, None, None, None] + np.zeros((6, 3, 4, 12)))
    mosaics._fill(layers.view(np.uint32), shown, np.array([[[0, 0, 0]], [[0, 1, 1]]], np.int32))
    assert layers[:, 0, 0, ::4].T.tolist() == [[0, 1, 2, 3, 4, 5], *[[1, 1, 4, 1, 4, 1]] * 2]


@pytest.mark.parametrize("bend", [0, -0.15])
def test_the_distortion_of_a_lens_is_measured(bend):
    shape = (180, 240)
    views = [warp(np.uint8(WORLD[..., 1]), translation(-left, -30), shape) for left in (0, 60, 120)]
    optics = lens.Lens(bend, shape)
    places = optics.straight(np.indices(shape)[::-1].transpose(1, 2, 0) + 0.5).astype(np.float32) - 0.5
    bent = [cv2.remap(view, places, None, cv2.INTER_LINEAR) for view in views]
    np.testing.assert_allclose(optics.distorted(optics.straight(lattice(shape))), lattice(shape))
    assert lens.estimate(bent, np.ones(shape, np.uint8)).bend == pytest.approx(bend, abs=0.02)
    assert cv2.absdiff(optics.straightened(bent[0][None])[0], views[0])[20:-20, 20:-20].mean() < 5


def test_lettering_and_bars_stay_on_the_screen():
    frames = np.uint8(
        [cv2.GaussianBlur(WORLD[:, left : left + 320], (0, 0), 1.5) for left in range(0, 160, 20)]
    )
    for number, frame in enumerate(frames):
        cv2.putText(frame, f"Gate 12:09:{number}{number}", (40, 24), 0, 0.5, (255, 255, 255), 1)
    frames[:, :, :20] = 0
    usable = overlay.usable(list(frames.transpose(0, 3, 1, 2).copy()), 0)
    assert not usable[14:24, 40:135].any()
    assert not usable[:, :20].any()
    assert usable[40:-5, 25:-5].all()


def test_only_a_smeared_frame_is_sharpened():
    scene, shown = np.uint8(WORLD[:96, :128]).transpose(2, 0, 1).copy(), np.full(SHAPE, 255, np.uint8)
    smeared = np.stack([cv2.blur(plane, (9, 1)) for plane in scene])
    assert blur.undone(scene, scene, shown, np.array([16.0, 0])) is scene
    assert cv2.absdiff(blur.undone(smeared, scene, shown, np.array([16.0, 0])), scene).mean() < 1.5
