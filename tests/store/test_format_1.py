"""Stores written in format 1, from a generated clip. Every release must go on opening them."""

import json
import shutil
from pathlib import Path

import pytest

import bgs
from tests.archives import masks, shards, states


@pytest.fixture
def stores(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    return tmp_path


def test_results_open_whole_and_resume(stores, run):
    for results in (
        bgs.open(stores / "results"),
        run(stores / "footage", stores / "results", method="median"),
    ):
        assert [(e["start"], e["box"]) for e in results.event_rows()] == [
            ("2024-05-01T10:00:05.000Z", [0, 12, 40, 18])
        ]
        assert states(results) == [("analysed", 8)]
        assert (masks(stores / "results") == 1).sum() == 1950
    assert bgs.verify(stores / "results") == []


def test_tiles_and_model_still_run(stores, run):
    results = run(stores / "tiles", stores / "out", model=stores / "model")
    assert masks(results.root.url).shape == (8, 32, 40)
    assert states(results) == [("analysed", 8)]


@pytest.fixture
def days(tmp_path):
    """Written by 0.2.1: two cameras over three days, with what that release listed as `expected.json`."""
    shutil.unpack_archive(Path(__file__).with_name("format-1-days.zip"), tmp_path)
    return tmp_path


STORES = [("online", "zivkovic"), ("default", "hindsight")]


@pytest.mark.parametrize(("store", "method"), STORES)
def test_several_days_open_whole_and_are_not_recomputed(store, method, days, run):
    expected, written = json.loads((days / "expected.json").read_text())[store], shards(days / store)
    ids = [event["id"] for event in bgs.open(days / store).event_rows()]
    for results in (bgs.open(days / store), run(days / "footage", days / store, method=method)):
        listed = [{name: event[name] for name in expected["events"][0]} for event in results.event_rows()]
        assert listed == sorted(expected["events"], key=lambda event: event["start"])
        assert [event["id"] for event in results.event_rows()] == ids
        assert results.coverage_rows() == expected["coverage"]
        assert {name: (masks(days / store, name) == 1).sum() for name in results.cameras} == expected[
            "foreground"
        ]
        assert results.revisions("gate") == [1]
    assert shards(days / store) == written
    assert bgs.verify(days / store) == []


@pytest.mark.parametrize(("store", "method"), STORES)
def test_new_footage_joins_the_old_results(store, method, days, run, monkeypatch):
    before, written = bgs.open(days / store).event_rows(), shards(days / store)
    shutil.copytree(days / "later", days / "footage", dirs_exist_ok=True)
    shutil.rmtree(days / "footage/2024-05-01")
    monkeypatch.setattr("bgs.methods.bands.Band.start", None)  # the released checkpoint must do
    results = run(days / "footage", days / store, method=method)
    assert results.about["format"] == 2, "so that the release which made it does not misread it"
    added = results.event_rows("gate")[-1]
    assert [event["id"] for event in results.event_rows() if event != added] == [e["id"] for e in before]
    assert added["start"] == "2024-05-02T00:02:50.000Z"
    assert states(results, camera="gate") == [("analysed", 260)]
    assert len(written.items() - shards(days / store).items()) == 1, (
        "only the segment that has grown is redone"
    )


def test_released_tiles_and_model_of_a_camera_with_a_reserved_name(days, run):
    results = run(days / "tiles", days / "out", model=days / "model", camera="con")
    assert states(results) == [("analysed", 20)]
    assert results.event_rows()[0]["offset_s"] == pytest.approx(10, abs=0.5)
    assert "con" not in {path.name.partition(".")[0] for path in (days / "out").rglob("*")}
