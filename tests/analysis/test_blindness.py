"""Verdicts on generated videos: what is blind, and what only looks it."""

import cv2
import numpy as np
import pytest

from bgs.analysis.blindness import Look, cause_of, glance
from bgs.numerics.picture import Picture
from tests import blindness
from tests.blindness import BLIND, SOUND, blind_spells, clip_for, paint, record

SIZE = (120, 160)
SPELL = (12.4, 25.2)


def video(folder, kind, seed=0, **options):
    random = np.random.default_rng(seed)
    scene = paint(SIZE, random)[None]
    options = {"g": 10, "bf": 0, "noise": 3} | options
    return record(folder / "clip.mp4", kind, scene, 36, SPELL, random, fps=5, **options)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", BLIND, ids=lambda kind: kind.__name__)
def test_a_blind_spell_has_its_ends_and_its_cause(kind, seed, tmp_path):
    [(start, stop, cause)] = blind_spells(video(tmp_path, kind, seed))
    assert (start, stop) == pytest.approx((0, 36) if kind is blindness.dead else SPELL, abs=1)
    assert cause == BLIND[kind]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", SOUND, ids=lambda kind: kind.__name__)
def test_plain_dark_and_quiet_scenes_are_not_blind(kind, seed, tmp_path):
    assert blind_spells(video(tmp_path, kind, seed)) == []


@pytest.mark.parametrize(
    "encoder",
    [{"g": 3}, {"g": 20, "bf": 2}, {"crf": 30}, {"b": 150_000}, {"codec": "mjpeg", "pix_fmt": "yuvj420p"}],
    ids=str,
)
def test_a_freeze_is_found_however_it_is_encoded(encoder, tmp_path):
    [(start, stop, cause)] = blind_spells(video(tmp_path, blindness.freeze, **encoder))
    assert (start, stop, cause) == (pytest.approx(SPELL[0], abs=2), pytest.approx(SPELL[1], abs=2), "frozen")


def test_an_object_between_equal_keyframes_is_not_hidden(tmp_path):
    random = np.random.default_rng(0)
    frames = (paint(SIZE, random) + random.normal(0, 3, (180, *SIZE, 1))).clip(0, 255).astype(np.uint8)
    frames[60:140] = frames[60]
    frames[103:106, 50:56, 50:56] = 255
    path = blindness.write_video(tmp_path / "clip.mp4", frames, 5, qp=20, g=10, bf=0)
    assert [spell[:2] for spell in blind_spells(path)] == [(12, 20.6), (21.2, 28)]


def test_a_travelling_row_of_lights_is_not_taken_for_text(tmp_path):
    frames = np.zeros((100, *SIZE, 3), np.uint8)
    for number in range(35, 65):
        for window in range(8):
            frames[number, 60:64, 3 * (number - 35) + 8 * window :][:, :4] = 220
    clip = clip_for(blindness.write_video(tmp_path / "clip.mp4", frames, 5, g=10))
    assert not clip.faults(range(len(clip))).keys() & set(range(35, 65))


@pytest.mark.parametrize("kind", [blindness.bag, blindness.freeze, blindness.card])
def test_a_verdict_does_not_depend_on_what_else_is_read(kind, tmp_path):
    path = video(tmp_path, kind)
    whole = clip_for(path).faults(range(180))
    clip = clip_for(path)
    for frame in np.random.default_rng(0).permutation(180)[:60].tolist():
        assert clip.faults(range(frame, frame + 1)).get(frame) == whole.get(frame)


@pytest.mark.parametrize("colour", [(0, 0, 0), (0, 0, 255), (0, 135, 0)])
@pytest.mark.parametrize("size", [(240, 320), (1080, 1920)])
def test_a_card_with_text_is_blind_but_a_speck_on_it_is_not(colour, size):
    frame = np.full((*size, 3), colour, np.uint8)
    cv2.putText(frame, "NO SIGNAL", (size[1] // 3, size[0] // 2), 0, size[0] / 300, (255, 255, 255), 2)
    look = Look(Picture.from_array(frame))
    assert look.bare
    assert cause_of(look, []) == "no picture"
    frame[size[0] // 5 :][:4, 100:104] = 255
    assert not Look(Picture.from_array(frame)).bare


def test_a_glance_tells_detail_from_noise_and_reads_any_layout():
    random = np.random.default_rng(0)
    scene = paint((240, 400), random)[..., 1].clip(0, 255).astype(np.uint8)
    assert glance(Picture((scene[:, :320],), "grey")).detailed
    assert not glance(Picture.from_array(random.normal(60, 15, (240, 320)).clip(0).astype(np.uint8))).detailed
    assert glance(Picture.from_array(np.zeros((8, 500), np.uint8))).detailed, "too small to judge"
