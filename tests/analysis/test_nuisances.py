"""Tracks that are set aside for how they behave, and the objects that must not be."""

import numpy as np
import pytest

from bgs.analysis.activity import suppressed_intervals
from bgs.analysis.events import EventQuery
from bgs.analysis.gaits import gaits
from bgs.analysis.objects import BlobExtractor
from bgs.analysis.schemas import TRACKS, concatenate
from bgs.analysis.tables import segment_tables
from bgs.analysis.tracks import join
from bgs.numerics.poses import Course
from bgs.time import SECOND
from tests.analysis.scenes import SHAPE, day, draw, film, search, segments

LAMP = (250, 30, 8, 8)


def walker(second, start=20):
    return [(60 * (second - start), 150, 20, 50)] if start <= second < start + 4 else []


def judged(boxes_at, seconds=30, fps=10, length=10**6):
    """The starts of the events, and the causes and spans of what was set aside."""
    tables = day(segments(film(boxes_at, seconds, fps), fps, length))
    spells = tables["suppressed"].to_pylist() if "suppressed" in tables else []
    starts = [row["start"] / SECOND for row in search([tables], EventQuery()).to_pylist()]
    return starts, [(row["cause"], row["start"] / SECOND, row["end"] / SECOND) for row in spells]


@pytest.mark.parametrize(("period", "lit", "last"), [(4, 1, 29), (0.8, 0.4, 30), (10, 6, 26)])
@pytest.mark.parametrize("length", [10**6, 70])
def test_a_blinking_lamp_is_one_spell_and_no_event(period, lit, last, length):
    starts, spells = judged(lambda t: [LAMP] * ((t + 1e-6) % period < lit) + walker(t), 32, length=length)
    assert starts == [20]
    assert [(cause, start) for cause, start, _ in spells] == [("blinking", 0)]
    assert spells[0][2] >= last


def test_each_lamp_has_its_own_spell():
    assert len(judged(lambda t: [LAMP, (20, 30, 8, 8)] * (t % 4 < 1))[1]) == 2


def test_what_appears_only_twice_in_one_place_stays_an_event():
    assert judged(lambda t: [LAMP] * (5 <= t < 7 or 20 <= t < 22)) == ([5, 20], [])


def test_people_who_pass_a_gap_are_not_blinking():
    def in_gap(t):
        left = 80 + 40 * (t % 15 - 2)
        seen = max(100, left), min(130, left + 20)
        return [(seen[0], 100, seen[1] - seen[0], 50)] if seen[1] - seen[0] > 3 else []

    starts, spells = judged(in_gap, 60)
    assert (len(starts), spells) == (4, [])


def test_at_a_low_rate_cars_that_wait_in_one_place_are_not_blinking():
    starts, spells = judged(lambda t: [(100, 100, 40, 20)] * (t % 40 >= 30), 200, fps=1)
    assert (len(starts), spells) == (5, [])


def test_someone_who_is_still_in_each_of_several_short_clips_is_not_blinking():
    masks = film(lambda t: [(100, 100, 20, 50)], 4)
    tables = day([segments(masks, start=60 * SECOND * clip)[0] for clip in range(4)])
    assert len(search([tables], EventQuery())) == 4


@pytest.mark.parametrize(
    ("boxes", "cause"),
    [
        ([(0, 0, 320, 240)], "flash"),
        ([(0, 160, 320, 80)], "picture fault"),
        ([(0, 160, 130, 80), (170, 160, 150, 80)], "picture fault"),
    ],
)
def test_what_suddenly_fills_the_width_is_set_aside(boxes, cause):
    assert judged(lambda t: boxes * (8 <= t < 9) + walker(t)) == ([20], [(cause, 8, 9)])


def test_a_lorry_that_fills_the_picture_is_an_event():
    starts, spells = judged(lambda t: [(640 * (t - 8) - 700, 0, 700, 240)] * (8 <= t < 9.6))
    assert (len(starts), spells) == (1, [])


def test_someone_who_is_suddenly_at_the_lens_is_an_event():
    assert judged(lambda t: [(0, 0, 320, 240)] * (8 <= t < 10), fps=2) == ([8], [])
    assert judged(lambda t: [(0, 0, min(320, 400 * (10.05 - t)), 240)] * (8 <= t < 10)) == ([8], [])


def stay(t, fidgets=(140, 170, 230, 250)):
    """Someone walks in, shows only by a hand while the ground is forgotten, and walks out."""
    if t < 125 or 260 <= t < 305:
        return [(np.interp(t, [0, 5, 300, 305], [0, 150, 150, 310]), 100, 30, 80)]
    return [
        (152 + n * 4, 120 + n * 9, 12 + 4 * (t - at), 14) for n, at in enumerate(fidgets) if 0 <= t - at < 1.5
    ]


def test_a_long_stay_is_one_event():
    assert judged(stay, 310, fps=4, length=480) == ([0], [])


def test_traffic_through_the_place_of_a_large_brief_blob_is_no_stay():
    def road(t):
        cars = [(60 + 40 * (t - at), 80, 20, 14) for at in (6, 12, 18, 24) if 0 <= t - at < 4]
        return [(50, 60, 180 + 4 * t, 60)] if 1 <= t < 3 else cars

    assert judged(road, 30, fps=4)[0] == [1, 6, 12, 18, 24]


def test_cars_that_clip_a_corner_in_two_frames_are_an_event_each():
    def corner(t):
        frame = round(5 * t) % 20
        return {5: [(0, 120, 60, 110)], 6: [(0, 200, 90, 40)]}.get(frame, [])

    assert judged(corner, 16, fps=5)[0] == [1, 5, 9, 13]


def test_a_passer_by_is_no_part_of_a_stay():
    assert judged(lambda t: stay(t) + walker(t, 190), 310, fps=4)[0] == [0, 190]


def test_what_was_motionless_for_longer_is_two_events():
    assert judged(lambda t: stay(t, ()), 310, fps=4)[0] == [0, 260]


def test_weather_is_one_stretch_across_lulls_and_light_is_not():
    start = np.array([0, 100, 200, 0, 100]) * SECOND
    causes = np.array(["rain or snow"] * 3 + ["lighting"] * 2)
    spells = suppressed_intervals(start, start + SECOND, causes, np.tile([0, 0, 9, 9], (5, 1))).to_pylist()
    assert sorted((row["cause"], row["end"] // SECOND) for row in spells) == [
        ("lighting", 1),
        ("lighting", 101),
        ("rain or snow", 201),
    ]


def test_two_who_stand_side_by_side_are_two_events():
    def pair(t):
        return [(100, 100, 30, 80), (np.interp(t, [2, 6], [300, 134]), 100, 30, 80)][: 1 + (t >= 2)]

    assert judged(pair, 120, fps=4)[0] == [0, 2]


def noted(boxes_at, faint_at=lambda t: False, cause=None, seconds=10, origin=None):
    """The starts of the events and the causes of the spells, from white shapes with colours.

    Some frames' boxes are faint. If the camera moves, `origin` gives its picture's place in the scene.
    """
    extractor, white = BlobExtractor(SHAPE), np.full((3, *SHAPE), [[[200]], [[128]], [[128]]], np.uint8)
    times = np.arange(10 * seconds) * SECOND // 10
    course = origin and Course.fixed(times)
    for frame, time in enumerate(times.tolist()):
        left = origin(frame / 10) if origin else 0
        boxes = [tuple(map(round, (x - left, *rest))) for x, *rest in boxes_at(frame / 10)]
        notes = [("faint", box) for box in boxes] * faint_at(frame / 10) + [(cause, None)] * bool(cause)
        extractor.add(draw(*boxes), time, notes, white)
        if course:
            course.matrices[frame, 0, 2] = left
    stop = seconds * SECOND
    tables = day(
        [segment_tables([extractor.detections()], stop=stop, shape=SHAPE, source_shape=SHAPE, course=course)]
    )
    starts = [row["start"] / SECOND for row in search([tables], EventQuery()).to_pylist()]
    return starts, set(tables["suppressed"]["cause"].to_pylist() if "suppressed" in tables else [])


def leaf(t):
    return [(100 + 4 * np.sin(5 * t), 100, 12 + 4 * np.sin(17 * t), 12)] * (2 <= t < 6)


def test_a_faint_track_is_an_event_if_it_travels():
    starts, causes = noted(leaf, lambda t: True)
    assert (starts, len(causes)) == ([], 1)
    assert noted(lambda t: walker(t, 2), lambda t: True) == ([2], set())


def test_flakes_are_set_aside_and_what_crosses_them_is_not():
    columns = np.random.default_rng(0).uniform(10, 300, 20)

    def snow(t):
        flakes = [(x, 150 * (t - n / 2), 5, 5) for n, x in enumerate(columns) if 0 <= t - n / 2 < 0.9]
        return flakes + [(130 * (t - 1), 160, 10, 6)] * (1 <= t < 3) + walker(t, 5)

    assert noted(snow, cause="rain or snow") == ([1, 5], {"rain or snow"})


def test_what_darts_about_is_an_insect_and_what_flies_straight_is_not():
    def flights(t):
        moth = [(160 + 100 * np.sin(7 * t), 120 + 70 * np.cos(9 * t), 14, 12)] * (1 <= t < 4)
        return moth + [(300 * (t - 7), 50, 14, 12)] * (7 <= t < 8)

    assert noted(flights) == ([7], {"insect"})
    assert len(judged(flights, 10)[1]) == 0  # nothing was fitted to another method's masks


def test_a_camera_that_moves_is_judged_in_the_scene():
    def followed(t):
        return [(100 + 60 * t, 150, 20, 50)] * (2 <= t < 6)

    assert noted(followed, lambda t: True, origin=lambda t: 60 * t) == ([2], set())
    assert noted(leaf, lambda t: True, origin=lambda t: 60 * (t - 5))[0] == []
    assert noted(lambda t: [LAMP] * (t % 6 < 2), seconds=30, origin=lambda t: 5 * t) == ([], {"blinking"})


def test_a_gait_adds_up_over_segments_and_is_zero_where_none_is_stored():
    masks = film(lambda t: [(10 + 50 * t, 100 + 20 * t, 10, 40)] * (not 1 <= t < 1.2), 4)
    parts = segments(masks, length=25)
    track = join(concatenate(TRACKS, [part["tracks"] for part in parts]))
    gait = {name: total.item() for name, total in gaits(track, [part["paths"] for part in parts]).items()}
    steps = 38  # none is known across the border
    expected = {
        "rows": 38,
        "gaps": 1,
        "across": steps * 5 / 20,
        "down": steps * 2 / 20,
        "swerve": 0,
        "fill": 38,
    }
    assert {name: gait[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert not np.any(list(gaits(track, [None, parts[0]["paths"].drop_columns("gait")]).values()))
