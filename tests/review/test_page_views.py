"""The server and the summary, without a browser."""

import base64
import json
import logging
import re
import shutil
import socket
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import urljoin, urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import cv2
import numpy as np
import pytest

import bgs
from bgs.engine.cluster.access import REFUSAL
from bgs.results import pictures
from bgs.web import jobs, lanes
from bgs.web.handlers import STATIC
from tests.archives import FPS, SHAPE, record, scene, upload, write_sequence
from tests.clips import write_video
from tests.processes import wait_for
from tests.review.pages import HOSTILE, SECOND, START, Api, fetch, mixed_archive

WHOLE = {"start": START, "stop": START + 50 * SECOND}
TOP, BOTTOM = "0,0 80,0 80,32 0,32", "0,36 80,36 80,64 0,64"


@pytest.fixture(scope="module")
def results(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("private")
    archive = mixed_archive(folder / "archive")
    return bgs.run(archive, folder / "out", method="zivkovic", timezone="UTC", client=client, progress=False)


@pytest.fixture(scope="module")
def api(results):
    with bgs.report(results.root.url) as server:
        yield Api(server.url)


def decoded(url):
    return cv2.imdecode(
        np.frombuffer(base64.b64decode(url.partition(",")[2]), np.uint8), cv2.IMREAD_UNCHANGED
    )


def lane_in_words(api, camera="door", bins=5, **period):
    lane = api("timeline", cameras=camera, bins=bins, **WHOLE | period)[camera]
    return [lanes.STATES[state] for state in lane["state"]], lane


def test_timeline_tells_the_states_apart(api):
    states, _ = lane_in_words(api)
    assert states == ["analysed", "analysed", "not recorded", "unreadable", "analysed"]
    _, seconds = lane_in_words(api, bins=50)
    assert np.flatnonzero(seconds["level"]).tolist() == [4, 5, 6, 12, 13, 14, 42, 43, 44]


@pytest.mark.parametrize("seconds", [1, 30 * 86_400])
def test_activity_shows_at_every_zoom(api, seconds):
    start = START + 5 * SECOND
    _, lane = lane_in_words(api, bins=100, start=start, stop=start + seconds * SECOND)
    assert lane["level"][0] > 0
    assert all(lane["level"]) == (seconds == 1)
    assert lane["present"][0] == (0b10 if seconds == 1 else 0b1011)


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
        np.bincount(b, minlength=len(lanes.STATES)).tolist() for b in bins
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
        assert api("events", camera="door", **second_day)["total"] == 0
        run(tmp_path / "in", tmp_path / "out")
        assert api("cameras")["cameras"][0]["version"] != before["version"]
        assert lane_in_words(api, bins=1, **second_day)[0] == ["analysed"]
        assert api("events", camera="door", **second_day)["total"] == 1
        night = {"camera": "door", "time": START + 40_000 * SECOND}
        assert api("frames", **night)["frames"][0]["time"] == second_day["start"]
        assert api("frames", **night, backwards=True)["stop"] == START + 10 * SECOND


@pytest.mark.parametrize(("region", "count"), [(None, 3), (TOP, 1), (BOTTOM, 2)])
def test_events_are_those_of_the_command(api, results, region, count):
    rows = api("events", camera="door", region=region or "", **WHOLE)["rows"]
    expected = results.event_rows("door", region=region)
    assert [(row["file"], row["offset_s"]) for row in rows] == [(e["file"], e["offset_s"]) for e in expected]
    assert len(rows) == count


def test_events_come_in_pages_and_in_order(api, monkeypatch):
    monkeypatch.setattr("bgs.web.views.PAGE_ROWS", 2)
    pages = [api("events", camera="door", order="latest", page=page, **WHOLE) for page in (0, 1, 9)]
    assert [[(row["start"] - START) // SECOND for row in page["rows"]] for page in pages] == [
        [42, 12],
        [4],
        [4],
    ]
    assert [(page["page"], page["total"]) for page in pages] == [(0, 3), (1, 3), (1, 3)]


def test_mask_and_box_lie_on_the_object(api):
    event = api("events", camera="door", **WHOLE)["rows"][0]
    run = api("frames", camera="door", time=event["peak_time"], event=f"{event['start']},{event['piece']}")
    [frame] = [frame for frame in run["frames"] if frame["time"] == event["peak_time"]]
    square = decoded(frame["picture"])[..., 2] > 200
    tinted = cv2.resize(decoded(frame["mask"])[..., 3], SHAPE[::-1], interpolation=cv2.INTER_NEAREST) > 0
    assert (square & tinted).sum() > 0.9 * square.sum() > 100
    assert tinted.mean() < 0.1
    assert frame["box"] == event["peak_box"]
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
        assert api("thumbnail", camera="door", time=frame["time"], box="1,1,9,9").startswith(b"\xff\xd8")
    assert "masks are shown alone" in results._repr_html_()


def test_damaged_results_are_an_error_and_not_quiet(results, tmp_path):
    shutil.copytree(results.root.url, tmp_path / "out")
    (tmp_path / "out/index/door/2024-05-01/events.parquet").write_bytes(b"damaged")
    with bgs.report(tmp_path / "out") as server:
        assert "--verify" in Api(server.url)("events", 503, camera="door", **WHOLE)["error"]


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
        for view, query in [("events", WHOLE), ("scene", WHOLE), ("frames", {"time": START})]:
            assert remote(view, camera="door", **query) == api(view, camera="door", **query)
        assert lane_in_words(remote) == lane_in_words(api)


def test_tiles_have_a_timeline_and_no_events(tmp_path, run):
    record(tmp_path / "in", "door", "2024-05-01T08:00", scene(10))
    tiles = run(tmp_path / "in", tmp_path / "tiles", kind="tiles", timezone="UTC")
    with bgs.report(tmp_path / "tiles") as server:
        assert lane_in_words(Api(server.url))[0][:2] == ["analysed", "not recorded"]
        assert "holds tiles" in Api(server.url)("events", 400, camera="door", **WHOLE)["error"]
    assert "door" in tiles._repr_html_()
    assert pictures.background(run(tmp_path / "tiles", tmp_path / "out").camera()).lost is None


@pytest.mark.parametrize(
    ("view", "status", "query"),
    [
        ("nothing", 404, {}),
        ("answer", 404, {}),
        ("events", 400, {}),
        ("events", 404, {"camera": "../index/door", **WHOLE}),
        ("events", 400, {"camera": "door", "start": 5, "stop": 5}),
        ("events", 400, {"camera": "door", "start": "soon", "stop": 1 << 80}),
        ("events", 400, {"camera": "door", "region": "1,2 3", **WHOLE}),
        ("events", 400, {"camera": "door", "min_area": "nan", **WHOLE}),
        ("events", 400, {"camera": "door", "page": -1, **WHOLE}),
        ("events", 400, {"camera": b"\xff", **WHOLE}),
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


def test_only_the_page_and_its_job_are_served(api, results):
    for path in ("../views.py", "..%2fviews.py", "..", "/etc/passwd", "views.py", "api/cameras"):
        assert fetch(api.url, path)[0] == 404
    assert fetch(api.url, "api/cameras", job=results.root.url)[0] == 404
    assert fetch(api.url, "api/jobs", method="POST")[0] == 405
    status, _, headers = fetch(api.url, "")
    assert status == 200 and "default-src 'none'" in headers["Content-Security-Policy"]


def test_other_host_names_are_refused_on_loopback(api, results, monkeypatch):
    assert api.url.startswith("http://127.0.0.1:")
    hosts = {"localhost:1": 200, "[::1]:1": 200, "rebound.example": 403, "127.0.0.1.example": 403}
    assert {host: fetch(api.url, "api/jobs", host)[0] for host in hosts} == hosts
    monkeypatch.setenv("BGS_PAGE_HOSTS", "proxy.example")
    with bgs.report(results.root.url) as server:
        assert fetch(server.url, "api/jobs", "Proxy.example:443")[0] == 200


def test_nothing_about_a_job_is_served_without_the_token(api, results):
    bare, _, token = api.url.partition("?token=")
    names = ["jobs", "nothing", "cameras", "timeline", "unreadable", "events", "scene", "frames", "thumbnail"]
    for offered in ({}, {"token": ""}, {"token": token[:-1]}, {"token": token + "0"}, {"token": b"\xff"}):
        answers = [fetch(bare, f"api/{name}", job=api.job, camera="door", **offered) for name in names]
        assert [answer[:2] for answer in answers] == [(403, {"error": REFUSAL, "missing": "token"})] * 9
        status, body, headers = fetch(bare, "", **offered)
        assert (status, body) == (403, (STATIC / "index.html").read_bytes()) and "Set-Cookie" not in headers
    assert not [
        file
        for file in Path(results.root.url).rglob("*")
        if file.is_file() and token.encode() in file.read_bytes()
    ]


def test_the_link_leaves_a_cookie_that_no_other_server_disturbs(api, results):
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    with bgs.report(results.root.url) as other:
        for link in (api.url, other.url):
            assert "HttpOnly" in browser.open(link).headers["Set-Cookie"]
        for link in (api.url, other.url):
            assert json.load(browser.open(urljoin(link, "api/jobs")))["jobs"]
        name, _, token = fetch(api.url, "")[2]["Set-Cookie"].partition(";")[0].partition("=")
        assert fetch(other.url, "api/jobs", token=token, headers={"Cookie": f"{name}={token}"})[0] == 403
        assert fetch(api.url, "api/jobs", token="", headers={"Cookie": f"{name}=wrong"})[0] == 403


def test_the_token_can_be_chosen_or_turned_off(results, monkeypatch):
    monkeypatch.setenv("BGS_PAGE_TOKEN", "off")
    with bgs.report(results.root.url) as server:
        assert server.url.endswith("/") and Api(server.url)("cameras")
    monkeypatch.setenv("BGS_PAGE_TOKEN", "chosen-by-the-operator")
    with bgs.report(results.root.url) as server:
        assert server.url.endswith("?token=chosen-by-the-operator") and Api(server.url)("cameras")
    monkeypatch.setenv("BGS_PAGE_TOKEN", "0")
    with pytest.raises(bgs.UsageError, match="BGS_PAGE_TOKEN"):
        bgs.report(results.root.url)


def test_a_schedulers_clients_get_the_link_again_and_no_log_has_it(results, client, cli, caplog):
    caplog.set_level(logging.DEBUG, "tornado")
    status, link, _ = cli("page", results.root, "--scheduler", client.scheduler.address)
    assert status == 0 and link.strip() == bgs.page(results.root.url, client=client)
    address = urlsplit(link.strip())
    assert address.fragment in [job["id"] for job in fetch(link, "api/jobs")[1]["jobs"]]
    assert fetch(link, "api/jobs", token="")[0] == 403
    assert fetch(link, "api/jobs", method="POST")[0] == 405
    assert fetch(link.replace("/bgs/", "/bgs"), "")[2]["Location"] == f"bgs/?{address.query}"
    wait_for(lambda: "302 GET /bgs" in caplog.text, "the access log", 10)
    assert address.query.removeprefix("token=") not in caplog.text


def test_jobs_whose_outs_end_alike_have_different_names():
    listed = jobs.Jobs()
    names = {"/site/a/out": "a/out", "/site/b/out": "site/b/out", "s3://b/out": "s3://b/out", "/c/own": "own"}
    names["/out"] = "/out"
    for out in names:
        listed.put(jobs.job_id(out), jobs.Job(out, {"state": "done"}))
    assert {job["out"]: job["name"] for job in listed.describe(None)} == names


def test_job_list_is_bounded_and_notices_silence():
    listed = jobs.Jobs()
    listed.put("silent", jobs.Job("/a", {"state": "running"}, reported_at=-1000))
    assert listed.describe(None)[0]["state"] == "interrupted"
    for number in range(jobs.MOST_JOBS):
        listed.put(str(number), jobs.Job(None, {"state": "running"}))
    assert [job["id"] for job in listed.describe(None)] == [str(n) for n in reversed(range(jobs.MOST_JOBS))]


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_summary_stands_alone(results, tmp_path, cli):
    assert cli("report", results.root, "--html", tmp_path / "summary.html")[0] == 0
    for html in ((tmp_path / "summary.html").read_text(), results._repr_html_()):
        page = Parsed(html)
        links = [value for _, given in page.tags for name, value in given.items() if name in ("src", "href")]
        assert len(links) == 3 + 4  # a heat map for each camera, and a thumbnail for each event
        assert all(link.startswith("data:image/jpeg") for link in links)
        assert not re.search(r"<script|url\(|@import", html)
        assert {HOSTILE, "door", "tape", "2024-05-01/08/door/00.30.mp4"} <= set(page.texts)
        assert results.root.parent.name not in html


def test_command_errors_are_one_line(results, tmp_path, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, message = cli("report", results.root, "--port", taken.getsockname()[1])
    assert (status, message.count("\n")) == (1, 1) and "cannot serve on 127.0.0.1" in message
    assert cli("report", tmp_path / "nothing")[0] == 1
    assert cli("report", results.root, "--html", tmp_path)[0] == 1
    assert cli("report", results.root, "--html", tmp_path / "a.html", "--port", 1)[0] == 2


def test_command_prints_its_address(results):
    command = [sys.executable, "-m", "bgs", "report", results.root.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            assert len(Api(process.stdout.readline().strip())("cameras")["cameras"]) == 3
        finally:
            process.kill()


def test_a_job_goes_on_without_its_page(tmp_path, client, monkeypatch, capsys):
    def refuse(plugin, scheduler):
        raise OSError("no room")

    monkeypatch.setattr("bgs.web.plugin.PagePlugin.start", refuse)
    monkeypatch.setattr("bgs.web.plugin.PagePlugin.name", "another")
    record(tmp_path / "in", "door", "2024-05-01T08:00", scene(4))
    results = bgs.run(tmp_path / "in", tmp_path / "out", method="zivkovic", client=client)
    assert results.progress()["state"] == "done"
    assert "no bgs page: no room" in capsys.readouterr().err


def test_registering_loads_nothing_heavy():
    script = """
import sys
from bgs.engine.cluster.embedded import embedded
from bgs.web.watcher import PageWatcher
with embedded(1) as client:
    PageWatcher(print).connected(client, "/out")
print([name for name in ("bokeh", "bgs.web.views", "bgs.results.pictures") if name in sys.modules])
"""
    link, loaded = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert re.fullmatch(r"bgs page: +http://127.0.0.1:\d+/bgs/\?token=\w{32}#\w{12}", link) and loaded == "[]"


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
