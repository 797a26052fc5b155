import pytest

from tests.clips import AWKWARD, build_awkward


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    build_awkward(folder)
    return folder


@pytest.mark.parametrize("name", AWKWARD)
def test_events_and_exit_status(name, clips, run, tmp_path):
    starts, status = AWKWARD[name]
    results = run(clips / name, tmp_path / "out", method="hindsight")
    assert [event["offset_s"] for event in results.event_rows()] == pytest.approx(list(starts), abs=0.6)
    assert [row["file"] for row in results.unreadable][:1] == [name] * (status == 3)
    assert not any(row["state"] == "pending" for row in results.coverage_rows())
