"""Jobs on separate scheduler and worker processes, with footage and results on a loopback S3 server.

python -m benchmarks.cluster blocks      matrices larger than any worker's memory limit
python -m benchmarks.cluster costs       what an hour of footage costs, for sizing a cluster
"""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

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
    archives = [
        ("720p, busy", footage.archive(1, 12), 120),
        ("720p, busy, ten times as long", footage.archive(1, 120), 1200),
    ]
    quiet = commands.fresh("quiet")
    for minute in range(0, 10, 2):
        (quiet / "2024-05-01/00/cam").mkdir(parents=True, exist_ok=True)
        os.link(footage.quiet_1080p(), quiet / f"2024-05-01/00/cam/{minute:02}.00.mp4")
    for number, (name, archive, seconds) in enumerate([*archives, ("1080p, 95% quiet", quiet, 600)]):
        source, out = upload(archive, f"{BUCKET}/archive-{number}"), f"{BUCKET}/out-{number}"
        with processes(2, "4GB") as cluster, Client(cluster.address) as client:
            bgs.run(
                upload(footage.archive(2, 1), f"{BUCKET}/warm"), f"{out}-warm", client=client, progress=False
            )

            def spent() -> list[float]:
                workers = sum(sum(psutil.Process(worker.pid).cpu_times()[:2]) for worker in cluster.workers)
                tasks = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
                return [workers, sum(psutil.Process(cluster.scheduler.pid).cpu_times()[:2]), tasks]

            requests.counts.clear()
            before, children = spent(), os.times()
            cost = commands.bgs("run", source, out, "--scheduler", cluster.address)
            driver = sum(os.times()[2:4]) - sum(children[2:4])
            hourly = [(b - a) * 3600 / seconds for a, b in zip(before, spent(), strict=True)]
            scheduler_memory, counts = peak_megabytes(cluster.scheduler.pid), dict(requests.counts)
        stored = list(Location.parse(out).walk())
        yield (
            f"{name}: {seconds} s",
            f"driver {cost.megabytes:.0f} MB, {driver:.1f} CPU s; scheduler {scheduler_memory:.0f} MB",
        )
        yield (
            "- an hour, CPU s",
            f"workers {hourly[0]:.0f}; scheduler {hourly[1]:.1f} for {hourly[2]:.0f} tasks",
        )
        yield (
            "- an hour, S3 requests",
            ", ".join(f"{n * 3600 / seconds:.0f} {verb}" for verb, n in counts.items()),
        )
        size = sum(entry.size for entry in stored)
        yield (
            "- an hour, stored",
            f"{len(stored) * 3600 / seconds:.0f} objects, {size * 3600 / seconds / 1e6:.1f} MB",
        )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("sections", nargs="*", help="blocks costs")
    options = parser.parse_args()
    with s3_server() as requests:
        for section in (blocks, costs):
            if section.__name__ in (options.sections or [section.__name__]):
                print_table((section.__name__, "measured"), section(Footage(options.data), requests))


if __name__ == "__main__":
    main()
