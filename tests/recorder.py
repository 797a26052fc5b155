"""A recorder and a user who do their worst to an archive, as a Hypothesis state machine.

Each clip has noise of its own, and a square that crosses it at a height of its own. So the store's events
can be traced to clips without asking bgs which is which.
"""

import os
import shutil
import tempfile
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import bgs
from bgs.location import Location
from tests.clips import write_video

FPS, SECONDS, SHAPE = 5, 8, (96, 64)
FRAMES = FPS * SECONDS
VISIT = range(2 * FPS, 4 * FPS)  # within the first part of a file that is still being written
CLIPS = 18
FIRST = datetime(2024, 5, 1, 23, 59, 35, tzinfo=UTC)  # so that files soon straddle midnight
TS_PACKET = 188


@cache
def clip(number):
    """The bytes of a whole MPEG-TS file."""
    frames = np.full((FRAMES, *SHAPE, 3), 60, np.uint8)
    frames += np.random.default_rng(number).integers(0, 3, frames.shape, np.uint8)
    for left, frame in enumerate(VISIT):
        frames[frame, 5 * number : 5 * number + 10, 5 * left : 5 * left + 12] = 250
    with tempfile.TemporaryDirectory() as folder:
        return write_video(Path(folder) / "clip.ts", frames, FPS, g=FPS, bf=0, crf=10).read_bytes()


def leading(number, share):
    return clip(number)[: int(len(clip(number)) * share) // TS_PACKET * TS_PACKET]


@dataclass
class File:
    camera: str
    start: datetime
    clip: int | None  # None for junk
    share: float = 1
    suffix: str = ""

    @property
    def name(self):
        return f"{self.camera}/{self.start:%Y%m%d_%H%M%S}_x{self.suffix}.ts"


@contextmanager
def killed_after(changes):
    """Stands for kill -9: after so many changes to the store, no more are made."""
    left, lock = [changes], threading.Lock()

    def mortal(real):
        def change(location, *args, **how):
            if "/work/owners" not in location.url:
                with lock:
                    left[0] -= 1
                    if left[0] < 0:
                        raise OSError(28, "killed")
            return real(location, *args, **how)

        return change

    with pytest.MonkeyPatch.context() as patch:
        for name in ("write", "remove"):
            patch.setattr(Location, name, mortal(getattr(Location, name)))
        yield


picks = st.integers(0, 99)


class Recorder(RuleBasedStateMachine):
    """Set `client` to a cluster of threads in this process."""

    client = None

    @initialize(manifest=st.booleans(), method=st.sampled_from(["median", "hindsight"]))
    def begin(self, manifest, method):
        self.folder = Path(tempfile.mkdtemp(prefix="bgs-recorder-"))
        self.root, self.out = self.folder / "archive", self.folder / "out"
        self.manifest, self.method = manifest, method
        self.files, self.listed, self.clock, self.made = [], {}, FIRST, 0
        self.ids = {}  # of each clip's event, once it has been listed
        self.readable = Counter()  # the most frames of each clip that any run could have read
        self.analysed = 0
        self.append()
        self.append()
        self.run()

    def teardown(self):
        if hasattr(self, "folder"):
            try:
                self.run()
            finally:
                shutil.rmtree(self.folder, ignore_errors=True)

    def path(self, file):
        return self.root / file.name

    def write(self, file, data):
        self.path(file).parent.mkdir(parents=True, exist_ok=True)
        if not self.path(file).exists():
            self.path(file).unlink(missing_ok=True)  # a broken link
        self.path(file).write_bytes(data)
        self.listed[file.name] = file.camera, file.start

    def pick(self, number):
        return self.files[number % len(self.files)]

    def move(self, file, **changes):
        old, new = self.path(file), File(**vars(file) | changes)
        if not os.path.lexists(self.path(new)):
            self.path(new).parent.mkdir(parents=True, exist_ok=True)
            old.rename(self.path(new))
            del self.listed[file.name]
            vars(file).update(changes)
            self.listed[file.name] = file.camera, file.start

    @precondition(lambda self: self.made < CLIPS)
    @rule(share=st.sampled_from([1, 1, 0.7]), step=st.sampled_from([0, 0, 0, -5, -20, 70]))
    def append(self, share=1, step=0):
        """`step` is by how much the clock is set first."""
        camera = self.files[-1].camera if self.files else "gate"
        file = File(camera, self.clock + timedelta(seconds=step), self.made, share)
        self.files = [other for other in self.files if other.name != file.name] + [file]
        self.write(file, leading(file.clip, share))
        self.clock, self.made = file.start + timedelta(seconds=SECONDS), self.made + 1

    @precondition(lambda self: self.files)
    @rule(number=picks, share=st.sampled_from([1, 1, 0.85, 0.7]))
    def grow_or_truncate(self, number, share):
        if (file := self.pick(number)).clip is not None:
            file.share = share
            self.write(file, leading(file.clip, share))

    @precondition(lambda self: self.files)
    @rule(number=picks, size=st.sampled_from([0, 500]))
    def ruin(self, number, size):
        self.pick(number).clip = None
        self.write(self.pick(number), b"junk" * size)

    @precondition(lambda self: self.files and self.made < CLIPS)
    @rule(number=picks)
    def rewrite(self, number):
        file = self.pick(number)
        file.clip, file.share, self.made = self.made, 1, self.made + 1
        self.write(file, clip(file.clip))

    @precondition(lambda self: len(self.files) > 1)
    @rule(number=picks, leave_link=st.booleans())
    def delete(self, number, leave_link):
        """It stays in the manifest."""
        self.files.remove(file := self.pick(number))
        self.path(file).unlink()
        if leave_link:
            self.path(file).symlink_to(self.folder / "unmounted" / "disk.ts")

    @precondition(lambda self: self.files)
    @rule(number=picks)
    def rename(self, number):
        self.move(self.pick(number), suffix=self.pick(number).suffix + "r")

    @precondition(lambda self: self.files)
    @rule(number=picks, seconds=st.sampled_from([4, -8, 3600, -86_400]), everything=st.booleans())
    def shift_clock(self, number, seconds, everything):
        chosen = self.files if everything else [self.pick(number)]
        for file in sorted(chosen, key=lambda file: file.start, reverse=seconds > 0):
            self.move(file, start=file.start + timedelta(seconds=seconds))

    @precondition(lambda self: self.files)
    @rule(number=picks, camera=st.sampled_from(["gate", "yard", "door"]), everything=st.booleans())
    def change_camera(self, number, camera, everything):
        for file in self.files if everything else [self.pick(number)]:
            self.move(file, camera=camera)

    @precondition(lambda self: self.files)
    @rule(number=picks)
    def relink(self, number):
        """The file goes to another disk, and a link takes its place."""
        path, target = self.path(self.pick(number)), Path(tempfile.mkstemp(dir=self.folder)[1])
        shutil.copyfile(path, target)
        path.unlink()
        path.symlink_to(target)

    @precondition(lambda self: any(file.clip in self.ids for file in self.files))
    @rule()
    def move_archive(self):
        self.root = self.root.rename(self.root.with_name(self.root.name + "+"))
        self.run()

    @rule(changes=st.integers(0, 80))
    def run_and_kill(self, changes):
        with killed_after(changes):
            with suppress(bgs.BgsError):
                self.start()
            self.settle()
        self.check()

    @rule()
    def run(self):
        self.start()
        self.check()
        assert {row["state"] for row in bgs.open(self.out).coverage_rows()} <= self.final_states()
        assert {file.clip for file in self.files} - {None} <= self.ids.keys(), (
            "all that can be read is analysed"
        )
        present = sum(self.frames_in(file) - 1 for file in self.files if file.clip is not None)
        assert self.analysed >= present

    def final_states(self):
        """A camera that leaves the archive while a killed run has work left in it stays pending."""
        left = set(bgs.open(self.out).cameras) - {file.camera for file in self.files}
        return {"analysed", "not recorded", "unreadable"} | ({"pending"} if left else set())

    def frames_in(self, file):
        return leading(file.clip, file.share).count(b"\0\0\1\xe0")  # the headers of its packets

    def start(self):
        for file in self.files:
            if file.clip is not None:
                self.readable[file.clip] = max(self.readable[file.clip], self.frames_in(file))
        layout = "{camera}/%Y%m%d_%H%M%S_*.ts"
        if self.manifest:
            rows = [f"{name},{camera},{start.isoformat()}" for name, (camera, start) in self.listed.items()]
            (layout := self.folder / "list.csv").write_text("\n".join(["path,camera,start", *rows]))
        options = {"layout": layout, "timezone": "UTC", "method": self.method, "progress": False}
        bgs.run(self.root, self.out, client=self.client, **options)

    def settle(self):
        """Wait for the tasks that the killed run left behind."""
        while any(self.client.run(lambda dask_worker: len(dask_worker.active_keys)).values()):
            pass

    def check(self):
        results = bgs.open(self.out)
        events = [(event["box"][1] + 2) // 5 for event in results.event_rows()]
        assert len(events) == len(set(events)), "no event is listed twice"
        ids = dict(zip(events, (event["id"] for event in results.event_rows()), strict=True))
        assert len(set(ids.values())) == len(ids)
        assert self.ids.items() <= ids.items(), "no event is lost, and none changes its id"
        self.ids = ids
        analysed = 0
        for camera in results.cameras:
            data = results.dataset(camera)
            sound = (data.mask.compute(scheduler="sync") != 255).any(["y", "x"]).values
            times = data.time.values[sound].astype("datetime64[us]").astype(np.int64)
            analysed += len(times)
            for row in results.coverage_rows(camera):
                if row["state"] == "analysed":
                    start = int(np.datetime64(row["start"][:-1], "us").astype(np.int64))
                    for moment in start + np.arange(1000, row["duration_s"] * 1e6, 1e6):
                        assert abs(times - moment).min() < 1.2e6, (
                            "no second is analysed unless its frames were"
                        )
        assert self.analysed <= analysed <= self.readable.total(), "each frame stays, and is there once"
        self.analysed = analysed
