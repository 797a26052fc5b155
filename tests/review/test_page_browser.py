"""The page in headless Chromium: on its own, on the embedded cluster, and on a separate scheduler."""

import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client

import bgs
from bgs.engine.cluster.embedded import embedded
from bgs.methods.hindsight import Hindsight
from bgs.web.watcher import PageWatcher
from tests.archives import FPS, record, scene
from tests.clips import write_video
from tests.conftest import free_port
from tests.processes import Process, listening, wait_for
from tests.review.pages import CHROMIUM, HOSTILE, chromium, fetch, mixed_archive

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

HALFWAY = {"frames": 500, "total": 1000, "fps": 25.0, "seconds_left": 20.0}
RUNNING = HALFWAY | {"state": "running", "trouble": "", "cameras": {HOSTILE: HALFWAY | {"unreadable": 7}}}


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Fails on a script error, a breach of the security policy, or a request for anything outside."""
    faults = []
    with browser.new_context(viewport={"width": 1300, "height": 1100}) as context:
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
        expect(page.locator("#events .event")).to_have_count(3)
        expect(page.locator("#player .layer")).to_be_visible()
        yield page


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
        expect(page.locator("#events .unsearched")).to_have_text("Not searched: 6.0 s blind (no picture).")
        expect(page.locator("#blind")).to_contain_text("Blind footage, in 1 place")
        expect(page.locator("#unreadable")).to_be_hidden()
        place = spot(page.locator(".timeline .plot"), 11 / 30, 0.5)
        page.mouse.move(*place)
        expect(page.locator(".timeline .hint")).to_contain_text("blind (no picture)")
        page.mouse.click(*place)
        expect(page.locator("#player .notice")).to_contain_text("the camera was blind (no picture)")
        page.fill("[name=region]", "10,50 30,50 30,60")
        page.press("[name=region]", "Tab")
        expect(page.locator(".hidden-region")).to_contain_text("The region lies under an ignore polygon")


def test_names_stay_text(door):
    door.locator("#unreadable summary").click()
    door.locator("#camera-progress summary").click()
    expect(door.locator("#unreadable")).to_contain_text(f"08/{HOSTILE}/00.10.mp4")
    expect(door.locator("#camera-progress")).to_contain_text(HOSTILE)
    door.get_by_role("button", name=HOSTILE).click()
    expect(door.locator("#scene .name")).to_have_text(HOSTILE)
    expect(door.locator("#events .notice")).to_contain_text("No events")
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
    expect(door.locator("#events .event")).to_have_count(1)
    timeline.get_by_role("button", name="All").click()
    expect(door.locator("#events .event")).to_have_count(3)

    door.mouse.click(*spot(door.locator(".timeline .plot").last, 0.61, 0.5))
    expect(door.locator("#player .clock")).to_have_text("0:00:06.000")
    expect(door.locator("#scene .name")).to_have_text("tape")


def test_a_drawn_region_filters_events(door):
    stage, times = door.locator("#scene svg"), door.locator("#events .event b")
    drag(door, spot(stage, 0.1, 0.1), spot(stage, 0.9, 0.5))
    expect(times).to_have_text(["08:00:04.0"])
    expect(door.locator("[name=region]")).to_have_value("8,6 72,6 72,32 8,32")
    for corner in [(0.1, 0.6), (0.9, 0.6), (0.5, 0.95), (0.1, 0.6)]:
        door.mouse.click(*spot(stage, *corner))
    expect(times).to_have_text(["08:00:12.0", "08:00:42.0"])
    door.locator("[name=region]").fill("1,2")
    door.keyboard.press("Enter")
    expect(door.locator("#events .notice")).to_contain_text("needs 3 to")
    door.keyboard.press("Escape")
    expect(times).to_have_count(3)


def test_stepping_through_an_event(door):
    clock, slider = door.locator("#player .clock"), door.get_by_role("slider")
    expect(door.locator("#events .thumbnail img")).to_have_count(3)
    door.locator("#events .event").nth(1).click()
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


def test_the_page_follows_a_job(page, tmp_path, run):
    for day in (1, 2):
        record(tmp_path / "in", "door", f"2024-05-0{day}T08:00", scene(10 * day, [(4, 7)]), file_s=10)
    run(tmp_path / "in", tmp_path / "out", timezone="UTC", end="2024-05-01T12:00")
    with bgs.report(tmp_path / "out") as server:
        page.goto(server.url)
        expect(page.locator("#events .unsearched")).to_contain_text("pending")
        run(tmp_path / "in", tmp_path / "out")
        expect(page.locator("#events .event")).to_have_count(2)
        expect(page.locator("#events .unsearched")).to_be_hidden()


def test_times_are_in_the_zone_of_the_footage(page, tmp_path, run):
    write_video(tmp_path / "in/door-2024-05-01_08-00-00.mp4", scene(10, [(4, 7)]), FPS)
    run(tmp_path / "in", tmp_path / "out", timezone="Asia/Kolkata")
    with bgs.report(tmp_path / "out") as server:
        page.goto(server.url)
        expect(page.locator("#events .event b")).to_have_text("08:00:04.0")
        expect(page.locator(".period")).to_contain_text("Asia/Kolkata")


def test_in_the_embedded_dashboard(page, out, tmp_path, capsys):
    with embedded(1) as client:
        bgs.run(out.parent / "archive", tmp_path / "live", method="zivkovic", camera="tape", client=client)
        [link] = re.findall(r"bgs page: +(\S+)", capsys.readouterr().err)
        page.goto(client.dashboard_link, wait_until="domcontentloaded")
        page.locator(".navbar").get_by_role("link", name="bgs").click()
        expect(page.locator("#jobs")).to_contain_text(re.compile("live.*done.*50 of 50"))
        assert page.url == re.sub(r"\?token=\w+", "", link)
        timeline = page.locator(".timeline").first
        expect(page.locator(".timeline.busy")).to_have_count(0)
        page.get_by_role("button", name="tape", exact=True).click()
        expect(page.locator("#player .layer")).to_be_visible()
        page.mouse.move(*spot(timeline.locator(".plot"), 0.05, 0.75))
        expect(timeline.locator(".hint")).to_contain_text("pending")
        expect(page.locator("#dask")).to_be_visible()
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
        expect(page.locator("#events .event")).to_have_count(1)
        expect(page.locator(".notice:visible")).to_have_count(0)


def test_an_open_page_goes_on_when_the_report_server_is_back(page, out, monkeypatch):
    monkeypatch.setenv("BGS_PAGE_TOKEN", "the-same-after-a-restart")
    port = free_port()
    with bgs.report(out, port=port) as server:
        page.goto(server.url)
        page.get_by_role("button", name="door", exact=True).click()
        expect(page.locator("#events .event")).to_have_count(3)
        assert "token" not in page.url
    page.get_by_role("button", name="tape", exact=True).click()
    expect(page.locator(".notice:visible")).to_have_text([re.compile("The server has stopped")])
    with bgs.report(out, port=port):
        expect(page.locator("#events .event")).to_have_count(1)
        expect(page.locator("#player .layer")).to_be_visible()
        expect(page.locator(".notice:visible")).to_have_count(0)


def test_the_link_is_enough_where_cookies_are_not_kept(page, out):
    with bgs.report(out) as server:
        page.goto(server.url)
        page.context.clear_cookies()
        page.get_by_role("button", name="door", exact=True).click()
        expect(page.locator("#events .event")).to_have_count(3)
