"""A run only adds: each way in which an archive once cost results, doubled them or overstated them."""

import os
import shutil
import stat
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

import bgs
from bgs.methods.registry import method_class
from tests.archives import FPS, contents, masks, record, recording, scene, shards, states, write_sequence
from tests.clips import remux, write_video

START = "2024-05-01T10:00:00"


def visit(seed, seconds=12):
    """The same ground, with noise and a visit of this clip's own."""
    noise = np.random.default_rng(seed).integers(0, 2, (seconds * FPS, 64, 80, 1), np.uint8)
    return scene(seconds, [(4 + seed % 3, 7 + seed % 3)]) + noise


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    record(root, "gate", START, np.concatenate([visit(seed) for seed in range(3)]), 12)
    return root


@pytest.fixture
def archive(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "archive")


@pytest.fixture
def files(archive):
    return sorted(archive.rglob("*.mp4"))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def events(results, *columns):
    return [
        tuple(event[name] for name in columns or ("id", "start", "box")) for event in results.event_rows()
    ]


def analysed(results):
    return sum(seconds for state, seconds in states(results) if state == "analysed")


@pytest.mark.parametrize("content", [b"", b"junk" * 1000, None], ids=["emptied", "junk", "broken link"])
def test_a_ruined_file_keeps_its_results(content, archive, files, out, run):
    before, written = events(run(archive, out)), shards(out)
    files[1].unlink()
    files[1].symlink_to("unmounted") if content is None else files[1].write_bytes(content)
    results = run(archive, out)
    assert (events(results), shards(out), analysed(results)) == (before, written, 36)
    assert len(before) == 3
    assert len(results.unreadable) == bool(content), "junk may be new footage that cannot be read"


@pytest.mark.parametrize("deleted", [1, 3])
def test_files_that_only_the_manifest_still_lists_keep_their_results(deleted, archive, files, out, run):
    rows = [f"{file},gate,2024-05-01T10:00:{12 * n:02}Z" for n, file in enumerate(files)]
    (archive / "list.csv").write_text("\n".join(["path,camera,start", *rows]))
    before = events(run(archive / "list.csv", out))
    for file in files[:deleted]:
        file.unlink()
    results = run(archive / "list.csv", out)
    assert (events(results), states(results)) == (before, [("analysed", 36)])


def test_images_keep_their_times_as_the_oldest_are_deleted(out, run, tmp_path):
    frames = np.concatenate([visit(0), visit(1)])
    folder = write_sequence(tmp_path / "yard", frames[:60])
    before, kept = events(run(folder, out, source_fps=FPS), "id", "elapsed_s"), masks(out)
    for image in sorted(folder.rglob("*.png"))[:45]:
        image.unlink()
    write_sequence(folder, frames[60:], first=61)
    results = run(folder, out, source_fps=FPS)
    assert events(results, "id", "elapsed_s")[:1] == before
    assert events(results, "elapsed_s") == [(4,), (17,)]
    assert (masks(out)[:45] == kept[:45]).all()
    assert results.dataset().frame.values.tolist() == list(range(1, 121))


def test_copied_images_are_not_analysed_again(out, run, tmp_path):
    run(write_sequence(tmp_path / "a/yard", visit(0)), out)
    written = shards(out)
    assert len(run(shutil.copytree(tmp_path / "a/yard", tmp_path / "b/yard"), out).event_rows()) == 1
    assert shards(out) == written


def test_a_file_owns_only_the_time_in_which_it_has_frames(archive, out, run):
    before = events(run(archive, out), "id", "start")
    ticks = np.arange(12 * FPS) + 1800 * FPS * (np.arange(12 * FPS) >= 6 * FPS)
    jumping = write_video(
        recording(archive, "gate", datetime(2024, 5, 1, 9, 59)), scene(12), FPS, ticks=ticks, bf=0
    )
    for _ in range(2):
        results = run(archive, out)
        assert events(results, "id", "start") == before
        assert [seconds for state, seconds in states(results) if state == "analysed"] == [6, 36, 6]
        jumping.unlink(missing_ok=True)


@pytest.mark.parametrize(
    "name", ["2024-05-01/10/gate/00.00.mp4", "gate/ring001.mp4"], ids=["dated", "undated"]
)
def test_new_footage_under_an_old_name_is_kept_beside_the_old(name, out, run, cli, tmp_path):
    seen = []
    for seed in range(3):
        write_video(tmp_path / "archive" / name, visit(seed), FPS)
        results = run(tmp_path / "archive", out)
        assert set(seen) < set(events(results, "id", "offset_s"))
        seen = events(results, "id", "offset_s")
    assert sorted(offset for _, offset in seen) == [4, 5, 6]
    assert results.cameras == ["gate"]
    assert len(results.dataset("gate").time) == 3 * 12 * FPS
    assert cli("export", out, tmp_path / "clips", "--format", "clips")[0] == 3
    assert len(list((tmp_path / "clips").rglob("*.mp4"))) == 1, "no clip shows other footage"


def test_a_renamed_camera_carries_on(archive, files, out, run):
    before, written = events(run(archive, out)), shards(out)
    files[0].unlink()
    files[0].parent.rename(files[0].parent.with_name("entrance"))
    results = run(archive, out)
    assert (results.cameras, events(results), shards(out)) == (["entrance"], before, written)
    record(archive, "gate", "2024-05-01T11:00:00", visit(5))
    assert [camera for (camera,) in events(run(archive, out), "camera")] == ["entrance"] * 3 + ["gate"]


def test_renamed_files_are_listed_once_under_their_new_names(out, run, tmp_path):
    paths = [write_video(tmp_path / f"archive/yard/clip00{n}.mp4", visit(n), FPS) for n in range(2)]
    before, written = events(run(tmp_path / "archive", out)), shards(out)
    for path in paths:
        path.rename(path.with_name(path.name.replace("clip", "part")))
    results = run(tmp_path / "archive", out)
    assert (events(results), shards(out)) == (before, written)
    assert events(results, "file") == [("yard/part000.mp4",), ("yard/part001.mp4",)]


def test_a_late_undated_file_takes_its_place_in_the_order(out, run, tmp_path):
    write_video(tmp_path / "archive/yard/clip002.mp4", visit(1), FPS)
    ((name,),) = events(run(tmp_path / "archive", out), "id")
    write_video(tmp_path / "archive/yard/clip001.mp4", visit(0), FPS)
    assert events(run(tmp_path / "archive", out), "elapsed_s", "id")[1] == (17, name)


def test_identical_files_that_exist_together_are_separate_recordings(archive, files, out, run):
    run(archive, out)
    for camera, minute in (("yard", 0), ("gate", 30)):
        (copy := recording(archive, camera, datetime(2024, 5, 1, 10, minute))).parent.mkdir(exist_ok=True)
        shutil.copy(files[0], copy)
    assert len(set(events(run(archive, out), "id"))) == 5


def test_a_moved_archive_whose_only_file_has_grown_resumes(out, run, tmp_path):
    whole = write_video(
        tmp_path / "whole.ts", np.concatenate([visit(0), visit(1)]), FPS, g=10, bf=0
    ).read_bytes()
    for folder, data in (("old", whole[: len(whole) // 2 // 188 * 188]), ("new", whole)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "gate.20240501_120000Z.ts").write_bytes(data)
    before = events(run(tmp_path / "old", out))
    results = run(tmp_path / "new", out)
    assert (events(results)[:1], len(events(results)), states(results)) == (before, 2, [("analysed", 24)])


def test_footage_after_the_clock_steps_back_is_analysed_and_copies_are_not(out, run, cli, tmp_path):
    root = tmp_path / "archive"
    for seed, second in enumerate((0, 12, 5)):
        original = write_video(root / f"gate.20240501_1000{second:02}Z.mp4", visit(seed), FPS)
    shutil.copy(original, original.with_suffix(".mov"))
    remux(original, original.with_suffix(".mkv"))
    results = run(root, out)
    assert [start[17:19] for (start,) in events(results, "start")] == ["04", "11", "17"]
    assert states(results) == [("analysed", 24)]
    assert (np.diff(results.dataset().time.values) > np.timedelta64(0)).sum() == 3 * 12 * FPS - 1
    assert cli("export", out, tmp_path / "clips", "--format", "clips")[0] == 0
    assert len(list((tmp_path / "clips").rglob("*.mp4"))) == 3


def test_a_late_file_changes_no_id(out, run, tmp_path):
    first, _ = record(tmp_path / "archive", "gate", START, scene(24, [(9, 15)]), 12)
    late = first.rename(tmp_path / "late.mp4")
    ((name, start),) = events(run(tmp_path / "archive", out, method="hindsight"), "id", "start")
    late.rename(first)
    (event,) = run(tmp_path / "archive", out, method="hindsight").event_rows(id=name)
    assert event["start"] < start


def test_frames_of_files_that_overlap_at_midnight_are_all_analysed(out, run, tmp_path):
    record(tmp_path / "archive", "gate", "2024-05-01T23:59:55", scene(10.6))
    record(tmp_path / "archive", "gate", "2024-05-02T00:00:05", visit(1))
    results = run(tmp_path / "archive", out)
    assert (len(results.dataset().time), results.remarks()) == (53 + 60, [])


@pytest.mark.parametrize("method", ["zivkovic", "hindsight"])
def test_an_older_revision_stays_until_redo(method, out, run, cli, tmp_path, monkeypatch):
    root, kind = tmp_path / "archive", method_class(method)
    (gone,) = record(root, "gate", START, visit(0))
    record(root, "gate", "2024-05-01T10:10:00", visit(1))
    before, written, old = events(run(root, out, method=method)), shards(out), kind.revision
    monkeypatch.setattr(kind, "revision", old + 1)
    gone.unlink()
    record(root, "gate", "2024-05-01T10:20:00", visit(2))
    assert run(root, out, method=method).revisions() == [old, old + 1]
    assert written.items() < shards(out).items()
    assert f"{old}, {old + 1}" in cli("status", out)[1]
    results = run(root, out, method=method, redo=True)
    assert [segment.revision for segment in results.camera().segments()] == [old, old + 1, old + 1]
    assert events(results)[:2] == before


def test_data_is_on_the_disk_before_the_record_that_vouches_for_it(archive, out, run, monkeypatch):
    synced, late = set(), []
    fsync, replace = os.fsync, os.replace

    def note(descriptor):
        if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
            synced.add(status.st_ino)
        fsync(descriptor)

    def check(source, target):
        if Path(target).match("segments/*.json"):
            own = (file for file in out.rglob("*") if Path(target).stem in str(file) and file.is_file())
            late.append([file for file in own if file.stat().st_ino not in synced])
        replace(source, target)

    monkeypatch.setattr(os, "fsync", note)
    monkeypatch.setattr(os, "replace", check)
    run(archive, out)
    assert late == [[]]
    assert all(file.stat().st_ino in synced for file in (out / "index").rglob("*") if file.is_file())


def test_verifying_keeps_the_events_of_damaged_masks_whose_footage_is_gone(archive, files, out, run):
    before = events(run(archive, out))
    next(out.rglob("mask/c/0/0/0")).unlink()
    next(out.rglob("files.parquet")).unlink()
    for file in files:
        file.unlink()
    record(archive, "gate", "2024-05-01T11:00:00", scene(4))
    assert len(bgs.verify(out)) == 2
    assert events(run(archive, out)) == before


def test_forget_removes_just_what_it_is_told_to(archive, files, out, run, cli):
    before, kept = events(run(archive, out)), masks(out)
    files[1].unlink()
    run(archive, out)
    period = ("--from", "2024-05-01T10:00:12Z", "--to", "2024-05-01T10:00:24Z")
    untouched = contents(out)
    status, _, err = cli("forget", out, *period)
    assert (status, contents(out)) == (2, untouched)
    assert "12.0 s of gate" in err
    assert cli("forget", out, *period, "--yes")[0] == 0
    for results in (bgs.open(out), run(archive, out)):
        assert events(results) == [before[0], before[2]]
        assert states(results) == [("analysed", 12), ("not recorded", 12), ("analysed", 12)]
        assert len(shards(out)) == len(results.camera().segments())
        assert (masks(out)[:60] == kept[:60]).all()
    assert bgs.verify(out) == []


def test_forgotten_footage_that_remains_is_pending_and_then_analysed_again(archive, out, run):
    before = events(run(archive, out))
    assert bgs.forget(out, start="2024-05-01T10:00:14Z", end="2024-05-01T10:00:22Z") == {"gate": 8}
    assert states(bgs.open(out)) == [("analysed", 14), ("pending", 8), ("analysed", 14)]
    results = run(archive, out)
    assert (events(results), states(results)) == (before, [("analysed", 36)])


def test_a_forgotten_camera_leaves_nothing(archive, out, run):
    record(archive, "yard", START, visit(4))
    run(archive, out)
    bgs.forget(out, "gate")
    assert bgs.open(out).cameras == ["yard"]
    assert not list(out.rglob("gate"))


@pytest.mark.parametrize("name", ["gate.20240501_100000Z", "gate/out000"], ids=["dated", "undated"])
@pytest.mark.parametrize(("before", "after"), [(".ts", ".mp4"), (".mp4", ".ts"), (".mp4", ".mkv")])
def test_a_remuxed_file_is_listed_once(name, before, after, out, run, tmp_path):
    write_video(tmp_path / "archive/gate/out001.mp4", scene(2), FPS)
    video = write_video(tmp_path / "video.mp4", visit(0), FPS, g=10)
    remux(video, original := tmp_path / f"archive/{name}{before}")
    listed = events(run(tmp_path / "archive", out))
    remux(video, original.with_suffix(after))
    original.unlink()
    assert events(run(tmp_path / "archive", out)) == listed != []
