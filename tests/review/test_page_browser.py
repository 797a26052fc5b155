"""The page in headless Chromium: on its own, on the embedded cluster, and on a separate scheduler."""

import re
import sys

import pytest
from distributed import Client

import bgs
from bgs.engine.cluster.embedded import embedded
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
    for second, words in {2: "quiet", 5: "activity", 25: "not recorded", 35: "unreadable"}.items():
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
        assert page.url.startswith(link)
        timeline = page.locator(".timeline").first
        expect(page.locator(".timeline.busy")).to_have_count(0)
        page.get_by_role("button", name="tape", exact=True).click()
        expect(page.locator("#player .layer")).to_be_visible()
        page.mouse.move(*spot(timeline.locator(".plot"), 0.05, 0.75))
        expect(timeline.locator(".hint")).to_contain_text("pending")
        expect(page.locator("#dask")).to_be_visible()
    expect(page.locator("#offline")).to_contain_text("bgs report")


def test_on_a_separate_scheduler(page, out, tmp_path):
    port, dashboard = free_port(), f"127.0.0.1:{free_port()}"
    options = [
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--dashboard-address",
        dashboard,
        "--dashboard-prefix",
        "at",
    ]
    scheduler = Process([sys.executable, "-m", "dask", "scheduler", *options], tmp_path / "scheduler.log")
    try:
        wait_for(lambda: listening(port), "the scheduler")
        with Client(f"tcp://127.0.0.1:{port}", set_as_default=False) as client:
            seen, unseen = PageWatcher(print), PageWatcher(print)
            seen.connected(client, str(out))
            seen.update(RUNNING | {"state": "done"})
            unseen.connected(client, str(tmp_path / "elsewhere"))
            page.goto(f"http://{dashboard}/at/status", wait_until="domcontentloaded")
            page.locator(".navbar").get_by_role("link", name="bgs").click()
            expect(page.locator("#no-results")).to_contain_text("elsewhere does not exist")
            cameras = page.locator("#camera-progress td")
            wait_for(lambda: unseen.update(RUNNING) or cameras.count(), "progress")
            expect(cameras).to_have_text([HOSTILE, "", "500 of 1,000", "25", "20.0 s", "7"])
        page.get_by_role("link", name="out", exact=True).click()
        page.get_by_role("button", name="door", exact=True).click()
        expect(page.locator("#player .layer")).to_be_visible()
        expect(page.locator("#no-results")).to_be_hidden()
        assert fetch(f"http://{dashboard}/", "bgs/api/jobs", "rebound.example")[0] == 403
    finally:
        scheduler.destroy()
    unseen.update(RUNNING | {"state": "failed"})  # with nobody to tell, and no error
