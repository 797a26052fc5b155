"""Every verb and every method as a user runs them.

    python -m benchmarks.verbs growth [--video FILE]    each verb at four sizes, in CPU seconds on one core
    python -m benchmarks.verbs sizes others methods     by the clock

"CLI" is a whole command. "Python" is the same call in a process that has made one like it before.
"""

from __future__ import annotations

import shutil
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

import bgs
from benchmarks import commands, peers
from benchmarks.commands import fresh
from benchmarks.common import Rows, arguments, cpu_seconds, print_sections, use_one_core
from benchmarks.footage import CAMERA, Footage
from bgs.exports import FORMATS
from bgs.methods import registry

QUIET = {"progress": False}
ONE_CORE = {"workers": 1}


class Verb(NamedTuple):
    """One request, to be made through the CLI and through Python."""

    name: str
    function: Callable[..., object]
    operands: Callable[[], tuple[object, ...]]  # called for each run, untimed, to clear or make its folders
    options: dict[str, Any]

    @property
    def word(self) -> str:
        return self.name.split()[0].rstrip(",")

    def command(self) -> commands.Cost:
        flags = {
            f"--{key.replace('_', '-')}": value for key, value in self.options.items() if key != "progress"
        }
        words = (flag if value is True else f"{flag}={value}" for flag, value in flags.items())
        return commands.bgs(self.word, *self.operands(), *words)

    def python(self, clock: Callable[[], float] = time.perf_counter) -> float:
        operands, began = self.operands(), clock()
        with redirect_stderr(StringIO()):
            self.function(*operands, **self.options)
        return clock() - began

    def by_the_clock(self) -> tuple[commands.Cost, str]:
        self.python()
        return self.command(), f"{self.python():.1f} s"


def verbs_on(video: Path, width: int, height: int) -> Iterator[Verb]:
    """The verbs that take footage, and then those that take its results."""
    out, truth = fresh("events"), fresh("truth")
    bgs.run(video, out, **QUIET | ONE_CORE)
    bgs.export(out, truth / "gt.txt", "mot", **QUIET)  # its own tracks take as long to score as true ones
    line = {"line": f"{width // 2},0 {width // 2},{height}"}
    region = {"region": f"0,0 {width // 2},0 {width // 2},{height} 0,{height}"}

    def into_new() -> tuple[Path, Path]:
        return video, fresh()

    def stored() -> tuple[Path]:
        return (out,)

    def copied() -> tuple[Path]:
        return (shutil.copytree(out, fresh()),)

    def events(out: Path, **filters: Any) -> object:
        return bgs.open(out).events(**filters)

    yield Verb("run", bgs.run, into_new, QUIET | ONE_CORE)
    yield Verb("run --dry-run", bgs.run, into_new, {"dry_run": True})
    yield Verb("ingest", bgs.ingest, into_new, QUIET | ONE_CORE)
    yield Verb("train --method pca", bgs.train, into_new, QUIET | ONE_CORE | {"method": "pca"})
    sweep = {"methods": "running-average:threshold=20,30"}
    yield Verb("compare, a sweep of two", bgs.compare, into_new, QUIET | ONE_CORE | sweep)
    yield Verb("status", lambda out: bgs.open(out).coverage(), stored, {})
    yield Verb("status --verify", lambda out, verify: bgs.verify(out), stored, {"verify": True})
    yield Verb("events --region --min-dwell", events, stored, region | {"min_dwell": 1})
    yield Verb("events --line --direction", events, stored, line | {"direction": "forward"})
    yield Verb("count --line --every", bgs.count, stored, line | {"every": "1min"})
    yield Verb("count --region", bgs.count, stored, region)
    yield Verb("changes", bgs.changes, stored, {})
    yield Verb("evaluate, of tracks", bgs.evaluate, lambda: (out, truth / "gt.txt"), {})
    yield Verb("report --html", bgs.report, lambda: (fresh(), out)[1:], {"html": fresh() / "summary.html"})
    for name in (*FORMATS, "clips --merge", "coco --frames"):
        kind, *flags = name.split(" --")
        options = QUIET | {"format": kind} | dict.fromkeys(flags, True)
        yield Verb(f"export --format {name}", bgs.export, lambda: (out, fresh()), options)
    yield Verb("forget --from --to", forget, copied, {"from": 2, "to": 4, "yes": True})
    yield Verb("classify", bgs.classify, copied, QUIET | ONE_CORE)


def forget(out: Path, **options: Any) -> None:
    bgs.forget(out, start=options["from"], end=options["to"])


def growth(options: Namespace) -> Rows:
    """Each cell has the CPU seconds of the command, and then of the call in Python."""
    footage, source = Footage(options.data), options.video or options.data / "video/left-bag.avi"
    use_one_core()

    def clip(width: int, height: int, seconds: int) -> Path:
        encoding = ("-i", source, "-vf", f"scale={width}:{height},fps=10", "-t", seconds, *CAMERA, "-g", 20)
        return footage.made(f"{source.stem}-{width}x{height}-{seconds}s-10fps.mp4", *encoding)

    seconds = options.seconds
    usual = clip(640, 360, seconds)
    inputs = {
        f"160x120, {seconds} s": (clip(160, 120, seconds), 160, 120),
        f"640x360, {seconds} s": (usual, 640, 360),
        f"640x360, {10 * seconds} s": (footage.looped(usual, 10 * seconds), 640, 360),
        f"1920x1080, {seconds // 2} s": (clip(1920, 1080, seconds // 2), 1920, 1080),
    }
    columns: list[dict[str, object]] = []
    for video, width, height in inputs.values():
        column = {"decoding alone": f"{cpu_seconds(partial(peers.decode, str(video), False)):.2f}"}
        for verb in verbs_on(video, width, height):
            if verb.word in (options.verbs or [verb.word]):
                if not columns:
                    verb.python()
                column[f"`{verb.name}`"] = (
                    f"{verb.command().cpu_seconds:.1f}; {verb.python(time.process_time):.2f}"
                )
        column["`bgs.open_video`, all frames"] = f"{cpu_seconds(partial(read_all, video), 2):.2f}"
        columns.append({"events": len(bgs.open(commands.OUT / "events").event_rows())} | column)
    yield "CPU seconds: CLI; Python", *inputs
    for name in columns[0]:
        yield name, *(column[name] for column in columns)


def read_all(video: Path) -> None:
    bgs.open_video(video).max().compute(scheduler="sync")


def sizes(options: Namespace) -> Rows:
    footage, tunnel = Footage(options.data), options.data / "video/tunnel-clock.mp4"
    seconds = 4 * options.seconds
    videos = {
        "160x120, 3 s": footage.scaled(tunnel, "160x120", 75),
        f"640x360 grey, {seconds} s": footage.looped(
            footage.scaled(tunnel, "640x360", 375, grey=True), seconds
        ),
        "3840x2160, 10 s": footage.looped(footage.scaled(tunnel, "3840x2160", 50), 10),
    }
    yield "default job", "CLI", "Python", "decoding on one thread"
    for name, video in videos.items():
        job = Verb("run", bgs.run, lambda video=video: (video, fresh()), QUIET)
        yield name, *job.by_the_clock(), f"{commands.peer('decode', video).seconds:.1f} s"


def others(options: Namespace) -> Rows:
    sequence, scored = options.data / "labelled/sbi/CAVIAR2", fresh("scored")
    bgs.run(sequence, scored, **QUIET)
    yield "verb", "CLI", "Python"
    for verb in (
        Verb("demo", bgs.demo, lambda: (fresh(),), QUIET),
        Verb("evaluate, of CAVIAR2's masks", bgs.evaluate, lambda: (scored, sequence), {}),
    ):
        yield f"`{verb.name}`", *verb.by_the_clock()


def methods(options: Namespace) -> Rows:
    video, labels = options.data / "video/tunnel-clock.mp4", fresh("labels")
    commands.bgs("run", video, labels)
    yield "15 s of 640x360", "CLI", "Python"
    for name in options.methods or registry.BUILT_IN:
        chosen = QUIET | {"method": name}
        if registry.method_class(name).needs_labels:
            chosen["model"] = bgs.train(video, fresh("model"), labels=labels, **chosen)
        yield f"`{name}`", *Verb("run", bgs.run, lambda: (video, fresh()), chosen).by_the_clock()


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--video", type=Path, help="what the inputs of `growth` are made from")
    parser.add_argument("--seconds", type=int, default=30, help="of the usual input")
    parser.add_argument("--verbs", nargs="+", help="for `growth`; by default all")
    parser.add_argument("--methods", nargs="+", help="for `methods`; by default all")
    print_sections(parser, growth, sizes, others, methods)


if __name__ == "__main__":
    main()
