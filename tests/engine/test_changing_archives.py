"""Files that are deleted, replaced or re-dated at awkward moments lose no result and double none."""

import errno

import numpy as np
import pytest

import bgs
from bgs.engine.planning.source import fingerprint
from bgs.store.ledger import DayLedger
from tests.archives import FPS, after_planning, assert_same_results, record, scene, shards, states
from tests.clips import write_video


def starts(results):
    return [event["start"] or event["elapsed_s"] for event in results.event_rows()]


def test_deleted_file_that_ran_past_midnight_keeps_its_results(run, tmp_path):
    (late,) = record(tmp_path / "archive", "gate", "2024-05-01T23:59:50", scene(30, [(18, 22)]))
    run(tmp_path / "archive", tmp_path / "out")
    late.unlink()
    record(tmp_path / "archive", "gate", "2024-05-02T00:00:20", scene(10))
    results = run(tmp_path / "archive", tmp_path / "out")
    assert starts(results) == ["2024-05-02T00:00:08.000Z"]
    assert states(results) == [("analysed", 40)]
    assert shards(tmp_path / "out").keys() == {segment.id for segment in results.camera().segments()}


def test_file_deleted_during_a_run_keeps_its_results(run, tmp_path, monkeypatch):
    (first,) = record(tmp_path / "archive", "gate", "2024-05-01T10:00:00", scene(12, [(6, 9)]))
    run(tmp_path / "archive", tmp_path / "out")
    record(tmp_path / "archive", "gate", "2024-05-01T10:00:12", scene(12))
    after_planning(monkeypatch, first.unlink)
    results = run(tmp_path / "archive", tmp_path / "out")
    assert starts(results) == ["2024-05-01T10:00:06.000Z"]
    assert states(results) == [("analysed", 24)]


@pytest.mark.parametrize("failing", ["write_plan", "write_table"])
def test_interrupted_planning_never_shows_new_footage_as_analysed(failing, run, tmp_path, monkeypatch):
    record(tmp_path / "archive", "gate", "2024-05-01T10:00:00", scene(12))
    run(tmp_path / "archive", tmp_path / "out")
    record(tmp_path / "archive", "gate", "2024-05-01T10:05:00", scene(12, [(6, 9)]))
    write = getattr(DayLedger, failing)

    def full(ledger, what, *rest):
        if what != "files":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(ledger, what, *rest)

    monkeypatch.setattr(DayLedger, failing, full)
    with pytest.raises(bgs.BgsError, match="No space"):
        run(tmp_path / "archive", tmp_path / "out")
    assert states(bgs.open(tmp_path / "out"), start="2024-05-01T10:05:00", end="2024-05-01T10:05:12") == [
        ("pending", 12)
    ]


def test_corrected_manifest_moves_the_event(run, tmp_path):
    (tmp_path / "archive").mkdir()
    write_video(tmp_path / "archive/a.mp4", scene(12, [(6, 9)]), FPS)
    for day in ("01", "03"):
        (tmp_path / "list.csv").write_text(f"path,camera,start\na.mp4,gate,2024-05-{day}T10:00:00Z\n")
        results = run(tmp_path / "archive", tmp_path / "out", layout=tmp_path / "list.csv")
    assert starts(results) == ["2024-05-03T10:00:06.000Z"]


def reolink(root, stream, start, shape):
    path = root / f"gate/Mp4Record/2024-05-01/Rec{stream}02_20240501_{start}_100012_6D28808_1A.mp4"
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_video(path, scene(12, shape=shape), FPS)


def test_main_stream_is_preferred_whenever_it_comes_or_goes(run, tmp_path):
    root = tmp_path / "archive"
    reolink(root, "S", "095959", (32, 40))
    run(root, tmp_path / "out", timezone="UTC")
    main = reolink(root, "M", "100000", (64, 80))
    for out in ("out", "fresh"):
        run(root, tmp_path / out, timezone="UTC")
    assert_same_results(tmp_path / "out", tmp_path / "fresh")
    main.unlink()
    run(root, tmp_path / "out", timezone="UTC")
    assert_same_results(tmp_path / "out", tmp_path / "fresh")


def test_new_undated_file_does_not_take_a_deleted_ones_time(run, tmp_path):
    (tmp_path / "archive/yard").mkdir(parents=True)
    second = write_video(tmp_path / "archive/yard/clip002.mp4", scene(12, [(6, 9)]), FPS)
    run(tmp_path / "archive", tmp_path / "out")
    second.unlink()
    write_video(tmp_path / "archive/yard/clip001.mp4", scene(12), FPS)
    results = run(tmp_path / "archive", tmp_path / "out")
    assert (starts(results), states(results)) == ([6], [("analysed", 24)])


def test_overlap_is_remarked_on(run, tmp_path):
    for second in ("00", "20"):
        record(tmp_path / "archive", "gate", f"2024-05-01T10:00:{second}", scene(24))
    (remark,) = run(tmp_path / "archive", tmp_path / "out").remarks()
    assert remark.startswith("gate: files overlap by 4.0 s")


def test_the_jobs_time_zone_also_reads_later_queries(run, tmp_path):
    record(tmp_path / "archive", "gate", "2024-05-01T08:00:00", scene(12, [(6, 9)]))
    run(tmp_path / "archive", tmp_path / "out")
    results = run(tmp_path / "archive", tmp_path / "out", timezone="Europe/Berlin")
    assert len(results.event_rows(start="2024-05-01T10:00", end="2024-05-01T10:01")) == 1
    assert len(results.event_rows(start=results.dataset().time.values[0])) == 1


def test_fingerprints_are_fixed():
    """Another value here would make every stored segment look outdated."""
    assert fingerprint("a", (1, None), 2.5, np.arange(3, dtype="<i8")) == "eeab03fbdad52686"
