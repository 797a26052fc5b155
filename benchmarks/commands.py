"""Timing whole commands by the clock, start-up included, with their peak memory."""

from __future__ import annotations

import atexit
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, TimeoutExpired
from typing import NamedTuple

import psutil

from benchmarks.footage import FOLDER

OUT = FOLDER / f"out-{os.getpid()}"  # benchmarks may run side by side
RESULTS = OUT / "results"
atexit.register(shutil.rmtree, OUT, ignore_errors=True)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    printed: str
    said: str  # on standard error

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


def measure(*command: object) -> Cost:
    """Memory is the peak of its processes together, as seen four times a second, or of the largest."""
    with tempfile.NamedTemporaryFile("r") as report:
        stopwatch = [sys.executable, "-I", "-S", Path(__file__).with_name("stopwatch.py"), report.name]
        process = psutil.Popen([*stopwatch, *map(str, command)], stdout=PIPE, stderr=PIPE, text=True)
        together = 0
        while True:
            try:
                printed, errors = process.communicate(timeout=0.25)
                break
            except TimeoutExpired:
                with suppress(psutil.NoSuchProcess):
                    together = max(
                        together, sum(p.memory_info().rss for p in process.children(recursive=True))
                    )
        if process.returncode:
            raise RuntimeError(f"{command} ended with {process.returncode}: {errors[-2000:]}")
        seconds, cpu_seconds, largest = map(float, report.read().split())
        return Cost(seconds, cpu_seconds, max(largest, together / 1e6), printed, errors)


def bgs(*arguments: object) -> Cost:
    return measure(sys.executable, "-m", "bgs", *arguments)


def fresh(name: str = "results") -> Path:
    shutil.rmtree(OUT / name, ignore_errors=True)
    OUT.mkdir(parents=True, exist_ok=True)
    return OUT / name


def run(source: object, *options: object) -> Cost:
    """`bgs run` into a new folder, which is then RESULTS."""
    return bgs("run", source, fresh(), *options)


def peer(name: str, video: Path) -> Cost:
    return measure(sys.executable, "-m", "benchmarks.peers", name, video)
