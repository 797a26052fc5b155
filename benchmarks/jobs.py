"""Whole jobs against their targets, each beside its peer in the same run. Needs ffmpeg and two idle cores.

    python -m benchmarks.jobs                     every section
    python -m benchmarks.jobs headline --dvr-scan PATH

DVR-Scan needs another OpenCV, so install `dvr-scan-headless` in an environment of its own.
"""

from __future__ import annotations

import json
import shutil
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median_low

from benchmarks.accuracy import airborne
from benchmarks.commands import OUT, bgs, measure, peer, run
from benchmarks.common import arguments, print_table
from benchmarks.footage import Footage

Row = tuple[str, object, str]
ZIVKOVIC = ("--method", "zivkovic")
TWO = ("--workers", 2)


def headline(footage: Footage, options: Namespace) -> Iterator[Row]:
    """The contenders take turns, since a shared machine's speed drifts, and each one's median counts."""
    run(footage.ten_seconds_720p())  # compiles the kernels
    fast = ("-preset", "veryfast")
    videos = [
        ("busy 720p, 2 min", footage.busy_720p(), "3x DVR-Scan"),
        ("visitors at 1080p, 139 s, x264's defaults", footage.visitors_1080p("plain"), "5x DVR-Scan"),
        ("the same, veryfast", footage.visitors_1080p("23", *fast), "5x DVR-Scan"),
        ("the same, veryfast at 5 Mbit/s", footage.visitors_1080p("5M", *fast, "-b:v", "5M"), "5x DVR-Scan"),
        ("95% quiet 1080p, 2 min", footage.quiet_1080p(), "1.5x of decoding"),
    ]
    if options.scale >= 1:
        videos.append(("95% quiet 1080p, 20 min", footage.looped(footage.quiet_1080p(), 1200), ""))
    for name, video, target in videos:
        contenders = {
            "`bgs run`": partial(run, video, *TWO),
            "`--height 360 --fps 5`": partial(run, video, *TWO, "--height", 360, "--fps", 5),
            "decoding, one thread": partial(peer, "decode", video),
            "decoding, two threads": partial(peer, "decode-threaded", video),
        }
        if "DVR" in target and shutil.which(options.dvr_scan):
            contenders["DVR-Scan `-so`"] = partial(measure, options.dvr_scan, "-i", video, "-so", "-q")
        rounds = [[start() for start in contenders.values()] for _ in range(options.repeats if target else 1)]
        costs = [median_low(turns) for turns in zip(*rounds, strict=True)]
        yield name, "", target
        for label, cost in zip(contenders, costs, strict=True):
            yield f"- {label}", f"{cost}; {cost.seconds / costs[0].seconds:.2f}x", ""


def reduced(footage: Footage, options: Namespace) -> Iterator[Row]:
    def events(*settings: object) -> list[tuple[float, float]]:
        run(video, *settings)
        found = json.loads(bgs("events", OUT / "results", "--format", "json").printed)
        return [(event["offset_s"], event["offset_s"] + event["duration_s"]) for event in found]

    def matched(ours: list[tuple[float, float]], theirs: list[tuple[float, float]]) -> int:
        return sum(any(a < stop and start < b for a, b in theirs) for start, stop in ours)

    for video in sorted((footage.data / "video").iterdir()):
        full, quick = events(), events("--height", 360, "--fps", 5)
        overlap = f"{matched(full, quick)} and {matched(quick, full)} overlap one of the other's"
        yield (
            f"{video.name}: events, native and reduced",
            f"{len(full)} and {len(quick)}; {overlap}",
            "the same",
        )


def weather(footage: Footage, options: Namespace) -> Iterator[Row]:
    def job(video: Path) -> tuple[float, int, int]:
        seconds = run(video, "--workers", 1, repeats=options.repeats).cpu_seconds
        stored = sum(path.stat().st_size for path in (OUT / "results").rglob("*") if path.is_file())
        return seconds, stored, len(json.loads(bgs("events", OUT / "results", "--format", "json").printed))

    dry = job(footage.in_weather(None, 0))
    for make in (airborne.rain, airborne.snow):
        for seed in range(2):
            seconds, stored, events = job(footage.in_weather(make, seed))
            measured = f"{seconds / dry[0]:.1f}x the CPU, {stored / dry[1]:.1f}x the bytes, {events} events"
            yield f"visitors in {make.__name__} {seed}", measured, f"2x, 2x, {dry[2]}"


def online(footage: Footage, options: Namespace) -> Iterator[Row]:
    yield "`bgs --help`", min(bgs("--help") for _ in range(3)), "0.3 s"
    for method in ("zivkovic", "hindsight"):
        yield (
            f"10 s of 720p, `{method}`",
            run(footage.ten_seconds_720p(), "--method", method, repeats=2),
            "4 s",
        )
    sizes = {
        "320x240": footage.looped(footage.scaled(footage.motorway, "320x240", 500), 120),
        "720p": footage.busy_720p(),
        "1080p": footage.looped(footage.scaled(footage.motorway, "1920x1080", 250), 120),
    }
    for size, video in sizes.items():
        ours, theirs = run(video, *ZIVKOVIC, *TWO, repeats=options.repeats), peer("mog2", video)
        ratio = f"{ours}; OpenCV loop {theirs.seconds:.2f} s; {theirs.seconds / ours.seconds:.2f}x"
        yield f"2 min of {size}, `zivkovic`", ratio, "2x" * (size == "720p")
    for method in ("zivkovic", "hindsight"):
        one, two = (
            run(sizes["720p"], "--method", method, "--workers", n, repeats=options.repeats) for n in (1, 2)
        )
        yield f"two cores against one, 720p, `{method}`", f"{one.seconds / two.seconds:.2f}x", "1.6x"


def memory(footage: Footage, options: Namespace) -> Iterator[Row]:
    for method in ("zivkovic", "hindsight"):
        for seconds in (30, 300):
            video = footage.looped(footage.scaled(footage.motorway, "1920x1080", 250), seconds)
            yield (
                f"{seconds} s of 1080p, `{method}`, 2 cores",
                run(video, "--method", method, *TWO),
                "1 GB a worker",
            )


def batch(footage: Footage, options: Namespace) -> Iterator[Row]:
    run(footage.ten_seconds_720p(), "--method", "pcp", "--height", 60)
    for size, target in (("420x238", ""), ("1332x750", "60 s, 3 GB"), ("4212x2374", "ten times that")):
        if size != "4212x2374" or options.scale >= 1:
            yield (
                f"`pcp`, 200 frames of {size}",
                run(footage.scaled(footage.motorway, size, 200), "--method", "pcp", *TWO),
                target,
            )


def archives(footage: Footage, options: Namespace) -> Iterator[Row]:
    count = round(1000 * options.scale)
    whole = run(footage.looped(footage.ten_seconds_720p(), 10 * count), *TWO)
    files = run(footage.archive(1, count), *TWO)
    share = f"{files}; as one file {whole}; {whole.seconds / files.seconds:.0%}"
    yield f"{count:,} ten-second files of 720p", share, "80%"
    yield (
        "- the same again, nothing new",
        bgs("run", footage.archive(1, count), OUT / "results"),
        "the listing",
    )


SECTIONS: dict[str, Callable[[Footage, Namespace], Iterator[Row]]] = {
    section.__name__: section for section in (headline, reduced, weather, online, memory, batch, archives)
}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("sections", nargs="*", help=" ".join(SECTIONS))
    parser.add_argument("--dvr-scan", default="dvr-scan", help="the DVR-Scan program")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each short job")
    parser.add_argument("--scale", type=float, default=1, help="below 1, shortens the largest inputs")
    options = parser.parse_args()
    for name in options.sections or SECTIONS:
        print_table((name, "measured", "target"), SECTIONS[name](Footage(options.data), options))


if __name__ == "__main__":
    main()
