"""Every verb and every method as a user runs them, on inputs that nothing was tuned on.

    python -m benchmarks.verbs sizes methods verbs exports

"CLI" is a whole command by the clock, with its peak memory. "Python" is the same call in a process that has
made it once before. "Decoding" is bare PyAV on one thread. The table of exports has CPU seconds in Python.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import av

import bgs
from benchmarks import commands
from benchmarks.cluster import BUCKET, s3_server
from benchmarks.commands import fresh
from benchmarks.common import arguments, print_table
from benchmarks.footage import CAMERA, Footage
from bgs.exports import FORMATS
from bgs.location import Location
from bgs.methods import registry

Row = tuple[str, commands.Cost, str, str]


def clocked(call: Callable[[], object], warm: bool = False) -> str:
    if not warm:
        call()
    began = time.perf_counter()
    call()
    return f"{time.perf_counter() - began:.2f} s"


def decoding(video: Path) -> str:
    return f"{commands.peer('decode', video).seconds:.2f} s"


def sizes(footage: Footage) -> Iterator[Row]:
    cars, tunnel = (footage.data / "video" / name for name in ("auto-exposure.mp4", "tunnel-clock.mp4"))
    videos = {
        "160x120, 3 s": footage.scaled(cars, "160x120", 75),
        "160x120, 1 h": footage.looped(footage.scaled(cars, "160x120", 375), 3600),
        "640x360 grey, 2 min": footage.looped(footage.scaled(tunnel, "640x360", 375, grey=True), 120),
        "640x360, 2 min": footage.looped(tunnel, 120),
        "3840x2160, 30 s": footage.looped(footage.scaled(tunnel, "3840x2160", 125), 30),
    }
    for name, video in videos.items():
        bgs.run(video, fresh(), end=1, fps=1, progress=False)
        python = clocked(lambda video=video: bgs.run(video, fresh(), progress=False), warm=True)
        yield name, commands.run(video), python, decoding(video)
    video = videos["640x360, 2 min"]
    with s3_server():
        source = Location(f"{BUCKET}/video.mp4")
        source.write(video.read_bytes())
        outs = (f"{BUCKET}/{number}" for number in range(3))
        python = clocked(lambda: bgs.run(source.url, next(outs), progress=False))
        yield "640x360, 2 min, S3 to S3", commands.bgs("run", source, next(outs)), python, decoding(video)


def methods(footage: Footage) -> Iterator[Row]:
    video = footage.data / "video/tunnel-clock.mp4"
    labels, bare = fresh("labels"), decoding(video)
    commands.bgs("run", video, labels)
    for name in registry.BUILT_IN:
        options = {"method": name}
        if getattr(registry.method_class(name), "needs_labels", False):
            options["model"] = bgs.train(video, fresh("model"), method=name, labels=labels, progress=False)
        bgs.run(video, fresh(), progress=False, fps=2, **options)
        python = clocked(
            lambda options=options: bgs.run(video, fresh(), progress=False, **options), warm=True
        )
        yield (
            f"`{name}`",
            commands.run(video, *(f"--{key}={value}" for key, value in options.items())),
            python,
            bare,
        )


def verbs(footage: Footage) -> Iterator[Row]:
    video, sequence = footage.data / "video/auto-exposure.mp4", footage.data / "labelled/sbi/CAVIAR2"
    out, scored, bare = fresh("events"), fresh("scored"), decoding(video)
    bgs.run(video, out, progress=False)
    bgs.run(sequence, scored, progress=False)
    region, quiet = "0,0 400,0 400,400", {"progress": False}
    calls: list[tuple[str, tuple[object, ...], Callable[[], object]]] = [
        ("methods", (), lambda: [registry.method_class(name) for name in registry.names()]),
        ("demo", (fresh,), lambda: bgs.demo(fresh(), **quiet)),
        ("run --dry-run", (video, fresh), lambda: bgs.run(video, fresh(), dry_run=True)),
        ("ingest", (video, fresh), lambda: bgs.ingest(video, fresh(), **quiet)),
        ("train --method pca", (video, fresh), lambda: bgs.train(video, fresh(), method="pca", **quiet)),
        ("status", (out,), lambda: bgs.open(out).coverage()),
        ("status --verify", (out,), lambda: bgs.verify(out)),
        ("events", (out, "--region", region), lambda: bgs.open(out).events(region=region)),
        ("evaluate", (scored, sequence), lambda: bgs.evaluate(scored, sequence)),
        (
            "compare --methods mog,kde",
            (sequence, fresh),
            lambda: bgs.compare(sequence, fresh(), methods=["mog", "kde"], **quiet),
        ),
        (
            "report --html",
            (lambda: fresh() / "summary.html", out),
            lambda: bgs.report(out, html=fresh() / "summary.html"),
        ),
    ]
    for kind in FORMATS:
        calls.append(
            (f"export --format {kind}", (out, fresh), lambda kind=kind: bgs.export(out, fresh(), format=kind))
        )
    for verb, operands, call in calls:
        python = clocked(call)
        cost = commands.bgs(
            *verb.split(), *(operand() if callable(operand) else operand for operand in operands)
        )
        yield f"`{verb}`", cost, python, bare if video in operands or "video" in verb else ""


def cpu_seconds(call: Callable[..., object], *arguments: object, **options: object) -> str:
    began = time.process_time()
    call(*arguments, **options)
    return f"{time.process_time() - began:.2f}"


def decode(video: Path) -> None:
    with av.open(str(video)) as container:
        container.streams.video[0].thread_count = 1
        for _ in container.decode(video=0):
            pass


def exports(footage: Footage) -> None:
    short = footage.scaled(footage.data / "video/auto-exposure.mp4", "640x360", 375)
    one_keyframe = ("-i", footage.motorway, *CAMERA, "-g", 9999, "-sc_threshold", 0)
    videos = {
        "360p, 15 s": short,
        "360p, 2 min": footage.looped(short, 120),
        "720p motorway, 23 s, one keyframe": footage.made("motorway-one-keyframe.mp4", *one_keyframe),
    }
    kinds = ["reel", "clips", "clips --merge", "evidence", "tracks", "background", "coco --frames"]
    columns = []
    for video in videos.values():
        results = bgs.run(video, fresh("events"), progress=False)
        bgs.export(results, fresh(), "background")  # loads the kernels
        column = [len(results.event_rows()), cpu_seconds(decode, video)]
        column.append(cpu_seconds(lambda video=video: bgs.open_video(video).max().compute()))
        for kind, *flags in (kind.split(" --") for kind in kinds):
            options = dict.fromkeys(flags, True)
            column.append(cpu_seconds(bgs.export, results, fresh(), kind, progress=False, **options))
        columns.append(column)
    names = ["events", "decoding alone", "`bgs.open_video`", *(f"`{kind}`" for kind in kinds)]
    print_table(("CPU seconds", *videos), zip(names, *columns, strict=True))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("sections", nargs="*", help="sizes methods verbs exports")
    options = parser.parse_args()
    for section in (sizes, methods, verbs):
        if section.__name__ in (options.sections or [section.__name__]):
            print_table((section.__name__, "CLI", "Python", "decoding"), section(Footage(options.data)))
    if "exports" in (options.sections or ["exports"]):
        exports(Footage(options.data))


if __name__ == "__main__":
    main()
