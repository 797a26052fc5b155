"""The awkward clips, as far as decoding decides their answers."""

import numpy as np
import pytest

from bgs.footage.index import Damaged
from tests.clips import AWKWARD, build_awkward
from tests.footage.videos import assert_any_subset_agrees, content, indexed, pictures

# These differ from base.mp4 only in what they show.
SCENES = {"infrared-switch.mp4", "burned-in-clock.mp4", "keyframe-pulse.mp4", "shake.mp4"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return build_awkward(tmp_path_factory.mktemp("awkward"))


@pytest.mark.parametrize("name", sorted(AWKWARD.keys() - SCENES))
def test_the_square_appears_on_time_and_damage_is_reported(folder, name):
    starts, status = AWKWARD[name]
    index = indexed(folder / name)
    items = pictures(folder / name, index)
    white = [not isinstance(item, Damaged) and item.planes[0].max() > 220 for item in items]
    appears = np.diff(np.r_[0, white]) > 0
    assert tuple(index.frames["offset"][appears] / 1e6) == starts
    assert (bool(index.losses) or any(isinstance(item, Damaged) for item in items)) == (status == 3)
    if name.endswith(".ts") or status == 3:
        assert_any_subset_agrees(folder / name, index, list(map(content, items)))
