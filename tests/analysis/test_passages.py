import numpy as np
import pyarrow as pa
import pytest

from bgs import UsageError
from bgs.analysis import passages
from bgs.analysis.geometry import corners, feet, parse_line, region_mask, slack
from bgs.analysis.paths import PATHS, event_paths
from bgs.analysis.schemas import TRACKS, column, concatenate
from bgs.time import SECOND
from tests.analysis.tracked import FPS, SIZE, moving, stored_paths, tracked

DOWN = "300,0 300,480"  # seen from its first point, the picture's right is on the left
SQUARE = [(200, 200), (400, 200), (400, 400), (200, 400)]


def walker(*stations):
    """Through (second, x, y) of its feet."""
    return moving(*((second, x - 20, y - 100, 40, 100) for second, x, y in stations))


def shaking(track, seed=0):
    times, boxes = track
    return times, boxes + np.random.default_rng(seed).integers(-6, 7, boxes.shape) * (1, 1, 0, 0)


def crossed(line, *tracks):
    events, paths_of = tracked(*tracks)
    found = passages.crossings(paths_of(events), parse_line(line))
    return [(round(time / SECOND), forward) for time, forward in zip(found.times, found.forward, strict=True)]


def stayed(region, *tracks):
    events, paths_of = tracked(*tracks)
    found = passages.stays(events, *passages.visits(paths_of(events), column(events, "end"), region))
    return np.round(np.column_stack([found.times, found.ends]) / SECOND, 1).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_a_path_keeps_close_to_the_feet_with_few_vertices(seed):
    random = np.random.default_rng(seed)
    times, boxes = track = walker(*((4 * n, *random.integers(100, 400, 2)) for n in range(8)))
    events, paths_of = tracked(track)
    paths = paths_of(events)
    errors = feet(paths.at(np.zeros(len(times), int), times)) - feet(corners(boxes))
    step = abs(np.diff(boxes, axis=0)).max()  # by which the median may blunt a turn
    assert abs(errors).max() <= slack(corners(boxes))[0] / 2 + step
    assert len(paths.times) <= 16


def test_a_rest_between_two_like_boxes_is_one_step():
    aside, place = (90, 100, 20, 20), (100, 100, 20, 20)
    events, paths_of = tracked(moving((0, *aside), (0.1, *place), (30, *place), (30.1, *aside)))
    assert len(paths_of(events).times) == 4


def test_an_events_pieces_make_one_path_in_its_first_size_without_fragments():
    first, fragment = (
        walker((0, 100, 300), (2, 200, 300)),
        moving((1.9, 190, 200, 9, 9), (2.3, 190, 200, 9, 9)),
    )
    halved = stored_paths([first, fragment, moving((2.1, 95, 100, 20, 50), (4, 140, 100, 20, 50))], SIZE // 2)
    stored = concatenate(PATHS, [halved.slice(2), stored_paths([first, fragment])])
    schema = pa.schema(TRACKS.field(name) for name in ("pieces", "source_size"))
    paths = event_paths(pa.table({"pieces": [[0, 1, 2]], "source_size": [SIZE]}, schema), stored)
    assert feet(paths.corners).round().tolist() == [[100, 300], [200, 300], [210, 300], [300, 300]]


def test_forward_is_from_left_to_right_seen_from_the_first_point():
    rightwards = walker((0, 100, 300), (4, 500, 300))
    assert crossed("300,480 300,0", rightwards) == [(2, True)]
    assert crossed(DOWN, rightwards) == [(2, False)]
    assert crossed("0,250 640,250", walker((0, 100, 150), (2, 100, 350))) == [(1, True)]


def test_only_feet_between_the_two_points_count():
    assert crossed("300,0 300,290", walker((0, 100, 300), (4, 500, 300))) == []
    around = walker((0, 100, 250), (4, 500, 250), (5, 500, 400), (9, 100, 400))
    assert crossed("300,0 300,290", around) == [(2, False)]


@pytest.mark.parametrize("seed", range(5))
def test_jitter_on_a_line_counts_once_and_a_return_twice(seed):
    def through(end):
        return shaking(walker((0, 100, 300), (2, 300, 300), (30, 300, 300), (32, end, 300)), seed)

    assert [forward for _, forward in crossed(DOWN, through(500))] == [False]
    assert crossed(DOWN, through(100)) == []
    assert crossed(DOWN, shaking(walker((0, 298, 300), (30, 302, 300)), seed)) == []
    there_and_back = shaking(walker((0, 100, 300), (4, 500, 300), (8, 100, 300)), seed)
    assert crossed(DOWN, there_and_back) == [(2, False), (6, True)]


def test_legs_that_are_lost_for_a_moment_cross_nothing():
    times, boxes = walker((0, 100, 300), (6, 500, 300))
    boxes[20:26, 3] = 50
    assert crossed("0,280 640,280", (times, boxes)) == []


def test_streaks_and_fitful_specks_flutter_unless_they_travel():
    def fitful(track):
        return tuple(values[::2] for values in track)

    tape = moving((0, 240, 300, 20, 4), (2, 270, 299, 70, 5), (4, 330, 300, 20, 4))
    far_boat = moving((0, 250, 300, 20, 4), (4, 330, 300, 20, 4))
    loiterer, far_walker = (moving((0, 250, 300, 8, 20), (4, x, 300, 8, 20)) for x in (270, 400))
    one_step = walker((0, 285, 300), (2, 315, 300))
    for flutters, tracks in (
        (True, [tape, fitful(far_boat), fitful(loiterer)]),
        (False, [far_boat, loiterer, fitful(far_walker), fitful(one_step)]),
    ):
        events, paths_of = tracked(*tracks)
        assert passages.flutters(events, paths_of(events)).tolist() == [flutters] * len(tracks)


def test_feet_that_graze_a_region_do_not_stay_but_those_that_cross_a_narrow_one_do():
    assert stayed(SQUARE, walker((0, 210, 150), (2, 300, 206), (4, 390, 150))) == []
    assert len(stayed(SQUARE, walker((0, 210, 150), (2, 300, 230), (4, 390, 150)))) == 1
    strip = [(298, 0), (302, 0), (302, 480), (298, 480)]
    assert stayed(strip, walker((0, 280, 300), (4, 320, 300))) == [[1.8, 2.2]]


def test_a_stay_lasts_from_entering_to_leaving_or_to_the_end_of_the_event():
    assert stayed(SQUARE, walker((0, 100, 300), (4, 500, 300), (8, 100, 300))) == [[1, 3], [5, 7]]
    assert stayed(SQUARE, walker((0, 300, 300), (2, 500, 300)), walker((1, 100, 300), (3, 300, 300))) == [
        [0, 1],
        [2, 3.1],
    ]
    assert stayed(SQUARE, walker((0, 100, 450), (4, 500, 450))) == []
    assert (
        len(stayed(SQUARE, shaking(walker((0, 100, 300), (1, 200, 300), (30, 200, 300), (31, 300, 300)))))
        == 1
    )


def test_feet_on_the_pictures_edge_are_in_a_region_that_reaches_it():
    floor = [(200, 400), (400, 400), (400, 480), (200, 480)]
    assert stayed(floor, walker((0, 100, 480), (4, 500, 480))) == [[1, 3]]


def test_a_stay_goes_on_while_the_object_is_background():
    arrives = walker((0, 100, 300), (2, 300, 300), (120, 300, 300))
    bird, leaves = (
        moving((500, 300, 290, 8, 8), (501, 500, 290, 8, 8)),
        walker((900, 300, 300), (902, 500, 300)),
    )
    assert stayed(SQUARE, arrives, bird, leaves) == [[1, 901], [500, 500.5]]


@pytest.mark.parametrize("seed", range(10))
def test_time_in_any_polygon_agrees_with_looking_at_each_frame(seed, monkeypatch):
    monkeypatch.setattr(passages, "_is_jitter", lambda paths, feet, edges, away, back: away > back)
    random = np.random.default_rng(seed)
    polygon = random.integers(50, 450, (7, 2)).tolist()
    track = walker(*((30 * n, *random.integers(100, 450, 2)) for n in range(6)))
    x, y = feet(corners(track[1])).astype(int).T
    inside = region_mask([polygon], (480, 640), (480, 640))[y, x].sum() / FPS
    assert np.diff(np.reshape(stayed(polygon, track), (-1, 2))).sum() == pytest.approx(inside, abs=3)


@pytest.mark.parametrize("text", ["1,2 30,40", " (1, 2), (30, 40) ", "1, 2; 30.0, 40", "[[1,2],[30,40]]"])
def test_a_line_as_people_type_it(text):
    assert parse_line(text) == ((1, 2), (30, 40))


@pytest.mark.parametrize("text", ["", "1,2", "1,2 1,2", "1,2 3,4 5,6", "1,2 nan,4", "1,2 3e9,4", [1, 2]])
def test_what_is_no_line_is_refused(text):
    with pytest.raises(UsageError, match=r"^line: "):
        parse_line(text)
