import numpy as np
import pytest

from bgs.footage.index import Damaged
from tests.clips import AWKWARD, build_awkward
from tests.footage.videos import assert_any_subset_agrees, content, indexed, pictures

# These differ from base.mp4 only in what they show.
SCENES = {"infrared-switch.mp4", "burned-in-clock.mp4", "keyframe-pulse.mp4", "shake.mp4"}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return build_awkward(tmp_path_factory.mktemp("awkward"))


@pytest.mark.parametrize("name", sorted(AWKWARD.keys() - SCENES))
def test_decoding_gives_the_square_its_time_and_reports_damage(clips, name):
    starts, status = AWKWARD[name]
    index = indexed(clips / name)
    items = pictures(clips / name, index)
    white = [not isinstance(item, Damaged) and item.planes[0].max() > 220 for item in items]
    appears = np.diff(np.r_[0, white]) > 0
    assert tuple(index.frames["offset"][appears] / 1e6) == starts
    assert (bool(index.losses) or any(isinstance(item, Damaged) for item in items)) == (status == 3)
    if name.endswith(".ts") or status == 3:
        assert_any_subset_agrees(clips / name, index, list(map(content, items)))


@pytest.mark.parametrize("name", AWKWARD)
def test_events_and_exit_status(name, clips, run, tmp_path):
    starts, status = AWKWARD[name]
    results = run(clips / name, tmp_path / "out", method="hindsight")
    assert [event["offset_s"] for event in results.event_rows()] == pytest.approx(list(starts), abs=0.6)
    assert [row["file"] for row in results.unreadable][:1] == [name] * (status == 3)
    assert not any(row["state"] == "pending" for row in results.coverage_rows())
