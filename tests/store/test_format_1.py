"""Stores written in format 1, from a generated clip. Every release must go on opening them."""

import shutil
from pathlib import Path

import pytest

import bgs
from tests.archives import masks, states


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
