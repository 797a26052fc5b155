"""Letting units of work onto the cluster in turn, as far as its cores and memory allow."""

from __future__ import annotations

import threading
from collections import deque
from typing import NamedTuple

from bgs.engine.crew import POLL_S, Cluster

BYTES_PER_CORE = 600 << 20
MOST_UNITS = 512


class Demand(NamedTuple):
    memory: int
    units_per_core: int  # how many such units are worth having under way


class Admission:
    """First come, first served. Each camera asks for one unit at a time, so cameras take turns."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._running: list[Demand] = []
        self._queue: deque[threading.Event] = deque()
        self._lock = threading.Lock()

    def enter(self, demand: Demand) -> None:
        turn = threading.Event()
        with self._lock:
            self._queue.append(turn)
        while True:
            self._cluster.check()
            with self._lock:
                turn.clear()
                if self._queue[0] is turn and self._fits(demand):
                    self._queue.popleft()
                    self._running.append(demand)
                    self._call_next()
                    return
            turn.wait(2 * POLL_S)

    def leave(self, demand: Demand) -> None:
        with self._lock:
            self._running.remove(demand)
            self._call_next()

    def _call_next(self) -> None:
        if self._queue:
            self._queue[0].set()

    def _fits(self, demand: Demand) -> bool:
        cores, units = self._cluster.cores, [*self._running, demand]
        memory = min(self._cluster.memory, BYTES_PER_CORE * cores)
        return not self._running or (
            len(units) <= MOST_UNITS
            and sum(unit.memory for unit in units) <= memory
            and sum(1 / unit.units_per_core for unit in units) <= cores
        )
