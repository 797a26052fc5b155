"""The states of time, as the page and the summary show them. All but `analysed` are time not searched."""

from __future__ import annotations

from typing import NamedTuple

from bgs.analysis.coverage import ANALYSED, BLIND, NOT_RECORDED, PENDING, SKIMMED, UNREADABLE

OTHER = "not searched"  # stands for any state that has no row here


class State(NamedTuple):
    """How a state is shown. Its `look` is a class and a colour in theme.css."""

    name: str
    look: str
    fault: bool = False  # it is drawn however brief it is, over the rows before it
    frames: bool = False  # it has pictures to look at
    rare: bool = False  # it is listed only where it occurs


TABLE = (  # eight at most, as a lane has a bit for each
    State(NOT_RECORDED, "not-recorded"),
    State(ANALYSED, "quiet", frames=True),
    State(SKIMMED, "skimmed", frames=True, rare=True),
    State(PENDING, "pending"),
    State(BLIND, "blind", fault=True, frames=True),
    State(UNREADABLE, "unreadable", fault=True),
    State(OTHER, "unsearched", rare=True),
)
STATES = tuple(state.name for state in TABLE)


def place(state: str) -> int:
    """The state's row in the table."""
    return STATES.index(state if state in STATES else OTHER)
