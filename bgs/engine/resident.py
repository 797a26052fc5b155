"""Large state that stays on one worker and is changed in place.

Dask assumes that tasks leave their inputs alone, but copying a model for each step costs as much as the
step. So each use names its turn, and a task that runs twice, or on a stale copy, fails rather than errs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Interrupted(Exception):
    """Work was lost through no fault of the job's, and can be done again from the store."""


class Resident(Generic[T]):
    def __init__(self, value: T) -> None:
        self._value = value
        self._turn = 0

    def look(self, turn: int) -> T:
        """The value as `turn` changes have left it."""
        if turn != self._turn:
            raise Interrupted("a worker's state was lost")
        return self._value


def settle(make: Callable[..., T], *args: Any) -> Resident[T]:
    return Resident(make(*args))


def change(resident: Resident[T], turn: int, action: Callable[..., Any], *args: Any) -> Any:
    value = resident.look(turn)
    resident._turn = -1
    result = action(value, *args)
    resident._turn = turn + 1
    return result
