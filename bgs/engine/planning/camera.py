"""One camera's days, as the driver keeps track of them: which need what, and recording their progress."""

from __future__ import annotations

import threading
from bisect import bisect_left
from copy import deepcopy
from dataclasses import replace

from bgs.engine.planning.inventory import DayFiles, Inventory
from bgs.engine.planning.moves import CameraDays, Draft
from bgs.engine.planning.plan import DayRequest, reach
from bgs.engine.planning.resolve import ResolvedJob
from bgs.engine.planning.source import Listing, fingerprint
from bgs.engine.planning.work import Interval
from bgs.footage.index import INDEX_REVISION
from bgs.store.ledger import CameraLedger
from bgs.store.records import CameraRecord, DayRecord, Summary
from bgs.time import FOREVER, Period, day_start


class CameraJob:
    """A camera's record, brought up to date with the listing. Nothing is written until `announce`."""

    def __init__(self, job: ResolvedJob, name: str) -> None:
        self.job, self.name, self.source = job, name, job.source_of(name)
        self.period = job.periods.get(name)  # None unless it is selected
        self.record = job.record_of(name)
        self.ledger = CameraLedger(job.out, self.record["folder"])
        self.drafts: dict[str, Draft] = {}
        self._drafted: dict[str, DayRecord] = {}
        self._lock = threading.Lock()
        days = self.record["days"]
        lost = [] if job.is_new or name in job.records else self.ledger.stored_days()
        self.days = sorted({*days, *self.source.days, *lost})
        self.record["days"] = {day: days.get(day, {"published": day in lost}) for day in self.days}
        for about in days.values():
            about.pop("draft", None)  # the commit is finished before this is written
        listings = {day: self._listing(day) for day in self.days}
        if changed := [
            day
            for day in self.days
            if self.about(day).get("listing", {}).get("digest") != listings[day].digest
        ]:
            self.record["generation"] = self.record.get("generation", 0) + 1
        for day in changed:
            about = self.about(day)
            about["listing"] = listings[day]._asdict()
            if (
                listings[day].files
                or "complete" not in about
                or (about.get("unreadable") and self.source.days)
            ):
                about.update({"complete": False, "planned": False})
        # The days whose recordings are to be compared with the listing.
        self.stale = {day for day in self.days if self.about(day).get("indexed") != self._version(day)}
        self._relisted = set(changed)
        for day in filter(self.selects, self.days):
            about = self.about(day)
            if about.get("retry"):
                self.stale.add(day)
            fill = about.get("fillable") and not job.request.quick
            if fill or about.get("retry") or (job.request.redo and self._has_older_revision(day)):
                about["complete"] = False
        self.changed = self.record != job.stored.get(self.record["folder"])

    def _listing(self, day: str) -> Listing:
        if day in self.source.days:
            return self.source.days[day]
        before = self.about(day).get("listing") or dict.fromkeys(("start", "stop"), max(0, day_start(day)))
        return Listing("", 0, 0, before["start"], before["stop"], before.get("witness"))

    def _version(self, day: str) -> str:
        return fingerprint(self.about(day)["listing"]["digest"], INDEX_REVISION)

    def _has_older_revision(self, day: str) -> bool:
        current = self.job.settings[self.name].revision
        return any(
            int(old) < current for summary in self._summaries(day) for old in summary.get("revisions", "1")
        )

    def _summaries(self, day: str) -> list[Summary]:
        return [self.about(day), *self.about(day).get("layers", {}).values()]

    def about(self, day: str) -> DayRecord:
        """The day's record, or that of its draft."""
        return self._drafted.get(day) or self.record["days"][day]

    def has_results(self, day: str) -> bool:
        """Whether the day has ever been planned."""
        return self.about(day).get("published", True)

    def around(self, day: str) -> list[str]:
        """The day, and those before and after it."""
        number = bisect_left(self.days, day)
        return self.days[max(0, number - 1) : number + 2]

    def owned(self, day: str) -> Interval:
        """The day's time, which runs until the next day on which a file starts."""
        following = self.around(day)[-1]
        return Interval(day_start(day), day_start(following) if following > day else FOREVER)

    def selects(self, day: str) -> bool:
        """Whether the job asks for any of this day."""
        return self.period is not None and self.period.overlaps(*self.owned(day))

    def days_to_do(self) -> list[str]:
        """The selected days that are not complete."""
        return [day for day in self.days if not self.about(day)["complete"] and self.selects(day)]

    def revised_days(self) -> list[str]:
        """The stale days that earlier results depend on, or that may hold footage that has some."""
        last = max(filter(self.has_results, self.days), default=None)
        needed = {near for day in self.days_to_do() for near in self.around(day)}
        return [
            day
            for day in self.days
            if day in self.stale
            and last is not None
            and (
                self.has_results(day)
                or "until" in self.about(day)
                or (day in needed and self.around(day)[0] <= last)
            )
        ]

    def overruns(self) -> list[str]:
        """The days that may have results past a midnight at which a day has since begun."""
        return [
            day
            for day in filter(self.has_results, self.days)
            if not self.has_results(self.around(day)[-1])
            and self.about(day).get("last", FOREVER) >= self.owned(day).stop
        ]

    def move_search(self, arrivals: list[str]) -> CameraDays:
        """What `find_moves` needs of this camera."""
        departures = [day for day in self.days if self.about(day).get("gone")]
        return CameraDays(self.ledger, self.days, arrivals, departures, self.overruns())

    def _reaching(self, day: str, margin: int) -> list[str]:
        """The earlier days whose footage comes within `margin` of this one."""
        before = self.around(day)[0]
        return [
            other
            for other in self.days[: bisect_left(self.days, day)]
            if self.about(other).get("until", FOREVER if other == before else -FOREVER)
            > day_start(day) - margin
            or (other == before and self.about(other).get("unreadable", 1))
        ]

    def files(self, day: str) -> DayFiles:
        """Where the day's recordings are."""
        later = self.days[bisect_left(self.days, day) + 1 :]
        return DayFiles(
            self.ledger, day, self._reaching(day, 0), later, self.source.root, self.job.request.source_fps
        )

    def request(self, day: str) -> DayRequest:
        """What it takes to plan the day."""
        settings, about = self.job.settings_of(self.name), self.about(day)
        near = [*self._reaching(day, reach(settings)), *(other for other in self.around(day) if other >= day)]
        return DayRequest(
            ledger=self.ledger,
            day=day,
            near=near,
            owned=self.owned(day),
            layers=1 + len(about.get("layers", ())),
            dated=self.source.dated,
            growing=day == self.days[-1] and (self.source.dated or about["listing"]["files"] > 1),
            generation=self.record.get("generation", 0),
            footage=self.source.root,
            tiles=self.source.tiles,
            settings=settings,
            period=self.period if self.period and day not in self.drafts else Period(),
            redo=self.job.request.redo,
            quick=self.job.request.quick and settings.kind == "window",
            draft=self.drafts.get(day, Draft()),
        )

    def announce(self) -> None:
        """Record the days that need work, so that they show as pending from now on."""
        self.ledger.create(self.name)
        self.update()

    def update(self, day: str | None = None, facts: DayRecord | None = None) -> None:
        """Add to a day's record, and store the camera's. A draft's record waits for `committed`."""
        with self._lock:
            if day and facts:
                self.about(day).update(facts)
            self.ledger.write(self.record)

    def take_inventory(self, day: str, inventory: Inventory, placed: bool) -> None:
        """Record what `inventory.update` found. Once `placed`, the days that it bears on need planning."""
        about = self.about(day)
        with self._lock:
            about["gone"] = inventory.gone
            if not placed:
                return
            changed = (
                day in self._relisted or "indexed" in about or not (about["complete"] and inventory.regular)
            )
            for other in self.days if changed and about["listing"]["files"] else ():
                if other in self.around(day) or (other > day and day_start(other) < inventory.until):
                    self.about(other)["complete"] = False
            about.update({"indexed": self._version(day), "until": inventory.until, "retry": inventory.retry})
            self.stale.discard(day)

    def begin_drafts(self, drafts: dict[str, Draft]) -> None:
        """From now on, what is done to these days is seen by no reader."""
        self.drafts, self.ledger = drafts, replace(self.ledger, drafts=frozenset(drafts))
        self._drafted = {day: deepcopy(self.record["days"][day]) | {"complete": False} for day in drafts}

    def with_drafts(self) -> CameraRecord:
        """The record to commit."""
        days = self.record["days"] | {day: about | {"draft": True} for day, about in self._drafted.items()}
        moved = any(draft.vacated for draft in self.drafts.values())
        return self.record | {"days": days, "moves": self.record.get("moves", 0) + moved}

    def committed(self) -> None:
        """The drafts are now the days."""
        self.record = self.with_drafts() | {"days": self.record["days"] | self._drafted}
        self.begin_drafts({})

    def unreadable(self, day: str) -> int:
        """How many stretches of a complete day are unreadable."""
        return sum(summary["unreadable"] for summary in self._summaries(day))

    @property
    def has_work(self) -> bool:
        """Whether it needs the cluster."""
        return bool(self.days_to_do() or self.revised_days() or self.overruns())

    @property
    def is_empty(self) -> bool:
        """Whether it has left the archive with nothing to keep, as a folder that could not be listed."""
        days = self.record["days"].values()
        return not self.source.days and all(day["complete"] and not day.get("frames") for day in days)
