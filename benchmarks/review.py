"""A region query over 30 camera-days, and the page's first view of 50 cameras x 30 days, and its playback.

The store is generated: an index of 5,000 events a day in 1080p, with no masks or footage behind it.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import psutil
import pyarrow as pa

import bgs
from benchmarks.common import arguments, print_table
from benchmarks.generated_index import DAY, generated_day
from bgs.analysis.coverage import ANALYSED, PENDING, UNREADABLE, Stretch
from bgs.analysis.schemas import SUPPRESSED
from bgs.engine.summary import COVERAGE, RECORDED, glance
from bgs.location import Location
from bgs.store import root as store_root
from bgs.store.ledger import CameraLedger
from bgs.time import SECOND, as_datetime
from tests.archives import scene
from tests.clips import write_video
from tests.review.pages import chromium

START = int(np.datetime64("2024-05-01", "us").astype(np.int64))
FILE = 600 * SECOND
REGIONS = {
    "a corner that nothing enters": "0,0 300,0 300,200 0,200",
    "the verge, in most boxes": "1850,400 1900,400 1900,500 1850,500",
    "the edge of one lane": "1905,1060 1920,1060 1920,1080 1905,1080",
    "one lane": "1600,1000 1800,1000 1800,1080 1600,1080",
}
QUERY_TARGET_S, PAGE_TARGET_S = 2, 3
BROWSER_START_MS = 3000  # Chromium goes on starting after it answers, which is not the page's cost
PLAYED_S, PLAYED_FPS = 6, 25
# Gives the seconds from the second frame to the last, and how many were drawn in that time.
PLAY = """async () => {
  const [clock, play] = ["#player .clock", ".play"].map((selector) => document.querySelector(selector));
  const times = [];
  new MutationObserver(() => times.push(performance.now())).observe(clock, { childList: true });
  play.click();
  while (play.textContent === "Pause") await new Promise((resolve) => setTimeout(resolve, 100));
  return [(times.at(-1) - times[1]) / 1000, times.length];
}"""
BGS = (sys.executable, "-m", "bgs")


def generate(folder: Path, cameras: int, days: int) -> Location:
    """Cameras share their large tables as hard links, and differ in what they lost."""
    root = Location.parse(folder)
    settings = {"method": "hindsight", "fps": None}
    store_root.create(
        root, "results", source="generated", footage="generated", timezone=None, settings=settings
    )
    ledgers = [CameraLedger(root, f"camera-{number:02}") for number in range(cameras)]
    records: list[dict] = [
        {"name": c.folder, "dated": True, "settings": settings, "days": {}} for c in ledgers
    ]
    random = np.random.default_rng(0)
    for start in range(START, START + days * DAY, DAY):
        day = as_datetime(start).date().isoformat()
        files = [Stretch(t, t + FILE, PENDING, f"{t // SECOND}.mp4") for t in range(start, start + DAY, FILE)]
        recorded = pa.Table.from_pylist([f._asdict() | {"file_start": f.start} for f in files], RECORDED)
        tables = generated_day(start) | {"suppressed": SUPPRESSED.empty_table(), "recorded": recorded}
        shared = glance(tables | {"coverage": COVERAGE.empty_table()})
        first = ledgers[0].day(day)
        for name, table in tables.items():
            first.write_table(name, table)
        for ledger, record in zip(ledgers, records, strict=True):
            coverage = pa.Table.from_pylist([row._asdict() for row in _coverage(files, random)], COVERAGE)
            ledger.day(day).write_table("coverage", coverage)
            for name in tables if ledger is not ledgers[0] else ():
                os.link(first.table_location(name).path, ledger.day(day).table_location(name).path)
            about = {"complete": True, "planned": True, "digest": day}
            record["days"][day] = about | shared | glance({"coverage": coverage})
    for ledger, record in zip(ledgers, records, strict=True):
        ledger.write(record)
    return root


def _coverage(files: list[Stretch], random: np.random.Generator) -> list[Stretch]:
    """One day in ten has a gap after every file, one in twenty an outage, and one in twenty a bad file."""
    luck, cut = random.random(), files[random.integers(1, len(files) - 1)]
    start, stop = files[0].start, files[-1].stop
    if luck < 0.1:
        return [Stretch(file.start, file.stop - 5 * SECOND, ANALYSED) for file in files]
    if luck < 0.15:
        return [Stretch(start, cut.start, ANALYSED)]
    if luck < 0.2:
        lost = cut._replace(state=UNREADABLE, cause="damaged video data")
        return [Stretch(start, cut.start, ANALYSED), lost, Stretch(cut.stop, stop, ANALYSED)]
    return [Stretch(start, stop, ANALYSED)]


def cpu_of_family() -> float:
    """Of this process and all below it, running or ended."""
    me, total = psutil.Process(), 0.0
    for process in [me, *me.children(recursive=True)]:
        total += sum(process.cpu_times()[:4]) if process.is_running() else 0
    return total


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds by the clock, and of CPU."""
    cpu, clock = cpu_of_family(), time.perf_counter()
    work()
    return time.perf_counter() - clock, cpu_of_family() - cpu


def region_queries(root: Location) -> list[list[object]]:
    def in_python(region: str) -> int:
        return len(bgs.open(root.url).events("camera-00", region=region))

    def by_command(region: str, style: str) -> None:
        options = ["--camera", "camera-00", "--region", region, "--format", style]
        subprocess.run([*BGS, "events", root.url, *options], capture_output=True, check=True)

    rows: list[list[object]] = []
    for name, region in REGIONS.items():
        what = f"{name}: {in_python(region):,} events"
        rows.append([f"bgs.open().events(), {what}", *timed(partial(in_python, region)), QUERY_TARGET_S])
        for style in ("json", "table"):
            seconds = timed(partial(by_command, region, style))
            rows.append([f"bgs events --format {style}, {what}", *seconds, QUERY_TARGET_S])
    return rows


def first_view(root: Location) -> list[list[object]]:
    """From the address to a drawn timeline, heat map and list of events, on a fresh server."""
    command = [*BGS, "report", root.url]
    with chromium() as browser, subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            url = server.stdout.readline().strip()
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.wait_for_timeout(BROWSER_START_MS)

            def settle(selector: str) -> None:
                page.wait_for_selector(selector, timeout=120_000)
                page.wait_for_function("() => !document.querySelector('.busy')", polling=20, timeout=120_000)

            def load() -> None:
                page.goto(url)
                settle(".event")

            def zoom() -> None:
                plot = page.locator(".plot").bounding_box()
                page.mouse.move(plot["x"] + 0.51 * plot["width"], plot["y"] + 5)
                page.mouse.down()
                page.mouse.move(plot["x"] + 0.52 * plot["width"], plot["y"] + 5)
                page.mouse.up()
                page.wait_for_url(re.compile("from="))
                settle(".event")

            def press(name: str) -> None:
                page.get_by_role("button", name=name).first.click()
                settle(".event")

            return [
                ["first view", *timed(load), PAGE_TARGET_S],
                ["zooming to 7 hours", *timed(zoom), ""],
                ["listing all cameras in those hours", *timed(partial(press, "remove")), ""],
                ["listing all cameras and days", *timed(partial(press, "Clear all")), ""],
            ]
        finally:
            server.kill()


def playback(folder: Path) -> list[list[object]]:
    """An event that fills a 1080p video, played for the first time."""
    small = scene(PLAYED_S, [(0.5, PLAYED_S - 0.5)], (108, 192), fps=PLAYED_FPS)
    video = write_video(folder / "a.mp4", [cv2.resize(f, (1920, 1080)) for f in small], PLAYED_FPS, g=50)
    bgs.run(video, folder / "out", height=216, workers=1, progress=False)
    with bgs.report(folder / "out") as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 1200})
        page.goto(server.url)
        page.wait_for_selector("#player .layer")
        page.wait_for_timeout(BROWSER_START_MS)
        seconds, drawn = page.evaluate(PLAY)
    frames = PLAYED_S * PLAYED_FPS
    return [[f"playing 1080p, {drawn} of {frames} frames drawn", seconds, "", (frames - 2) / PLAYED_FPS]]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--cameras", type=int, default=50)
    parser.add_argument("--days", type=int, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="bgs-review-") as folder:
        root = generate(Path(folder, "index"), options.cameras, options.days)
        rows = region_queries(root) + first_view(root) + playback(Path(folder))
        print_table(["", "seconds", "CPU seconds", "target"], rows)


if __name__ == "__main__":
    main()
