import numpy as np
import pytest

from bgs.analysis.endings import ended
from bgs.time import SECOND
from tests.analysis.scenes import day, film, segment


@pytest.mark.parametrize(
    ("place", "reason"),
    [
        (lambda t: 200 + 50 * t, "left"),
        (lambda t: 150 - 900 * t, "left"),  # it jumps over the edge
        (lambda t: 100 + 50 * min(t, 1) if t < 3 else 999, "stopped"),
        (lambda t: 240 + 50 * min(t, 1) if t < 3 else 999, "stopped"),  # at the edge
        (lambda t: 100 + 30 * t if t < 3 else 999, "lost"),
        (lambda t: 100 + 30 * t if t < 5 else 999, "footage ended"),  # it may only have been hidden
        (lambda t: 100 + 35 * t, "footage ended"),
    ],
)
def test_the_reason_for_an_end(place, reason):
    events = day([segment(film(lambda t: [(place(t), 100, 30, 60)], 6))])["events"]
    assert ended(events, np.array([-SECOND, 6 * SECOND, 60 * SECOND])).tolist() == [reason]
    assert ended(events.slice(0, 0), np.array([])).tolist() == []
