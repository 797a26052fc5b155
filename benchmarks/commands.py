"""Timing whole commands by the clock, start-up included, with their peak memory."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.footage import FOLDER

OUT = FOLDER / "out"


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    printed: str = ""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def measure(*command: object) -> Cost:
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen([str(part) for part in command], stdout=printed, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        printed.seek(0), errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} ended with {process.returncode}: {errors.read()[-2000:]}")
        return Cost(seconds, usage.ru_maxrss * 1024 / 1e6, printed.read())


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
