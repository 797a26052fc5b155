"""`bgs classify --split`. Colours tell a stand-in detector where people are, so that tests can be many."""

import shutil

import cv2
import numpy as np
import pandas as pd
import pytest

import bgs
from bgs.classification import detector
from bgs.classification.chaining import chains
from bgs.classification.crowds import Sighting
from bgs.classification.members import Track, members_of
from tests.archives import FPS, record, scene

SHAPE = (120, 240)
COATS = {"red": (220, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 230)}
LINE = "120,0 120,120"
pytest.importorskip("transformers")


class ColourDetector:
    def find(self, picture):
        masks = [np.abs(picture.astype(int) - coat).max(axis=2) < 60 for coat in COATS.values()]
        boxes = np.reshape(
            [cv2.boundingRect(mask.view(np.uint8)) for mask in masks if mask.sum() > 50], (-1, 4)
        )
        corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]).astype(float)
        return detector.Detections(corners, np.full(len(boxes), 0.99), np.array(["person"] * len(boxes), str))


@pytest.fixture(autouse=True)
def by_colour(monkeypatch):
    monkeypatch.setattr(detector, "_load", lambda name: ColourDetector())


@pytest.fixture(scope="module")
def analysed(tmp_path_factory, client):
    """Two walk side by side through midnight, past a third who never moves. Later one walks back alone."""
    root, frames = tmp_path_factory.mktemp("pair"), scene(30, shape=SHAPE)
    frames[:, 5:45, 100:120] = COATS["blue"]
    for step in range(8 * FPS):
        frames[6 * FPS + step, 50:100, 5 * step : 5 * step + 20] = COATS["red"]
        frames[6 * FPS + step, 60:110, 5 * step + 20 : 5 * step + 40] = COATS["green"]
    for step in range(4 * FPS):
        frames[22 * FPS + step, 50:100, 210 - 10 * step : 230 - 10 * step] = COATS["red"]
    record(root / "archive", "gate", "2024-05-01T23:59:50", frames, 10)
    bgs.run(root / "archive", root / "out", client=client, progress=False)
    return root


@pytest.fixture
def out(analysed, tmp_path, client):
    return shutil.copytree(analysed / "out", tmp_path / "out")


@pytest.fixture
def split(client):
    return lambda out, **options: bgs.classify(out, split=True, client=client, progress=False, **options)


def crossings(results):
    return results.count(line=LINE)[["forward", "backward"]].sum().sum()


def test_members_replace_their_group_in_events_counts_and_exports(out, split, tmp_path, cli):
    pair, alone = bgs.open(out).event_rows()
    assert crossings(bgs.open(out)) == 2
    results = split(out)
    *members, last = results.event_rows()
    assert last == alone | {"label": "person", "kind": "person", "confidence": pytest.approx(0.99)}
    assert [(member["label"], round(member["duration_s"])) for member in members] == [("person", 8)] * 2
    assert pair["id"] in {member["id"] for member in members}
    assert crossings(results) == 3
    for region, count in (("30,49 60,49 60,51 30,51", 2), ("60,109 90,109 90,112 60,112", 1)):
        assert len(results.event_rows(region=region)) == count

    bgs.export(out, tmp_path / "tracks.parquet", "tracks")
    boxes = pd.read_parquet(tmp_path / "tracks.parquet")
    sizes = boxes[boxes["event_id"] != last["id"]].groupby("event_id")[["width", "height"]].median()
    assert sizes.to_numpy() == pytest.approx(np.array([[20, 50]] * 2), abs=2)

    assert cli("classify", out, "--split")[2].endswith("3 had a label already\nno events to split\n")
    assert bgs.verify(out) == []


def test_no_time_of_a_group_is_lost_where_no_member_is_found(out, split, monkeypatch):
    def early(sightings, *others):
        last = max(sighting.time for sighting in sightings)
        return members_of([sighting for sighting in sightings if sighting.time < last - 1_500_000], *others)

    ends = {event["end"] for event in bgs.open(out).event_rows()}
    monkeypatch.setattr("bgs.classification.splitting.members_of", early)
    events = split(out).event_rows()
    assert len(events) > 3 and ends <= {event["end"] for event in events}


def test_no_pixel_of_a_group_is_lost_to_region_queries(out, split):
    cells = [
        f"{x},{y} {x + 3},{y} {x + 3},{y + 3} {x},{y + 3}" for x in range(0, 240, 39) for y in (48, 75, 108)
    ]
    before = [bool(bgs.open(out).event_rows(region=cell, end="2024-05-02T00:00:08Z")) for cell in cells]
    results = split(out)
    assert [bool(results.event_rows(region=cell, end="2024-05-02T00:00:08Z")) for cell in cells] == before


def test_filters_choose_the_groups_and_damage_or_forgetting_undoes_them(out, split):
    assert len(split(out, start="2024-05-02T00:00:10Z").event_rows()) == 2
    assert len(split(out).event_rows()) == 3
    for file in out.glob("labels/gate/*.split/members.parquet"):
        file.write_bytes(b"junk")
    assert len(bgs.verify(out)) == 2
    assert len(bgs.open(out).event_rows()) == 2
    assert len(split(out).event_rows()) == 3
    bgs.forget(out, end="2024-05-02T00:00:08Z")
    assert [event["label"] for event in bgs.open(out).event_rows()] == ["person"]
    assert not list(out.glob("labels/gate/*/*.boxes.parquet"))
    assert sum(len(pd.read_parquet(file)) for file in out.glob("labels/gate/*.labels.parquet")) == 1


def test_a_group_whose_events_change_is_whole_again_until_it_is_split_anew(analysed, tmp_path, split, run):
    archive = shutil.copytree(analysed / "archive", tmp_path / "archive")
    run(archive, tmp_path / "out", method="hindsight")
    assert len(split(tmp_path / "out").event_rows()) == 3
    (archive / "2024-05-01").rename(archive / "2024-06-01")
    (archive / "2024-05-02").rename(archive / "2024-06-02")
    events = run(archive, tmp_path / "out", method="hindsight").event_rows()
    assert [(event["start"][:7], event["label"]) for event in events] == [("2024-06", "person")] * 2
    assert len(split(tmp_path / "out").event_rows()) == 3

    shutil.rmtree(tmp_path / "out/labels/gate/2024-06-01.split")
    shutil.rmtree(archive / "2024-06-01")
    assert split(tmp_path / "out").unclassified == 1


@pytest.mark.parametrize("seed", range(5))
def test_two_who_cross_keep_their_tracks_though_one_is_hidden(seed):
    random, sightings = np.random.default_rng(seed), []
    for step in range(24):
        for who, left in enumerate((100 + 12 * step, 388 - 12 * step)):
            if not (who and 10 <= step <= 14):
                box = np.array([left, 100, left + 30, 180]) + random.normal(0, 1.5, 4)
                colours = np.eye(2)[who] * 0.8 + 0.1
                sightings.append(Sighting(step * 250_000, box, 0, str(who), 0.99, True, 0.5, colours, True))
    found = chains([[sighting] for sighting in sightings], np.array([640, 480]))
    assert sorted("".join(sighting.kind for sighting in chain) for chain in found) == ["0" * 24, "1" * 19]


def test_two_alike_who_meet_and_turn_back_keep_the_tracks_that_they_had():
    times, colours = np.arange(41) * 250_000, np.ones(8, np.float16) / 8
    away = 20 * abs(np.arange(41) - 20)
    events = {
        row: Track(times, np.array([[500 + side * x, 100, 540 + side * x, 200] for x in away], float))
        for row, side in enumerate((-1, 1))
    }
    sightings = [
        Sighting(times[n], track.corners[n], row, "person", 0.99, True, 0.5, colours, away[n] < 100)
        for row, track in events.items()
        for n in np.flatnonzero(away > 40)
    ]
    members = members_of(sightings, events, times, np.array([1100, 300]))
    assert sorted(member.track.corners[[0, -1], 0].tolist() for member in members) == [[100, 100], [900, 900]]
