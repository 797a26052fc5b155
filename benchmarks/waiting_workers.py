"""Dask workers whose tasks only wait, so that one small machine can stand for 1,000 cores.

python -m benchmarks.waiting_workers SCHEDULER VIDEO

They are real workers, all in this process. Each task waits as long as it would work on busy 720p, and gives
a result of the real size: one day of copies of VIDEO is placed and planned in earnest, and stands for all.
"""

from __future__ import annotations

import asyncio
import logging
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import dask
from distributed import Worker

from bgs.engine.cluster import failures
from bgs.engine.job import make_job
from bgs.engine.planning import inventory
from bgs.engine.planning.moves import Draft
from bgs.engine.planning.plan import DayPlan, DayRequest, plan_day
from bgs.engine.planning.work import Interval
from bgs.engine.settings import resolve_settings
from bgs.footage.recording import Recording, probe
from bgs.location import Location
from bgs.store.ledger import CameraLedger
from bgs.time import DAY, SECOND, Period, day_start

WORKERS, THREADS = 200, 5
FILE_S = 10
FRAME_S = 369 / 90_000  # an hour of busy 720p takes 369 s
FIT_S, COMMIT_S, SUMMARISE_S = 0.7, 0.3, 5.0
FIRST_DAY = "2024-05-01"


class Simulation:
    def __init__(self, video: Path, scratch: str) -> None:
        footage, start = Location(str(video.parent)), day_start(FIRST_DAY)
        listed = Recording(video.name, 1, "v", False, start, None)
        probe(footage, listed, None, None)
        one, self.index_s = _timed(probe, footage, listed, None, None)
        day = [
            replace(one, name=f"{t}.mp4", named_start=t) for t in range(start, start + DAY, FILE_S * SECOND)
        ]
        ledger = CameraLedger(Location(scratch), "camera")
        files = inventory.DayFiles(ledger, FIRST_DAY, [], [], footage, None)
        listing = [replace(listed, name=each.name, named_start=each.named_start) for each in day]
        self.inventory, self.arrange_s = _timed(inventory.update, files, listing, True, day)
        settings, owned = resolve_settings(make_job("in", "out", {}), None), Interval(start, start + DAY)
        request = DayRequest(
            ledger=ledger,
            day=FIRST_DAY,
            near=[FIRST_DAY],
            owned=owned,
            layers=1,
            dated=True,
            growing=False,
            generation=1,
            footage=footage,
            tiles=None,
            settings=settings,
            period=Period(),
            redo=False,
            quick=False,
            draft=Draft(),
        )
        self.plan, self.plan_s = _timed(plan_day, request)
        assert self.plan.units, "the simulated day has no work"
        print(
            f"index {self.index_s:.3f} s, arrange {self.arrange_s:.1f} s, plan {self.plan_s:.1f} s",
            flush=True,
        )
        self.tally = {"waited": 0.0, "tasks": 0}

    async def run_task(self, after: object, function: object, *args: object) -> object:
        """A coroutine, since a thousand threads would spend their time queueing for the interpreter lock."""
        seconds, result = getattr(self, function.__name__.strip("_"))(*args)
        self.tally.setdefault("first", time.monotonic())
        await asyncio.sleep(seconds)
        self.tally["waited"] += seconds
        self.tally["tasks"] += 1
        self.tally["last"] = time.monotonic()
        return result

    def index_files(self, footage, source_fps, listed):
        return self.index_s * len(listed), []

    def update(self, day, *rest):
        return self.arrange_s, self.inventory._replace(until=day_start(day.day) + DAY)

    def plan_day(self, request: DayRequest) -> tuple[float, DayPlan]:
        ledger = request.ledger.day(request.day)
        units = [
            replace(
                unit,
                segments=[replace(p, segment=ledger.segment(p.segment.describe())) for p in unit.segments],
            )
            for unit in self.plan.units
        ]
        return self.plan_s, replace(self.plan, units=units)

    def analyse_windows(self, planned, settings):
        return FRAME_S * sum(window.segment.frames for window in planned), None

    def fit_window(self, planned, settings):
        return FIT_S, None

    def label_part(self, fitted, first, stop):
        return FRAME_S * (stop - first), None

    def write(self, *parts):
        return COMMIT_S, None

    def close_day(self, *arguments):
        overview = {"events": 5000, "start": 0, "step": 600, "activity": [50] * 144}
        return SUMMARISE_S, {
            "complete": True,
            "retry": False,
            "unreadable": 0,
            "coverage": [],
            "overview": overview,
        }


def _timed(function, *args):
    began = time.process_time()
    return function(*args), time.process_time() - began


async def serve(scheduler: str, simulation: Simulation) -> None:
    Worker.tally = simulation.tally
    options = {
        "nthreads": THREADS,
        "memory_limit": "10GB",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    workers = [await Worker(scheduler, **options, dashboard=False) for _ in range(WORKERS)]
    await workers[0].finished()


def main() -> None:
    # What each worker does for itself while idle would fill the one core that they share.
    quiet = {
        "worker.profile.enabled": False,
        "worker.memory.monitor-interval": "60s",
        "admin.system-monitor.interval": "60s",
        "admin.system-monitor.gil.enabled": False,
        "admin.tick.interval": "60s",
        "admin.tick.cycle": "60s",
        "admin.tick.limit": "1h",
    }
    dask.config.set({f"distributed.{name}": value for name, value in quiet.items()})
    logging.getLogger("distributed").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        simulation = Simulation(Path(sys.argv[2]), scratch)
    failures.run_task = simulation.run_task  # tasks name it, and so find this
    asyncio.run(serve(sys.argv[1], simulation))


if __name__ == "__main__":
    main()
