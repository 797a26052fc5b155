"""Videos as arrays, frames of any depth, and stores as xarray sees them."""

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr

import bgs
from bgs.arrays import video
from bgs.location import Location
from tests.archives import FPS, scene, write_sequence
from tests.clips import remux, write_video
from tests.review.test_export import decoded

FRAMES = scene(8, [(5, 7)])
GREY = FRAMES[..., 1]
METHOD = {"method": "zivkovic", "clean_median": 5}


def refuse(*_, **__):
    raise AssertionError("something was computed")


@pytest.mark.parametrize(
    "frames",
    [
        FRAMES / 255,
        (FRAMES / 255).astype("f2"),
        FRAMES.astype("f4"),
        FRAMES.astype("u2"),
        FRAMES.astype(">u2"),
    ],
)
def test_a_picture_of_another_type_gives_the_same_masks(frames):
    assert np.array_equal(bgs.subtract(frames, **METHOD), bgs.subtract(FRAMES, **METHOD))


@pytest.mark.parametrize(
    "frames",
    [
        GREY * np.uint16(257),
        7000 + GREY * np.uint16(3),
        20 + GREY / 40,
        -40 + GREY / 40,
        1e6 * GREY,
        GREY / 9000,
    ],
)
def test_readings_of_any_scale_show_what_moved(frames):
    found = bgs.subtract(frames, **METHOD)
    assert np.mean((found == 1) != (bgs.subtract(GREY, **METHOD) == 1)) < 1e-4 < found.mean()
    with dask.config.set(scheduler=refuse):
        lazy = bgs.subtract(da.from_array(frames, chunks=(7, 20, 80)), **METHOD)
    assert np.array_equal(lazy.compute(scheduler="sync"), found)


def test_levels_can_be_given_and_a_model_keeps_its_own():
    deep = 1000 + 4 * GREY.astype("u2")
    model = bgs.fit(deep[:20], "pca", levels=(1000, 2020))
    expected = bgs.subtract(GREY, "pca", model=bgs.fit(GREY[:20], "pca"), save="score")
    assert np.array_equal(bgs.subtract(deep, "pca", model=model, save="score").score, expected.score)


def test_what_cannot_be_scaled_is_refused():
    frames = GREY.astype(float)
    for levels in [(1, 1), (0, np.nan), 5, "ab"]:
        with pytest.raises(bgs.UsageError, match="levels"):
            bgs.subtract(frames, levels=levels)
    frames[1, 0, 0] = np.nan
    with pytest.raises(bgs.UsageError, match="NaN"):
        bgs.subtract(frames)


@pytest.mark.parametrize(("gop", "chunks"), [(10, (10, 10, 10, 10)), (999, (15, 15, 10))])
def test_a_video_opens_as_a_lazy_array(monkeypatch, tmp_path, gop, chunks):
    monkeypatch.setattr(video, "CHUNK_BYTES", FRAMES[:3].nbytes)
    monkeypatch.setattr(video, "MOST_CHUNK_BYTES", FRAMES[:15].nbytes)
    path = write_video(tmp_path / "a.mp4", FRAMES, FPS, g=gop, sc_threshold=0)
    with dask.config.set(scheduler=refuse):
        frames = bgs.open_video(path)
    assert (frames.shape, frames.chunks[0], frames.fps, frames.seconds[7]) == (FRAMES.shape, chunks, FPS, 1.4)
    whole = frames.compute()
    assert np.abs(whole - decoded(path)[1].astype(int)).mean(axis=(1, 2, 3)).max() < 1.5
    assert np.array_equal(frames[[33, 12]].compute(), whole[[33, 12]])
    assert np.array_equal(bgs.subtract(frames, **METHOD).compute(), bgs.subtract(whole, **METHOD))


def test_images_and_s3_open_too_also_on_a_cluster(client, s3, tmp_path):
    frames = bgs.open_video(write_sequence(tmp_path, GREY[:9]) / "input")
    assert np.array_equal(client.compute(frames).result(), GREY[:9])
    path = write_video(tmp_path / "a.mp4", FRAMES, FPS)
    (Location(s3) / "a.mp4").write(path.read_bytes())
    assert np.array_equal(bgs.open_video(f"{s3}/a.mp4").compute(), bgs.open_video(path).compute())


def test_a_damaged_frame_never_passes_for_a_picture(tmp_path):
    whole = write_video(tmp_path / "whole.mp4", FRAMES, FPS, g=10, bf=0, sc_threshold=0)
    path = remux(whole, tmp_path / "a.mp4", edit=lambda n, data: bytes(len(data)) if n == 15 else data)
    with pytest.raises(bgs.BgsError, match=r"a\.mp4 at .* s: damaged"):
        bgs.open_video(path).compute()
    black = np.flatnonzero(bgs.open_video(path, damaged="black").compute().max(axis=(1, 2, 3)) == 0)
    assert set(range(15, 20)) <= set(black) <= set(range(14, 20))
    (tmp_path / "b.mp4").write_text("no video")
    for name, cause in [("b.mp4", "not a video"), ("c.mp4", "does not exist")]:
        with pytest.raises(bgs.BgsError, match=cause):
            bgs.open_video(tmp_path / name)


def test_a_store_tells_xarrays_users_where_the_masks_are(run, tmp_path):
    run(write_sequence(tmp_path / "road", GREY[:3]), tmp_path / "out")
    for group in ("", "cameras/road"):
        attributes = xr.open_zarr(tmp_path / "out" / group, consolidated=False).attrs
        assert "bgs.open(OUT).dataset(CAMERA)" in attributes["readme"]
    [segment] = (tmp_path / "out").glob("cameras/*/*/*/")
    assert xr.open_zarr(segment, consolidated=False).mask.shape == GREY[:3].shape
