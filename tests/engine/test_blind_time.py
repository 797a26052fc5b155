"""Blind time in jobs, for each kind of method, and in all that reports on them."""

import shutil

import cv2
import numpy as np
import pytest

import bgs
from bgs.engine.spells import blind_time
from bgs.time import SECOND
from bgs.web import lanes, summary
from tests.archives import FPS, assert_same_results, masks, record, scene, states
from tests.blindness import paint
from tests.clips import write_video

SIZE = (72, 96)
KINDS = [{"method": "zivkovic"}, {"method": "hindsight"}, {"method": "pcp", "window": 60}]
FAULTS = [(10, 14, "no picture"), (50, 70, "covered"), (84, 100, "frozen")]


def footage(seconds, faults, visits=()):
    random = np.random.default_rng(0)
    frames = np.repeat(paint(SIZE, random)[None], seconds * FPS, axis=0)
    for start in visits:
        for step in range(3 * FPS):
            frames[start * FPS + step, 20:40, 5 * step : 5 * step + 12] = (255, 255, 0)
    for start, stop, cause in faults:
        if cause != "frozen":
            shading = np.linspace(20, 70, SIZE[1])[:, None] if cause == "covered" else 128
            frames[start * FPS : stop * FPS] = shading
    frames += random.standard_normal((len(frames), *SIZE, 1), np.float32) * 3
    for start, stop, cause in faults:
        if cause == "frozen":
            frames[start * FPS : stop * FPS] = frames[start * FPS]
    return frames.clip(0, 255).astype(np.uint8)


def blind(results):
    rows = [row for row in results.coverage_rows() if row["state"] == "blind"]
    return [(row["elapsed_s"], row["elapsed_s"] + row["duration_s"], row["cause"]) for row in rows]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("blind") / "yard.mp4"
    return write_video(path, footage(115, FAULTS, [30, 106]), FPS, g=10, bf=0)


@pytest.fixture(scope="module")
def tiles(clip, tmp_path_factory, client):
    return bgs.ingest(clip, tmp_path_factory.mktemp("tiles"), client=client, progress=False)


@pytest.fixture(scope="module")
def out(clip, tmp_path_factory, client):
    ignore = ["80,50 96,50 96,72 80,72"]
    folder = tmp_path_factory.mktemp("out")
    return bgs.run(clip, folder, method="zivkovic", ignore=ignore, client=client, progress=False).root.url


def test_tiles_keep_blind_pictures(tiles):
    assert [row["state"] for row in tiles.coverage_rows()] == ["analysed"]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind["method"])
def test_every_kind_of_method_is_spared_blind_frames_on_both_routes(kind, clip, tiles, run, tmp_path):
    results = run(clip, tmp_path / "decoded", **kind)
    assert blind(results) == FAULTS
    assert results.unreadable == []
    assert [event["offset_s"] for event in results.event_rows()] == pytest.approx([30, 106], abs=0.6)
    withheld = [any(a <= frame / FPS < b for a, b, _ in FAULTS) for frame in range(115 * FPS)]
    assert (masks(results.root.url) == 255).all(axis=(1, 2)).tolist() == withheld
    assert blind(run(tiles.root.url, tmp_path / "tiled", tile_rows=24, **kind)) == FAULTS
    assert_same_results(tmp_path / "decoded", tmp_path / "tiled")
    assert bgs.verify(tmp_path / "decoded") == []


def test_a_window_in_parts_has_the_same_blind_time(clip, run, tmp_path, monkeypatch):
    run(clip, tmp_path / "whole", method="hindsight")
    monkeypatch.setattr("bgs.engine.graphs.window.LEAST_PART_PIXELS", 1 << 17)
    assert blind(run(clip, tmp_path / "parts", method="hindsight")) == FAULTS
    assert_same_results(tmp_path / "whole", tmp_path / "parts")


@pytest.mark.parametrize("cause", ["covered", "frozen"])
@pytest.mark.parametrize("method", ["frame-difference", "hindsight"])
def test_a_spell_outlasts_the_footage_that_any_one_segment_sees(method, cause, run, tmp_path):
    path = write_video(tmp_path / "yard.mp4", footage(750, [(30, 730, cause)])[::FPS], 1, g=2, bf=0)
    starts, stops, causes = zip(*blind(run(path, tmp_path / "out", method=method)), strict=True)
    assert (starts[0], stops[-1], sum(stops) - sum(starts)) == pytest.approx((30, 730, 700), abs=2)
    assert set(causes) == {cause}


def test_a_lens_stays_covered_across_gaps_nights_and_days_until_the_scene_is_back(run, tmp_path):
    def clip(name, frames):
        write_video(tmp_path / "in" / f"yard_{name}.mp4", frames[::FPS], 1, g=2, bf=0)

    (tmp_path / "in").mkdir()
    covered = footage(60, [(0, 60, "covered")])
    clip("2024-05-01_08-00-00", footage(60, [(30, 60, "covered")]))
    clip("2024-05-01_20-00-00", np.concatenate([covered, 0 * covered]))
    clip("2024-05-02_05-00-00", np.concatenate([0 * covered, covered]))
    clip("2024-05-03_12-00-00", covered)
    clip("2024-05-04_12-00-00", footage(60, []))
    clip("2024-05-05_12-00-00", covered)
    results = run(tmp_path / "in", tmp_path / "out")
    analysed = [row for row in results.coverage_rows() if row["state"] == "analysed"]
    assert [(row["start"][8:13], round(row["duration_s"])) for row in analysed] == [
        ("01T08", 30),
        ("04T12", 60),
        ("05T12", 60),  # nothing says that this is no plain wall
    ]


def test_a_lens_stays_covered_on_and_after_days_that_are_done_in_part(run, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("01_08", "01_20", "02_08", "03_08", "03_20", "04_08"):
        frames = footage(40, [(20 * (name == "01_08"), 40, "covered")])[::FPS]
        write_video(tmp_path / "in" / f"yard_2024-05-{name}-00-00.mp4", frames, 1, g=2, bf=0)
    run(tmp_path / "in", tmp_path / "out", end="2024-05-01T09:00")
    results = run(tmp_path / "in", tmp_path / "out", start="2024-05-03T19:00")
    assert [found for found in states(results) if found[0] in ("analysed", "blind")] == [
        ("analysed", 20),
        ("blind", 20),
        ("blind", 40),
        ("blind", 40),
    ]
    assert len(lanes.faults(results.camera())) == 3


def test_unreadable_time_does_not_end_a_spell():
    def segment(minute, **facts):
        return {"start": minute * 60 * SECOND, "stop": (minute + 1) * 60 * SECOND, "damage": []} | facts

    first = segment(0, blind=[segment(0, cause="covered")])
    last = segment(2, idle={"bare": 180 * SECOND})
    assert blind_time([first, segment(1, damage=[segment(1)]), last])[1] == "covered"
    assert blind_time([first, segment(1), last])[1] is None


def test_a_segment_too_short_for_a_keyframe_does_not_end_a_spell(run, tmp_path):
    (tmp_path / "in").mkdir()
    for time, seconds, start in (("08-00-00", 40, 20), ("19-59-19", 42, 0), ("23-00-00", 40, 0)):
        frames = footage(seconds, [(start, seconds, "covered")])[::FPS]
        write_video(tmp_path / "in" / f"yard_2024-05-01_{time}.mp4", frames, 1, g=2, bf=0, sc_threshold=0)
    coverage = states(run(tmp_path / "in", tmp_path / "out", method="hindsight"))
    assert [seconds for state, seconds in coverage if state == "analysed"] == [20]


def test_blind_time_outlives_its_footage_and_is_not_tried_again(run, tmp_path):
    def seconds(results):
        rows = results.coverage_rows()
        return {
            state: sum(row["duration_s"] for row in rows if row["state"] == state)
            for state in ("blind", "unreadable")
        }

    files = record(tmp_path / "in", "gate", "2024-05-01T08:00", footage(90, [(10, 14, "no picture")]))
    shutil.move(files[2], tmp_path / "later.mp4")
    assert seconds(run(tmp_path / "in", tmp_path / "out", method="hindsight")) == {
        "blind": 4,
        "unreadable": 0,
    }
    records = sorted((tmp_path / "out").rglob("segments/*.json"))
    files[0].touch()
    run(tmp_path / "in", tmp_path / "out", method="hindsight")
    assert sorted((tmp_path / "out").rglob("segments/*.json")) == records
    files[0].unlink()
    shutil.move(tmp_path / "later.mp4", files[2])
    assert seconds(run(tmp_path / "in", tmp_path / "out", method="hindsight")) == {
        "blind": 4,
        "unreadable": 0,
    }


def test_commands_report_it_and_succeed(clip, out, cli, tmp_path):
    status, _, errors = cli("run", clip, tmp_path / "out", "--method", "frame-difference", "--workers", 1)
    assert (status, "20.0 s is blind and left out (covered;" in errors) == (0, True)
    assert "yard.mp4  frozen" in cli("status", out)[1]
    assert "not searched: 40.0 s blind (no picture, covered, frozen; see" in cli("events", out)[2]
    status, _, errors = cli("export", out, tmp_path / "yard.mp4", "--format", "video", "--to", "20")
    assert (status, "4.0 s is blind and left out (no picture;" in errors) == (0, True)
    assert "Blind footage" in summary.document(bgs.open(out))


@pytest.mark.parametrize(
    ("region", "remark"),
    [
        ("82,52 94,52 94,70", "the region lies under an `ignore`"),
        ("64,50 96,50 96,72 64,72", "50% of the region lies under"),
    ],
)
def test_a_query_says_when_its_region_is_ignored(region, remark, out, cli, tmp_path):
    assert f"yard: {remark}" in cli("events", out, "--region", region)[2]
    assert remark in bgs.export(out, tmp_path, "mot", region=region).remarks[0]
    assert "region" not in cli("events", out, "--region", "0,0 40,0 40,40")[2]


def test_a_query_says_when_its_region_is_behind_a_clock(run, cli, tmp_path):
    frames = (
        np.repeat(paint((240, 320), np.random.default_rng(0))[None], 30 * FPS, axis=0)
        .clip(0, 255)
        .astype(np.uint8)
    )
    for number, frame in enumerate(frames):
        frame[198:226, 4:130] = 0
        cv2.putText(frame, f"10:00:{number // FPS:02}", (8, 220), 0, 0.8, (255, 255, 255), 2)
    run(write_video(tmp_path / "yard.mp4", frames, FPS, g=10), tmp_path / "out", method="hindsight")
    assert (
        "behind a burned-in clock" in cli("events", tmp_path / "out", "--region", "90,202 120,202 120,220")[2]
    )
    assert "clock" not in cli("events", tmp_path / "out", "--region", "0,0 90,0 90,90")[2]


def test_keyframes_of_equal_size_by_chance_are_no_freeze(run, tmp_path):
    for seed in range(6):
        record(tmp_path / "archive", f"cam{seed}", "2024-05-01T10:00:00", scene(120, seed=seed))
    assert set(states(run(tmp_path / "archive", tmp_path / "out", method="mean"))) == {("analysed", 120)}
