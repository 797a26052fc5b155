import csv
import json
import shutil
from datetime import datetime
from fractions import Fraction
from pathlib import PureWindowsPath
from unicodedata import normalize

import av
import cv2
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pycocotools.coco import COCO

import bgs
from bgs.exports import numbered
from bgs.exports.destination import camera_paths
from bgs.exports.numbered import run_lengths
from bgs.exports.scene import heat
from bgs.footage.video import reading
from bgs.location import Location
from bgs.results.camera import CameraResults
from bgs.results.pictures import frame_of
from bgs.time import Period
from tests.archives import FPS, SHAPE, contents, masks, record, recording, scene, write_sequence
from tests.clips import write_video

VISITS = [(8, 12), (24, 28)]  # the first crosses from one file into the next
LATER = "2024-05-01T08:20:00"


@pytest.fixture(scope="module")
def archive(tmp_path_factory, client):
    """`door` has 30 s in three files, and 4 s more after a gap. Nothing moves in `yard`."""
    root = tmp_path_factory.mktemp("export")
    files = record(root / "footage", "door", "2024-05-01T08:00:00", scene(30, VISITS), file_s=10)
    record(root / "footage", "door", LATER, scene(4))
    record(root / "footage", "yard", "2024-05-01T08:00:00", scene(4, seed=1))
    options = {"method": "zivkovic", "clean_median": 5, "client": client, "progress": False}
    return bgs.run(root / "footage", root / "out", **options), files


def decoded(path):
    with av.open(f"file:{path}") as movie:
        frames = list(movie.decode(video=0))
        pictures = np.array([frame.to_ndarray(format="rgb24") for frame in frames])
        return np.array([frame.time for frame in frames]), pictures, movie.duration / 1e6


def index(folder):
    return list(csv.DictReader((folder / "index.csv").open()))


def pngs(folder):
    return {file.name: cv2.imread(str(file), cv2.IMREAD_UNCHANGED) for file in sorted(folder.iterdir())}


def from_run_lengths(counts, shape):
    return np.repeat(np.arange(len(counts)) % 2, counts).reshape(shape, order="F")


def test_cdnet_numbers_run_on_through_a_cameras_files(archive, tmp_path):
    results, _ = archive
    assert bgs.export(results, tmp_path / "all", format="cdnet").files == 190
    door = pngs(tmp_path / "all/door")
    assert list(door) == [f"bin{number:06}.png" for number in range(1, 171)]
    assert np.array_equal(list(door.values()), 255 * (masks(results.root.url, "door") == 1))
    bgs.export(results, tmp_path / "late", "cdnet", camera="door", start=LATER + "Z")
    assert list(pngs(tmp_path / "late")) == list(door)[150:]


def test_cdnet_keeps_the_inputs_numbers_and_size_and_leaves_out_what_was_not_analysed(run, cli, tmp_path):
    source = write_sequence(tmp_path / "road", scene(2), first=0)
    (source / "input/in000004.png").write_bytes(b"spoilt")
    run(source, tmp_path / "out", height=32)
    status, _, err = cli("export", tmp_path / "out", tmp_path / "masks", "--format", "cdnet")
    written = pngs(tmp_path / "masks")
    assert (status, list(written)) == (3, [f"bin{number:06}.png" for number in range(10) if number != 4])
    assert {image.shape for image in written.values()} == {SHAPE}
    assert "unreadable" in err


def test_pending_time_is_reported(archive, run, tmp_path):
    results = run(archive[0].about["source"], tmp_path / "out", camera="yard")
    exported = bgs.export(results, tmp_path / "masks", "cdnet")
    assert exported.files == 20
    assert [line.partition(":")[0] for line in exported.omissions if "pending" in line] == ["door"]


def test_clips_are_copied_across_files(archive, tmp_path):
    results, files = archive
    assert bgs.export(results, tmp_path, "clips", padding=1).omissions == []
    footage = np.concatenate([decoded(file)[1] for file in files])
    names = [str(file.relative_to(results.about["source"])) for file in files]
    assert [json.loads(row["files"]) for row in index(tmp_path)] == [names[:2], names[2:]]
    for row, (start, stop) in zip(index(tmp_path), VISITS, strict=True):
        times, pictures, length = decoded(tmp_path / row["clip"])
        first = start - float(row["event_at_s"])
        assert (row["encoding"], first) == ("copied", start - 2)  # a keyframe every 2 s
        assert np.array_equal(pictures, footage[np.rint((first + times) * FPS).astype(int)])
        assert stop + 1 <= first + length <= stop + 2
        assert length == pytest.approx(float(row["clip_duration_s"]), abs=0.01)


@pytest.mark.parametrize(
    ("name", "options", "encoding"),
    [
        ("open.ts", {"g": 10, "x264_params": "open-gop=1:bframes=3:b-adapt=0"}, "copied"),
        ("hevc.mkv", {"g": 10, "codec": "libx265"}, "copied"),
        ("one-keyframe.mp4", {"g": 999, "sc_threshold": 0}, "re-encoded"),
        ("lossless.avi", {"codec": "ffv1"}, "re-encoded"),
    ],
)
def test_clips_have_every_frame_of_any_footage(run, tmp_path, name, options, encoding):
    source = write_video(tmp_path / name, scene(20, [(14, 17)]), FPS, **options)
    results = run(source, tmp_path / "out", fps=2.5, clean_median=5)
    bgs.export(results, tmp_path / "clips", "clips", padding=1, min_duration=2)
    [row] = index(tmp_path / "clips")
    times, pictures, _ = decoded(tmp_path / "clips" / row["clip"])
    numbers = np.rint((float(row["offset_s"]) - float(row["event_at_s"]) + times) * FPS).astype(int)
    assert row["encoding"] == encoding
    assert set(range(13 * FPS, 18 * FPS)) <= set(numbers)
    assert np.abs(pictures - decoded(source)[1][numbers].astype(int)).mean(axis=(1, 2, 3)).max() < 3


def test_a_long_keyframe_interval_is_decoded_once(run, monkeypatch, tmp_path):
    visits = [(14, 16), (19, 21), (24, 26), (34, 36)]
    source = write_video(tmp_path / "a.mp4", scene(40, visits), FPS, g=999, sc_threshold=0)
    results, footage = run(source, tmp_path / "out", clean_median=5), decoded(source)[1].astype(int)
    packets, decode = [], reading.decode
    monkeypatch.setattr(reading, "decode", lambda *given: packets.append(0) or decode(*given))
    for format in ("reel", "clips"):
        packets.clear()
        bgs.export(results, tmp_path / "clips", format, min_duration=1)
        assert 100 < len(packets) <= len(footage)
    for row, (start, stop) in zip(index(tmp_path / "clips"), visits, strict=True):
        _, pictures, length = decoded(tmp_path / "clips" / row["clip"])
        assert length == pytest.approx(6)
        assert np.abs(pictures - footage[(start - 2) * FPS : (stop + 2) * FPS]).mean(axis=(1, 2, 3)).max() < 3


def test_clips_that_overlap_can_be_merged(archive, tmp_path):
    assert bgs.export(archive[0], tmp_path, "clips", camera="door", padding=7, merge=True).files == 2
    first, second = index(tmp_path)
    assert (first["clip"], first["event_at_s"], second["event_at_s"]) == (second["clip"], "8.0", "24.0")


def test_deleted_footage_is_reported(archive, run, cli, tmp_path):
    shutil.copytree(archive[0].about["source"], tmp_path / "footage")
    run(tmp_path / "footage", tmp_path / "out", clean_median=5)
    for second in (10, 20):
        recording(tmp_path / "footage", "door", datetime(2024, 5, 1, 8, 0, second)).unlink()
    status, _, err = cli("export", tmp_path / "out", tmp_path / "clips", "--format", "clips")
    assert (status, err.count("has been deleted")) == (3, 2)
    assert [(bool(row["clip"]), row["problem"]) for row in index(tmp_path / "clips")] == [
        (True, "part of the footage has been deleted"),
        (False, "the footage has been deleted"),
    ]
    exported = bgs.export(tmp_path / "out", tmp_path / "door.mp4", "video", camera="door")
    assert "without their footage" in exported.omissions[0]
    assert len(bgs.export(tmp_path / "out", tmp_path / "reel.mp4", "reel").omissions) == 2
    assert decoded(tmp_path / "reel.mp4")[2] == pytest.approx(4 + 2)  # what remains, and a card
    exported = bgs.export(tmp_path / "out", tmp_path / "door.json", "coco", camera="door", frames=True)
    assert (exported.files, "100 frames are left out" in exported.omissions[0]) == (71, True)
    exported = bgs.export(tmp_path / "out", tmp_path / "evidence", "evidence")
    assert sum("not copied: the file is gone" in line for line in exported.omissions) == 2


def test_video_shows_a_gap_as_one_short_card(archive, tmp_path):
    results, files = archive
    bgs.export(results, tmp_path / "door.mp4", "video", camera="door")
    times, pictures, length = decoded(tmp_path / "door.mp4")
    assert times == pytest.approx([*np.arange(150) / FPS, 30, *(32 + np.arange(20) / FPS)], abs=1e-4)
    assert length == pytest.approx(36, abs=0.01)
    change = np.abs(pictures[:50] - decoded(files[0])[1].astype(int)).mean(axis=-1)
    found = masks(results.root.url, "door")[:50] == 1
    assert change[found].mean() > 10 * change[~found].mean()
    assert np.median(pictures[150]) < 45 < np.median(pictures[149])


def test_video_of_an_odd_size(run, tmp_path):
    results = run(write_sequence(tmp_path / "road", scene(1, shape=(31, 45))), tmp_path / "out")
    bgs.export(results, tmp_path / "videos", "video")
    assert decoded(tmp_path / "videos/road.mp4")[1].shape == (5, 32, 46, 3)


def test_heat_is_of_the_period_alone(archive, tmp_path):
    results, _ = archive
    door = results.camera("door")

    def total(start, stop):
        return heat(door, Period.parse(f"2024-05-01T08:{start}", f"2024-05-01T08:{stop}", "UTC")).sum()

    whole = heat(door, Period()).sum()
    assert total("00:00", "30:00") == pytest.approx(whole, rel=1e-4)
    assert total("00:00", "00:15") == pytest.approx(whole / 2, rel=0.15)
    assert total("00:15", "00:20") == 0
    bgs.export(results, tmp_path, "heatmap")
    red = cv2.imread(str(tmp_path / "door.png"))[..., 2]
    assert red[16:26].mean() > red[40:].mean() + 50


def test_mot_and_coco_agree_with_masks_and_events(archive, tmp_path):
    results, _ = archive
    for format in ("mot", "coco"):
        bgs.export(results, tmp_path, format)
    lines = np.loadtxt(tmp_path / "door.txt", int, delimiter=",")
    document = json.loads((tmp_path / "door.json").read_text())
    found = masks(results.root.url, "door") == 1
    assert [image["id"] for image in document["images"]] == list(range(1, 171))
    assert lines[:, 0].tolist() == [n + 1 for a, b in VISITS for n in range(a * FPS, b * FPS)]
    assert lines[:, 1].tolist() == [1] * 20 + [2] * 20
    for line, annotation in zip(lines.tolist(), document["annotations"], strict=True):
        mask = from_run_lengths(annotation["segmentation"]["counts"], annotation["segmentation"]["size"])
        x, y, width, height = annotation["bbox"]
        assert np.array_equal(mask, found[annotation["image_id"] - 1])
        assert (cv2.boundingRect(mask.astype(np.uint8)), mask.sum()) == (
            (x, y, width, height),
            annotation["area"],
        )
        assert line == [
            annotation["image_id"],
            annotation["track_id"],
            x + 1,
            y + 1,
            width,
            height,
            1,
            -1,
            -1,
            -1,
        ]
    assert (tmp_path / "yard.txt").read_text() == ""
    assert json.loads((tmp_path / "yard.json").read_text())["annotations"] == []
    bgs.export(results, tmp_path / "low.txt", "mot", camera="door", region="0,50 80,50 80,60")
    assert (tmp_path / "low.txt").read_text() == ""


def test_pycocotools_reads_the_frames_masks_and_labels(archive, monkeypatch, tmp_path):
    results, files = archive
    monkeypatch.setattr(CameraResults, "labels", lambda *_: pa.table({"label": ["vehicle", None]}))
    assert bgs.export(results, tmp_path / "door.json", "coco", camera="door", frames=True).files == 171
    coco, found = COCO(tmp_path / "door.json"), masks(results.root.url, "door") == 1
    footage = np.concatenate([decoded(file)[1] for file in files]).astype(int)
    names = {note["track_id"]: coco.cats[note["category_id"]]["name"] for note in coco.anns.values()}
    assert names == {1: "vehicle", 2: "foreground"}
    for note in coco.anns.values():
        image, frame = coco.imgs[note["image_id"]], note["image_id"] - 1
        assert np.array_equal(coco.annToMask(note), found[frame])
        assert np.abs(cv2.imread(str(tmp_path / image["file_name"]))[..., ::-1] - footage[frame]).mean() < 2.5


def test_coco_gives_each_object_in_a_merge_the_pixels_in_its_box():
    mask = np.zeros((20, 40), np.uint8)
    mask[2:12, 2:22] = mask[14:16, 4:6] = 1
    boxes = [[2, 2, 12, 15], [10, 2, 12, 10], [3, 13, 4, 4], [30, 2, 5, 5]]
    found = numbered._objects(mask, [numbered.TrackedBox(*pair) for pair in enumerate(boxes)])
    assert [(note["track_id"], note["area"]) for note in found] == [(0, 120), (1, 120), (2, 4)]


def test_tracks_are_one_flat_table_of_what_mot_has(archive, tmp_path):
    results, _ = archive
    for dest, format in [("all.parquet", "tracks"), ("all.csv", "tracks"), ("", "mot")]:
        bgs.export(results, tmp_path / dest, format)
    table, lines = pd.read_parquet(tmp_path / "all.parquet"), np.loadtxt(tmp_path / "door.txt", delimiter=",")
    assert np.array_equal(table[["x", "y", "width", "height"]], lines[:, 2:6] - (1, 1, 0, 0))
    firsts = table.drop_duplicates("event_id")[["event_id", "camera", "time", "file", "offset_s"]]
    assert (
        firsts.values.tolist()
        == results.events()[["id", "camera", "start", "file", "offset_s"]].values.tolist()
    )
    assert pd.to_datetime(pd.read_csv(tmp_path / "all.csv").time).tolist() == table.time.tolist()
    bgs.export(results, tmp_path / "late.parquet", "tracks", start="2024-05-01T08:00:26Z")
    assert pd.read_parquet(tmp_path / "late.parquet").equals(table[30:].reset_index(drop=True))


def test_exports_take_every_filter_and_chosen_events(archive, cli, tmp_path):
    results, _ = archive
    first, second = (row["id"] for row in results.event_rows())

    def exported(*options):
        status, _, err = cli(
            "export", results.root, tmp_path / "a.csv", "--format", "tracks", "--overwrite", *options
        )
        assert (status, "not searched: 0:19:30 not recorded" in err) == (0, "--daily" not in options)
        return set(pd.read_csv(tmp_path / "a.csv").event_id)

    assert exported("--id", second) == {second}
    assert exported("--line", "40,60 40,0", "--direction", "forward") == {first, second}
    assert exported("--line", "40,60 40,0", "--direction", "backward") == set()
    assert exported("--daily", "09:00-10:00") == exported("--label", "person") == set()
    chosen = bgs.export(results, tmp_path / "clips", "clips", ids=[second, "egone"])
    assert [row["id"] for row in index(tmp_path / "clips")] == [second]
    assert chosen.omissions == ["1 of the chosen events were not found, such as egone"]
    assert not bgs.export(results, tmp_path / "one.csv", "Tracks", ids=results.events().tail(1)).omissions


def test_the_background_lacks_what_passed(archive, tmp_path):
    bgs.export(
        archive[0],
        tmp_path,
        "background",
        camera="door",
        start="2024-05-01T08:00:08Z",
        end="2024-05-01T08:00:12Z",
    )
    assert np.abs(cv2.imread(str(tmp_path / "door.png"))[..., ::-1] - scene(1)[0].astype(int)).max() < 40


def test_footage_is_never_replaced(archive, cli):
    results, files = archive
    before = files[0].read_bytes()
    status, _, err = cli("export", results.root, files[0], "--format", "reel", "--overwrite")
    assert (status, "is footage" in err, files[0].read_bytes()) == (2, True, before)


@pytest.mark.parametrize("format", ["reel", "clips", "evidence", "video", "tracks", "coco", "cdnet"])
def test_a_long_export_shows_progress(archive, monkeypatch, capsys, tmp_path, format):
    monkeypatch.setattr("bgs.exports.request.PROGRESS_AFTER_S", 0)
    for progress in (True, False):
        bgs.export(
            archive[0],
            tmp_path / str(progress),
            format,
            camera="door",
            end="2024-05-01T08:00:09Z",
            progress=progress,
        )
        assert ("100%|" in capsys.readouterr().err) == progress


@pytest.mark.parametrize("density", [0.1, 0.5, 1])
def test_run_lengths_round_trip(density):
    for mask in np.random.default_rng(0).random((20, 7, 9)) < density:
        counts = run_lengths(np.flatnonzero(mask.T), mask.size)
        assert np.array_equal(from_run_lengths(counts, mask.shape), mask)
        assert all(counts[1:])


def test_s3_gets_the_same_files(archive, s3, tmp_path):
    for format in ("clips", "heatmap", "tracks"):
        for dest in (tmp_path, s3, s3):
            bgs.export(archive[0], dest, format)
    stored = {entry.name: (Location(s3) / entry.name).read() for entry in Location(s3).walk()}
    assert stored == {str(file.relative_to(tmp_path)): file.read_bytes() for file in contents(tmp_path)}


@pytest.mark.parametrize(
    ("format", "name"),
    [
        ("cdnet", "bin000003.png"),
        ("clips", "index.csv"),
        ("video", "yard.mp4"),
        ("coco", "yard.json"),
        ("tracks", "tracks.parquet"),
        ("background", "yard.png"),
        ("evidence", "report.html"),
    ],
)
def test_a_users_file_is_replaced_only_on_request(archive, cli, tmp_path, format, name):
    for file in (name, "notes.txt"):
        (tmp_path / file).write_text("mine")
    command = ["export", archive[0].root, tmp_path, "--format", format, "--camera", "yard"]
    status, _, err = cli(*command)
    assert (status, (tmp_path / name).read_text(), "--overwrite" in err) == (2, "mine", True)
    assert cli(*command, "--overwrite")[0] == 0
    assert (tmp_path / name).read_bytes() != b"mine"
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert not list(tmp_path.glob(".*"))


def test_camera_names_stay_inside_and_apart(tmp_path):
    names = [
        "../up",
        "/etc/x",
        "a//b",
        "..",
        ".",
        "a\\..\\b",
        "C:x",
        "line\nbreak",
        "-rf",
        "x" * 300,
        "x" * 301,
    ]
    names += ["Gate", "gate", "a/Door", "a/door", "A/x", "caf\u00e9", "cafe\u0301", "yard", "yard.", "yard "]
    names += ["con", "NUL", "com1", "Aux.old", "a/lpt1/b", "prn .x", "index.csv", "INDEX.csv"]
    relative = [PureWindowsPath(path) for path in camera_paths(names).values()]
    assert not any(PureWindowsPath(part).is_reserved() for path in relative for part in path.parts)
    assert not any(part.endswith((".", " ")) for path in relative for part in path.parts)
    assert len({normalize("NFC", str(path)).lower() for path in relative} - {"index.csv"}) == len(names)
    paths = [(tmp_path / path).resolve() for path in camera_paths(names).values()]
    assert all(tmp_path in path.parents and len(path.name) < 100 for path in paths)
    plain = ["cameraJitter/Einfahrt Süd [1]", "Gate", "b/gate", "console"]
    assert list(camera_paths(plain).values()) == plain


def test_cameras_that_differ_in_case_are_exported_apart(run, tmp_path):
    for seed, camera in enumerate(["Gate", "gate"]):
        record(tmp_path / "footage", camera, "2024-05-01T08:00:00", scene(2, seed=seed))
    results = run(tmp_path / "footage", tmp_path / "out")
    for camera in results.cameras:
        bgs.export(results, tmp_path / "maps", "heatmap", camera=camera)
    assert len({file.name.lower() for file in (tmp_path / "maps").iterdir()}) == 2


@pytest.mark.parametrize(
    ("format", "gop", "turns"), [("video", 10, 0), ("video", 10, 1), ("clips", 999, 0), ("clips", 10, 0)]
)
def test_movies_keep_the_pixel_aspect_and_the_colours(run, tmp_path, format, gop, turns):
    frames = scene(18, [(14, 17)])
    frames[:, 40:] = (30, 200, 40)
    flags = "sar=4/3:colormatrix=bt709:scenecut=0"
    source = write_video(tmp_path / "a.mp4", frames, FPS, g=gop, x264_params=flags, rotation=90 * turns)
    results = run(source, tmp_path / "out", clean_median=5)
    bgs.export(results, tmp_path / "movies", format, **{"min_duration": 2} if format == "clips" else {})
    [exported] = (tmp_path / "movies").glob("*.mp4")
    with av.open(str(exported)) as movie:
        assert movie.streams.video[0].sample_aspect_ratio == Fraction(4, 3) ** (-1 if turns else 1)
        assert next(movie.decode(video=0)).colorspace == 1
    true = decoded(source)[1][-1, 56, 40].astype(int)
    assert abs(true - frames[0, 56, 40]).max() > 15  # the matrix matters
    camera = results.camera()
    for picture in (decoded(exported)[1][-1], frame_of(camera, camera.segments()[0], 5).picture):
        assert abs(np.rot90(picture, -turns)[56, 40] - true).max() <= 4


@pytest.mark.parametrize(
    ("dest", "options", "words"),
    [
        ("x", "gif", "unknown format"),
        ("x", "cdnet --min-area 0.1", "takes no"),
        ("x", "background --label person", "takes no"),
        ("x", "mot --padding 1", "only clips"),
        ("x", "reel --merge", "only clips"),
        ("x", "mot --frames", "only coco"),
        ("x.json", "tracks", ".parquet or .csv"),
        ("x", "clips --padding nan", "padding is"),
        ("x", "mot --camera nobody", "no camera"),
        ("x.mp4", "video", "choose a --camera"),
        ("x.avi", "video --camera door", ".mp4"),
    ],
)
def test_wrong_requests_write_nothing(archive, cli, tmp_path, dest, options, words):
    status, _, err = cli("export", archive[0].root, tmp_path / dest, "--format", *options.split())
    assert (status, err.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])
    assert words in err
