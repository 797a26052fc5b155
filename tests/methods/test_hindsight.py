"""Scenes with known answers, one for each promise that the default method makes."""

from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from benchmarks.accuracy.scoring import events
from bgs.methods.base import Save
from bgs.methods.hindsight import Hindsight
from bgs.methods.in_process import ArrayClip, label_frames
from bgs.numerics.labels import FOREGROUND, NOT_ANALYSED, SHADOW
from bgs.numerics.picture import Picture

HEIGHT, WIDTH, FPS = 120, 160, 5
RED = (220, 40, 40)


def ground(seed=0, shape=(HEIGHT, WIDTH)):
    """A tinted surface with detail at several sizes."""
    rng = np.random.default_rng(seed)
    layers = [rng.normal(0, 14, (shape[0] // size, shape[1] // size)) for size in (2, 5, 20)]
    luma = 115 + sum(cv2.resize(layer, shape[::-1], interpolation=cv2.INTER_CUBIC) for layer in layers)
    return (luma[..., None] * [0.9, 1, 0.85]).astype(np.float32)


class Footage:
    """Frames to paint on, and the truth of what was painted."""

    def __init__(self, seconds, shape=(HEIGHT, WIDTH)):
        self.frames = np.repeat(ground(shape=shape)[None], round(seconds * FPS), axis=0)
        self.truth = np.zeros(self.frames.shape[:3], bool)

    def put(self, frame, left, top=50, side=24, colour=RED):
        area = frame, slice(top, top + side), slice(left, left + side)
        self.frames[area], self.truth[area] = colour, True

    def walk(self, start, stop, **look):
        for frame, left in zip(
            during(start, stop), np.linspace(4, 130, len(during(start, stop))), strict=True
        ):
            self.put(frame, int(left), **look)

    def stand(self, start, stop, left=60, **look):
        for frame in during(start, stop):
            self.put(frame, left, **look)

    def pictures(self):
        noise = np.random.default_rng(1).integers(-2, 3, self.frames.shape, np.int8)
        return np.clip(self.frames + noise, 0, 255).astype(np.uint8)

    def run(self, **parameters):
        self.clip = ArrayClip(self.pictures(), FPS)
        labelled = label_frames(Hindsight(**parameters), self.clip, Save())
        self.outputs = outputs = [replace(output, appearance=None) for output in labelled]
        self.masks = np.concatenate([output.mask for output in outputs])
        self.causes = [{note.cause for _, note in output.suppressed} for output in outputs]
        return self

    def seen(self):
        return np.flatnonzero((self.masks == FOREGROUND).any(axis=(1, 2))).tolist()

    def assert_right(self, overlap=0.85):
        assert self.seen() == np.flatnonzero(self.truth.any(axis=(1, 2))).tolist()
        found = self.masks == FOREGROUND
        assert (found & self.truth).sum() >= overlap * (found | self.truth).sum()

    def assert_no_false_event(self, overlap, covered=0.9):
        """Stray specks may appear, but no event besides the one object's."""
        found = self.masks == FOREGROUND
        assert len(events(self.outputs, self.clip)) == 1
        assert (found & self.truth).sum() >= covered * self.truth.sum()
        assert (found & self.truth).sum() >= overlap * (found | self.truth).sum()


def during(start, stop):
    return range(round(start * FPS), round(stop * FPS))


def span(start, stop):
    return slice(round(start * FPS), round(stop * FPS))


def test_an_object_there_from_the_start_and_for_most_of_the_time_leaves_no_ghost():
    footage = Footage(20)
    footage.stand(0, 15, side=32)
    footage.run().assert_right()
    assert not set(footage.run(ghosts=False).seen()) & set(during(0, 15))


@pytest.mark.parametrize("colour", [(207, 140, 110), (54, 65, 108), (217, 210, 170), (175, 215, 216)])
def test_a_large_plain_object_is_whole_while_it_pauses(colour):
    footage = Footage(16, (360, 640))
    footage.frames = 115 + (footage.frames - 115) / 3
    for frame, left in zip(during(6, 10), [0, 50, 100, *[150] * 14, 100, 50, 0], strict=True):
        footage.put(frame, left, side=260, colour=colour)
    footage.run().assert_right(0.95)


def test_a_mostly_covered_scene_is_learnt():
    footage, rng = Footage(20), np.random.default_rng(2)
    for frame in during(0, 20):
        if frame % 4:
            footage.put(
                frame, *rng.integers(0, 12, 2), side=110, colour=rng.uniform((180, 0, 0), (255, 60, 255))
            )
    footage.run().assert_right()


def test_a_lane_that_is_never_quite_empty_is_not_learnt_as_noise():
    footage, rng = Footage(20), np.random.default_rng(3)
    for frame in during(0, 20):
        for left in range(int(rng.integers(18)), WIDTH, 18):
            footage.put(frame, left, top=56, side=8, colour=rng.choice([20, 40, 200, 240]))
        for left in range(int(rng.integers(50)), WIDTH, 50):
            footage.put(frame, left, top=76, side=16, colour=rng.uniform(0, 255, 3))
    found, truth = footage.run().masks[:, 56:64] == FOREGROUND, footage.truth[:, 56:64]
    assert (found & truth).sum() > 0.55 * (found | truth).sum()


@pytest.mark.parametrize(("crowded", "deepest"), [(False, 1), (True, 15)])
def test_frames_far_from_a_keyframe_are_sampled_only_if_the_keyframes_disagree(crowded, deepest, monkeypatch):
    monkeypatch.setattr("bgs.methods.hindsight.sampling.DECODED_PIXELS", 0)
    footage, read = Footage(20), set()
    for frame in range(0, 100, 25) if crowded else [0]:
        footage.put(frame, 40, side=50, colour=(250, 2 * frame, 0))
    whole = ArrayClip(footage.pictures(), FPS)
    clip = SimpleNamespace(
        seconds=whole.seconds,
        keyframes=np.arange(100) % 25 == 0,
        shape=whole.shape,
        space=whole.space,
        reduction=1,
        read=lambda frames: read.update(frames) or whole.read(frames),
    )
    Hindsight().fit(clip, range(100))
    assert deepest <= max(frame % 25 for frame in read) < deepest + 5


@pytest.mark.parametrize("frames", [3, 4, 9])
def test_very_short_clips(frames):
    footage = Footage(frames / FPS)
    footage.walk(0, frames / FPS)
    footage.run().assert_right()


@pytest.mark.parametrize("colour", [(255, 255, 255), (10, 10, 10)])
def test_a_six_pixel_object_is_found(colour):
    footage = Footage(10)
    footage.walk(3, 7, side=6, top=53, colour=colour)
    footage.run().assert_right(0.7)


@pytest.mark.parametrize("colour", [60, 150])
def test_a_plain_grey_object_is_neither_shadow_nor_light(colour):
    footage = Footage(10)
    footage.frames[:] = 120
    footage.walk(3, 7, side=40, colour=colour - 5)
    footage.run().assert_right()


def test_exposure_swings_are_reported_and_motion_during_them_is_found():
    footage = Footage(20)
    footage.walk(6, 12)
    footage.frames *= (1 + 0.45 * np.sin(np.arange(len(footage.frames)) / 6))[:, None, None, None]
    footage.run().assert_right()
    assert any("lighting" in causes for causes in footage.causes)


@pytest.mark.parametrize("edge", ["soft", "hard"])
@pytest.mark.parametrize("until", [9, 30])
def test_a_lamp_is_not_an_object(edge, until):
    footage = Footage(30)
    footage.walk(7.6, 12)
    row, column = np.mgrid[:HEIGHT, :WIDTH]
    distance = np.hypot(row - 55, column - 50) / 36
    beam = np.exp(-(distance**2)) if edge == "soft" else distance < 1
    footage.frames[span(6, until)] *= (1 + 0.6 * beam)[..., None]
    footage.run().assert_no_false_event(0.7, covered=0.8)
    assert set(during(7.6, 12)) <= set(footage.seen())
    assert edge == "hard" or "lighting" in footage.causes[6 * FPS - 1] | footage.causes[6 * FPS]


def test_an_infrared_switch_starts_a_new_background():
    footage = Footage(30)
    infrared = ground()[..., 1:2] * (0.6 + ground(5)[..., 1:2] / 200)
    footage.frames[span(12, 30)] = infrared
    footage.walk(10, 15, colour=10)
    footage.run().assert_right()
    assert "lighting" in footage.causes[12 * FPS - 1] | footage.causes[12 * FPS]


@pytest.mark.parametrize("shift", [7, 50])
def test_a_moved_camera_starts_a_new_background(shift):
    footage, wide = Footage(30), ground(shape=(HEIGHT, 2 * WIDTH))
    for frame in during(0, 30):
        left = round(shift * np.clip((frame - 12 * FPS) / 2, 0, 1))
        footage.frames[frame] = wide[:, left : left + WIDTH]
    footage.walk(3, 7)
    footage.walk(14, 18)
    footage.run().assert_right()


def test_something_large_in_the_way_is_not_a_moved_camera():
    footage = Footage(30)
    footage.stand(10, 18, left=0, top=0, side=150)
    footage.run().assert_right()


def test_shake_is_reported_and_motion_during_it_is_found():
    footage, rng = Footage(20), np.random.default_rng(3)
    wide = ground(shape=(HEIGHT + 20, WIDTH + 20))
    for frame in during(0, 20):
        top, left = rng.integers(5, 16, 2) if frame in during(5, 12) else (10, 10)
        footage.frames[frame] = wide[top : top + HEIGHT, left : left + WIDTH]
    footage.walk(8, 14)
    footage.run().assert_right()
    assert "shake" in footage.causes[6 * FPS]
    assert not footage.causes[2 * FPS]


@pytest.mark.parametrize("baseline", [16, 112])
def test_a_clock_is_not_an_object(baseline):
    footage = Footage(40)
    for frame, picture in enumerate(footage.pictures()):
        minutes, seconds = divmod(9 * 60 + 35 + frame // FPS, 60)
        cv2.putText(picture, f"12:{minutes:02}:{seconds:02}", (6, baseline), 0, 0.45, (255, 255, 255), 1)
        footage.frames[frame] = picture
    footage.walk(8, 14)
    footage.run().assert_right()
    assert all("clock" in causes for causes in footage.causes)


def test_swaying_leaves_are_background():
    footage, rng = Footage(20), np.random.default_rng(4)
    leaves = (ground(6, (60, 2 * WIDTH)) - 110) * 2 + 110
    for frame in during(0, 20):
        top, left = rng.integers(0, 7, 2)
        footage.frames[frame, :40, :70] = leaves[top : top + 40, left : left + 70]
    footage.walk(8, 14)
    footage.run().assert_no_false_event(0.8)
    assert "restless" in footage.causes[0]


def test_snow_is_set_aside_with_its_cause():
    footage, rng = Footage(20), np.random.default_rng(0)
    footage.frames *= 0.4
    footage.walk(8, 12)
    flakes = rng.uniform(0, [WIDTH, 3 * HEIGHT], (90, 2))
    for number, frame in enumerate(footage.frames):
        for x, y in ((flakes + np.array([3, 20]) * number) % [WIDTH, 3 * HEIGHT]).astype(int).tolist():
            cv2.circle(frame, (x, y), 1, (230, 230, 230), cv2.FILLED)
    footage.run().assert_no_false_event(0.6)
    assert np.mean(["rain or snow" in causes for causes in footage.causes]) > 0.2


def test_a_screen_is_found_and_a_swaying_object_is_none():
    footage, rng = Footage(30), np.random.default_rng(0)
    for frame in range(len(footage.frames)):
        if frame % 6 == 0:
            shown = cv2.resize(rng.uniform(20, 240, (3, 4, 3)), (40, 28))
        footage.frames[frame, 10:38, 100:140] = shown
        footage.put(frame, 40 + round(9 * np.sin(frame / 2.3)), top=70)
    footage.run()
    (screen,) = [note.box for _, note in footage.outputs[0].suppressed if note.cause == "screen"]
    assert screen == pytest.approx((100, 10, 40, 28), abs=12)
    assert {event["box"][1] > 60 for event in events(footage.outputs, footage.clip)} == {True}


def test_a_shadow_is_labelled_as_one():
    footage = Footage(12)
    footage.walk(2, 10, top=30)
    shadow = np.roll(footage.truth, 24, axis=1)
    footage.frames[shadow] *= 0.55
    footage.run().assert_right(0.8)
    assert (footage.masks[shadow] == SHADOW).mean() > 0.75
    assert SHADOW not in footage.run(shadows=False).masks


@pytest.mark.parametrize("arrival", [13, 18, 21.4])
def test_a_stopped_object_is_held_and_then_leaves_no_ghost(arrival):
    footage = Footage(70)
    footage.stand(arrival, 55, side=28)
    seen = [frame for frame in footage.run(hold_s=10).seen() if not 54.5 <= frame / FPS < 55]  # as it goes
    assert seen == list(range(round(arrival * FPS), seen[-1] + 1))
    assert seen[-1] / FPS == pytest.approx(arrival + 10, abs=1.5)


@pytest.mark.parametrize("colour", [RED, (250, 250, 250), (15, 15, 15), (60, 67, 57), (150, 170, 140)])
@pytest.mark.parametrize("leaves", [27, 48])
def test_nothing_is_left_where_an_object_stood_from_the_start(colour, leaves):
    footage = Footage(60)
    footage.stand(0, leaves, colour=colour)
    assert max(footage.run(hold_s=20).seen(), default=0) < leaves * FPS


@pytest.mark.parametrize("stay", [25, 90])
def test_someone_who_keeps_moving_a_little_is_never_lost_for_long(stay):
    footage = Footage(stay + 20)
    for frame in during(10, 10 + stay):
        footage.put(frame, 60 + round(3 * np.sin(frame / 2.3)), top=50 + round(2 * np.sin(frame / 3.1)))
    seen = footage.run(hold_s=10).seen()
    assert (seen[0], seen[-1]) == (10 * FPS, (10 + stay) * FPS - 1)
    assert np.diff(seen).max() < 2 * FPS  # tracks wait for that long


@pytest.mark.parametrize("rest_s", [0, 25])
def test_someone_who_stays_for_a_quarter_of_an_hour_is_one_event(rest_s):
    footage = Footage(1000, (64, 96))
    for frame in during(40, 940):
        second = frame / FPS
        sway = 3 * np.sin(frame / 2.3) * (second % (rest_s + 4) < 4)
        left = np.interp(second, [40, 43, 937, 940], [0, 36, 36, 72])
        footage.put(frame, int(max(0, left + sway)), top=20)
    (event,) = events(footage.run().outputs, footage.clip)
    assert (event["start"] / 1e6, event["end"] / 1e6) == pytest.approx((40, 940), abs=1)


def test_an_object_is_found_in_front_of_swaying_leaves():
    footage, rng = Footage(20), np.random.default_rng(4)
    leaves = (ground(6, (HEIGHT + 20, 2 * WIDTH)) - 110) * 2 + 110
    for frame in during(0, 20):
        top, left = rng.integers(0, 7, 2)
        footage.frames[frame, 40:90] = leaves[top : top + 50, left : left + WIDTH]
    footage.walk(8, 14, colour=(70, 70, 90))
    footage.run().assert_no_false_event(0.6)


def test_an_object_is_found_behind_a_clock():
    footage = Footage(40, (240, 320))
    footage.walk(8, 14, top=8, side=12)
    for frame, picture in enumerate(footage.pictures()):
        minutes, seconds = divmod(9 * 60 + 35 + frame // FPS, 60)
        cv2.putText(
            picture, f"2026-06-01 Gate 12:{minutes:02}:{seconds:02}", (2, 20), 0, 0.55, (255, 255, 255), 1
        )
        footage.frames[frame] = picture
    seen = footage.run().seen()
    assert all("clock" in causes for causes in footage.causes)
    assert set(seen) <= set(during(8, 14))
    assert len(seen) > 0.7 * len(during(8, 14))


@dataclass(frozen=True)
class Archive(ArrayClip):
    """Frames at any times."""

    seconds: np.ndarray = field(default=None)

    def part(self, frames):
        return Archive(self.frames[frames], self.fps, self.seconds[frames] - self.seconds[frames.start])


def masks_at(footage, seconds):
    outputs = label_frames(Hindsight(), Archive(footage.pictures(), FPS, seconds), Save())
    footage.masks = np.concatenate([output.mask for output in outputs])
    return footage


def test_someone_who_is_still_for_all_of_a_short_clip_is_found_by_the_other_clips():
    footage = Footage(25)
    footage.walk(0, 5)
    footage.stand(10, 15)
    footage.walk(20, 25)
    masks_at(footage, (1800 * np.arange(5)[:, None] + np.arange(25) / FPS).ravel()).assert_right()


def test_what_came_between_two_clips_and_stays_is_not_an_object():
    footage = Footage(40)
    footage.stand(20, 40)
    assert not masks_at(footage, (1800 * np.arange(8)[:, None] + np.arange(25) / FPS).ravel()).seen()


def test_time_lapse_learns_from_hours_of_frames():
    footage = Footage(4)
    for frame in (0, 7, 8, 15):
        footage.put(frame, 40 * (frame % 4))
    masks_at(footage, 600.0 * np.arange(20)).assert_right()


def test_masks_do_not_depend_on_where_a_part_starts_or_stops():
    footage = Footage(8)
    footage.walk(1, 7, colour=(90, 100, 85))
    method, clip = Hindsight(), ArrayClip(footage.pictures(), 25)
    model = method.fit(clip, range(40))
    whole, *parts = (
        [output.mask for output in method.label(model, clip, frames, Save())]
        for frames in (range(40), range(11), range(11, 12), range(12, 40))
    )
    assert np.any(whole)
    assert np.array_equal(whole, [mask for part in parts for mask in part])


def test_window_joins_do_not_show():
    footage = Footage(30)
    footage.walk(8, 12)
    footage.stand(16, 24)
    footage.run(hold_s=10).assert_right()


@dataclass(frozen=True)
class Video(ArrayClip):
    """Limited-range planes with a row stride, a keyframe every two seconds, and some damaged frames."""

    damaged: range = range(0)
    space = "yuv420"

    @property
    def keyframes(self):
        return np.arange(len(self.frames)) % (2 * FPS) == 0

    def read(self, frames):
        for frame in frames:
            luma = np.pad(self.frames[frame], ((0, 0), (0, 32)))[:, :-32]
            chroma = np.full([(side + 1) // 2 for side in luma.shape], 120, np.uint8)
            yield None if frame in self.damaged else Picture((luma, chroma, chroma), "yuv420")


def label(clip, save=Save()):  # noqa: B008
    method, frames = Hindsight(), range(len(clip.frames))
    return [output.at_full_size() for output in method.label(method.fit(clip, frames), clip, frames, save)]


@pytest.mark.parametrize("shape", [(1080, 1920), (721, 1003)])
def test_a_six_pixel_object_is_found_in_a_large_picture(shape):
    frames = np.full((8, *shape), 110, np.uint8)
    for frame in range(4, 8):
        frames[frame, -60 - frame :, -9 * frame :][:6, :6] = 235
    outputs = label(Video(frames, FPS), Save(True, True))
    found, square = np.concatenate([output.mask for output in outputs]) == FOREGROUND, frames == 235
    assert found[square].mean() >= 0.5
    assert found.sum() <= 2 * square.sum()
    assert not found[:4].any()
    assert (outputs[5].score.shape, outputs[5].background.shape) == ((1, *shape), (1, 3, *shape))


@pytest.mark.parametrize("damaged", [range(8, 14), range(30)])
def test_damaged_frames_are_not_analysed(damaged):
    footage = Footage(6)
    footage.walk(3, 5, colour=230)
    for frame, output in enumerate(label(Video(footage.pictures()[..., 1], FPS, damaged))):
        expected = NOT_ANALYSED if frame in damaged else footage.truth[frame].any()
        assert output.mask.max() == expected
        assert output.mask.min() == NOT_ANALYSED * (frame in damaged)


def test_a_background_is_learnt_from_the_few_frames_that_can_be_read():
    footage, good = Footage(120), range(301, 319)
    footage.walk(60.2, 63.8, colour=230)
    outputs = label(Video(footage.pictures()[..., 1], FPS, set(range(600)) - set(good)))
    footage.masks = np.concatenate([output.mask for output in outputs])
    footage.assert_right()


def test_passing_clouds_do_not_hide_a_dull_object():
    footage = Footage(20)
    footage.walk(6, 12, colour=(45, 52, 42))
    time, row, column = np.ogrid[: len(footage.frames), :HEIGHT, :WIDTH]
    footage.frames *= (0.8 + 0.2 * np.sin(column / 40 + time / 8) * np.cos(row / 50 + time / 13))[..., None]
    footage.run().assert_right(0.7)


def test_a_part_may_stop_at_any_frame_near_the_end():
    frames = np.repeat(np.uint8(ground())[None], 60, axis=0)
    for number in range(40, 60):
        frames[number, 20:40, 3 * (number - 40) : 3 * (number - 40) + 16] = 255
    method, clip = Hindsight(), ArrayClip(frames, 25)
    model = method.fit(clip, range(60))
    whole = np.concatenate([output.mask for output in method.label(model, clip, range(60), Save())])
    assert (whole[45:] == FOREGROUND).any(axis=(1, 2)).all()
    for stop in range(46, 60):
        part = [output.mask for output in method.label(model, clip, range(40, stop), Save())]
        np.testing.assert_array_equal(np.concatenate(part), whole[40:stop])
