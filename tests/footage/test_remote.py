"""What reading frames from S3 fetches."""

from dataclasses import replace

import numpy as np
import pytest

from bgs.footage.index import Damaged
from bgs.footage.video import prefetched, read_video, remote
from bgs.location import Location
from tests.clips import write_video
from tests.footage.videos import HEVC, assert_any_subset_agrees, content, contents, indexed, pictures, scene
from tests.s3_traffic import traffic

KINDS = {
    "a.mp4": {"g": 20},
    "a.mkv": {"g": 20},
    "hevc.mp4": {"codec": "libx265", "x265_params": f"{HEVC}:keyint=20"},
    "a.ts": {"g": 20},
    "a.vob": {"g": 20},
    "mpeg4.mp4": {"codec": "mpeg4", "g": 20, "b": "1M"},
}
FRAMES = 200


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder, noise = tmp_path_factory.mktemp("remote"), np.random.default_rng(0)
    frames = [frame // 2 + noise.integers(0, 99, frame.shape, np.uint8) for frame in scene(FRAMES, (96, 128))]
    return {name: write_video(folder / name, frames, **options) for name, options in KINDS.items()}


def uploaded(s3, path):
    location = Location.parse(f"{s3}/{path.name}")
    location.write(path.read_bytes())
    index = indexed(path)
    return location, index, contents(path, index)


@pytest.mark.parametrize("name", KINDS)
def test_a_prefetched_window_is_fetched_once(s3, videos, name):
    location, index, whole = uploaded(s3, videos[name])
    with traffic() as seen, prefetched([(location, index, range(FRAMES))]):
        for positions in ([100, 140], [5, 20, 199], range(FRAMES)):
            assert contents(location.url, index, positions) == [whole[at] for at in positions]
    assert {request.method for request in seen} == {"GET"}
    assert len(seen) <= (1 if index.details["skip"] is not None else 4)
    assert sum(request.size for request in seen) <= videos[name].stat().st_size


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_keyframes_cost_a_request_each_and_their_own_bytes(s3, videos, name):
    location, index, whole = uploaded(s3, videos[name])
    keys = np.flatnonzero(index.frames["key"])[[2, 6]]
    with traffic() as seen:
        reader = read_video(location, index, keys)
        first = next(reader)
        assert len(seen) == 2  # together
        assert list(map(content, [first, *reader])) == [whole[at] for at in keys]
    assert [request.method for request in seen] == ["GET"] * 2
    assert sum(request.size for request in seen) <= index.frames["size"][keys].sum() + 2048


@pytest.mark.parametrize("name", KINDS)
def test_any_subset_agrees_when_packets_straddle_requests(s3, videos, monkeypatch, name):
    monkeypatch.setattr(remote, "_LARGEST_REQUEST", 50_000)
    location, index, whole = uploaded(s3, videos[name])
    with traffic() as seen:
        assert contents(location.url, index) == whole
    assert max(request.size for request in seen) <= 50_000
    assert sum(request.size for request in seen) <= videos[name].stat().st_size + 50_000
    released = replace(index, details={k: v for k, v in index.details.items() if k != "file_size"})
    with prefetched([(location, released, range(60, 140))]):
        assert_any_subset_agrees(location.url, released, whole)


def test_a_reader_may_outlive_the_block(s3, videos):
    location, index, whole = uploaded(s3, videos["a.mp4"])
    with prefetched([(location, index, range(FRAMES))]):
        reader = read_video(location, index, range(FRAMES))
        first = next(reader)
    assert list(map(content, [first, *reader])) == whole


def test_an_object_that_has_shrunk_or_gone_gives_no_pictures(s3, videos):
    location, index, _ = uploaded(s3, videos["a.ts"])
    location.write(videos["a.ts"].read_bytes()[:40_000])
    assert pictures(location.url, index, [180]) == [Damaged("the file has changed since it was indexed")]
    location.remove()
    with prefetched([(location, index, [180])]):
        assert pictures(location.url, index, [180]) == [Damaged("the file is gone", transient=True)]
