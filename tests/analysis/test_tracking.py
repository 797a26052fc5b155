import numpy as np
import pytest

from bgs.analysis import footprints
from bgs.analysis.events import EventQuery, event_boxes
from bgs.analysis.geometry import corners, parse_region
from bgs.analysis.objects import COLOURS, BlobExtractor
from bgs.analysis.schemas import BANDS, column, column_bytes
from bgs.analysis.tables import segment_tables
from bgs.time import SECOND
from tests.analysis.scenes import SHAPE, day, draw, events, film, search, segment, segments, stored


def tracked(day_segments, midnight=False):
    """Each event's boxes."""
    days = [day([tables]) for tables in day_segments] if midnight else [day(day_segments)]
    found = search(days, EventQuery())
    rows = event_boxes(found, [tables.get("boxes") for tables in day_segments])
    return [column(rows, "box")[column(rows, "event") == event] for event in range(len(found))]


def assert_follows(found, boxes_at, seconds, tolerance=6):
    truth = np.array([boxes_at(frame / 10) for frame in range(10 * seconds)]).swapaxes(0, 1)
    assert [len(boxes) for boxes in found] == [10 * seconds] * len(truth)
    for boxes in truth:
        assert min(abs(each - boxes).max() for each in found) <= tolerance


def crossing(t):
    return [(40 + 20 * t, 60, 30, 70), (250 - 22 * t, 80, 34, 80)]


@pytest.mark.parametrize(("length", "midnight"), [(100, False), (45, False), (50, False), (55, True)])
@pytest.mark.parametrize("backwards", [False, True])
def test_objects_that_cross_keep_their_own_boxes_wherever_a_border_falls(length, midnight, backwards):
    def boxes_at(t):
        return crossing(9.9 - t if backwards else t)

    assert_follows(tracked(segments(film(boxes_at, 10), length=length), midnight), boxes_at, 10)


def test_who_comes_in_where_another_has_just_left_is_a_new_event():
    def boxes_at(t):
        return [(200 + 40 * t, 60, 30, 70)] if t < 3.5 else [(320 - 40 * (t - 3.5), 60, 30, 70)]

    assert len(tracked(segments(film(boxes_at, 7), length=33))) == 2


def test_companions_are_two_before_and_after_they_are_seen_apart():
    def boxes_at(t):
        return [(20 + 20 * t, 60, 30, 70), (45 + 20 * t + max(0, 14 - 3 * abs(t - 6)), 62, 30, 70)]

    assert_follows(tracked(segments(film(boxes_at, 12))), boxes_at, 12)


@pytest.mark.parametrize("length", [100, 50])
def test_colours_tell_those_who_turn_back_from_those_who_pass(length):
    def boxes_at(t):
        return [(140 - 20 * abs(t - 5), 60, 30, 70), (150 + 20 * abs(t - 5), 60, 30, 70)]

    def passing(t):
        return boxes_at(t)[:: 1 if t < 5 else -1]

    for scene in (boxes_at, passing):
        day_segments = []
        for first in range(0, 100, length):
            extractor = BlobExtractor(SHAPE)
            for frame in range(first, first + length):
                dark, light = map(draw, scene(frame / 10))
                planes = np.stack([np.maximum(40 * dark, 200 * light), *np.full((2, *SHAPE), 128, np.uint8)])
                extractor.add(dark | light, frame * SECOND // 10, (), planes)
            stop = (first + length) * SECOND // 10
            tables = segment_tables([extractor.detections()], stop=stop, shape=SHAPE, source_shape=SHAPE)
            day_segments.append(stored(tables))
        assert_follows(tracked(day_segments), scene, 10, tolerance=15)


@pytest.mark.parametrize("neighbour", [(44, 0, 40, 30), (44, 26, 36, 28), (84, 10, 12, 10)])
def test_vehicles_that_are_near_all_the_way_do_not_share_a_box(neighbour):
    def boxes_at(t):
        x, y, width, height = neighbour
        return [
            (100, 30 * t, 40 if x < 80 else 80, 32 if x < 80 else 60),
            (100 + x, y + 30 * t, width, height),
        ]

    assert_follows(tracked(segments(film(boxes_at, 5))), boxes_at, 5, tolerance=0.01)


@pytest.mark.parametrize("post", [4, 12])
@pytest.mark.parametrize("size", [(20, 60), (90, 40)])
def test_what_shows_on_both_sides_of_a_post_is_one_object(post, size):
    masks = film(lambda t: [(20 + 25 * t, 60, *size)], 8)
    for mask in masks:
        mask[:, 150 : 150 + post] = 0
    assert [(event["start"], event["end"]) for event in events(masks)] == [(0, 8 * SECOND)]


def test_a_region_is_entered_only_by_the_one_who_covers_it_in_a_merge():
    days = [day([segment(film(crossing, 10))])]
    for region, height in [("145,60 150,60 150,70", 70), ("145,150 150,150 150,158", 80)]:
        (event,) = search(days, EventQuery(region=parse_region(region))).to_pylist()
        assert event["box"][3] == height


@pytest.mark.parametrize("seed", range(12))
def test_in_a_crowd_all_foreground_is_in_a_footprint_and_each_track_has_one_box_a_frame(seed):
    random = np.random.default_rng(seed)
    movers = random.uniform([0, 0, -60, -30, 10, 10], [320, 240, 60, 30, 50, 80], (10, 6))
    fps = (2, 5, 10)[seed % 3]

    def boxes_at(t):
        return [(x + vx * t, y + vy * t, w, h) for x, y, vx, vy, w, h in movers if random.random() < 0.95]

    masks = film(boxes_at, 40 / fps, fps)
    tables = segment(masks, fps)
    owners, starts, stops = footprints.decode(*column_bytes(tables["tracks"], "footprint"))
    covered = np.zeros(SHAPE, bool)
    for track, (left, top, right, bottom) in enumerate(corners(column(tables["tracks"], "box"))):
        painted = footprints.paint(starts[owners == track], stops[owners == track], SHAPE)
        assert 0 < painted.sum() == painted[top:bottom, left:right].sum()
        covered |= painted
    assert not (covered & ~np.any(masks, axis=0)).any()
    assert (np.any(masks, axis=0) & ~covered).sum() < 80  # speckle and flicker at the picture's edge
    rows = np.column_stack([column(tables["boxes"], name) for name in ("time", "piece")])
    assert len(np.unique(rows, axis=0)) == len(rows) == column(tables["tracks"], "frames").sum()


def test_specks_that_last_beside_an_object_are_in_its_footprint_and_no_track():
    masks = film(lambda t: [(40 + 10 * t, 60, 30, 70), (76 + 10 * t, 90, 4, 4)], 8)
    (track,) = segment(masks)["tracks"].to_pylist()
    assert (track["box"], track["first_box"]) == ([40, 60, 119, 70], [40, 60, 30, 70])


@pytest.mark.parametrize("step", [1, 2])
def test_band_colours_are_the_means_of_a_region_s_pixels(step):
    random = np.random.default_rng(step)
    planes = random.integers(0, 256, (3, SHAPE[0] // step, SHAPE[1] // step), np.uint8)
    mask, extractor = draw((11, 20, 30, 30), (41, 31, 9, 12)), BlobExtractor(SHAPE)
    extractor.add(mask, 0, (), planes)
    found = extractor.detections().regions[0, COLOURS:].copy().view(np.uint8).reshape(BANDS, 4)
    pixels = planes.repeat(step, axis=1).repeat(step, axis=2)
    for band, rows in enumerate(np.split(np.arange(20, 50), BANDS)):
        assert (
            found[band, :3].tolist() == pixels[:, rows][:, mask[rows] == 1].mean(axis=1).astype(int).tolist()
        )
