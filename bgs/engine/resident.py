"""Large state that stays on one worker and is changed in place.

Dask assumes that tasks leave their inputs alone, but copying a model for each step costs as much as the
step. So each use names its turn, and a task that runs twice, or on a stale copy, fails rather than errs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from distributed.protocol import dask_deserialize, dask_serialize

from bgs.engine.tasks import Interrupted

T = TypeVar("T")
_NO_TURN = -1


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
    resident._turn = _NO_TURN
    result = action(value, *args)
    resident._turn = turn + 1
    return result


@dask_serialize.register(Resident)
def _stay(resident: Resident[Any], context: Any = None) -> tuple[dict[str, Any], list[bytes]]:
    """Dask keeps in memory what it cannot spill. A worker that retires passes on only a useless stand-in."""
    if not context:
        raise TypeError("a job's state is in use, and cannot be spilled to disk")
    return {}, []


@dask_deserialize.register(Resident)
def _stand_in(header: dict[str, Any], frames: list[bytes]) -> Resident[None]:
    resident = Resident(None)
    resident._turn = _NO_TURN
    return resident
