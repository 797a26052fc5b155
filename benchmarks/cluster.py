"""Jobs on separate scheduler and worker processes, with footage and results on a loopback S3 server.

python -m benchmarks.cluster blocks      matrices larger than any worker's memory limit
python -m benchmarks.cluster costs       what an hour of footage costs, for sizing a cluster
python -m benchmarks.cluster cameras     many cameras at once, and memory at ten times the footage (on disk)
"""

from __future__ import annotations

import logging
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import psutil
from distributed import Client
from moto.server import ThreadedMotoServer

import bgs
from benchmarks import commands
from benchmarks.common import arguments, print_table
from benchmarks.footage import Footage
from bgs.location import Location
from bgs.store.models import StoredModel
from tests.archives import masks, upload
from tests.conftest import S3_PORT
from tests.processes import DaskProcesses

BUCKET = "s3://bucket"
IDLE_S = 10
Row = tuple[str, object]


class Requests(logging.Handler):
    """Counts the S3 server's log lines by verb."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    def emit(self, record: logging.LogRecord) -> None:
        self.counts[
            "writes" if any(verb in record.getMessage() for verb in ("PUT", "POST")) else "reads"
        ] += 1


@contextmanager
def s3_server() -> Iterator[Requests]:
    requests, log = Requests(), logging.getLogger("werkzeug")
    log.addHandler(requests)
    log.setLevel(logging.INFO)
    server = ThreadedMotoServer("127.0.0.1", S3_PORT, verbose=False)
    server.start()
    Location(BUCKET).fs.mkdir(Location(BUCKET).path)
    try:
        yield requests
    finally:
        server.stop()


@contextmanager
def processes(workers: int, memory: str) -> Iterator[DaskProcesses]:
    folder = commands.fresh("logs")
    folder.mkdir()
    cluster = DaskProcesses(folder, {"OPENBLAS_NUM_THREADS": "1"}, workers, memory)
    try:
        cluster.await_workers()
        yield cluster
    finally:
        cluster.destroy()


def peak_megabytes(pid: int) -> float:
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6


def blocks(footage: Footage, requests: Requests) -> Iterator[Row]:
    video = footage.looped(footage.scaled(footage.motorway, "1332x750", 200), 35)
    tiles, labels, local_model = (commands.fresh(name) for name in ("tiles", "labels", "model"))
    commands.bgs("ingest", video, tiles)
    commands.bgs("run", tiles, labels)
    remote_tiles, remote_labels = upload(tiles, f"{BUCKET}/tiles"), upload(labels, f"{BUCKET}/labels")
    pcp = ("--method", "pcp", "--set", "window=430", "--set", "colour=grey", "--to", 1)
    mmc = ("--method", "mmc", "--set", "training=870")
    commands.run(tiles, *pcp)
    commands.bgs("train", tiles, local_model, *mmc, "--labels", labels)

    def on_four_workers(*command: object) -> str:
        with processes(4, "1.7GB") as cluster:
            cost = commands.bgs(*command, "--scheduler", cluster.address)
            largest = max(peak_megabytes(worker.pid) for worker in cluster.workers)
        return (
            f"{cost.seconds:.0f} s; largest worker {largest:.0f} MB of 1,700; driver {cost.megabytes:.0f} MB"
        )

    cost = on_four_workers("run", remote_tiles, f"{BUCKET}/pcp", *pcp)
    same = (masks(f"{BUCKET}/pcp") == masks(commands.OUT / "results")).all()
    yield (
        "`pcp`, 430 megapixels of float32 (1,718 MB)",
        f"{cost}; {'same as' if same else 'DIFFERS from'} one process",
    )
    cost = on_four_workers("train", remote_tiles, f"{BUCKET}/model", *mmc, "--labels", remote_labels)
    digests = {
        StoredModel.find(Location.parse(m), "").about["digest"] for m in (local_model, f"{BUCKET}/model")
    }
    verdict = "same as" if len(digests) == 1 else "DIFFERS from"
    yield "`mmc` training, 870 megapixels and their labels (1,738 MB)", f"{cost}; {verdict} one process"


def costs(footage: Footage, requests: Requests) -> Iterator[Row]:
    quiet = commands.fresh("quiet")
    (quiet / "2024-05-01/00/cam").mkdir(parents=True)
    for minute in range(0, 20, 2):
        os.link(footage.quiet_1080p(), quiet / f"2024-05-01/00/cam/{minute:02}.00.mp4")
    for name, archive in (("720p, busy", footage.archive(1, 120)), ("1080p, 95% quiet", quiet)):
        job = on_two_workers(footage, upload(archive, f"{BUCKET}/{archive.name}"), requests)
        stored = list(Location.parse(job.out).walk())
        hourly = 3600 / 1200
        yield f"{name}, an hour: workers' CPU", f"{job.workers * hourly:.0f} s"
        yield (
            "- scheduler's CPU, less idling",
            f"{job.scheduler * hourly:.2f} s for {job.tasks * hourly:.0f} tasks",
        )
        yield "- driver's CPU, start-up included", f"{job.driver.cpu_seconds * hourly:.1f} s"
        yield "- S3 requests", ", ".join(f"{n * hourly:.0f} {verb}" for verb, n in requests.counts.items())
        size = sum(entry.size for entry in stored)
        yield "- stored", f"{len(stored) * hourly:.0f} objects, {size * hourly / 1e6:.1f} MB"


def cameras(footage: Footage, requests: Requests) -> Iterator[Row]:
    for count, files in ((2, 32), (64, 1), (64, 10)):
        job = on_two_workers(footage, footage.archive(count, files), requests, commands.fresh())
        yield (
            f"{count} cameras of {10 * files} s",
            f"{count * files * 250 / job.driver.seconds:.0f} frames/s; driver {job.driver.megabytes:.0f} MB;"
            f" scheduler {job.scheduler_megabytes:.0f} MB",
        )


class Spent(NamedTuple):
    out: object
    driver: commands.Cost
    workers: float  # CPU seconds
    scheduler: float
    tasks: float
    scheduler_megabytes: float


def on_two_workers(footage: Footage, source: object, requests: Requests, out: object = None) -> Spent:
    """The default job, on processes that have run a small one already."""
    out = out or f"{source}-out"
    with processes(2, "4GB") as cluster, Client(cluster.address) as client:
        bgs.run(footage.archive(2, 1), commands.fresh("warm"), client=client, progress=False)

        def so_far() -> np.ndarray:
            cpu = [sum(psutil.Process(p.pid).cpu_times()[:2]) for p in (cluster.scheduler, *cluster.workers)]
            tasks = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
            return np.array([sum(cpu[1:]), cpu[0], tasks])

        idle_from = so_far()
        time.sleep(IDLE_S)
        requests.counts.clear()
        before = so_far()
        driver = commands.bgs("run", source, out, "--scheduler", cluster.address)
        spent = so_far() - before - (before - idle_from) * driver.seconds / IDLE_S
        return Spent(out, driver, *spent, peak_megabytes(cluster.scheduler.pid))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("sections", nargs="*", help="blocks costs cameras")
    options = parser.parse_args()
    with s3_server() as requests:
        for section in (blocks, costs, cameras):
            if section.__name__ in (options.sections or [section.__name__]):
                print_table((section.__name__, "measured"), section(Footage(options.data), requests))


if __name__ == "__main__":
    main()
