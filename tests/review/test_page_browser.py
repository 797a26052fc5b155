"""The page in headless Chromium: on its own, on the embedded cluster, and on a separate scheduler."""

import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import av
import cv2
import numpy as np
import pyarrow as pa
import pytest
from distributed import Client

import bgs
from bgs.analysis.events import EventQuery
from bgs.analysis.schemas import SUPPRESSED
from bgs.engine.cluster.embedded import embedded
from bgs.methods.hindsight import Hindsight
from bgs.store.labels import LABELS, LabelStore
from bgs.web.watcher import PageWatcher
from tests.archives import FPS, record, scene, upload
from tests.clips import write_video
from tests.conftest import free_port
from tests.engine import test_moving_camera as moving
from tests.processes import Process, listening, wait_for
from tests.review.pages import CHROMIUM, HOSTILE, SECOND, START, chromium, fetch, mixed_archive

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

HALFWAY = {"frames": 500, "total": 1000, "fps": 25.0, "seconds_left": 20.0}
RUNNING = HALFWAY | {"state": "running", "trouble": "", "cameras": {HOSTILE: HALFWAY | {"unreadable": 7}}}


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@contextmanager
def watched(browser, **options):
    """Fails on a script error, a breach of the security policy, or a request for anything outside."""
    faults = []
    with browser.new_context(**{"viewport": {"width": 1300, "height": 1300}} | options) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        local = re.compile(r"http://127\.0\.0\.1:|data:|blob:")
        context.route(
            lambda url: not local.match(url), lambda route: (faults.append(route.request), route.abort())
        )
        yield page
    assert not faults


@pytest.fixture
def page(browser):
    with watched(browser) as opened:
        yield opened


@pytest.fixture(scope="module")
def out(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("page")
    archive = mixed_archive(folder / "archive")
    bgs.run(archive, folder / "out", method="zivkovic", timezone="UTC", client=client, progress=False)
    return folder / "out"


@pytest.fixture
def door(page, out):
    with bgs.report(out) as server:
        page.goto(server.url)
        page.get_by_role("button", name="door", exact=True).click()
        expect(page.locator("#results .event")).to_have_count(3)
        expect(page.locator("#player .layer")).to_be_visible()
        yield page


EAST, WEST = (f"warehouse-{side}-loading-bay-camera-1" for side in ("east", "west"))


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory, client):
    """From 22:00 in Berlin. East, a person and a vehicle pass, and it rains. West, a box is left."""
    folder = tmp_path_factory.mktemp("warehouse")
    east, west = scene(30, [(4, 7), (12, 15)]), scene(30, [(8, 11)])
    west[16 * FPS :, 40:52, 30:42] = (250, 230, 60)
    for name, frames in ((EAST, east), (WEST, west)):
        record(folder / "in", name, "2024-05-01T20:00", frames)
    options = {"timezone": "Europe/Berlin", "cameras": {EAST: {"lines": {"ramp": "40,64 40,0"}}}}
    camera = bgs.run(folder / "in", folder / "out", client=client, progress=False, **options).camera(EAST)
    events = zip(camera.events(EventQuery()).to_pylist(), ("person", "vehicle"), strict=True)
    rows = [event | {"label": label, "written": 1} for event, label in events]
    LabelStore(camera.ledger).write("2024-05-01", pa.Table.from_pylist(rows, LABELS))
    rain = {"start": START + 43_220 * SECOND, "end": START + 43_225 * SECOND, "box": [0, 0, 80, 64]}
    spells = pa.Table.from_pylist([rain | {"cause": "rain or snow"}], SUPPRESSED)
    camera.day("2024-05-01").write_table("suppressed", spells)
    with bgs.report(folder / "out") as server:
        yield server.url


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def enter(page, name, text):
    page.fill(f"[name={name}]", text)
    page.press(f"[name={name}]", "Enter")


def settled(page):
    expect(page.locator("#player .picture")).to_be_visible()
    expect(page.locator(".busy")).to_have_count(0)


def spot(locator, across, down):
    box = locator.bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def test_blind_time_has_a_look_and_a_cause_and_an_ignored_region_a_notice(page, run, tmp_path):
    frames = scene(30, [(20, 24)])
    frames[:, ::8] //= 4  # sharp edges, without which a scene may be a plain one
    frames[8 * FPS : 14 * FPS] = 0
    record(tmp_path / "in", "yard", "2024-05-01T08:00", frames)
    run(tmp_path / "in", tmp_path / "out", ignore=["0,40 80,40 80,64 0,64"])
    with bgs.report(tmp_path / "out") as server:
        page.goto(server.url)
        expect(page.locator(".remarks")).to_have_text("Not searched: 6.0 s blind (no picture).")
        expect(page.locator("#blind")).to_contain_text("Blind footage, in 1 place")
        expect(page.locator("#unreadable")).to_be_hidden()
        place = spot(page.locator(".timeline .plot"), 11 / 30, 0.5)
        page.mouse.move(*place)
        expect(page.locator(".timeline .hint")).to_contain_text("blind (no picture)")
        page.mouse.click(*place)
        expect(page.locator("#player .notice")).to_contain_text("the camera was blind (no picture)")
        page.fill("[name=region]", "10,50 30,50 30,60")
        page.press("[name=region]", "Tab")
        expect(page.locator(".remarks")).to_contain_text("yard: the region lies under an “ignore” polygon")


def test_names_stay_text(door):
    door.locator("#unreadable summary").click()
    door.locator("#camera-progress summary").click()
    expect(door.locator("#unreadable")).to_contain_text(f"08/{HOSTILE}/00.10.mp4")
    expect(door.locator("#camera-progress")).to_contain_text(HOSTILE)
    door.get_by_title(HOSTILE).first.click()
    expect(door.locator("#chips .chip")).to_have_text(HOSTILE)
    expect(door.locator("#results .notice")).to_contain_text("No events")
    assert door.locator("img[src=x]").count() == 0 and door.title() == "out · bgs"


def test_timeline_shows_states_and_zooms_to_a_second(door):
    timeline = door.locator(".timeline").first
    plot, looks = timeline.locator(".plot"), set()
    for second, words in {2: "quiet", 5: "activity", 25: "not recorded", 35: r"unreadable \(.+\)"}.items():
        door.mouse.move(*spot(plot, second / 50, 0.75))
        expect(timeline.locator(".hint")).to_have_text(re.compile(f"^door .* {words}$"))
        pixels = "(c, x) => [...c.getContext('2d').getImageData(x * c.width, c.height - 9, 1, 6).data]"
        looks.add(tuple(plot.locator("canvas").evaluate(pixels, second / 50)))
    assert len(looks) == 4

    drag(door, spot(plot, 12.2 / 50, 0.75), spot(plot, 12.8 / 50, 0.75))
    expect(timeline.locator(".period")).to_have_text(re.compile(r"08:00:(11 . 08:00:12|12 . 08:00:13) UTC"))
    expect(door.locator("#results .event")).to_have_count(1)
    timeline.get_by_role("button", name="All").click()
    expect(door.locator("#results .event")).to_have_count(3)

    door.mouse.click(*spot(door.locator(".timeline .plot").last, 0.61, 0.5))
    expect(door.locator("#player .clock")).to_have_text("0:00:06.000")
    expect(door.locator("#player .subject")).to_have_text("tape")


def test_a_drawn_region_filters_events(door):
    stage, times = door.locator("#scene svg"), door.locator("#results .event b")
    drag(door, spot(stage, 0.1, 0.1), spot(stage, 0.9, 0.5))
    expect(times).to_have_text(["08:00:04.0"])
    expect(door.locator("[name=region]")).to_have_value("8,6 72,6 72,32 8,32")
    for corner in [(0.1, 0.6), (0.9, 0.6), (0.5, 0.95), (0.1, 0.6)]:
        door.mouse.click(*spot(stage, *corner))
    expect(times).to_have_text(["08:00:12.0", "08:00:42.0"])
    door.locator("[name=region]").fill("1,2")
    door.keyboard.press("Enter")
    expect(door.locator("#results .notice")).to_contain_text("needs 3 to")
    expect(door.locator("#player .picture")).to_be_hidden()
    door.get_by_role("button", name="Region on door").click()
    expect(times).to_have_count(3)


def test_a_region_outlasts_a_stray_click_escape_and_another_camera(door):
    stage, events, chips = door.locator("#scene svg"), door.locator(".event"), door.locator(".chip")
    drag(door, spot(stage, 0.1, 0.6), spot(stage, 0.9, 0.9))
    expect(events).to_have_count(2)
    expect(door.locator("#player .clock")).to_contain_text("08:00:1")  # not the event that has gone
    door.mouse.click(*spot(stage, 0.5, 0.2))
    door.mouse.move(*spot(stage, 0.6, 0.3))
    expect(stage.locator(".region")).to_have_attribute("points", "8,38 72,38 72,58 8,58")
    door.keyboard.press("Escape")
    door.press("[name=order]", "Escape")
    button(door, "tape").click()
    expect(events).to_have_count(1)
    expect(chips).to_have_text(["tape", "Region on door (off: only with that camera alone)"])
    button(door, "door").click()
    expect(events).to_have_count(2)
    expect(stage.locator(".region")).to_have_attribute("points", "8,38 72,38 72,58 8,58")


def test_a_region_stays_on_the_picture_that_it_was_drawn_on(page, client, tmp_path):
    """The camera is knocked on the first day, and someone walks over the same ground on both."""
    for day, aims in ((1, moving.KNOCKED), (2, moving.KNOCKED[-1:] * 100)):
        write_video(
            tmp_path / f"in/yard-2026-06-0{day}_12-00-00.mp4",
            moving.film(aims, moving.WALK)[0],
            moving.FPS,
            crf=15,
        )
    bgs.run(tmp_path / "in", tmp_path / "out", client=client, timezone="UTC", **moving.OPTIONS)
    with bgs.report(tmp_path / "out") as server:
        page.goto(server.url)
        enter(page, "from", "2026-06-02")
        expect(page.locator(".count")).to_have_text("1 event")
        settled(page)
        picture = page.get_attribute("#scene .picture", "src")
        enter(page, "region", moving.ON_THE_SCREEN)
        enter(page, "from", "")
        expect(page.locator(".count")).to_have_text("2 events")
        expect(page.locator(".remarks")).to_contain_text("the camera moves: the frame at 2026-06-02")
        settled(page)
        assert page.get_attribute("#scene .picture", "src") == picture


def test_an_empty_list_says_why(door):
    notice, remarks = door.locator("#results .notice"), door.locator(".remarks")
    enter(door, "min_duration", "9")
    button(door, "tape").click()
    expect(notice).to_have_text("The filters leave out the 1 event of these cameras in this period.")
    expect(door.locator(".chip")).to_have_text(["tape", "At least 9 s"])
    enter(door, "region", "100,100 200,100 200,200")
    expect(remarks).to_contain_text("the region lies outside the picture")
    button(door, "Clear all").click()
    enter(door, "from", "8:00:21")
    expect(door.locator("[name=from]")).to_have_value("2024-05-01 08:00:21")
    enter(door, "to", "soon")
    expect(door.locator("#filters .notice")).to_contain_text("Cannot read the time")
    enter(door, "to", "1 May 2024 08:00:29")
    expect(notice).to_contain_text("Nothing was searched")
    expect(remarks.locator("li")).to_have_text(
        [re.compile("no dates: tape"), re.compile("16.0 s not recorded")]
    )


def test_cameras_share_a_list_and_the_address_holds_the_view(page, browser, warehouse):
    page.goto(warehouse)
    cameras = page.locator(".event .camera")
    east, west = "warehouse-east…1", "warehouse-west…1"
    expect(cameras).to_have_text([east, west, east, west])
    enter(page, "daily", "22:00-06:00")
    page.get_by_label(f"Search {EAST}").check()
    expect(cameras).to_have_text([east, east])
    page.get_by_label("vehicle").check()
    expect(page.locator(".event")).to_have_text([re.compile("22:00:12.*vehicle")])
    button(page, "Grid").click()
    settled(page)
    page.get_by_role("slider").fill("2")
    page.wait_for_url(re.compile("at="))
    button(page, "Copy link").click()
    expect(page.get_by_label("Link")).to_be_visible()

    with watched(browser) as colleague:
        colleague.goto(page.get_by_label("Link").input_value())
        page.reload()
        for own in (page, colleague):
            expect(own.locator(".chip")).to_have_text([EAST, "Daily 22:00-06:00", "Label: vehicle"])
            expect(own.locator("#player .clock")).to_have_text("1 May 2024 22:00:13.000")
            expect(own.locator("#review")).to_have_attribute("data-layout", "grid")
    page.go_back()
    page.go_back()
    expect(cameras).to_have_text([east, east])
    expect(page.get_by_label("vehicle")).not_to_be_checked()


def test_counts_changes_and_what_was_set_aside(page, warehouse):
    page.goto(warehouse)
    page.locator(".set-aside").click()
    expect(page.locator("#player .subject")).to_contain_text(f"{EAST} · set aside as rain or snow")

    button(page, "Changes").click()
    expect(page.locator(".event")).to_have_text([re.compile("22:00:16.*appeared")])
    expect(page.locator(".pair img")).to_have_count(2)
    before, after = (picture.screenshot() for picture in page.locator(".pair img").all())
    middles = [cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE) for png in (before, after)]
    assert [picture[len(picture) // 2, picture.shape[1] // 2] > 180 for picture in middles] == [False, True]
    button(page, "Show its event").click()
    expect(page.locator(".count")).to_have_text("1 event")

    button(page, "Clear all").click()
    button(page, "Counts").click()
    expect(page.locator("#results .notice")).to_contain_text("Draw a line")
    button(page, "Line").click()
    settled_scene = page.locator("#scene:not(.busy) svg")
    drag(page, spot(settled_scene, 0.5, 0.05), spot(settled_scene, 0.5, 0.5))
    expect(page.locator(".totals")).to_contain_text("0 forward, 2 backward")
    page.select_option("[name=every]", "30s")
    enter(page, "to", "22:01")
    enter(page, "line", "Ramp")
    bars = page.locator(".bars button")
    expect(bars.first).to_have_accessible_name("1 May 2024 22:00:00: 2 forward, 0 backward")
    expect(bars.last).to_have_accessible_name(re.compile("0 backward; 30.0 s not searched"))
    assert [part.get_attribute("class") for part in bars.locator("i").all()] == [
        "person",
        "vehicle",
        "not-recorded",
    ]
    bars.first.click()
    expect(page.locator(".count")).to_have_text("2 events")

    button(page, "Clear all").click()
    page.get_by_title(WEST).first.click()
    enter(page, "region", "20,0 60,0 60,64 20,64")
    enter(page, "min_dwell", "5")
    button(page, "Counts").click()
    page.locator(".charts summary").click()
    expect(page.locator(".charts tr").last).to_contain_text(re.compile(r"1(1[34]\.\d s){2}"))


def test_downloads_with_results_on_s3(page, out, s3):
    with bgs.report(upload(out, f"{s3}/out")) as server:
        page.goto(server.url)
        page.locator(".event").nth(1).click()
        expect(page.locator("#player .clock")).to_contain_text("08:00:1")
        saved = {}
        for name in ("Still", "CSV", "Clip"):
            with page.expect_download() as download:
                button(page, name).click()
            saved[download.value.suggested_filename] = download.value.path()
    still, table, clip = saved
    assert (table, clip) == ("events.csv", "door_20240501T080012.000Z.mp4")
    assert cv2.imread(str(saved[still])).shape == (64, 80, 3)
    assert len(saved[table].read_text().splitlines()) == 1 + 4
    with av.open(str(saved[clip])) as video:
        assert sum(frame.to_ndarray(format="gray").max() > 200 for frame in video.decode()) == 3 * FPS


def test_by_keyboard_alone(door):
    clock = door.locator("#player .clock")
    door.locator("#scene svg").focus()
    for key in ["Shift+ArrowDown", " ", "Shift+ArrowDown", "Shift+ArrowDown", " ", "Shift+ArrowRight", " "]:
        door.keyboard.press(key)
    door.keyboard.press("Enter")
    expect(door.locator("[name=region]")).to_have_value("40,40 40,56 50,56")
    expect(door.locator(".event")).to_have_count(2)

    settled(door)
    watch = """(clock) => new MutationObserver(() => (window.shown ??= []).push(clock.textContent.slice(-6)))
        .observe(clock, { childList: true })"""
    clock.evaluate(watch)
    door.locator(".event").last.press(" ")
    expect(clock).to_contain_text("08:00:45.800")
    shown = [time for time in door.evaluate("shown") if time]
    assert "41.000" in shown[:2] and shown[1:] == sorted(shown[1:])

    door.get_by_role("slider").fill("0")
    expect(clock).to_contain_text("08:00:41.000")
    door.keyboard.press("Shift+ArrowLeft")
    expect(clock).to_contain_text("08:00:19.000")
    expect(door.locator(".gap")).to_contain_text(re.compile("Skipped 20.0 s.* not recorded.* unreadable"))

    plot = door.locator(".plot").first
    for key in ("+", "ArrowLeft", "ArrowLeft", "ArrowLeft"):
        plot.press(key)
    expect(door.locator(".chip").nth(1)).to_have_text("From 1 May 2024 08:00:04")
    plot.press("Enter")
    expect(clock).to_contain_text("08:00:12.400")


def test_on_a_tablet(browser, out):
    tablet = {"viewport": {"width": 800, "height": 600}, "has_touch": True, "is_mobile": True}
    with bgs.report(out) as server, watched(browser, **tablet) as page:
        page.goto(server.url)
        page.locator(".event").last.tap()
        settled(page)
        for selector in ("#player .stage", "[aria-current=true].event", "#chips"):
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.95)
        assert page.evaluate("document.documentElement.scrollWidth") == 800

        plot, touch = page.locator(".plot").first, page.context.new_cdp_session(page)
        plot.tap(position={"x": 0.7 * plot.bounding_box()["width"], "y": 50})
        expect(page.locator(".timeline .hint").first).to_contain_text(re.compile(r"unreadable \(.+\)"))
        for apart, period in (
            ((0.1, 0.2, 0.4), "08:00:18 . 08:00:31"),
            ((0.4, 0.3, 0.2), "08:00:12 . 08:00:37"),
        ):
            for kind, half in zip(("touchStart", "touchMove", "touchMove"), apart, strict=True):
                points = [
                    dict(zip("xy", spot(plot, 0.5 + side * half, 0.5), strict=True)) for side in (-1, 1)
                ]
                touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
            expect(page.locator(".period").first).to_contain_text(re.compile(period))


def test_stepping_through_an_event(door):
    clock, slider = door.locator("#player .clock"), door.get_by_role("slider")
    expect(door.locator("#results .thumbnail img")).to_have_count(3)
    door.locator("#results .event").nth(1).click()
    expect(clock).to_contain_text("08:00:1")
    slider.fill("4.1")
    expect(clock).to_contain_text("08:00:15.000")
    for key, time in [("ArrowLeft", "14.800"), ("Shift+ArrowLeft", "12.800"), ("ArrowRight", "13.000")]:
        door.keyboard.press(key)
        expect(clock).to_contain_text(f"08:00:{time}")
    door.keyboard.press("m")
    expect(door.locator("#player .layer")).to_be_hidden()
    door.keyboard.press(" ")
    expect(clock).to_contain_text("08:00:15.800")
    expect(door.locator("#player .play")).to_have_text("Play")
    door.keyboard.press("ArrowDown")
    expect(clock).to_contain_text("08:00:4")


def test_the_page_follows_a_running_job(page, tmp_path, run, monkeypatch):
    record(tmp_path / "in", "door", "2024-05-01T08:00", scene(10, [(4, 7)]))
    run(tmp_path / "in", tmp_path / "out", timezone="UTC", method="hindsight")
    record(tmp_path / "in", "gate", "2024-05-01T07:00", scene(10, [(4, 7)]))
    go_on, fit = threading.Event(), Hindsight.fit
    monkeypatch.setattr(Hindsight, "fit", lambda *given, **named: go_on.wait() and fit(*given, **named))
    with bgs.report(tmp_path / "out") as server, ThreadPoolExecutor(1) as thread:
        job = thread.submit(run, tmp_path / "in", tmp_path / "out", method="hindsight")
        try:
            page.goto(server.url)
            expect(page.locator(".remarks")).to_contain_text("pending")
            expect(page.locator("#jobs .state")).to_have_text("running")
            expect(page.locator("#player .subject")).to_contain_text("door")
        finally:
            go_on.set()
        job.result()
        expect(page.locator(".event .camera")).to_have_text(["gate", "door"])
        expect(page.locator(".event[aria-current=true]")).to_contain_text("door")
        expect(page.locator(".remarks")).to_be_hidden()


def test_times_are_in_the_zone_of_the_footage(page, tmp_path, run):
    write_video(tmp_path / "in/door-2024-05-01_08-00-00.mp4", scene(10, [(4, 7)]), FPS)
    run(tmp_path / "in", tmp_path / "out", timezone="Asia/Kolkata")
    with bgs.report(tmp_path / "out") as server:
        page.goto(server.url)
        expect(page.locator("#results .event b")).to_have_text("08:00:04.0")
        expect(page.locator(".period")).to_contain_text("Asia/Kolkata")


def test_in_the_embedded_dashboard(page, out, tmp_path, capsys):
    with embedded(1) as client:
        bgs.run(out.parent / "archive", tmp_path / "live", method="zivkovic", camera="tape", client=client)
        [link] = re.findall(r"bgs page: +(\S+)", capsys.readouterr().err)
        page.goto(client.dashboard_link, wait_until="domcontentloaded")
        page.locator(".navbar").get_by_role("link", name="bgs").click()
        expect(page.locator("#jobs")).to_contain_text(re.compile("live.*done.*50 of 50"))
        assert page.url.partition("?")[0] == re.sub(r"\?token=\w+", "", link)
        timeline = page.locator(".timeline").first
        expect(page.locator(".timeline.busy")).to_have_count(0)
        page.get_by_role("button", name="tape", exact=True).click()
        expect(page.locator("#player .layer")).to_be_visible()
        page.mouse.move(*spot(timeline.locator(".plot"), 0.05, 0.75))
        expect(timeline.locator(".hint")).to_contain_text("pending")
        expect(page.locator("#dask")).to_be_visible()
        with page.expect_download() as download:
            button(page, "Reel").click()
        with av.open(str(download.value.path())) as reel:
            assert len(reel.chapters()) == 1
    expect(page.locator("#offline")).to_contain_text("bgs report")


@pytest.fixture(scope="module")
def held_job(tmp_path_factory):
    """The client of an embedded cluster, whose job stays in the middle of its first window."""
    folder, reached, go_on = tmp_path_factory.mktemp("held"), threading.Event(), threading.Event()
    record(folder / "in", "front_door", "2024-05-01T08:00", scene(10, [(4, 7)]))
    fit = Hindsight.fit

    def held(*arguments, **keywords):
        reached.set()
        go_on.wait()
        return fit(*arguments, **keywords)

    with pytest.MonkeyPatch.context() as patch, embedded(2) as client, ThreadPoolExecutor(1) as thread:
        patch.setattr(Hindsight, "fit", held)
        job = thread.submit(bgs.run, folder / "in", folder / "out", client=client, progress=False)
        try:
            wait_for(lambda: reached.is_set() or job.done(), "the first window")
            assert not job.done()
            yield client
        finally:
            go_on.set()
        assert job.result().state == "done"


@pytest.mark.parametrize("name", ["status", "graph", "groups"])
def test_dasks_pages_load_during_a_job(name, page, held_job):
    assert page.goto(held_job.dashboard_link.replace("status", name)).status == 200
    expect(page.locator("canvas").first).to_be_attached()  # drawn from what its WebSocket has brought


class Scheduler:
    """`dask scheduler`, which can be started again at the same addresses."""

    def __init__(self, folder):
        self.log, self.port, self.dashboard = (
            folder / "scheduler.log",
            free_port(),
            f"127.0.0.1:{free_port()}",
        )
        self.address = f"tcp://127.0.0.1:{self.port}"

    def __enter__(self):
        options = ["--host", "127.0.0.1", "--port", self.port, "--dashboard-address", self.dashboard]
        command = [sys.executable, "-m", "dask", "scheduler", *options, "--dashboard-prefix", "at"]
        self.process = Process(command, self.log)
        wait_for(lambda: listening(self.port), "the scheduler")
        self.client = Client(self.address, set_as_default=False)
        return self.client

    def __exit__(self, *failure):
        self.client.close()
        self.process.destroy()


def test_on_a_separate_scheduler(page, out, tmp_path):
    scheduler, links = Scheduler(tmp_path), []
    seen, unseen = PageWatcher(links.append), PageWatcher(links.append)
    with scheduler as client:
        seen.connected(client, str(out))
        seen.update(RUNNING | {"state": "done"})
        unseen.connected(client, str(tmp_path / "elsewhere/out"))
        page.goto(f"http://{scheduler.dashboard}/at/status", wait_until="domcontentloaded")
        page.locator(".navbar").get_by_role("link", name="bgs").click()
        expect(page.locator("#offline")).to_contain_text("bgs page --scheduler")
        expect(page.locator("#jobs tr")).to_have_count(0)

        page.goto(links[0].split()[-1])
        expect(page.locator("#jobs [aria-current=true]")).to_have_text(f"{out.parent.name}/out")
        page.get_by_role("link", name="elsewhere/out").click()
        expect(page.locator("#no-results")).to_contain_text("out does not exist")
        cameras = page.locator("#camera-progress td")
        wait_for(lambda: unseen.update(RUNNING) or cameras.count(), "progress")
        expect(cameras).to_have_text([HOSTILE, "", "500 of 1,000", "25", "20.0 s", "7"])
        waiting = RUNNING | {"fps": 0, "seconds_left": None, "trouble": "waiting for workers"}
        state = page.locator("#jobs .state").first
        wait_for(lambda: unseen.update(waiting) or state.inner_text() == "waiting", "the job to wait")

        page.get_by_role("link", name=f"{out.parent.name}/out").click()
        page.get_by_role("button", name="door", exact=True).click()
        expect(page.locator("#player .layer")).to_be_visible()
        expect(page.locator("#no-results")).to_be_hidden()
        assert fetch(links[0].split()[-1], "api/jobs", "rebound.example")[0] == 403
    unseen.update(RUNNING | {"state": "failed"})  # with nobody to tell, and no error

    with scheduler as client:
        expect(page.locator("#offline")).to_contain_text("has had no job since")
        unseen.connected(client, str(tmp_path / "elsewhere/out"))
        expect(page.locator("#offline")).to_contain_text("needs the server's token")
        page.context.request.get(bgs.page(client=client))
        expect(page.locator("#offline")).to_contain_text("does not list this job")
        page.get_by_role("button", name="tape", exact=True).click()
        seen.connected(client, str(out))
        expect(page.locator("#results .event")).to_have_count(1)
        expect(page.locator(".notice:visible")).to_have_count(0)


def test_an_open_page_goes_on_when_the_report_server_is_back(page, out, monkeypatch):
    monkeypatch.setenv("BGS_PAGE_TOKEN", "the-same-after-a-restart")
    port = free_port()
    with bgs.report(out, port=port) as server:
        page.goto(server.url)
        page.get_by_role("button", name="door", exact=True).click()
        expect(page.locator("#results .event")).to_have_count(3)
        assert "token" not in page.url
    page.get_by_role("button", name="tape", exact=True).click()
    expect(page.locator(".notice:visible")).to_have_text([re.compile("The server has stopped")])
    with bgs.report(out, port=port):
        expect(page.locator("#results .event")).to_have_count(1)
        expect(page.locator("#player .layer")).to_be_visible()
        expect(page.locator(".notice:visible")).to_have_count(0)


def test_the_link_is_enough_where_cookies_are_not_kept(page, out):
    with bgs.report(out) as server:
        page.goto(server.url)
        page.context.clear_cookies()
        page.get_by_role("button", name="door", exact=True).click()
        expect(page.locator("#results .event")).to_have_count(3)
