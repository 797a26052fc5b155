"""Damage to a store is an error, never a quiet frame; verifying finds it, and the job repairs it."""

import json
import shutil

import numpy as np
import pytest

import bgs
from bgs.location import Location
from bgs.store.arrays import Array, DamagedStore
from bgs.store.masks import encode
from bgs.store.root import folder_name
from tests.archives import FPS, assert_same_results, masks, scene, shards
from tests.clips import write_video


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "gate.mp4", scene(70, [(6, 9), (62, 66)]), FPS)


@pytest.fixture(scope="module")
def intact(video, client, tmp_path_factory):
    out = tmp_path_factory.mktemp("intact")
    bgs.run(video, out, method="zivkovic", client=client)
    return out


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 10] ^= 0x40
    path.write_bytes(data)


def truncate(path):
    path.write_bytes(path.read_bytes()[:20])


def delete(path):
    path.unlink()


@pytest.mark.parametrize(
    ("harm", "pattern"),
    [
        (flip, "000100-*/mask/c/0/0/0"),
        (delete, "000100-*/mask/c/0/0/0"),
        (truncate, "000100-*/mask/zarr.json"),
        (flip, "000100-*/time/c/0"),
        (truncate, "000100-*.boxes.parquet"),
        (truncate, "segments/000100-*.json"),
        (delete, "segments/000100-*.json"),
        (truncate, "events.parquet"),
        (delete, "files.parquet"),
        (truncate, "plan.json"),
        (truncate, "camera.json"),
        (delete, "camera.json"),
    ],
)
def test_verify_marks_damage_and_the_job_repairs_it(harm, pattern, video, intact, run, cli, tmp_path):
    out = shutil.copytree(intact, tmp_path / "out")
    before = shards(out)
    (victim,) = out.rglob(pattern)
    harm(victim)
    status, _, err = cli("status", out, "--verify")
    assert status == 1
    assert victim.name in err
    run(video, out)
    assert bgs.verify(out) == []
    assert_same_results(out, intact)
    assert before.items() & shards(out).items()


@pytest.mark.parametrize("harm", [flip, truncate, delete])
def test_reading_damaged_masks_is_an_error(harm, intact, tmp_path):
    out = shutil.copytree(intact, tmp_path / "out")
    harm(next(out.rglob("mask/c/0/0/0")))
    with pytest.raises(bgs.BgsError, match="--verify"):
        masks(out)


def test_a_missing_tile_is_an_error_until_ingested_again(video, intact, run, tmp_path):
    run(video, tmp_path / "tiles", kind="tiles")
    next((tmp_path / "tiles").rglob("luma/c/0/0/0")).unlink()
    with pytest.raises(bgs.BgsError, match="missing"):
        run(tmp_path / "tiles", tmp_path / "out")
    assert len(bgs.verify(tmp_path / "tiles")) == 1
    run(video, tmp_path / "tiles", kind="tiles")
    run(tmp_path / "tiles", tmp_path / "out")
    assert_same_results(tmp_path / "out", intact)


def test_no_flipped_bit_in_a_shard_changes_what_is_read(tmp_path):
    frames = np.random.default_rng(0).integers(0, 2, (3, 1, 6, 6), np.uint8)
    array = Array(Location(str(tmp_path)), (3, 6, 6), (1, 6, 6), "uint8", ("time", "y", "x"))
    array.write_shard([encode(frame[0]) for frame in frames])
    data, caught = array.key().read(), 0
    for bit in range(8 * len(data)):
        array.key().write(data[: bit // 8] + bytes([data[bit // 8] ^ 1 << bit % 8]) + data[bit // 8 + 1 :])
        try:
            np.testing.assert_array_equal(list(array.read_shard(range(3))), frames)
        except DamagedStore:
            caught += 1
    assert caught > 7 * len(data)


def test_a_newer_format_is_refused(intact, tmp_path):
    out = shutil.copytree(intact, tmp_path / "out")
    metadata = json.loads((out / "zarr.json").read_text())
    metadata["attributes"]["bgs"]["format"] += 1
    (out / "zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(bgs.BgsError, match="upgrade bgs"):
        bgs.open(out)


def test_camera_names_become_distinct_harmless_folders():
    names = ["gate", "Gate", "../gate", "a/b", "a_b", "..", "zarr.json", "Süd", "x" * 999, "__x", ""]
    folders = [folder_name(name) for name in names]
    assert folders[0] == "gate"
    assert len({folder.lower() for folder in folders}) == len(names)
    assert all(len(folder) < 60 and "/" not in folder and folder[0].isalnum() for folder in folders)
