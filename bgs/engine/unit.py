"""A unit of work: one chain of one camera's day, run by one thread of the driver."""

from __future__ import annotations

from dataclasses import dataclass

from bgs.engine.plan import Chain, DayPlan, Span
from bgs.engine.progress import CameraProgress
from bgs.time import Period


@dataclass(frozen=True)
class Unit:
    plan: DayPlan
    chain: Chain
    period: Period
    progress: CameraProgress
    tile_rows: int | None
    cores: int  # its fair share of the cluster

    @property
    def to_do(self) -> list[Span]:
        return self.plan.to_do(self.chain, self.period)

    def finished(self, span: Span) -> None:
        self.plan.finished.add(span.segment.id)
        self.progress.finish(span.segment.id, span.segment.frames)
