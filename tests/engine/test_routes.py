"""Masks do not depend on the route, the tiling, the workers or the storage."""

import numpy as np
import pytest
import xarray as xr
import zarr
from dask.utils import key_split
from distributed import Future, get_task_stream

import bgs
from tests.archives import FPS, assert_same_results, masks, record, scene, upload
from tests.clips import write_video

KINDS = [{"method": "zivkovic"}, {"method": "hindsight"}, {"method": "pcp", "window": 150}]


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    root = tmp_path_factory.mktemp("archive")
    record(root, "gate", "2024-05-01T23:59:20", scene(70, [(8, 12), (38, 43)], shape=(62, 82)))
    return root


@pytest.fixture(scope="module")
def tiles(footage, tmp_path_factory, client):
    return bgs.ingest(footage, tmp_path_factory.mktemp("tiles"), client=client, progress=False).root.url


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind["method"])
@pytest.mark.parametrize("reduced", [{}, {"height": 40, "fps": 2}], ids=["native", "reduced"])
def test_tiles_equal_decoder_whatever_the_workers(kind, reduced, footage, tiles, run, tmp_path):
    bgs.run(footage, tmp_path / "decoded", workers=1, progress=False, **kind, **reduced)
    results = run(tiles, tmp_path / "tiled", tile_rows=20, **kind, **reduced)
    assert_same_results(tmp_path / "decoded", tmp_path / "tiled")
    assert masks(results.root.url).shape == ((140, 40, 52) if reduced else (350, 62, 82))
    assert (masks(results.root.url) == 1).any()


@pytest.mark.parametrize("route", ["footage", "tiles"])
def test_several_workers_share_one_camera(route, request, run, client, tmp_path):
    source = request.getfixturevalue(route)
    with get_task_stream(client) as stream:
        run(source, tmp_path / "out", tile_rows=40, end="2024-05-01T23:59:30Z")
    assert len({task["worker"] for task in stream.data if task["key"].startswith("subtract-gate")}) == 2


def test_s3_equals_disk(footage, run, s3, tmp_path):
    run(upload(footage, f"{s3}/cams [1]*"), f"{s3}/out?.zarr")
    run(footage, tmp_path / "out")
    assert_same_results(f"{s3}/out?.zarr", tmp_path / "out")
    stored = bgs.open(f"{s3}/out?.zarr").root
    assert not any(b"test-secret" in (stored / entry.name).read() for entry in stored.walk())


@pytest.mark.filterwarnings("ignore:Object at")
@pytest.mark.parametrize("dated", [True, False])
def test_stored_arrays_open_in_plain_zarr_and_xarray(dated, footage, run, tmp_path):
    source = footage if dated else write_video(tmp_path / "gate.mp4", scene(8, [(2, 5)]), FPS)
    results = run(source, tmp_path / "out", save="score,background")
    segment = results.camera().segments()[0]
    ours = results.dataset().isel(time=slice(segment.frames)).compute(scheduler="sync")
    plain = xr.open_zarr(segment.group.url, consolidated=False, chunks=None)
    assert plain.mask.dtype == np.uint8
    assert plain.mask.dims == ("time", "y", "x")
    for name in ("mask", "score", "background", "time", "frame"):
        np.testing.assert_array_equal(plain[name].values, ours[name].values)
    top = zarr.open_group(tmp_path / "out", mode="r")
    assert top.attrs["bgs"]["format"] == 2
    assert top.attrs["bgs"]["settings"]["method"] == "zivkovic"
    assert "numpy" in top.attrs["bgs"]["versions"]
    assert any(name.endswith("/mask") for name, _ in top["cameras"].members(max_depth=None))


def test_tiles_open_in_plain_xarray(tiles):
    segment = bgs.open(tiles).camera().segments()[0]
    plain = xr.open_zarr(segment.group.url, consolidated=False, chunks=None)
    first = next(bgs.open(tiles).camera().clip(segment).pictures([0]))
    assert plain.attrs["space"] == first.space
    np.testing.assert_array_equal(plain.luma[0], first.planes[0])
    np.testing.assert_array_equal(plain.cr[0], first.planes[2])


def test_window_too_large_is_refused_with_the_remedy(footage, run, tmp_path, monkeypatch):
    monkeypatch.setattr("bgs.engine.cluster.tasks.Cluster.memory", 1 << 20)
    with pytest.raises(bgs.BgsError, match=r"needs [\d,]+ bytes.*window="):
        run(footage, tmp_path / "out", method="pcp")
    assert not list((tmp_path / "out").iterdir()), "so that the setting can be changed"


def test_short_last_window_still_finds_motion(run, tmp_path):
    video = write_video(tmp_path / "clip.mp4", scene(20.4, [(19.4, 20.4)]), FPS)
    results = run(video, tmp_path / "out", method="pcp", window=50)
    assert [segment.frames for segment in results.camera().segments()] == [50, 50, 2]
    assert (masks(tmp_path / "out")[-2:] == 1).any(axis=(1, 2)).all()
    assert not list((tmp_path / "out/work").glob("stage/*/*/*"))


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind["method"])
@pytest.mark.parametrize("camera", ["cam1", "back room", "front-door_2"])
def test_tasks_are_named_for_dasks_pages(kind, camera, run, client, tmp_path, monkeypatch):
    monkeypatch.setattr("bgs.engine.graphs.window.LEAST_PART_PIXELS", 1)
    record(tmp_path / "archive", camera, "2024-05-01T10:00:00", scene(4), 2)
    submit, names = client.submit, set()

    def note(function, *args, key, **placing):
        names.update((key_split(key), key_split(a.key)) for a in args if isinstance(a, Future))
        return submit(function, *args, key=key, **placing)

    monkeypatch.setattr(client, "submit", note)
    run(tmp_path / "archive", tmp_path / "out", tile_rows=40, **kind)
    assert len(names) > 2
    assert all(name.endswith(camera.replace("-", "_")) for name, _ in names)
    assert all(name <= source for name, source in names), "or Dask's Groups page fails"
