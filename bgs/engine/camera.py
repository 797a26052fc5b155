"""One camera's days: which need work, planning each in turn, and recording them as complete."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from bgs.engine.plan import DayPlan, Interval, reach
from bgs.engine.settings import Settings
from bgs.engine.source import CameraSource, Listing, day_start, fingerprint
from bgs.engine.summary import recorded_table
from bgs.engine.survey import Survey, camera_settings
from bgs.footage import recording as files
from bgs.footage.recording import Recording
from bgs.footage.timeline import Timeline
from bgs.store.ledger import CameraLedger
from bgs.time import FOREVER, SECOND, Period

if TYPE_CHECKING:
    from bgs.engine.crew import Crew

PROBE_FILES = 200
PROBE_BYTES = 1 << 30
_PLANNERS = threading.Lock()  # cutting a day unpacks its whole index, some 150 MB at 25 frames a second


def probe_on(
    crew: Crew, source: CameraSource, settings: Settings, recordings: list[Recording]
) -> list[Recording]:
    """Index files on the cluster, in batches that are worth a task."""
    most = min(PROBE_FILES, max(1, -(-len(recordings) // crew.cluster.cores)))
    batches: list[list[Recording]] = []
    size = 0
    for recording in recordings:
        if not batches or len(batches[-1]) >= most or size >= PROBE_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(recording)
        size += recording.size
    futures = [
        crew.submit("index", files.probe, source.root, batch, settings.source_fps) for batch in batches
    ]
    return [recording for batch in crew.results(futures) for recording in batch]


class CameraJob:
    def __init__(self, survey: Survey, name: str) -> None:
        self.name, self.source = name, survey.cameras[name]
        self.ledger = CameraLedger(survey.out, name)
        self._lock = threading.Lock()
        stored = survey.records.get(name, {"days": {}})
        lost = [] if survey.is_new or name in survey.records else self.ledger.stored_days()
        self.days = sorted({*stored["days"], *self.source.days, *lost})
        self.record: dict[str, Any] = stored | {"name": name, "dated": self.source.dated, "days": {}}
        if name in survey.settings:
            self.settings = survey.settings[name]
            self.record.setdefault("settings", camera_settings(survey.job, survey.about, self.settings, name))
        for day in self.days:
            before = stored["days"].get(day, {})
            # A day's edges depend on its neighbours' files too.
            digest = fingerprint([(near, self._listing(near, stored).digest) for near in self._around(day)])
            fresh = {
                "listing": self._listing(day, stored)._asdict(),
                "digest": digest,
                "complete": False,
                "planned": False,
            }
            self.record["days"][day] = before if before.get("digest") == digest else fresh
        self.changed = self.record != stored

    def _listing(self, day: str, stored: dict[str, Any]) -> Listing:
        if day in self.source.days:
            return self.source.days[day]
        start = stop = max(0, day_start(day))
        if day in stored["days"]:
            start, stop = (stored["days"][day]["listing"][end] for end in ("start", "stop"))
        return Listing("", 0, 0, start, stop, None)

    def _around(self, day: str) -> list[str]:
        number = self.days.index(day)
        return self.days[max(0, number - 1) : number + 2]

    def owned(self, day: str) -> Interval:
        """A day runs until the next on which a file starts."""
        following = self._around(day)[-1]
        return Interval(day_start(day), day_start(following) if following > day else FOREVER)

    def days_to_do(self, period: Period) -> list[str]:
        return [
            day
            for day in self.days
            if not self.record["days"][day]["complete"] and period.overlaps(*self.owned(day))
        ]

    def announce(self) -> None:
        """Record the days that need work, so that they show as pending from now on."""
        self.ledger.create()
        self.update()

    def update(self, day: str | None = None, **facts: Any) -> None:
        with self._lock:
            if day:
                self.record["days"][day] |= facts
            self.ledger.write(self.record)

    def plan(self, day: str, crew: Crew) -> DayPlan:
        owned, margin = self.owned(day), reach(self.settings.method)
        recordings: list[Recording] = []
        for near in self._around(day):
            found = self._recordings(near, crew, until=owned.stop + margin if near > day else FOREVER)
            recordings += [
                r for r in found if near >= day or max(r.end, r.named_end or 0) > owned.start - margin
            ]
        timeline = Timeline(self.source.root, recordings, self.settings.fps)
        growing = day == self.days[-1] and (self.source.dated or len(recordings) > 1)
        tiles, first = self.source.tiles(self._around(day)), self._around(day)[0]
        ledgers = self.ledger.day(day), self.ledger.day(first) if first < day else None
        with _PLANNERS:
            plan = DayPlan(*ledgers, timeline, owned, self.settings, self.source.dated, tiles, growing)
        plan.take_stock()
        return plan

    def publish(self, day: str, plan: DayPlan) -> None:
        """The plan goes first: beside an older one, newly recorded time would pass for analysed."""
        for segment in reversed(plan.withdrawn):  # the cause last, in case this is interrupted
            segment.record_location.remove()
        plan.ledger.write_plan(plan.describe())
        plan.ledger.write_table("recorded", recorded_table(plan))
        self.update(
            day,
            planned=True,
            frames=sum(span.segment.frames for span in plan.spans),
            assumed_fps=sorted({r.facts["assumed_fps"] for r in plan.timeline.recordings} - {None}),
            overlap_s=plan.timeline.overlap(*plan.owned) / SECOND,
        )

    def _recordings(self, day: str, crew: Crew, until: int) -> Sequence[Recording]:
        """The day's index, brought up to date. Only a whole one is stored."""
        ledger = self.ledger.day(day)
        known = files.from_table(ledger.table("files")) if ledger.table_location("files").exists() else []
        found = self.source.recordings(day, known, partial(probe_on, crew, self.source, self.settings), until)
        if until == FOREVER and found != known:
            ledger.write_table("files", files.to_table(found))
        return found
