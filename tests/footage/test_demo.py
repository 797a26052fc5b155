from datetime import timedelta

import av
import numpy as np
import pytest

from bgs.footage.demo import FPS, START, true_mask, write_demo
from tests.footage.archive_names import scan, times


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, write_demo(folder)


def test_it_is_a_recognised_archive_with_one_gap(demo):
    found = scan(demo[0], timezone="Asia/Tokyo")
    assert not found.uses_timezone
    assert {camera.name: [start[-8:] for start in times(camera)] for camera in found.cameras} == {
        "car-park": ["08:00:00", "08:00:10", "08:00:20"],
        "entrance": ["08:00:00", "08:00:10", "08:00:30"],
        "street": ["08:00:00", "08:00:10", "08:00:20"],
    }


@pytest.mark.parametrize("camera", ["car-park", "entrance", "street"])
def test_truth_is_what_the_video_shows(demo, camera):
    folder, events = demo
    with av.open(folder / f"2024-06-01/08/{camera}/00.00.mp4") as container:
        assert container.streams.video[0].codec_context.name == "h264"
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert len(frames) == 10 * FPS
    both = either = 0
    for number in range(0, len(frames), 3):
        time = START + timedelta(seconds=number / FPS)
        truth = true_mask(camera, time) == 1
        assert truth.any() == any(
            event.camera == camera and event.start <= time < event.end for event in events
        )
        changed = np.abs(frames[number].astype(np.int16) - frames[0]).sum(axis=2) > 60
        both, either = both + np.count_nonzero(truth & changed), either + np.count_nonzero(truth | changed)
    assert both / either > 0.8


def test_same_bytes_again_and_existing_files_left_alone(demo):
    folder, events = demo
    first, second, *_ = sorted(folder.rglob("00.[23]0.mp4"))
    original = first.read_bytes()
    first.unlink()
    second.write_bytes(b"mine")
    assert write_demo(folder) == events
    assert first.read_bytes() == original
    assert second.read_bytes() == b"mine"
