"""A file that the storage will not give is reported, stops nothing, and is tried again by the next run."""

import errno
import os
import shutil

import pytest

import bgs
from bgs.engine.cluster import tasks as cluster
from bgs.location import Location
from tests.archives import (
    after_planning,
    assert_same_results,
    contents,
    masks,
    record,
    scene,
    shards,
    states,
    upload,
)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return record(tmp_path_factory.mktemp("archive"), "gate", "2024-05-01T10:00:00", scene(12, [(5, 7)]), 4)


@pytest.fixture
def archive(files):
    return files[0].parents[3]


def withhold(patch, file, code):
    real = Location.open

    def failing(location, **how):
        if location.name == file.name:
            raise OSError(code, os.strerror(code))
        return real(location, **how)

    patch.setattr(Location, "open", failing)


def lost(results):
    return [(os.path.basename(row["file"]), row["cause"]) for row in results.unreadable]


@pytest.mark.parametrize(
    ("code", "when", "cause"),
    [
        (errno.EIO, "indexing", "the disk cannot read the file: Input/output error"),
        (errno.EACCES, "reading", "permission denied"),
    ],
)
def test_a_withheld_file_is_tried_until_it_is_read(code, when, cause, files, archive, run, tmp_path):
    out = tmp_path / "out"
    with pytest.MonkeyPatch.context() as patch:
        if when == "indexing":
            withhold(patch, files[1], code)
        else:
            after_planning(patch, lambda: withhold(patch, files[1], code))
        for _ in range(2):
            results = run(archive, out)
            assert lost(results) == [(files[1].name, cause)]
            assert states(results) == [("analysed", 4), ("unreadable", 4), ("analysed", 4)]
    assert not run(archive, out).unreadable
    run(archive, tmp_path / "fresh")
    assert_same_results(out, tmp_path / "fresh")
    written = contents(out)
    run(archive, out)
    assert contents(out) == written


def test_trying_again_recomputes_nothing_else(files, archive, run, tmp_path, monkeypatch):
    withhold(monkeypatch, files[1], errno.EIO)
    run(archive, tmp_path / "out")
    written = shards(tmp_path / "out")
    run(archive, tmp_path / "out")
    assert shards(tmp_path / "out") == written


def test_results_outlast_files_that_are_withheld_later(files, archive, run, tmp_path, monkeypatch):
    copy = shutil.copytree(archive, tmp_path / "archive", ignore=shutil.ignore_patterns(files[2].name))
    run(copy, tmp_path / "out")
    before = masks(tmp_path / "out")
    withhold(monkeypatch, files[1], errno.EACCES)
    shutil.copy(files[2], copy / files[2].relative_to(archive))
    assert states(run(copy, tmp_path / "out")) == [("analysed", 12)]
    assert (masks(tmp_path / "out")[: len(before)] == before).all()


def test_trying_again_keeps_the_results_of_a_file_withheld_since(files, archive, run, tmp_path, monkeypatch):
    with pytest.MonkeyPatch.context() as patch:
        after_planning(patch, lambda: withhold(patch, files[2], errno.EIO))
        assert states(run(archive, tmp_path / "out")) == [("analysed", 8), ("unreadable", 4)]
    before = masks(tmp_path / "out")
    withhold(monkeypatch, files[1], errno.EACCES)
    assert states(run(archive, tmp_path / "out")) == [("analysed", 12)]
    assert (masks(tmp_path / "out")[20:40] == before[20:40]).all()


def test_a_dead_mount_fails_the_job_and_is_no_damage(files, archive, run, tmp_path):
    def dead(location, **how):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cluster, "PATIENCE_S", 0)
        patch.setattr(Location, "open", dead)
        patch.setattr(Location, "ping", dead)
        with pytest.raises(bgs.BgsError, match=r"gave up .* Input/output error"):
            run(archive, tmp_path / "out")
    assert {state for state, _ in states(bgs.open(tmp_path / "out"))} == {"pending"}


def test_an_archived_object_is_read_once_restored(files, archive, run, tmp_path, s3):
    cold = Location.parse(upload(archive, s3)) / files[1].relative_to(archive).as_posix()
    cold.fs.pipe_file(cold.path, files[1].read_bytes(), StorageClass="GLACIER")
    assert lost(run(s3, tmp_path / "out")) == [(cold.name, "the object is archived: restore it")]
    bucket, key, _ = cold.fs.split_path(cold.path)
    cold.fs.call_s3("restore_object", Bucket=bucket, Key=key, RestoreRequest={"Days": 1})
    assert states(run(s3, tmp_path / "out")) == [("analysed", 12)]
