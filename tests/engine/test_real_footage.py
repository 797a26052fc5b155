"""The default job on real clips, with model-labelled answers. The clips are not part of the project."""

from pathlib import Path

import pytest

from bgs.numerics.labels import FOREGROUND

VIDEO = Path(__file__).parents[3] / "shared/data/video"
pytestmark = pytest.mark.skipif(not VIDEO.exists(), reason="the real footage is absent")


@pytest.mark.parametrize("options", [{}, {"height": 360, "fps": 5}])
def test_six_visits_to_a_table_are_six_events(run, tmp_path, options):
    events = run(VIDEO / "visitors.mp4", tmp_path / "out", method="hindsight", **options).event_rows()
    assert [event["offset_s"] for event in events] == pytest.approx([6, 23, 50, 74.5, 92, 123.5], abs=0.5)


def test_a_lorry_in_dense_traffic_is_found(run, tmp_path):
    results = run(VIDEO / "motorway-720p.mp4", tmp_path / "out", method="hindsight")
    mask = results.dataset().mask[100].compute(scheduler="sync").values
    assert (mask[345:400, 415:470] == FOREGROUND).mean() > 0.9
