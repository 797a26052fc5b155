"""What `bgs.open` returns: a store's results in the user's terms."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from bgs.analysis.coverage import Stretch
from bgs.analysis.events import EventQuery, parse_region
from bgs.analysis.geometry import Polygon
from bgs.engine.job import Moment
from bgs.engine.period import Period, iso
from bgs.errors import UsageError, blaming
from bgs.location import Location
from bgs.numerics.units import SECOND
from bgs.review.camera import CameraResults
from bgs.store import root as store_root
from bgs.store.lease import owner
from bgs.store.ledger import camera_records

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

Row = dict[str, Any]
Cameras = str | Sequence[str] | None
WHEN = ("camera", "start", "end", "duration_s")
EVENT_COLUMNS = (*WHEN, "file", "offset_s", "box", "area", "elapsed_s")
COVERAGE_COLUMNS = (*WHEN, "state", "file", "cause", "elapsed_s")
SUPPRESSED_COLUMNS = (*WHEN, "file", "offset_s", "cause", "box", "elapsed_s")


class Results:
    """The store as it was when opened. Times with no zone are read in the zone of the footage, else UTC.

    In every table `start` and `end` are UTC. For footage with no date they are null, and `elapsed_s`
    counts from the camera's first frame instead.
    """

    def __init__(self, out: str | os.PathLike[str]) -> None:
        self.root = Location.parse(out)
        with blaming(self.root):
            self.about = store_root.expect(self.root, "results", "tiles")
            records = camera_records(self.root)
        self.unreadable: list[Row] = []  # after `bgs.run`: coverage rows for what it could not read
        self._cameras = {
            name: CameraResults(self.root, self.about, record) for name, record in records.items()
        }

    def __repr__(self) -> str:
        return f"<bgs {self.about['kind']} at {self.root}: {', '.join(self.cameras)}>"

    def _repr_html_(self) -> str:
        from bgs.review.notebook import results_html

        return results_html(self)

    @property
    def cameras(self) -> list[str]:
        return list(self._cameras)

    @property
    def settings(self) -> dict[str, Any]:
        return self.about["settings"]

    def progress(self) -> dict[str, Any] | None:
        """What the latest job published; `state` is running, done, cancelled, interrupted or failed."""
        with blaming(self.root):
            return owner(self.root)

    def camera(self, name: str | None = None) -> CameraResults:
        """The named camera, or the only one."""
        chosen, _ = self.select(name)
        if len(chosen) != 1:
            raise UsageError(f"name one of the cameras: {', '.join(self.cameras)}")
        return chosen[0]

    def select(
        self, camera: Cameras = None, start: Moment | None = None, end: Moment | None = None
    ) -> tuple[list[CameraResults], Period]:
        period = Period.parse(start, end, self.about["timezone"] or "UTC")
        names = [camera] if isinstance(camera, str) else list(camera or ())
        dated = {name: results.dated for name, results in self._cameras.items()}
        return [self._cameras[name] for name in period.select(dated, names)], period

    def remarks(self, camera: Cameras = None) -> list[str]:
        """What was assumed about the footage, each said once."""
        names = defaultdict(list)
        for results in self.select(camera)[0]:
            for remark in results.remarks():
                names[remark].append(results.name)
        return [
            f"{who[0] if len(who) == 1 else f'{len(who)} cameras'}: {remark}" for remark, who in names.items()
        ]

    def require_masks(self) -> None:
        if self.about["kind"] != "results":
            raise UsageError(f"{self.root} holds tiles, not results: give it to `bgs run` as the source")

    def dataset(
        self, camera: str | None = None, *, start: Moment | None = None, end: Moment | None = None
    ) -> xr.Dataset:
        """Lazy `mask(time, y, x)`, with `score` and `background` where they were saved."""
        from bgs.review.dataset import dataset

        self.require_masks()
        chosen = self.camera(camera)
        with blaming(self.root):
            return dataset(chosen, self.select(chosen.name, start, end)[1])

    def events(self, camera: Cameras = None, **filters: Any) -> pd.DataFrame:
        """Filters: `start`, `end`, `region` (source pixels), `min_area` (fraction), `min_duration` (s)."""
        return _frame(self.event_rows(camera, **filters), EVENT_COLUMNS)

    def coverage(
        self, camera: Cameras = None, *, start: Moment | None = None, end: Moment | None = None
    ) -> pd.DataFrame:
        """Stretches of time whose `state` is analysed, not recorded, unreadable or pending."""
        return _frame(self.coverage_rows(camera, start=start, end=end), COVERAGE_COLUMNS)

    def suppressed(
        self, camera: Cameras = None, *, start: Moment | None = None, end: Moment | None = None
    ) -> pd.DataFrame:
        """Changes that the method saw and judged not to be objects, such as light or a burned-in clock."""
        return _frame(self.suppressed_rows(camera, start=start, end=end), SUPPRESSED_COLUMNS)

    def event_rows(
        self,
        camera: Cameras = None,
        *,
        start: Moment | None = None,
        end: Moment | None = None,
        region: str | Polygon | None = None,
        min_area: float | None = None,
        min_duration: float | None = None,
    ) -> list[Row]:
        self.require_masks()
        polygon = parse_region(region) if isinstance(region, str) else region
        query = EventQuery(region=polygon, min_area=min_area, min_duration=min_duration)
        cameras, period = self.select(camera, start, end)
        with blaming(self.root):
            return [
                row
                for results in cameras
                for row in event_rows(
                    results,
                    results.events(query, period).select(["start", "end", "box", "peak_area"]).to_pylist(),
                )
            ]

    def coverage_rows(
        self, camera: Cameras = None, *, start: Moment | None = None, end: Moment | None = None
    ) -> list[Row]:
        cameras, period = self.select(camera, start, end)
        with blaming(self.root):
            return [
                _coverage_row(results, stretch) for results in cameras for stretch in results.coverage(period)
            ]

    def suppressed_rows(
        self, camera: Cameras = None, *, start: Moment | None = None, end: Moment | None = None
    ) -> list[Row]:
        self.require_masks()
        cameras, period = self.select(camera, start, end)
        with blaming(self.root):
            return [
                _located(results, row, cause=row["cause"], box=row["box"])
                for results in cameras
                for tables in results.each_day(["suppressed"], period)
                for row in tables["suppressed"].to_pylist()
                if period.overlaps(row["start"], row["end"])
            ]


def event_rows(camera: CameraResults, events: Sequence[Row]) -> Iterator[Row]:
    """Rows of `CameraResults.events`, as the user sees them."""
    return (_located(camera, e, box=e["box"], area=float(f"{e['peak_area']:.3g}")) for e in events)


def _row(camera: CameraResults, start: int, stop: int, **values: Any) -> Row:
    return {
        "camera": camera.name,
        "start": iso(start) if camera.dated else None,
        "end": iso(stop) if camera.dated else None,
        "duration_s": round((stop - start) / SECOND, 3),
        **values,
        "elapsed_s": None if camera.dated else round(start / SECOND, 3),
    }


def _located(camera: CameraResults, row: Row, **values: Any) -> Row:
    file, offset = camera.file_at(row["start"])
    return _row(camera, row["start"], row["end"], file=file, offset_s=round(offset / SECOND, 3), **values)


def _coverage_row(camera: CameraResults, stretch: Stretch) -> Row:
    return _row(
        camera, stretch.start, stretch.stop, state=stretch.state, file=stretch.file, cause=stretch.cause
    )


def _frame(rows: list[Row], columns: Sequence[str]) -> pd.DataFrame:
    import pandas as pd

    frame = pd.DataFrame(rows, columns=list(columns))
    return frame.assign(
        **{name: pd.to_datetime(frame[name], utc=True, format="ISO8601") for name in ("start", "end")}
    )
