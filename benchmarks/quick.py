"""`--quick` against the full job: its `speed` by the clock, and the `events` that it finds. Needs ffmpeg."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from distributed import Client, LocalCluster

import bgs
from benchmarks.accuracy import scenes
from benchmarks.commands import RESULTS, fresh, run
from benchmarks.common import Rows, arguments, print_sections
from benchmarks.footage import CAMERA, FOLDER, Footage

NOISY = "scale=1920:1080,setpts=N/25/TB,noise=alls=6:allf=t"
ENCODING = (*CAMERA, "-r", 25, "-bf", 0, "-sc_threshold", 0, "-b:v", "5M")


def noisy_1080p(footage: Footage, visits: int) -> Path:
    """Two minutes for each visit of under six seconds, at 5 Mbit/s with a keyframe every 2 s."""

    def piece(name: str, frames: str) -> str:
        footage.made(name, "-i", footage.visitors, "-vf", f"{frames},{NOISY}", *ENCODING)
        return f"file '{name}'\n"

    to_and_fro = "trim=end_frame=40,split[a][b];[b]reverse[r];[a][r]concat,loop=1:80,trim=end_frame=150"
    empty, visit = (
        piece("noisy-room.mp4", to_and_fro),
        piece("noisy-visit.mp4", "trim=start_frame=25:end_frame=225"),
    )
    (FOLDER / "noisy.txt").write_text((empty * 9 + visit + empty * 10) * visits)
    return footage.made(f"noisy-1080p-{visits}.mp4", "-f", "concat", "-i", FOLDER / "noisy.txt", "-c", "copy")


def times(results: bgs.Results) -> list[tuple[object, float]]:
    return [(row["start"] or row["elapsed_s"], row["duration_s"]) for row in results.event_rows()]


def speed(options: Namespace) -> Rows:
    video = noisy_1080p(Footage(options.data), options.visits)
    run(FOLDER / "noisy-visit.mp4")  # compiles
    yield "cores", "full job", "`--quick`", "by the clock", "by CPU time", "the same events"
    for cores in options.cores:
        full, events = run(video, "--workers", cores), times(bgs.open(RESULTS))
        quick = run(video, "--workers", cores, "--quick")
        ratios = (f"{full[n] / quick[n]:.1f}x" for n in (0, 1))
        same = len(set(events) & set(times(bgs.open(RESULTS))))
        yield cores, full, quick, *ratios, f"{same} of {len(events)}"


def compared(videos: Iterable[Path], client: Client) -> tuple[str, ...]:
    """Each video is skimmed and then filled in, which gives a full run's results."""
    lasting = same = others = 0
    skimmed = total = 0.0
    for video in videos:
        job = {"source": video, "out": fresh(), "client": client, "progress": False}
        quick = bgs.run(**job, quick=True)
        found, rows = times(quick), quick.coverage_rows()
        gaps = [row for row in rows if row["state"] == "skimmed"]
        limit = max((float(row["cause"].split()[3]) for row in gaps), default=0)
        events = times(bgs.run(**job))
        due = [event for event in events if event[1] > limit]
        lasting, same = lasting + len(due), same + sum(event in found for event in due)
        others += len(set(found) - set(events))
        skimmed += sum(row["duration_s"] for row in gaps)
        total += sum(row["duration_s"] for row in rows if row["state"] != "not recorded")
    return f"{skimmed / total:.0%}", f"{same} of {lasting}", str(others)


def events(options: Namespace) -> Rows:
    def generated() -> Iterable[Path]:
        for seed in range(options.seed, options.seed + options.scenes):
            scenes.scene(seed, options.data)
            yield scenes.FOLDER / f"scene-{seed}.mkv"

    sets = {"real clips": sorted((options.data / "video").iterdir()), "generated scenes": generated()}
    sets |= {folder.name: sorted(folder.iterdir()) for folder in options.clips}
    addresses = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(1, 1, processes=False, **addresses) as cluster, Client(cluster) as client:
        yield "footage", "skimmed", "lasting events with the same times", "events that a full run lacks"
        for name, videos in sets.items():
            yield name, *compared(videos, client)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--visits", type=int, default=5, help="in the timed video, one in each two minutes")
    parser.add_argument("--cores", type=int, nargs="+", default=[2])
    parser.add_argument("--scenes", type=int, default=60)
    parser.add_argument("--seed", type=int, default=scenes.FIRST_HELD_OUT + 200, help="of the first scene")
    parser.add_argument("--clips", type=Path, nargs="+", default=[], help="further folders of videos")
    print_sections(parser, speed, events)


if __name__ == "__main__":
    main()
