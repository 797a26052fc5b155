"""What becomes of the masks that a method gives."""

import numpy as np
import pytest

from bgs.errors import BgsError
from bgs.methods.bands import finished
from bgs.methods.base import Output, Save
from bgs.methods.hindsight.method import Hindsight
from bgs.methods.in_process import ArrayClip, label_frames


@pytest.mark.parametrize("dtype", [bool, np.int8])
def test_other_masks_of_one_byte_become_uint8(dtype):
    mask = finished(Hindsight(), Output(np.eye(3, dtype=dtype)[None, ::-1])).mask
    assert (mask.dtype, mask.sum()) == (np.uint8, 3)


def test_a_negative_label_is_refused():
    with pytest.raises(BgsError, match="the value 255"):
        finished(Hindsight(), Output(-np.eye(3, dtype=np.int8)[None]))


def test_a_frame_that_is_not_analysed_is_enlarged_too(monkeypatch):
    monkeypatch.setattr(Hindsight, "fit", lambda *_: {})
    monkeypatch.setattr(Hindsight, "label", lambda *_: [Output(np.full((1, 2, 3), 255, np.uint8), step=2)])
    (output,) = label_frames(Hindsight(), ArrayClip(np.zeros((1, 4, 6), np.uint8)), Save())
    assert output.mask.shape == (1, 4, 6)
