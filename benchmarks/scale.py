"""How the driver and the scheduler scale.

python -m benchmarks.scale memory [--files 2000 100000]  peak memory of real jobs on many small files
python -m benchmarks.scale feeding [--days 36]           a SIMULATION of 1,000 cores (see waiting_workers.py)
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import psutil
from distributed import Client

from benchmarks import commands
from benchmarks.common import Rows, arguments, print_sections
from benchmarks.footage import CAMERA, Footage
from benchmarks.waiting_workers import FILE_S, THREADS, WORKERS
from tests.processes import DaskProcesses, Process

LINKS = 50_000  # file systems limit how many names a file may have
FILE_BYTES = 2 << 20


def names(root: Path, cameras: int, files: int) -> Iterator[Path]:
    """Those that Frigate would give each camera's files, with their folders made."""
    for camera in range(cameras):
        for number in range(files):
            start = datetime(2024, 5, 1) + timedelta(seconds=FILE_S * number)
            path = root / f"{start:%Y-%m-%d/%H}/cam{camera}/{start:%M.%S}.mp4"
            if not start.minute and not start.second:
                path.parent.mkdir(parents=True)
            yield path


def memory(options: argparse.Namespace) -> Rows:
    footage = Footage(options.data)
    yield "files", "time and peak memory"
    encoding = ("-i", footage.visitors, "-vf", "scale=64:48,fps=0.5", "-t", FILE_S, *CAMERA)
    video = footage.made("tiny.mp4", *encoding)
    for count in options.files:
        root = commands.fresh("many")
        paths = list(names(root, 1, count))
        for first in range(0, count, LINKS):
            shutil.copy(video, paths[first])
            for path in paths[first + 1 : first + LINKS]:
                os.link(paths[first], path)
        yield f"{count:,}", commands.run(root)


def feeding(options: argparse.Namespace) -> Rows:
    footage = Footage(options.data)
    yield "", "measured"
    root, folder, cameras = commands.fresh("sparse"), commands.fresh("logs"), options.days // 3
    for path in names(root, cameras, 3 * 86_400 // FILE_S):
        with path.open("wb") as file:
            file.truncate(FILE_BYTES)  # nothing reads them
    folder.mkdir()
    here = {"PYTHONPATH": str(Path(__file__).parents[1])}
    cluster = DaskProcesses(folder, workers=0)
    command = [
        sys.executable,
        "-m",
        "benchmarks.waiting_workers",
        cluster.address,
        footage.ten_seconds_720p(),
    ]
    workers = Process(command, folder / "workers.log", here)
    try:
        with Client(cluster.address) as client:
            client.wait_for_workers(WORKERS, timeout=600)
            scheduler = psutil.Process(cluster.scheduler.pid)
            before = sum(scheduler.cpu_times()[:2])
            driver = commands.run(root, "--scheduler", cluster.address)
            spent, hours = sum(scheduler.cpu_times()[:2]) - before, 72 * cameras
            one = list(client.nthreads())[:1]
            (tally,) = client.run(lambda dask_worker: json.dumps(dask_worker.tally), workers=one).values()
    finally:
        workers.destroy()
        cluster.destroy()
    tally = json.loads(tally)
    seconds = tally["last"] - tally["first"]
    yield "simulated", f"{WORKERS} workers of {THREADS} threads; {hours:,} camera-hours in {seconds:.0f} s"
    yield "occupancy, from the first task to the last", f"{tally['waited'] / seconds / WORKERS / THREADS:.1%}"
    yield "driver, listing and start-up included", f"{driver.cpu_seconds / hours:.3f} CPU s a camera-hour"
    yield "scheduler, idling included", f"{spent / hours:.3f} CPU s a camera-hour"
    yield "tasks", f"{tally['tasks'] / hours:.0f} a camera-hour"
    yield "driver's memory", f"{driver.megabytes:.0f} MB"


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[2000, 100_000])
    parser.add_argument("--days", type=int, default=36, help="camera-days, three for each camera")
    print_sections(parser, memory, feeding)


if __name__ == "__main__":
    main()
