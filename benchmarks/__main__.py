"""The benchmarks, most important first, as Markdown. Each step can also be run alone.

    python -m benchmarks --dvr-scan PATH      as many steps as fit in 40 minutes, on two idle cores
    python -m benchmarks --full               all of them
    python -m benchmarks jobs verbs           only the steps of these modules

Steps that go by the clock have the machine to themselves. Those that measure accuracy or CPU time run two at
a time. A step that fails does not stop the others. One that is still running when the time is up is stopped.
"""

from __future__ import annotations

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.common import arguments, print_table


class Step(NamedTuple):
    command: str
    seconds: int  # expected, with the making of its footage
    alone: bool = False

    @property
    def module(self) -> str:
        return self.command.split()[0]


STEPS = [
    Step("jobs headline", 700, alone=True),
    Step("jobs small s3 zivkovic first_run", 350, alone=True),
    Step("quick speed", 110, alone=True),
    Step("questions", 60, alone=True),
    Step("verbs growth", 350),
    Step("methods", 300),
    Step("hindsight", 240),
    Step("hindsight stages --scenes 100", 600),
    Step("hindsight keyframes speed", 120),
    Step("moving real sequences", 240),
    Step("quick events", 130),
    Step("tracks", 120),
    Step("classify", 120),
    Step("events", 100),
    Step("moving speed", 100, alone=True),
    Step("jobs others", 110, alone=True),
    Step("verbs sizes others", 70, alone=True),
    Step("review", 100, alone=True),
    Step("jobs weather", 150),
    Step("moving patrols scenes", 280),
    Step("jobs reduced", 70),
    Step("blind --cost", 60),
    Step("s3_reads", 120),
    Step("subspace", 20),
    Step("damage", 90),
    Step("catalog", 180),
    Step("rpca table", 150),
    Step("rpca solvers", 140),
    Step("blind", 400),
    Step("rpca megapixel", 50, alone=True),
    Step("rpca pyrpca", 50, alone=True),
    Step("cluster cameras", 100, alone=True),
    Step("verbs methods", 170, alone=True),
    Step("cluster costs", 250, alone=True),
    Step("cluster blocks", 350, alone=True),
    Step("scale feeding", 500, alone=True),
    Step("jobs large", 1400, alone=True),
    Step("scale memory", 1500, alone=True),
]


def output_of(command: list[str], seconds: float) -> tuple[str, str]:
    """What a command prints within so long, and how it ended."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[1]) as step:
        try:
            return step.communicate(timeout=seconds)[0], "FAILED" if step.returncode else "done"
        except subprocess.TimeoutExpired:
            for process in [*psutil.Process(step.pid).children(recursive=True), step]:
                with suppress(psutil.NoSuchProcess):
                    process.terminate()
            return step.communicate()[0], "stopped for lack of time"


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("modules", nargs="*", help="by default all")
    parser.add_argument("--dvr-scan", default="dvr-scan", help="the DVR-Scan program")
    parser.add_argument("--minutes", type=float, default=40, help="the time allowed")
    parser.add_argument("--full", dest="minutes", action="store_const", const=24 * 60, help="allow a day")
    options = parser.parse_args()
    if unknown := set(options.modules) - {step.module for step in STEPS}:
        parser.error(f"there is no module {', '.join(unknown)}")
    began = time.monotonic()
    deadline = began + 60 * options.minutes

    def run(step: Step) -> tuple[str, str, str]:
        name, start = f"`python -m benchmarks.{step.command}`", time.monotonic()
        if start + step.seconds > deadline:
            return name, f"about {step.seconds}", "left out for lack of time"
        command = [sys.executable, "-m", *f"benchmarks.{step.command}".split(), f"--data={options.data}"]
        command += [f"--dvr-scan={options.dvr_scan}"] * (step.module == "jobs")
        printed, outcome = output_of(command, deadline - start)
        seconds = f"{time.monotonic() - start:.0f}"
        print(f"## {name}: {outcome} after {seconds} s\n\n{printed}", flush=True)
        return name, seconds, outcome

    rows = []
    chosen = (step for step in STEPS if step.module in (options.modules or [step.module]))
    for alone, steps in groupby(chosen, lambda step: step.alone):
        with ThreadPoolExecutor(1 if alone else 2) as pool:
            rows += pool.map(run, list(steps))
    print_table(["step", "seconds", ""], [*rows, ["all", f"{time.monotonic() - began:.0f}", ""]])
    sys.exit(any(outcome == "FAILED" for *_, outcome in rows))


if __name__ == "__main__":
    main()
