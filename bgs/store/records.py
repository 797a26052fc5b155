"""The JSON records of a store's index. Keys that a record lacks were added after it was written."""

from __future__ import annotations

from typing import Any, NotRequired, TypedDict

Description = dict[str, Any]  # `Segment.describe()`
# By the cause of a blind spell that leads into a day, or "" for any other case: the time that it makes blind,
# and the cause that holds at the day's end.
Spells = dict[str, tuple[list[tuple[int, int]], str | None]]


class DamageRun(TypedDict):
    """Consecutive frames of a segment that have no mask."""

    frames: list[int]
    start: int
    stop: int
    cause: str
    transient: NotRequired[bool]
    blind: NotRequired[bool]  # as given by `Segment.damage`; a record lists these apart
    skimmed: NotRequired[bool]  # likewise


class Idle(TypedDict, total=False):
    """Until when a segment shows nothing new. After a blind spell, that time is blind too."""

    repeated: int  # its keyframes repeat the one before it
    bare: int  # neither it nor the footage near it shows a sharp edge
    dark: int  # the same, but some of that footage has no picture
    busy: list[int]  # but from the first of these times to the second, something moved


class Plan(TypedDict):
    """`plan.json`: the segments of one layer of a day."""

    segments: list[Description]  # finished or not, in time order
    previous: NotRequired[list[Description]]  # on show until those planned for their time are all finished
    analysed: NotRequired[list[tuple[int, int]]]  # the time that `previous` accounts for
    retired: NotRequired[list[str]]  # ids that have given way, and may be deleted


class Summary(TypedDict, total=False):
    """What is kept of one layer of a day, so that a month of many cameras is shown from few objects."""

    unreadable: int  # stretches
    blind: int
    skimmed: int
    spells: Spells
    knocks: list[int]  # when the camera was moved for good
    coverage: list[Any] | None  # its rows, if they are few
    overview: dict[str, Any]
    tables: list[str]
    revisions: dict[str, int]  # frames, by the method's revision


class DayRecord(Summary, total=False):
    """A day in `camera.json`. The keys of `Summary` are those of layer 0."""

    listing: dict[str, Any]
    indexed: str  # the digest of the listing with which `files.parquet` is up to date
    until: int  # where the frames of the files that start on this day end
    gone: int  # recordings whose results outlive their files
    retry: bool  # the storage would not give some file
    fillable: bool  # some skimmed time has footage left
    generation: int  # the camera's, when the day last changed
    planned: bool  # the plan is of the current listing
    published: bool  # there is a plan, of whatever listing
    last: int  # the start of its last segment
    digest: str  # changes with the plan
    complete: bool
    frames: int
    assumed_fps: list[float]
    overlap_s: float
    layers: dict[str, Summary]  # those above 0
    draft: bool  # its plans and tables are still in the draft folders


class CameraRecord(TypedDict):
    """`camera.json`."""

    name: str
    folder: str
    dated: bool
    days: dict[str, DayRecord]
    settings: NotRequired[dict[str, Any]]
    shapes: NotRequired[dict[str, Any]]  # the points of each named "line" and "region"
    generation: NotRequired[int]  # counts the runs that found the listing changed
    moves: NotRequired[int]  # counts the runs in which results moved or were forgotten
