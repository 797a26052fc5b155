import numpy as np
import pytest

from benchmarks.generated_index import DAY, generated_day
from bgs.analysis import footprints
from bgs.analysis.events import EventQuery, event_boxes
from bgs.analysis.geometry import parse_region, region_mask
from bgs.analysis.objects import BlobExtractor
from bgs.analysis.schemas import column_bytes
from bgs.analysis.tables import segment_tables
from bgs.errors import UsageError
from bgs.time import SECOND
from tests.analysis.scenes import SHAPE, day, draw, events, film, search, segment, segments, stored

CUTS = [1, 7, 1000]  # frames in a segment


def spans(found):
    return [(event["start"] / SECOND, event["end"] / SECOND) for event in found]


def crossing(size):
    return lambda t: [((t - 1) * 70, 60, size, size)] * (1 <= t < 5)


@pytest.mark.parametrize("length", CUTS)
@pytest.mark.parametrize("fps", [1, 5, 10])
@pytest.mark.parametrize("size", [6, 40])
def test_a_crossing_object_is_one_unpadded_event(size, fps, length):
    (event,) = events(film(crossing(size), 6, fps), fps, length)
    assert spans([event]) == [(1, 5)]
    assert event["box"] == [0, 60, min(320, 280 - 70 // fps + size), size]
    assert event["peak_area"] == pytest.approx(size * size / (320 * 240))


def test_a_speck_in_1080p_counts_if_it_travels():
    masks = film(lambda t: [(100 + 150 * t, 500, 6, 6), (1500, 200, 6, 6)], 1, shape=(1080, 1920))
    assert [event["box"] for event in events(masks)] == [[100, 500, 141, 6]]
    assert len(events(masks, min_area=0)) == 2


@pytest.mark.parametrize("fps", [5, 10, 25])
def test_flicker_is_no_event(fps):
    masks = [draw((50, 50, 30, 30)) if frame % 12 in (3, 4) else draw() for frame in range(60)]
    assert events(masks, fps) == events(masks, fps, 4) == []


@pytest.mark.parametrize(("fps", "density"), [(1, 0.05), (10, 0.1), (25, 0.2)])
def test_speckle_is_no_event(fps, density):
    masks = (np.random.default_rng(fps).random((60, *SHAPE)) < density).astype(np.uint8)
    assert events(list(masks), fps) == []


def test_one_frame_counts_if_it_is_long_but_not_if_damage_follows():
    masks = [draw(), draw((50, 50, 6, 6)), draw()]
    assert spans(events(masks, 1)) == spans(events(masks, 1, 1)) == [(1, 2)]
    assert events([draw()] * 3 + [draw((50, 50, 30, 30))] + [None] * 20 + [draw()] * 3) == []


def test_a_dash_through_the_picture_counts_though_it_is_brief():
    assert spans(events(film(lambda t: [(t * 1000 - 100, 80, 100, 60)], 1, 25), 25)) == [(0.04, 0.44)]


@pytest.mark.parametrize("burst", [0, 1000])
def test_frames_stamped_in_bursts_make_one_event(burst):
    extractor = BlobExtractor(SHAPE)
    for frame, mask in enumerate(film(lambda t: [(70 * t, 60, 40, 40)], 3, 25)):
        extractor.add(mask, frame // 5 * 200_000 + frame % 5 * burst)
    tables = segment_tables([extractor.detections()], stop=3 * SECOND, shape=SHAPE, source_shape=SHAPE)
    assert spans(search([day([tables])], EventQuery()).to_pylist()) == [(0, 3)]


def visitor(t):
    x = 20 + 40 * min(t, 3) + 40 * max(t - 9, 0)
    if 6 <= t < 7.5:
        return []
    if 2 <= t < 5 or 8 <= t < 10:
        return [(x + 10, 40, 20, 20), (x, 66, 40, 50), (x, 124, 15, 60), (x + 25, 124, 15, 60)]
    return [(x, 40, 40, 144)]


@pytest.mark.parametrize("length", [*CUTS, 23, 45, 65])
def test_a_person_who_fragments_stands_and_is_lost_is_one_event(length):
    assert spans(events(film(visitor, 12), length=length)) == [(0, 12)]


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("length", [*CUTS, 30])
def test_a_leg_that_breaks_off_in_the_doorway_is_the_same_person(length, backwards):
    def leaving(t):
        t = 5.9 - t if backwards else t
        if t < 2.95:
            return [(200, 20, 60, 200)]
        return [(200, 20, 60, 50), (200, 170, 40, 50)] * (t < 3.75)

    day_segments = segments(film(leaving, 6), length=length)
    found = search([day(day_segments)], EventQuery())
    assert spans(found.to_pylist()) == [(2.2, 6) if backwards else (0, 3.8)]
    boxes = event_boxes(found, [tables.get("boxes") for tables in day_segments])
    assert boxes["box"].to_pylist() == [[200, 20, 60, 200]] * 38


@pytest.mark.parametrize("fps", [5, 10, 25])
def test_an_object_that_passes_behind_a_pillar_is_one_event(fps):
    masks = film(crossing(40), 6, fps)
    for mask in masks:
        mask[:, 150:196] = 0
    assert spans(events(masks, fps)) == [(1, 5)]


def test_a_return_after_a_while_is_another_event():
    assert spans(events(film(lambda t: [(9, 9, 40, 40)] * (not 3 <= t < 6), 8))) == [(0, 3), (6, 8)]


def road(t):
    """A vehicle every 2 s, in alternate lanes, from a horizon where they all touch."""
    for vehicle in range(8):
        age = t - 2 * vehicle
        if 0 <= age < 6:
            size = 10 * 1.45**age
            yield 160 + (-1) ** vehicle * (size - 10) - size / 2, 2 * size - 10, size, size


@pytest.mark.parametrize(("fps", "scale", "length"), [(25, 1, 1000), (25, 1, 80), (5, 2, 1000), (5, 2, 16)])
def test_a_busy_road_yields_vehicles(fps, scale, length):
    found = events([mask[::scale, ::scale] for mask in film(road, 21, fps)], fps, length)
    assert [end for _, end in spans(found)] == pytest.approx([6 + 2 * vehicle for vehicle in range(8)])


def test_fast_vehicles_that_touch_as_they_enter_are_two():
    def pair(t):
        return [(130 + side * (20 + 60 * t) - 10 * side, 300 * t - 30, 30, 30) for side in (-1, 1)]

    assert len(events(film(pair, 1, 25), 25)) == 2


def test_objects_that_pass_each_other_stay_two():
    found = events(film(lambda t: [(50 * t, 60, 30, 60), (290 - 50 * t, 100, 30, 60)], 5.5))
    assert spans(found) == [(0, 5.5)] * 2


@pytest.mark.parametrize("length", CUTS)
def test_midnight_changes_nothing(length):
    masks = film(lambda t: [*visitor(t), (280, 200 - 10 * t, 10, 10)], 12)
    day_segments = segments(masks, length=length)
    days = [day([tables]) for tables in day_segments]
    for query in (
        EventQuery(),
        EventQuery(stop=1, min_duration=11, region=parse_region("240,0 260,0 260,60")),
    ):
        assert search(days, query) == search([day(day_segments)], query)


@pytest.mark.parametrize("same_day", [True, False])
def test_an_event_crosses_a_change_of_picture_size(same_day):
    masks = film(crossing(40), 6)
    before = segment(masks[:30])
    after = segment([np.kron(mask, np.ones((2, 2), np.uint8)) for mask in masks[30:]], start=3 * SECOND)
    days = [day([before, after])] if same_day else [day([before]), day([after])]
    (event,) = search(days, EventQuery(region=parse_region("290,70 300,70 300,80"))).to_pylist()
    assert (spans([event]), event["box"], event["source_size"]) == ([(1, 5)], [0, 60, 313, 40], [320, 240])


def test_a_region_must_meet_the_foreground_and_not_only_the_box():
    days = [day([segment(film(lambda t: [(50 * t, 50 * t, 20, 20)], 4), source_shape=(480, 640))])]
    for region, count in [("300,0 400,0 400,100", 0), ("0,0 2,0 2,2 0,2", 1), ("700,0 800,0 800,99", 0)]:
        assert len(search(days, EventQuery(region=parse_region(region)))) == count


@pytest.mark.parametrize(
    ("query", "starts"),
    [
        ({}, [1, 2]),
        ({"start": 3 * SECOND}, [2]),
        ({"start": 3 * SECOND - 1}, [1, 2]),
        ({"stop": 2 * SECOND}, [1]),
        ({"min_area": 0.01}, [1]),
        ({"min_duration": 4}, [2]),
        ({"min_duration": 1e30}, []),
        ({"min_duration": 0}, [1, 2, 5]),
    ],
)
def test_filters(query, starts):
    things = [((0, 0, 32, 24), 1, 3), ((200, 200, 10, 10), 2, 6), ((200, 0, 20, 20), 5, 5.05)]
    masks = film(lambda t: [box for box, start, end in things if start <= t < end], 7)
    assert [start for start, _ in spans(events(masks, **query))] == starts


@pytest.mark.parametrize(
    "query",
    [
        {"min_area": 5},
        {"min_area": np.nan},
        {"min_duration": -1},
        {"start": 2, "stop": 1},
        {"region": [1, 2, 3]},
    ],
)
def test_senseless_queries_are_refused(query):
    with pytest.raises(UsageError):
        EventQuery(**query)


def test_a_region_query_over_days_agrees_with_painting_every_footprint():
    days = [stored(generated_day(number * DAY, events=40, shape=SHAPE)) for number in range(3)]
    polygon = parse_region("0,200 110,170 60,240")
    region = region_mask([polygon], SHAPE, SHAPE)
    expected = []
    for tables in days:
        owners, starts, stops = footprints.decode(*column_bytes(tables["events"], "footprint"))
        for row, start in enumerate(tables["events"]["start"].to_pylist()):
            if footprints.paint(starts[owners == row], stops[owners == row], SHAPE)[region].any():
                expected.append(start)
    assert 0 < len(expected) < 120
    assert search([{}, *days], EventQuery(region=polygon))["start"].to_pylist() == expected
