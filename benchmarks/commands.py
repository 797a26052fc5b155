"""Timing whole commands by the clock, start-up included, with their peak memory."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.footage import FOLDER

OUT = FOLDER / "out"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    printed: str = ""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def measure(*command: object) -> Cost:
    with tempfile.NamedTemporaryFile("r") as report:
        stopwatch = [sys.executable, "-I", "-S", Path(__file__).with_name("stopwatch.py"), report.name]
        done = subprocess.run([*stopwatch, *map(str, command)], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command} ended with {done.returncode}: {done.stderr[-2000:]}")
        return Cost(*map(float, report.read().split()), done.stdout)


def bgs(*arguments: object) -> Cost:
    return measure(sys.executable, "-m", "bgs", *arguments)


def fresh(name: str = "results") -> Path:
    shutil.rmtree(OUT / name, ignore_errors=True)
    OUT.mkdir(parents=True, exist_ok=True)
    return OUT / name


def run(source: object, *options: object, repeats: int = 1) -> Cost:
    """The quickest of several `bgs run`s into a new folder, which is then OUT/results."""
    return min(bgs("run", source, fresh(), *options) for _ in range(repeats))


def peer(name: str, video: Path, repeats: int = 1) -> Cost:
    return min(measure(sys.executable, "-m", "benchmarks.peers", name, video) for _ in range(repeats))
