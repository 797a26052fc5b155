import json

import numpy as np
import pytest

from bgs.analysis import footprints
from bgs.analysis.activity import heat_map
from bgs.analysis.events import EventQuery, event_boxes
from bgs.analysis.objects import BlobExtractor
from bgs.analysis.schemas import column_bytes
from bgs.analysis.tables import day_tables, overview, segment_tables
from bgs.time import SECOND
from tests.analysis.scenes import SHAPE, day, draw, film, search, segment, segments, stored


def busy(seed):
    random = np.random.default_rng(seed)
    movers = random.uniform([0, 0, -60, -60, 5, 5], [320, 240, 60, 60, 60, 60], (6, 6))
    masks = film(lambda t: [(x + vx * t, y + vy * t, w, h) for x, y, vx, vy, w, h in movers], 4)
    return [mask ^ (random.random(SHAPE) < 0.02) for mask in masks]


@pytest.mark.parametrize("seed", range(3))
def test_tables_do_not_depend_on_the_cut_into_parts(seed):
    masks = busy(seed)
    masks[7:14] = [None] * 7
    whole = segment(masks)
    assert set(whole) == {"boxes", "tracks", "paths", "activity"}
    for part in (1, 7):
        assert segment(masks, part=part) == whole


@pytest.mark.parametrize("length", [1, 13, 100])
def test_a_footprint_is_the_union_of_the_foreground(length):
    masks = film(lambda t: [(50 * t, 40 * t, 20, 30), (50 * t + 20, 40 * t, 15, 5)], 4)
    _, starts, stops = footprints.decode(
        *column_bytes(day(segments(masks, length=length))["events"], "footprint")
    )
    assert (footprints.paint(starts, stops, SHAPE) == np.any(masks, axis=0)).all()


def test_boxes_are_in_source_pixels_and_find_their_events():
    masks = film(lambda t: [(10 + 10 * t, 10, 20, 20)] + [(200, 150, 30, 40)] * (t >= 1), 3)
    stored_segments = segments(masks, length=8, start=1_800_000_000 * SECOND, source_shape=(720, 640))
    events = search([day(stored_segments)], EventQuery())
    boxes = [tables["boxes"] for tables in stored_segments]
    rows = event_boxes(events, [*boxes, None]).to_pylist()
    assert [row["box"] for row in rows if row["event"] == 0] == [[20 + 2 * i, 30, 40, 60] for i in range(30)]
    assert [row["box"] for row in rows if row["event"] == 1] == [[400, 450, 60, 120]] * 20
    assert [row["time"] for row in rows] == sorted(row["time"] for row in rows)
    assert event_boxes(events.slice(1), boxes)["event"].to_pylist() == [0] * 20


def test_activity_tells_quiet_seconds_from_unread_ones():
    masks = [draw()] * 10 + [None] * 10 + [draw((0, 0, 160, 120))] * 5 + [draw()] * 5
    assert day(segments(masks, length=23))["activity"].to_pylist() == [
        {"time": 0, "frames": 10, "foreground": 0, "objects": 0},
        {"time": 2 * SECOND, "frames": 10, "foreground": pytest.approx(0.125), "objects": 1},
    ]


@pytest.mark.parametrize("shape", [(10, 16), (90, 160), (360, 640)])
def test_heat_is_seconds_covered_at_any_picture_size(shape):
    masks = film(lambda t: [(0, 0, shape[1] / 2, shape[0] / 2)] * (t < 2), 3, shape=shape)
    tables = day(segments(masks, length=7))
    expected = 4 * draw((0, 0, 80, 45), shape=(90, 160))
    assert heat_map([tables["heat"], None, tables["heat"]]) == pytest.approx(expected)


def test_suppressed_changes_become_intervals_by_cause():
    def causes(second):
        return [("clock", (second, 4, 10, 2))] * (second < 6) + [("light", None)] * (second in (3, 4, 9))

    day_segments = []
    for first in (0, 4, 8):
        extractor = BlobExtractor((20, 40))
        for second in range(first, first + 4):
            extractor.add(np.zeros((20, 40), np.uint8), second * SECOND, causes(second))
        parts, stop = [extractor.detections()], (first + 4) * SECOND
        day_segments.append(stored(segment_tables(parts, stop=stop, shape=(20, 40), source_shape=(40, 80))))
    assert [tuple(row.values()) for row in day(day_segments)["suppressed"].to_pylist()] == [
        (0, 6 * SECOND, "clock", [0, 8, 30, 4]),
        (3 * SECOND, 5 * SECOND, "light", [0, 0, 80, 40]),
        (9 * SECOND, 10 * SECOND, "light", [0, 0, 80, 40]),
    ]


def test_overview_has_no_level_where_nothing_was_analysed():
    quiet, full = [draw()] * 10, [draw((0, 0, 320, 240))] * 10
    tables = day([segment(quiet, start=600 * SECOND), segment(full, start=1800 * SECOND)])
    summary = json.loads(json.dumps(overview(tables)))
    assert summary == {"events": 1, "start": 600 * SECOND, "step": 600 * SECOND, "activity": [0, None, 99]}


def test_a_segment_without_a_good_frame_has_empty_tables():
    tables = segment_tables([BlobExtractor(SHAPE).detections()], stop=SECOND, shape=SHAPE, source_shape=SHAPE)
    assert stored(tables) == stored(day_tables([{}, tables])) == {}
    assert overview({})["activity"] == []
