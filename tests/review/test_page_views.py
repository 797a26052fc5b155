"""What the page's server answers about a job, without a browser."""

import base64
import io
import shutil
import socket
import subprocess
import sys
import tempfile
from urllib.parse import urlencode, urlsplit

import av
import cv2
import numpy as np
import pyarrow as pa
import pytest

import bgs
from bgs.results import pictures
from bgs.web import lanes, states
from tests.archives import FPS, SHAPE, record, scene, upload, write_sequence
from tests.clips import write_video
from tests.processes import wait_for
from tests.review.pages import SECOND, START, Api, fetch

WHOLE = {"start": START, "stop": START + 50 * SECOND}
TOP, BOTTOM = "0,0 80,0 80,32 0,32", "0,36 80,36 80,64 0,64"
UP = "40,64 40,0"


def decoded(url):
    return cv2.imdecode(
        np.frombuffer(base64.b64decode(url.partition(",")[2]), np.uint8), cv2.IMREAD_UNCHANGED
    )


def lane_in_words(api, camera="door", bins=5, **period):
    lane = api("timeline", cameras=camera, bins=bins, **WHOLE | period)[camera]
    return [states.STATES[state] for state in lane["state"]], lane


def test_timeline_tells_the_states_apart(api):
    words, _ = lane_in_words(api)
    assert words == ["analysed", "analysed", "not recorded", "unreadable", "analysed"]
    _, seconds = lane_in_words(api, bins=50)
    assert np.flatnonzero(seconds["level"]).tolist() == [4, 5, 6, 12, 13, 14, 42, 43, 44]


@pytest.mark.parametrize("seconds", [1, 30 * 86_400])
def test_activity_shows_at_every_zoom(api, seconds):
    start = START + 5 * SECOND
    _, lane = lane_in_words(api, bins=100, start=start, stop=start + seconds * SECOND)
    assert lane["level"][0] > 0
    assert all(lane["level"]) == (seconds == 1)
    present = [state for bit, state in enumerate(states.STATES) if lane["present"][0] >> bit & 1]
    assert present == (["analysed"] if seconds == 1 else ["not recorded", "analysed", "unreadable"])


@pytest.mark.parametrize("seed", range(5))
def test_bins_match_a_count_of_each_microsecond(seed):
    random = np.random.default_rng(seed)
    cuts = np.sort(random.choice(1000, 40, replace=False))
    rows = np.column_stack([cuts[:-1], cuts[1:], random.integers(0, 4, 39)])
    truth = np.zeros(1000, int)
    for start, stop, value in rows:
        truth[start:stop] = value
    edges = lanes.bin_edges(100, 900, int(random.integers(1, 200)))
    bins = np.split(truth[100:900], edges[1:-1] - 100)
    rows = rows[rows[:, 2] > 0]
    assert lanes.time_in_states(rows, edges).T.tolist() == [
        np.bincount(b, minlength=len(states.STATES)).tolist() for b in bins
    ]
    assert lanes._highest(rows, edges).tolist() == [b.max() for b in bins]


def test_pending_footage_fills_in_as_the_job_goes_on(tmp_path, run):
    for day in (1, 2):
        record(tmp_path / "in", "door", f"2024-05-0{day}T08:00", scene(10, [(4, 7)]), file_s=5)
    run(tmp_path / "in", tmp_path / "out", timezone="UTC", end="2024-05-01T12:00")
    second_day = {"start": START + 86_400 * SECOND, "stop": START + 86_405 * SECOND}
    with bgs.report(tmp_path / "out") as server:
        api = Api(server.url)
        [before] = api("cameras")["cameras"]
        assert lane_in_words(api, bins=1, **second_day)[0] == ["pending"]
        assert api("events", start="2024-05-02")["searched"] is False
        run(tmp_path / "in", tmp_path / "out")
        assert api("cameras")["cameras"][0]["version"] != before["version"]
        assert lane_in_words(api, bins=1, **second_day)[0] == ["analysed"]
        assert api("events", start="2024-05-02")["total"] == 1
        night = {"camera": "door", "time": START + 40_000 * SECOND}
        assert api("frames", **night)["frames"][0]["time"] == second_day["start"]
        assert api("frames", **night, backwards=True)["stop"] == START + 10 * SECOND


def test_a_state_that_the_page_does_not_know_is_not_searched():
    table = pa.table({"start": [0], "stop": [10], "state": ["of a later version"]})
    spent = lanes.time_in_states(lanes._coverage_rows(table), np.array([0, 10]))
    assert states.STATES[spent.argmax()] == "not searched"


@pytest.mark.parametrize(
    ("filters", "count"),
    [
        ({}, 4),
        ({"region": BOTTOM}, 2),
        ({"region": TOP, "min_dwell": 1}, 2),
        ({"line": UP, "direction": "backward"}, 0),
        ({"label": "person"}, 0),
        ({"min_area": 0.5, "min_duration": 1}, 0),
    ],
)
def test_events_and_remarks_are_those_of_the_command(api, results, filters, count):
    found, expected = api("events", **filters), results.events(**filters)
    assert [row["id"] for row in found["rows"]] == expected.id.tolist()
    assert found["remarks"] == expected.attrs["remarks"]
    assert (found["total"], found.get("unfiltered")) == (count, None if count else 4)


@pytest.mark.parametrize(
    ("filters", "count", "remark"),
    [
        ({"start": "1 May 2024 8:00:10"}, 2, "having no dates: tape"),
        ({"daily": "22:00-06:00"}, 0, "having no dates: tape"),
        ({"end": "9"}, 1, "having dates rather than offsets"),
    ],
)
def test_cameras_that_a_period_cannot_apply_to_are_named(api, filters, count, remark):
    found = api("events", **filters)
    assert (found["total"], found.get("searched")) == (count, None if count else False)
    assert remark in found["remarks"][0]


def test_events_come_in_pages_and_in_order(api, monkeypatch):
    monkeypatch.setattr("bgs.web.views.PAGE_ROWS", 2)
    pages = [api("events", cameras="door", order="latest", page=page) for page in (0, 1, 9)]
    starts = [[(row["start"] - START) // SECOND for row in page["rows"]] for page in pages]
    assert starts == [[42, 12], [4], [4]]
    assert [(page["page"], page["total"]) for page in pages] == [(0, 3), (1, 3), (1, 3)]
    assert api("events", cameras="door", order="latest", item=pages[1]["rows"][0]["id"]) == pages[1]
    monkeypatch.setattr("bgs.web.search.MOST_LISTED", 2)
    cut = api("events", cameras="tape,door", order="latest")
    assert (cut["rows"], cut["total"], cut["matches"]) == (pages[0]["rows"], 2, 4)


@pytest.mark.parametrize(
    ("kind", "command"),
    [
        ("events", ["events"]),
        ("counts", ["count", "--every", "1h"]),
        ("changes", ["changes"]),
    ],
)
def test_tables_are_those_of_the_commands(api, results, cli, kind, command):
    expected = cli(*command, results.root, "--line", UP, "--format", "csv")[1]
    assert api("table", kind=kind, line=UP).decode() == expected


def test_a_still_is_the_frame_alone(api):
    status, body, headers = fetch(api.url, "api/still", job=api.job, camera="door", time=START + 5 * SECOND)
    picture = cv2.imdecode(np.frombuffer(body, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    assert status == 200 and headers["Content-Disposition"].endswith("door_20240501T080005.000Z.png")
    assert np.abs(picture.astype(int) - scene(50, [(4, 7)])[5 * FPS]).mean() < 4


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The server's temporary folder, which has to end up empty."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield tmp_path
    wait_for(lambda: not any(tmp_path.iterdir()), "the video to be removed")


def test_a_reel_holds_what_is_listed(api, scratch):
    with av.open(io.BytesIO(api("reel", cameras="door", region=BOTTOM))) as reel:
        assert [chapter["metadata"]["title"][5:24] for chapter in reel.chapters()] == [
            "2024-05-01 08:00:12",
            "2024-05-01 08:00:42",
        ]


def test_one_video_is_made_at_a_time_and_given_up_with_its_browser(api, scratch, monkeypatch):
    started, popen = [], subprocess.Popen

    def endless(command, **options):
        started.append(popen([sys.executable, "-c", "import time; time.sleep(600)"], **options))
        return started[-1]

    monkeypatch.setattr("bgs.web.downloads.subprocess.Popen", endless)
    address = urlsplit(api.url)
    with socket.create_connection((address.hostname, address.port)) as browser:
        target = f"/api/reel?{address.query}&{urlencode({'job': api.job})}"
        browser.sendall(f"GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        wait_for(lambda: started, "the export")
        assert "another video" in api("reel", 503)["error"]
        assert api("events")["total"] == 4
    wait_for(lambda: started[0].poll() is not None, "the export to be stopped")


@pytest.mark.parametrize(
    ("limit", "value", "view", "query"),
    [
        ("downloads.MOST_BYTES", 1, "reel", {}),
        ("files.MOST_EVENTS", 3, "reel", {}),
        ("files.LONGEST_S", 11, "reel", {}),
        ("files.MOST_ROWS", 3, "table", {"kind": "events"}),
        ("views.MOST_BINS", 9, "table", {"kind": "counts", "line": UP, "every": "5s"}),
    ],
)
def test_downloads_have_limits(api, scratch, monkeypatch, limit, value, view, query):
    monkeypatch.setattr(f"bgs.web.{limit}", value)
    assert "use `bgs " in api(view, 400, **query)["error"]


def test_mask_and_box_lie_on_the_object(api):
    event = api("events", cameras="door")["rows"][0]
    run = api("frames", camera="door", time=event["time"], event=f"{event['start']},{event['piece']}")
    [frame] = [frame for frame in run["frames"] if frame["time"] == event["time"]]
    square = decoded(frame["picture"])[..., 2] > 200
    tinted = cv2.resize(decoded(frame["mask"])[..., 3], SHAPE[::-1], interpolation=cv2.INTER_NEAREST) > 0
    assert (square & tinted).sum() > 0.9 * square.sum() > 100
    assert tinted.mean() < 0.1
    assert frame["box"] == event["box"]
    assert np.diff([frame["time"] for frame in run["frames"]]).tolist() == [SECOND // FPS] * 24


def test_runs_of_frames_lead_to_every_frame_and_then_end(api, results):
    times, time = [], START
    while time < WHOLE["stop"]:
        run = api("frames", camera="door", time=time)
        times, time = times + [frame["time"] for frame in run["frames"]], run["stop"]
    assert times == results.dataset("door").time.values.astype("datetime64[us]").astype(int).tolist()
    api("frames", 404, camera="door", time=START + 50 * SECOND)
    api("frames", 404, camera="door", time=START - 1, backwards=True)


def test_background_is_empty_and_heat_lies_where_things_moved(api):
    found = api("scene", camera="door", **WHOLE)
    assert decoded(found["picture"]).max() < 160
    warm = decoded(found["heat"])[..., 3].mean(axis=1)
    assert warm[20] > 50 < warm[46] and warm[5] == warm[60] == 0
    assert found["size"] == [80, 64]


def test_background_is_patched_where_no_frame_is_empty(tmp_path, run):
    record(tmp_path / "in", "door", "2024-05-01T08:00", scene(6, [(0, 6)]))
    camera = run(tmp_path / "in", tmp_path / "out", method="pcp").camera()
    assert pictures.background(camera).picture.max() < 170


@pytest.mark.parametrize("shape", [(1, 1), (5, 7), (1000, 30), (1080, 1920)])
def test_thumbnails_fit_any_picture_and_box(shape):
    frame = pictures.Frame(0, np.ones((3, 3), np.uint8), pictures.blank(shape), "gone")
    for box in [(0, 0, 0, 0), (0, 0, *shape[::-1]), (5000, 5000, 9000, 1)]:
        height, width, _ = pictures.thumbnail(frame, box).shape
        assert height <= 135 and width <= 240 and (height == 135 or width == 240)


def test_deleted_footage_leaves_the_masks(tmp_path, run):
    record(tmp_path / "in", "door", "2024-05-01T08:00", scene(10, [(4, 7)]))
    results = run(tmp_path / "in", tmp_path / "out", timezone="UTC")
    shutil.rmtree(tmp_path / "in")
    with bgs.report(tmp_path / "out") as server:
        api = Api(server.url)
        frame = api("frames", camera="door", time=START + 5 * SECOND)["frames"][0]
        assert frame["lost"] == api("scene", camera="door", **WHOLE)["lost"] == "the file is gone"
        assert decoded(frame["mask"])[..., 3].any()
        assert "the file is gone" in api("still", 503, camera="door", time=frame["time"])["error"]
        [event] = api("events")["rows"]
        assert "deleted" in api("clip", 503, camera="door", time=event["time"], id=event["id"])["error"]
        assert api("thumbnail", camera="door", time=frame["time"], box="1,1,9,9").startswith(b"\xff\xd8")
    assert "masks are shown alone" in results._repr_html_()


def test_damaged_results_are_an_error_and_not_quiet(results, tmp_path):
    shutil.copytree(results.root.url, tmp_path / "out")
    (tmp_path / "out/index/door/2024-05-01/events.parquet").write_bytes(b"damaged")
    with bgs.report(tmp_path / "out") as server:
        assert "--verify" in Api(server.url)("events", 503)["error"]


def test_a_camera_that_the_job_left_out_has_not_begun(client, tmp_path):
    for camera in ("door", "gate"):
        record(tmp_path / "archive", camera, "2024-05-01T08:00", scene(2))
    bgs.run(tmp_path / "archive", tmp_path / "out", camera="gate", method="zivkovic", client=client)
    with bgs.report(tmp_path / "out") as server:
        cameras = Api(server.url)("cameras")["cameras"]
    assert [camera["begun"] for camera in cameras] == [False, True]


def test_results_on_s3(results, s3, api):
    with bgs.report(upload(results.root.url, f"{s3}/out")) as server:
        remote = Api(server.url)
        for view, query in [("gap", WHOLE), ("scene", WHOLE), ("frames", {"time": START})]:
            assert remote(view, camera="door", **query) == api(view, camera="door", **query)
        assert remote("events") == api("events")
        assert lane_in_words(remote) == lane_in_words(api)


def test_tiles_have_a_timeline_and_no_events(tmp_path, run):
    record(tmp_path / "in", "door", "2024-05-01T08:00", scene(10))
    tiles = run(tmp_path / "in", tmp_path / "tiles", kind="tiles", timezone="UTC")
    with bgs.report(tmp_path / "tiles") as server:
        assert lane_in_words(Api(server.url))[0][:2] == ["analysed", "not recorded"]
        assert "holds tiles" in Api(server.url)("events", 400)["error"]
    assert "door" in tiles._repr_html_()
    assert pictures.background(run(tmp_path / "tiles", tmp_path / "out").camera()).lost is None


@pytest.mark.parametrize(
    ("view", "status", "query"),
    [
        ("nothing", 404, {}),
        ("answer", 404, {}),
        ("events", 404, {"cameras": "../index/door"}),
        ("events", 400, {"start": 5, "end": 5}),
        ("events", 400, {"start": "soon"}),
        ("events", 400, {"cameras": "tape", "start": "2024-05-01"}),
        ("events", 400, {"region": "1,2 3"}),
        ("events", 400, {"region": "unnamed"}),
        ("events", 400, {"min_area": "nan"}),
        ("events", 400, {"page": -1}),
        ("events", 400, {"cameras": b"\xff"}),
        ("changes", 400, {"daily": "night"}),
        ("counts", 400, {"every": "1h"}),
        ("counts", 400, {"every": "1s", "line": UP, "start": "2001-01-01"}),
        ("moment", 400, {"text": "1/2/2024 8:00"}),
        ("gap", 400, {"camera": "door", "start": 5, "stop": 1 << 80}),
        ("table", 400, {"kind": "files"}),
        ("reel", 400, {"dest": "reel.mp4"}),
        ("reel", 404, {"label": "animal"}),
        ("clip", 404, {"camera": "door", "time": START, "id": "--help"}),
        ("cameras", 400, {"out": "/tmp"}),
        ("cameras", 400, {"store": "/tmp"}),
        ("timeline", 400, {"cameras": "door", "bins": 10**9, **WHOLE}),
        ("thumbnail", 400, {"camera": "door", "time": START, "box": "1,2,3"}),
        ("frames", 400, {"camera": "door", "time": START, "event": "x"}),
        ("frames", 404, {"camera": "door", "time": 1 << 53}),
    ],
)
def test_bad_requests_get_a_reason(api, view, status, query):
    assert "Traceback" not in api(view, status, **query)["error"]


def test_reduced_masks_of_an_image_sequence_cover_the_source(tmp_path, run):
    write_sequence(tmp_path / "in", scene(10, [(4, 7)]))
    camera = run(tmp_path / "in", tmp_path / "out", height=32).camera()
    [frame] = pictures.frames(camera, camera.segments()[0], range(25, 26))
    square, tinted = frame.picture[..., 0] > 200, (pictures.overlay(frame) != frame.picture).any(axis=2)
    assert frame.mask.shape == (32, 40) and square.shape == SHAPE
    assert tinted[square].mean() > 0.9 and tinted[~square].mean() < 0.02


def test_the_page_is_told_of_pixels_that_are_not_square(run, tmp_path):
    results = run(write_video(tmp_path / "a.mp4", scene(2), FPS, x264_params="sar=2/1"), tmp_path / "out")
    with bgs.report(results.root.url) as server:
        api = Api(server.url)
        assert api("scene", camera="a", start=0, stop=SECOND)["pixel_aspect"] == 2
        assert api("frames", camera="a", time=0)["pixel_aspect"] == 2
