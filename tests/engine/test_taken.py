"""Changes between two looks of a place that are both background, from footage to answers."""

import numpy as np
import pytest

from tests.blindness import paint
from tests.clips import write_video

FPS, SHAPE, BAG = 4, (96, 160), (slice(70, 80), slice(76, 86))


def footage(brought, taken, seconds, colour):
    """Someone crosses at each of the two times, without pausing, and is at the bag 4 s later."""
    random = np.random.default_rng(0)
    frames = np.repeat(paint(SHAPE, random)[None], seconds * FPS, axis=0)
    frames[max(0, brought + 4) * FPS : (taken + 4) * FPS, *BAG] = colour
    for start in (time for time in (brought, taken) if time >= 0):
        for step in range(8 * FPS):
            frames[start * FPS + step, 30:82, max(0, 5 * step - 10) : 5 * step + 10] = (250, 240, 20)
    return noisy(frames, random)


def noisy(frames, random):
    return (
        (frames + random.standard_normal((len(frames), *SHAPE, 1), np.float32)).clip(0, 255).astype(np.uint8)
    )


@pytest.mark.parametrize(("brought", "taken", "colour"), [(10, 310, 250), (-9, 200, 5)])
def test_it_disappears_once_with_who_took_it(brought, taken, colour, run, tmp_path):
    video = write_video(tmp_path / "hall.mp4", footage(brought, taken, taken + 170, colour), FPS, g=8)
    results = run(video, tmp_path / "out", method="hindsight")
    assert "vacated" in set(results.suppressed().cause)
    changes = results.changes()
    assert list(changes.change) == ["appeared"] * (brought >= 0) + ["disappeared"]
    assert changes.elapsed_s.iloc[-1] == pytest.approx(taken + 4, abs=2)
    assert changes.event.iloc[-1] == results.event_rows()[-1]["id"]
    assert not any("became background" in remark for remark in changes.attrs["remarks"])


def test_a_region_behind_a_cover_is_not_called_quiet(run, tmp_path):
    random = np.random.default_rng(0)
    frames = np.repeat(paint(SHAPE, random)[None], 700 * FPS, axis=0)
    for step, width in enumerate([20, 40, 60]):
        frames[200 * FPS + step : 560 * FPS - step, :, :width] = 10
    video = write_video(tmp_path / "door.mp4", noisy(frames, random), FPS, g=8)
    results = run(video, tmp_path / "out", method="hindsight")

    def hidden(answer):
        return [remark.split(" may be")[0] for remark in answer.attrs["remarks"] if "hidden by" in remark]

    half, beside = "30,20 90,20 90,60 30,60", "90,20 150,20 150,60 90,60"
    assert hidden(results.events(region=half, start=400, end=500)) == ["door: 50% of the region"]
    assert hidden(results.count(line="30,10 30,80", start=400, end=500)) == ["door: the line"]
    assert not hidden(results.events(region=beside, start=400, end=500))
    assert not hidden(results.events(region=half, end=150))
    assert not hidden(results.events(region=half, start=690))


@pytest.mark.parametrize("steps", [4, 12])
def test_an_arrival_is_an_event_though_it_is_taken_for_the_ground(steps, run, tmp_path):
    random = np.random.default_rng(0)
    frames = np.repeat(paint(SHAPE, random)[None], 440 * FPS, axis=0)
    for step in range(steps):
        frames[160 * FPS + step :, 30:70, : 60 * (step + 1) // steps] = (200, 30, 30)
    video = write_video(tmp_path / "bay.mp4", noisy(frames, random), FPS, g=8)
    results = run(video, tmp_path / "out", method="hindsight", ghosts=False)
    assert "vacated" in set(results.suppressed().cause)
    assert [event["offset_s"] for event in results.event_rows()] == [pytest.approx(160, abs=1)]
