"""Whole jobs against their targets, by the clock. Needs ffmpeg, SeaweedFS and two idle cores.

    python -m benchmarks.jobs headline --dvr-scan PATH

A shared machine's speed drifts, so bgs runs before and after its peer, and the mean of the two counts.
DVR-Scan needs another OpenCV, so install `dvr-scan-headless` in an environment of its own.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.accuracy import airborne
from benchmarks.commands import RESULTS, Cost, bgs, fresh, measure, peer, run
from benchmarks.common import Rows, arguments, print_sections
from benchmarks.footage import Footage
from tests.processes import SeaweedFS

TWO = ("--workers", 2)
REDUCED = ("--height", 360, "--fps", 5)


def in_turns(ours: Callable[[], Cost], *peers: Callable[[], Cost]) -> list[Cost]:
    """The mean of our two runs, then each peer's one."""
    first, *theirs, last = (start() for start in (ours, *peers, ours))
    return [last._replace(seconds=(first.seconds + last.seconds) / 2), *theirs]


def beside(cost: Cost, ratio: float) -> str:
    return f"{cost.seconds:.1f} s ({ratio:.2f}x)"


def stored_megabytes() -> float:
    return sum(path.stat().st_size for path in RESULTS.rglob("*") if path.is_file()) / 1e6


def events() -> list[dict]:
    return json.loads(bgs("events", RESULTS, "--format", "json").printed)


def headline(options: Namespace) -> Rows:
    """Beside DVR-Scan, how many times as fast bgs is; beside decoding, how many times as long it takes."""
    footage, scanner = Footage(options.data), shutil.which(options.dvr_scan)
    noisy = footage.visitors_1080p("5M", "-preset", "veryfast", "-b:v", "5M")
    videos = [
        ("busy 720p", footage.motorway, "6x DVR-Scan"),
        ("indoor 1080p, x264's defaults", footage.visitors_1080p("plain"), "8x DVR-Scan"),
        ("the same at 5 Mbit/s", noisy, "1.15x decoding"),
        ("95% quiet 1080p at 5 Mbit/s", footage.quiet_1080p(), "1.15x decoding"),
    ]
    run(footage.ten_seconds_720p())  # compiles the kernels
    yield (
        f"{options.seconds} s of",
        "`bgs run`",
        "DVR-Scan",
        "decoding",
        "with `--height 360 --fps 5`",
        "MB stored",
        "MB of footage",
        "target",
    )
    for name, clip, target in videos:
        video, scanned = footage.looped(clip, options.seconds), "DVR-Scan" in target
        peers = [partial(peer, "decode-threaded", video)]
        peers += [partial(measure, scanner, "-i", video, "-so", "-q")] * bool(scanned and scanner)
        ours, decoding, *scan = in_turns(partial(run, video, *TWO), *peers)
        sizes = f"{stored_megabytes():.1f}", f"{video.stat().st_size / 1e6:.0f}"
        yield (
            name,
            ours,
            beside(scan[0], scan[0].seconds / ours.seconds) if scan else "not installed" * scanned,
            beside(decoding, ours.seconds / decoding.seconds),
            f"{run(video, *TWO, *REDUCED).seconds:.1f} s" if scanned else "",
            *sizes,
            target,
        )


def small(options: Namespace) -> Rows:
    footage = Footage(options.data)
    yield "small frames", "`bgs run`", "decoding on one thread", "target"
    for size, seconds in (("160x120", 6 * options.seconds), ("320x240", options.seconds)):
        clip = footage.scaled(options.data / "video/auto-exposure.mp4", size, 375)
        video = footage.looped(clip, seconds)
        run(clip)
        ours, decoding = in_turns(partial(run, video, *TWO), partial(peer, "decode", video))
        yield f"{size}, {seconds:,} s", ours, beside(decoding, ours.seconds / decoding.seconds), "2.5x"


def s3(options: Namespace) -> Rows:
    """The server is SeaweedFS (`weed`), on loopback, and shares the two cores."""
    video = Footage(options.data).looped(options.data / "video/tunnel-clock.mp4", options.seconds)
    yield "footage", "on disk", "from S3 to S3", "target"
    (folder := fresh("weed")).mkdir()
    server = SeaweedFS(folder)
    try:
        server.fs.mkdir("bucket")
        server.fs.put(str(video), "bucket/video.mp4")
        with patch.dict(os.environ, server.environment):
            job = partial(bgs, "run", "s3://bucket/video.mp4", "s3://bucket/out", *TWO)
            disk, remote = in_turns(partial(run, video, *TWO), job)
    finally:
        server.process.destroy()
    yield f"640x360, {options.seconds} s", disk, beside(remote, remote.seconds / disk.seconds), "1.3x"


def against_opencv(video: Path) -> tuple[Cost, str]:
    ours, loop = in_turns(partial(run, video, "--method", "zivkovic", *TWO), partial(peer, "mog2", video))
    return ours, beside(loop, loop.seconds / ours.seconds)


def zivkovic(options: Namespace) -> Rows:
    footage = Footage(options.data)
    run(footage.ten_seconds_720p(), "--method", "zivkovic")
    yield "footage", "`zivkovic`", "OpenCV loop", "target"
    yield f"busy 720p, {options.seconds} s", *against_opencv(footage.busy_720p(options.seconds)), "2.5x"


def first_run(options: Namespace) -> Rows:
    """With an empty cache of kernels, and again with what that run left in it."""
    video = Footage(options.data).ten_seconds_720p()
    yield "10 s of 720p", "first run", "second run", "compiling", "says so", "target"
    for method in ("hindsight", "zivkovic"):
        command = ("env", f"NUMBA_CACHE_DIR={fresh('kernels')}", sys.executable, "-m", "bgs", "run", video)
        first, second = (measure(*command, fresh(), "--method", method, *TWO) for _ in range(2))
        times = (
            f"{seconds:.1f} s" for seconds in (first.seconds, second.seconds, first.seconds - second.seconds)
        )
        yield f"`{method}`", *times, "yes" if "compiling" in first.said.lower() else "no", "5 s"


def pcp_row(footage: Footage, size: str) -> tuple[object, ...]:
    run(footage.ten_seconds_720p(), "--method", "pcp", "--height", 60)
    video = footage.scaled(footage.motorway, size, 200)
    return f"`pcp`, 200 frames of {size}", run(video, "--method", "pcp", *TWO), ""


def archive_rows(footage: Footage, count: int) -> Rows:
    whole = run(footage.looped(footage.ten_seconds_720p(), 10 * count), *TWO)
    files = run(footage.archive(1, count), *TWO)
    yield f"{count:,} ten-second files of busy 720p", files, f"as one file: {whole}"
    yield "the same again, with nothing new", bgs("run", footage.archive(1, count), RESULTS), ""


def others(options: Namespace) -> Rows:
    footage, seconds = Footage(options.data), options.seconds // 5
    yield "job", "bgs", "beside"
    yield "`bgs --help`", f"{min(bgs('--help').seconds for _ in range(3)):.2f} s", ""
    for method in ("hindsight", "zivkovic"):
        two, one = (run(footage.busy_720p(seconds), "--method", method, "--workers", n) for n in (2, 1))
        yield (
            f"{seconds} s of busy 720p, `{method}`",
            two,
            f"one core: {beside(one, one.seconds / two.seconds)}",
        )
    for size in ("420x238", "1332x750"):
        yield pcp_row(footage, size)
    yield from archive_rows(footage, max(1, options.seconds // 20))


def large(options: Namespace) -> Rows:
    """It needs 20 GB of memory."""
    footage, seconds = Footage(options.data), options.seconds // 5
    clips = {size: footage.scaled(footage.motorway, size, 250) for size in ("320x240", "1920x1080")}
    yield "job", "bgs", "beside"
    for size, clip in clips.items():
        ours, loop = against_opencv(footage.looped(clip, seconds))
        yield f"{seconds} s of {size}, `zivkovic`", ours, f"OpenCV loop: {loop}"
    for method in ("hindsight", "zivkovic"):
        videos = (footage.looped(clips["1920x1080"], options.seconds // share) for share in (2, 20))
        whole, tenth = (run(video, "--method", method, *TWO) for video in videos)
        yield f"{options.seconds // 2} s of 1080p, `{method}`", whole, f"a tenth of it: {tenth}"
    yield from archive_rows(footage, options.seconds * 5 // 3)
    yield pcp_row(footage, "4212x2374")


def reduced(options: Namespace) -> Rows:
    def periods(*settings: object) -> list[tuple[float, float]]:
        run(video, "--workers", 1, *settings)
        return [(event["offset_s"], event["offset_s"] + event["duration_s"]) for event in events()]

    def matched(ours: list[tuple[float, float]], theirs: list[tuple[float, float]]) -> int:
        return sum(any(a < stop and start < b for a, b in theirs) for start, stop in ours)

    yield "video", "events", "that overlap a reduced one", "reduced events", "that overlap a native one"
    for video in sorted((options.data / "video").iterdir()):
        native, fewer = periods(), periods(*REDUCED)
        yield video.name, len(native), matched(native, fewer), len(fewer), matched(fewer, native)


def weather(options: Namespace) -> Rows:
    """The target is at most twice the CPU and the bytes, and the same events."""

    def job(make: Callable | None, seed: int) -> tuple[float, float, int]:
        cost = run(Footage(options.data).in_weather(make, seed), "--workers", 1)
        return cost.cpu_seconds, stored_megabytes(), len(events())

    dry = job(None, 0)
    yield "visitors", "CPU", "bytes stored", "events"
    yield "dry", f"{dry[0]:.1f} s", f"{dry[1]:.1f} MB", dry[2]
    for make in (airborne.rain, airborne.snow):
        for seed in range(2):
            seconds, size, count = job(make, seed)
            yield f"{make.__name__} {seed}", f"{seconds / dry[0]:.1f}x", f"{size / dry[1]:.1f}x", count


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--dvr-scan", default="dvr-scan", help="the DVR-Scan program")
    parser.add_argument("--seconds", type=int, default=600, help="of most videos; others are in proportion")
    print_sections(parser, headline, small, s3, zivkovic, first_run, others, large, reduced, weather)


if __name__ == "__main__":
    main()
