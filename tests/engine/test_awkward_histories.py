"""A run only adds, also when it is given part of the archive, fewer frames, or tiles made afresh."""

import shutil

import numpy as np
import pytest

import bgs
from bgs.location import Location
from bgs.store.tables import read_table, write_table
from tests.archives import FPS, scene, shards, states
from tests.clips import write_video
from tests.engine.test_lasting_results import visit


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "archive"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def fresh_tiles(archive, client, tmp_path):
    def ingest():
        shutil.rmtree(tmp_path / "tiles", ignore_errors=True)
        bgs.ingest(archive, tmp_path / "tiles", client=client, progress=False)
        return tmp_path / "tiles"

    return ingest


def dated(day, time="100000"):
    return f"gate.202405{day:02}_{time}Z.mp4"


def put(path, seed):
    return write_video(path, visit(seed), FPS, g=10)


def ids(results):
    return [event["id"] for event in results.event_rows()]


def test_files_that_move_beyond_the_chosen_period_are_listed_once(archive, out, run):
    files = [put(archive / dated(day), day) for day in range(1, 5)]
    before = ids(run(archive, out))
    for day, file in enumerate(files, 11):
        file.rename(archive / dated(day))
    assert ids(run(archive, out, start="2024-05-11T00:00Z", end="2024-05-11T12:00Z")) == before
    assert ids(run(archive, out)) == before


def test_an_event_keeps_its_id_when_other_frames_of_it_are_sampled(archive, out, run):
    file = put(archive / dated(1), 0)
    before = ids(run(archive, out, fps=1.5))
    file.rename(archive / dated(1, "110001"))
    assert before and ids(run(archive, out, fps=1.5)) == before


@pytest.mark.parametrize("method", ["zivkovic", "hindsight"])
def test_results_outlast_files_that_new_tiles_lack(method, archive, out, run, fresh_tiles):
    first, _ = put(archive / dated(1), 0), put(archive / dated(1, "100012"), 1)
    before = ids(run(fresh_tiles(), out, method=method))
    first.unlink()
    put(archive / dated(1, "100024"), 2)
    results = run(fresh_tiles(), out, method=method)
    assert (ids(results)[:2], len(ids(results))) == (before, 3)
    assert sum(seconds for state, seconds in states(results) if state == "analysed") == 36
    assert not len(results.unreadable)


@pytest.mark.parametrize("name", [dated(1), "gate/clip001.mp4"], ids=["dated", "undated"])
def test_new_tiles_may_not_put_other_footage_where_there_are_results(name, archive, out, run, fresh_tiles):
    put(archive / name, 0)
    before, written = ids(run(fresh_tiles(), out)), shards(out)
    put(archive / name, 1)
    with pytest.raises(bgs.UsageError, match="other footage"):
        run(fresh_tiles(), out)
    assert (ids(bgs.open(out)), shards(out)) == (before, written)


@pytest.mark.parametrize("name", ["gate.20240501_100000Z.avi", "gate/ring001.avi"], ids=["dated", "undated"])
def test_a_file_of_fixed_size_that_is_partly_overwritten_keeps_its_results(name, archive, out, run):
    parts, seen = [visit(seed) for seed in range(3)], set()
    for number, part in enumerate([parts[0], scene(12, [(9, 11)]), scene(12, [(1, 3)])]):
        parts[max(0, number - 1)] = part
        write_video(archive / name, np.concatenate(parts), FPS, codec="rawvideo")
        now = set(ids(run(archive, out)))
        assert seen < now and len(now) == 3 + number
        seen = now


def test_tiles_that_left_out_overlapping_frames_can_be_analysed(archive, out, run, fresh_tiles):
    """Up to 0.2.1, a file had no tiles where an earlier one overlapped it."""
    put(archive / dated(1), 0)
    put(archive / dated(1, "100005"), 1)
    tiles = fresh_tiles()
    (table,) = map(Location.parse, tiles.glob("index/gate/2024-05-01/files.parquet"))
    rows = read_table(table).to_pylist()
    rows[1]["pieces"] = []
    write_table(table, read_table(table).from_pylist(rows, read_table(table).schema))
    for folder in tiles.glob("*/gate/*~1"):
        shutil.rmtree(folder)
    assert states(run(tiles, out)) == [("analysed", 12)]
