"""Time and peak memory of `bgs run --dry-run` on a million file names, beside the cost of listing them.

    python -m benchmarks.catalog [--files N] [--on-disk] [CASE ...]

Targets: under 60 s and 1 GB; and with --files 100000, a peak within about 30 MB of that with --files 2000.
Each case runs in a fresh process, and its time includes the imports.
"""

import io
import json
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import patch

from bgs.location import Entry, Location

CAMERAS = 25
FIRST = datetime(2024, 10, 25)  # clocks go back two days later
STEP = timedelta(seconds=10)
CASES = {
    "frigate": "{0:%Y-%m-%d/%H}/camera{2}/{0:%M.%S}.mp4",
    "dahua": "serial{2}/{0:%Y-%m-%d}/001/dav/{0:%H/%H.%M.%S}-{1:%H.%M.%S}[R][0@0][0].dav",
    "one-folder": "camera{2}_{0:%Y-%m-%d_%H-%M-%S}.mp4",
    "counters": "camera{2}_{0:%Y%m%d_%H%M%S}_{3:06}.mp4",
    "day-first": "camera{2}_{0:%d-%m-%Y_%H-%M-%S}.mp4",
    "undated": "camera{2}/out{3:03}.mp4",
    "manifest": "camera{2}/{3}.mp4",
}


def recordings(case: str, files: int) -> Iterator[tuple[str, int, datetime]]:
    for camera in range(CAMERAS):
        for number in range(files // CAMERAS):
            start = FIRST + number * STEP
            yield CASES[case].format(start, start + STEP, camera, number), camera, start


def measure(case: str, files: int, on_disk: bool) -> list[object]:
    def generated(*_: object, **__: object) -> Iterator[Entry]:
        for number, (name, _camera, _start) in enumerate(recordings(case, files)):
            yield Entry(name, 1_000_000, f'"{number:032x}"')

    with tempfile.TemporaryDirectory() as folder, ExitStack() as patches:
        source = Path(folder, "archive")
        source.mkdir()
        if not on_disk:
            patches.enter_context(patch.object(Location, "walk", generated))
        for name, _, _ in recordings(case, files if on_disk else 0):
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).touch()
        command = [
            "run",
            str(source),
            f"{folder}/out",
            "--dry-run",
            "--timezone=Europe/Berlin",
            "--format=json",
        ]
        if case == "manifest":
            command.append(f"--layout={folder}/manifest.csv")
            with open(f"{folder}/manifest.csv", "w") as manifest:
                manifest.write("path,camera,start\n")
                manifest.writelines("{},{},{}\n".format(*row) for row in recordings(case, files))
        began = time.process_time()
        listed = sum(1 for _ in Location.parse(source).walk())
        listing_s = time.process_time() - began
        with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as remarks:
            from bgs.cli import invoke

            status = invoke(command)
        command_s = time.process_time() - began - listing_s
    assert status == 0, remarks.getvalue()
    cameras = json.loads(output.getvalue())
    assert (len(cameras), sum(camera["files"] for camera in cameras)) == (CAMERAS, listed)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return [case, f"{listing_s:.1f}", f"{command_s:.1f}", peak]


def main() -> None:
    from benchmarks.common import arguments, print_table  # here, or its libraries would count in each peak

    parser = arguments(__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--files", type=int, default=1_000_000)
    parser.add_argument("--on-disk", action="store_true", help="create empty files and list those")
    options = parser.parse_args()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = [pool.submit(measure, case, options.files, options.on_disk).result() for case in options.cases]
    print_table(
        [f"{options.files:,} names", "listing them, CPU s", "the dry run, with that", "peak MB"], rows
    )


if __name__ == "__main__":
    main()
