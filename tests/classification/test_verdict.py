"""Choosing views, and weighing what a detector finds in them."""

import numpy as np
import pytest

from bgs.classification.detector import Detections
from bgs.classification.verdict import verdict, votes
from bgs.classification.views import best_views, crop_around

BOX = (100, 100, 140, 200)
CAR_BEHIND = ("car", 1.0, (20, 110, 300, 210))


def judged(*views, box=BOX):
    def detections(view):
        kinds, scores, corners = zip(*view, strict=True) if view else ((), (), ())
        return Detections(np.reshape(corners, (-1, 4)), np.array(scores), np.array(kinds, str))

    found, sure = verdict([votes(detections(view), np.array(box)) for view in views])
    return found.label, sure


@pytest.mark.parametrize(
    ("views", "expected"),
    [
        ([[("person", 0.99, BOX), CAR_BEHIND]], ("person", True)),
        ([[CAR_BEHIND]] * 3, ("unknown", False)),
        ([[("person", 0.99, BOX), ("backpack", 0.99, (100, 110, 140, 170))]], ("person", True)),
        ([[("person", 0.75, BOX)]], ("person", False)),
        ([[("person", 0.5, BOX)], [], []], ("unknown", False)),
        ([[("person", 0.8, BOX)], [("truck", 0.8, BOX)], []], ("unknown", False)),
        ([[("dog", 0.99, BOX)]], ("unknown", False)),
        ([[("dog", 0.99, BOX)], [("cat", 0.95, BOX)], [("dog", 0.6, BOX)]], ("animal", False)),
        ([[("dog", 0.99, BOX)], [("dog", 0.99, BOX)], [("person", 0.4, BOX)]], ("unknown", False)),
        ([[("kite", 0.99, BOX)]] * 3, ("other", False)),
        ([[("kite", 0.99, BOX)], [("kite", 0.99, BOX)], [("vase", 0.99, BOX)]], ("unknown", False)),
    ],
)
def test_the_label_is_of_what_moved_and_doubt_is_unknown(views, expected):
    assert judged(*views) == expected


def test_a_crowd_is_people_though_none_of_them_fills_its_box():
    crowd = [("person", 0.99, (left, 100, left + 40, 200)) for left in range(0, 300, 50)]
    assert judged(crowd, box=(0, 100, 290, 200)) == ("person", True)


def test_views_are_whole_clear_of_others_and_apart():
    lefts = np.arange(0, 400, 10)
    corners = np.column_stack([lefts, np.full(40, 50), lefts + 30, np.full(40, 120)])
    hidden = (lefts > 100) & (lefts < 250)
    rows = best_views(corners, np.ones(40), hidden.astype(float), np.array([400, 300]))
    assert not hidden[rows].any()
    assert 0 < min(rows) < max(rows) < 37
    assert np.diff(sorted(rows)).min() >= 5
    assert best_views(corners[:1], np.ones(1), np.ones(1), np.array([400, 300])) == [0]


def test_a_crop_holds_its_box_and_lies_in_the_picture():
    random = np.random.default_rng(0)
    for _ in range(300):
        size, aspect = random.integers(8, 2000, 2), random.choice([0.5, 1, 1.33])
        box = np.sort([random.choice(side + 1, 2, replace=False) for side in size]).T.ravel()
        crop, shown = crop_around(box, size, aspect)
        assert (crop[:2] >= 0).all() and (crop[:2] <= box[:2]).all()
        assert (box[2:] <= crop[2:]).all() and (crop[2:] <= size).all()
        assert max(shown) == 320
