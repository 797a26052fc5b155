import numpy as np
import pytest

from bgs.analysis.changes import EITHER, FADED, NOBODY, find_changes
from bgs.analysis.halts import halts
from bgs.analysis.outlines import GHOST, THING
from bgs.time import SECOND
from tests.analysis.tracked import moving, tracked

WEEK = 7 * 86_400
BAG, VAN = (300, 270, 30, 30), (200, 300, 120, 60)


def changes(*tracks, analysed=((-10, 2 * WEEK),), outline=THING, faded=False):
    """The second of each, what happened, and the track that did it. `outline` is for BAG's tracks."""
    outlines = {number: outline for number, (_, boxes) in enumerate(tracks) if tuple(boxes[-1]) == BAG}
    events, paths_of = tracked(*tracks, outlines=outlines)
    found = find_changes(events, halts(paths_of(events)), np.array(analysed) * SECOND, paths_of)
    return [
        (round(change.time / SECOND), change.change, change.event)
        for change in found
        if faded or change.change != FADED
    ]


def still(box, start, end):
    return moving((start, *box), (end, *box))


def visitor(at, before=40, after=40, pause=3):
    """Someone who stops beside the bag's place from `at`, with these widths before and after."""
    stations = [
        (at - 4, 0, before),
        (at, 265, before),
        (at + pause, 265, after),
        (at + pause + 4, 560, after),
    ]
    return moving(*((second, x, 200, width, 100) for second, x, width in stations))


def van_leaves(at):
    """It shows its front first, at a steady pace."""
    return moving((at, 320, 300, 10, 60), (at + 2, 320, 300, 120, 60), (at + 5, 500, 300, 120, 60))


def van_parks(at):
    return moving((at - 3, 0, 300, 120, 60), (at, *VAN), (at + 120, *VAN))


def test_what_passes_or_pauses_changes_nothing():
    waits = moving(
        (0, 0, 100, 40, 100), (3, 200, 100, 40, 100), (20, 200, 100, 40, 100), (25, 600, 100, 40, 100)
    )
    from_a_door = moving((30, 300, 100, 4, 100), (30.5, 300, 100, 40, 100), (35, 600, 100, 40, 100))
    assert changes(waits, from_a_door, visitor(50)) == []


def test_a_bag_is_left_and_taken_while_it_is_still_foreground():
    found = changes(visitor(10), still(BAG, 13, 60), visitor(60))
    assert found == [(13, "appeared", 0), (60, "disappeared", 2)]


def test_a_bag_that_someone_hides_for_a_while_appears_once():
    assert changes(visitor(10), still(BAG, 13, 40), visitor(40), still(BAG, 43, 130)) == [(13, "appeared", 0)]


def test_a_bag_that_has_faded_is_taken_by_who_leaves_with_it():
    found = changes(visitor(10), still(BAG, 13, 130), visitor(500), visitor(WEEK, after=65))
    assert found == [(13, "appeared", 0), (pytest.approx(WEEK + 2, abs=2), "disappeared", 3)]


def test_a_ghost_is_a_disappearance():
    found = changes(visitor(10, before=65), still(BAG, 13, 30), visitor(500), still(BAG, 503, 520), outline=0)
    assert found == [(13, "appeared", 0), (503, "disappeared", 2)]


def test_the_ground_is_told_from_the_thing_by_who_leaves_larger():
    assert changes(visitor(10, after=65), still(BAG, 13, 130), outline=0) == [(13, "disappeared", 0)]
    assert changes(still(BAG, -10, 10), visitor(10, before=65), outline=0) == [(10, "appeared", 1)]
    assert changes(still(BAG, -10, 10), visitor(10, after=65), outline=0) == [(10, "disappeared", 1)]


@pytest.mark.parametrize(
    ("outline", "begins", "ends"),
    [(THING, "appeared", "disappeared"), (GHOST, "disappeared", "appeared"), (0, EITHER, EITHER)],
)
def test_or_by_its_outline_and_otherwise_no_direction_is_given(outline, begins, ends):
    assert changes(visitor(10), still(BAG, 13, 130), outline=outline) == [(13, begins, 0)]
    assert changes(still(BAG, -10, 10), visitor(10), outline=outline) == [(10, ends, 1)]


def test_a_bag_that_fades_as_someone_goes_by_is_not_taken_and_may_go_unseen():
    passer = moving((127, 0, 200, 40, 100), (133, 600, 200, 40, 100))
    found = changes(visitor(10), still(BAG, 13, 130), passer, faded=True)
    assert found == [(13, "appeared", 0), (130, FADED, NOBODY)]


def test_a_van_that_is_parked_at_the_edge_is_seen_to_go():
    bay = 515, 300, 120, 60
    van = moving((7, 0, 300, 120, 60), (10, *bay), (70, *bay), (72, 630, 300, 10, 60))
    assert changes(van) == [(10, "appeared", 0), (70, "disappeared", 0)]


def test_a_track_may_stay_with_the_thing_while_its_bearer_goes_on_as_another():
    def handed_over(before, after):
        came = [(second, x, 200, before, 100) for second, x in ((6, 0), (10, 265), (13, 265))]
        left = [(second, x, 200, after, 100) for second, x in ((13.1, 265), (17, 560))]
        return changes(moving(*came, (13.1, *BAG), (130, *BAG)), moving(*left), outline=0)

    assert handed_over(65, 40) == [(13, "appeared", 0)]
    assert handed_over(40, 65) == [(13, "disappeared", 1)]


def test_a_van_parks_for_a_week_and_its_driver_is_not_the_van():
    driver = moving((200, 310, 300, 15, 50), (205, 600, 300, 15, 50))
    found = changes(van_parks(10), driver, van_leaves(WEEK), van_parks(WEEK + 100))
    assert found == [(10, "appeared", 0), (WEEK, "disappeared", 2), (WEEK + 100, "appeared", 3)]


def test_a_van_parks_within_one_event():
    van = moving((7, 0, 300, 120, 60), (10, *VAN), (70, *VAN), (73, 500, 300, 120, 60))
    assert changes(van) == [(10, "appeared", 0), (70, "disappeared", 0)]


def test_what_was_always_there_disappears_if_it_sets_off_from_rest():
    fronts = [(100 + t, 324 + 10 * t * t) for t in np.arange(0, 5.5, 0.5)]
    van = moving(*((t, max(320, x - 120), 300, min(120, x - 320), 60) for t, x in fronts))
    assert changes(van) == [(100, "disappeared", 0)]


def test_the_ends_of_footage_are_no_changes():
    clips = (0, 30), (600, 630), (1200, 1230)
    assert changes(*(still(BAG, start, end - 0.1) for start, end in clips), analysed=clips) == []
    found = changes(still(BAG, 600, 629.9), still(BAG, 1200, 1229.9), analysed=clips)
    assert found == [(600, "appeared", NOBODY)], "it came while nothing was recorded"
