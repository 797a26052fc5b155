"""Large state that stays on one worker and is changed in place.

Dask assumes that tasks leave their inputs alone, but copying a model for each step costs as much as the
step. So each use names its version, and a task that runs twice, or on a stale copy, fails rather than errs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from distributed.protocol import dask_deserialize, dask_serialize

from bgs.engine.cluster.failures import Interrupted

T = TypeVar("T")
_INVALID = -1


class PinnedState(Generic[T]):
    """A value on one worker, and how many times it has been changed."""

    def __init__(self, value: T) -> None:
        self._value = value
        self._version = 0

    def at(self, version: int) -> T:
        """The value as `version` changes have left it."""
        if version != self._version:
            raise Interrupted("a worker's state was lost")
        return self._value


def create(make: Callable[..., T], *args: Any) -> PinnedState[T]:
    """A task that makes the state, at version 0."""
    return PinnedState(make(*args))


def change(state: PinnedState[T], version: int, action: Callable[..., Any], *args: Any) -> Any:
    """A task that takes the state from `version` to the next, and gives what `action` does."""
    value = state.at(version)
    state._version = _INVALID
    result = action(value, *args)
    state._version = version + 1
    return result


@dask_serialize.register(PinnedState)
def _stay(state: PinnedState[Any], context: Any = None) -> tuple[dict[str, Any], list[bytes]]:
    """Dask keeps in memory what it cannot spill. A worker that retires passes on only a useless stand-in."""
    if not context:
        raise TypeError("a job's state is in use, and cannot be spilled to disk")
    return {}, []


@dask_deserialize.register(PinnedState)
def _stand_in(header: dict[str, Any], frames: list[bytes]) -> PinnedState[None]:
    state = PinnedState(None)
    state._version = _INVALID
    return state
