"""Jobs on separate scheduler and worker processes, with footage and results on a loopback S3 server.

python -m benchmarks.cluster blocks      matrices larger than any worker's memory limit
python -m benchmarks.cluster costs       what an hour of footage costs, for sizing a cluster
python -m benchmarks.cluster cameras     many cameras at once, on disk
"""

from __future__ import annotations

import logging
import os
import time
from argparse import Namespace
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
from benchmarks.common import Rows, arguments, print_sections
from benchmarks.footage import Footage
from bgs.location import Location
from bgs.store.models import StoredModel
from tests.archives import masks, upload
from tests.conftest import S3_PORT
from tests.processes import DaskProcesses

BUCKET = "s3://bucket"
IDLE_S = 10


class Requests(logging.Handler):
    """Counts the S3 server's log lines by verb."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    def emit(self, record: logging.LogRecord) -> None:
        self.counts[
            "writes" if any(verb in record.getMessage() for verb in ("PUT", "POST")) else "reads"
        ] += 1


REQUESTS = Requests()


@contextmanager
def s3_server() -> Iterator[None]:
    """An empty BUCKET, on loopback."""
    log = logging.getLogger("werkzeug")
    log.addHandler(REQUESTS)
    log.setLevel(logging.INFO)
    server = ThreadedMotoServer("127.0.0.1", S3_PORT, verbose=False)
    server.start()
    Location(BUCKET).fs.mkdir(Location(BUCKET).path)
    try:
        yield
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


def blocks(options: Namespace) -> Rows:
    footage = Footage(options.data)
    yield "job", "time", "largest worker", "driver", "result"
    video = footage.looped(footage.scaled(footage.motorway, "1332x750", 200), 35)
    tiles, labels, local_model = (commands.fresh(name) for name in ("tiles", "labels", "model"))
    commands.bgs("ingest", video, tiles)
    commands.bgs("run", tiles, labels)
    remote_tiles, remote_labels = upload(tiles, f"{BUCKET}/tiles"), upload(labels, f"{BUCKET}/labels")
    pcp = ("--method", "pcp", "--set", "window=430", "--set", "colour=grey", "--to", 1)
    mmc = ("--method", "mmc", "--set", "training=870")
    commands.run(tiles, *pcp)
    commands.bgs("train", tiles, local_model, *mmc, "--labels", labels)

    def on_four_workers(*command: object) -> tuple[str, ...]:
        with processes(4, "1.7GB") as cluster:
            cost = commands.bgs(*command, "--scheduler", cluster.address)
            largest = max(peak_megabytes(worker.pid) for worker in cluster.workers)
        return f"{cost.seconds:.0f} s", f"{largest:,.0f} MB", f"{cost.megabytes:.0f} MB"

    def verdict(same: bool) -> str:
        return "same as one process's" if same else "DIFFERS from one process's"

    cost = on_four_workers("run", remote_tiles, f"{BUCKET}/pcp", *pcp)
    same = (masks(f"{BUCKET}/pcp") == masks(commands.RESULTS)).all()
    yield "`pcp`, 430 frames of one megapixel", *cost, verdict(same)
    cost = on_four_workers("train", remote_tiles, f"{BUCKET}/model", *mmc, "--labels", remote_labels)
    models = (StoredModel.find(Location.parse(model), "") for model in (local_model, f"{BUCKET}/model"))
    same = len({model.about["digest"] for model in models}) == 1
    yield "`mmc` training, 870 such frames and their labels", *cost, verdict(same)


def costs(options: Namespace) -> Rows:
    footage, quiet, hourly = Footage(options.data), commands.fresh("quiet"), 60 / options.minutes
    (quiet / "2024-05-01/00/cam").mkdir(parents=True)
    for minute in range(0, options.minutes, 2):
        os.link(footage.quiet_1080p(), quiet / f"2024-05-01/00/cam/{minute:02}.00.mp4")
    yield (
        "an hour of",
        "workers' CPU s",
        "scheduler's",
        "driver's",
        "tasks",
        "S3 reads",
        "writes",
        "objects",
        "MB",
    )
    for name, archive in (("busy 720p", footage.archive(1, 6 * options.minutes)), ("95% quiet 1080p", quiet)):
        job = on_two_workers(footage, upload(archive, f"{BUCKET}/{archive.name}"))
        counts = job.tasks, REQUESTS.counts["reads"], REQUESTS.counts["writes"]
        stored = [entry.size for entry in Location.parse(job.out).walk()]
        seconds = (f"{spent * hourly:.1f}" for spent in (job.workers, job.scheduler, job.driver.cpu_seconds))
        yield name, *seconds, *(f"{n * hourly:,.0f}" for n in (*counts, len(stored), sum(stored) / 1e6))


def cameras(options: Namespace) -> Rows:
    footage = Footage(options.data)
    yield "footage", "frames a second", "driver", "scheduler"
    for count, files in ((2, options.cameras // 2), (options.cameras, 1)):
        job = on_two_workers(footage, footage.archive(count, files), commands.fresh())
        memory = (f"{size:.0f} MB" for size in (job.driver.megabytes, job.scheduler_megabytes))
        yield (
            f"{count} cameras of {10 * files} s",
            f"{count * files * 250 / job.driver.seconds:,.0f}",
            *memory,
        )


class Spent(NamedTuple):
    out: object
    driver: commands.Cost
    workers: float  # CPU seconds
    scheduler: float
    tasks: float
    scheduler_megabytes: float


def on_two_workers(footage: Footage, source: object, out: object = None) -> Spent:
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
        REQUESTS.counts.clear()
        before = so_far()
        driver = commands.bgs("run", source, out, "--scheduler", cluster.address)
        spent = so_far() - before - (before - idle_from) * driver.seconds / IDLE_S
        return Spent(out, driver, *spent, peak_megabytes(cluster.scheduler.pid))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--minutes", type=int, default=20, help="for `costs`; an even number below 60")
    parser.add_argument("--cameras", type=int, default=64)
    with s3_server():
        print_sections(parser, blocks, costs, cameras)


if __name__ == "__main__":
    main()
