"""What a job sets aside can be listed, and an empty answer says so."""

import numpy as np

from tests.clips import write_video


def test_a_blinking_lamp_is_listed_with_its_cause_and_named_by_an_empty_search(run, tmp_path):
    frames = np.repeat(np.random.default_rng(0).integers(60, 120, (1, 96, 128), np.uint8), 200, axis=0)
    frames[np.arange(200) % 40 < 10, 20:28, 90:98] = 250
    results = run(write_video(tmp_path / "lamp.mp4", frames, g=20), tmp_path / "out", method="hindsight")
    question = results.ask()
    assert question.events() == []
    assert "blinking" in {row["cause"] for row in results.suppressed_rows()}
    assert any("set aside in that period: blinking" in remark for remark in question.remarks())
