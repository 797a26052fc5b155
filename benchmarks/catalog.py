"""Time and peak memory to catalog a million generated file names, beside the cost of generating them.

    python -m benchmarks.catalog [--files N] [--on-disk] [CASE ...]

Target: under 60 s and 1 GB, planning included. Each case runs in a fresh process.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from tabulate import tabulate

from bgs.footage.catalog import catalog
from bgs.location import Entry, Location

CAMERAS = 25
FIRST = datetime(2024, 10, 25)  # clocks go back two days later
STEP = timedelta(seconds=10)
CASES = {
    "frigate": "{0:%Y-%m-%d/%H}/camera{2}/{0:%M.%S}.mp4",
    "dahua": "serial{2}/{0:%Y-%m-%d}/001/dav/{0:%H/%H.%M.%S}-{1:%H.%M.%S}[R][0@0][0].dav",
    "one-folder": "camera{2}_{0:%Y-%m-%d_%H-%M-%S}.mp4",
    "undated": "camera{2}/out{3:03}.mp4",
    "manifest": "camera{2}/{3}.mp4",
}


def recordings(case: str, files: int) -> Iterator[tuple[str, int, datetime]]:
    for camera in range(CAMERAS):
        for number in range(files // CAMERAS):
            start = FIRST + number * STEP
            yield CASES[case].format(start, start + STEP, camera, number), camera, start


@dataclass(frozen=True)
class Generated(Location):
    """A folder that lists names without holding any file."""

    case: str
    files: int

    def walk(self, **_: object) -> Iterator[Entry]:
        for number, (name, _camera, _start) in enumerate(recordings(self.case, self.files)):
            yield Entry(name, 1_000_000, f'"{number:032x}"')


def measure(case: str, files: int, on_disk: bool) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        source = Location(folder) if on_disk else Generated(folder, case, files)
        for name, _, _ in recordings(case, files if on_disk else 0):
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).touch()
        layout = None
        if case == "manifest":
            layout = f"{folder}/manifest.csv"
            with open(layout, "w") as manifest:
                manifest.write("path,camera,start\n")
                manifest.writelines("{},{},{}\n".format(*row) for row in recordings(case, files))
        began = time.process_time()
        listed = sum(not entry.name.endswith(".csv") for entry in source.walk())
        listing_s = time.process_time() - began
        found = catalog(source, layout=layout, timezone="Europe/Berlin")
        catalog_s = time.process_time() - began - listing_s
    assert len(found.cameras) == CAMERAS
    assert sum(len(camera.files) for camera in found.cameras) == listed
    return {
        "case": case,
        "files": listed,
        "listing alone, CPU s": listing_s,
        "catalog with listing, CPU s": catalog_s,
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--files", type=int, default=1_000_000)
    parser.add_argument("--on-disk", action="store_true", help="create empty files and list those")
    options = parser.parse_args()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = [pool.submit(measure, case, options.files, options.on_disk).result() for case in options.cases]
    print(tabulate(rows, headers="keys", floatfmt=".1f", intfmt=","))


if __name__ == "__main__":
    main()
