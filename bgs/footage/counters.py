"""Tells the parts of file names that count files from those that name cameras.

A part's shape comes first, so that one file is named as a thousand would be. The other files overrule it
only on clear evidence: a part that differs in each file, with no two at once, is a counter; one whose values
record at the same time is a camera.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from bgs.time import HOUR, SECOND

SLOT = "\0"  # where a part was taken out of a name
Parts = tuple[str | None, ...]  # None for a counter

# The shapes of a part, from most to least like a camera's name. A part is stored after its shape's letter.
_SHAPES = WORD, CHANNEL, EITHER, ID, COUNTER = "wneic"
_FILES_TO_TELL = 3  # of a part that could be either
_WORDS_TO_TELL = 20  # random letters
_FEW = 64  # as many cameras as one recorder has
_MANY = 900  # values that are cameras only if they record at once
_AT_ONCE = 2 * SECOND

_CAMERA_WORD = (
    r"(?:[a-z]*cam|camera|kamera|ipc|ch|chn|chan|channel|monitor|nvr|dvr|room|door|gate|lane|floor)"
)
_COUNTER_WORD = r"(?:ev|evt|event|clip|seg|segment|chunk|part|file|seq)"
_ADDRESS = r"[0-9]{1,3}(?:[-._][0-9]{1,3}){3}(?![-._]?[0-9])"
_ENDS = r"(?![^\W_])"
_PART = re.compile(
    rf"""(?P<name>(?i:{_CAMERA_WORD}[0-9]{{1,4}})|{_ADDRESS}){_ENDS}
    | (?P<mac>(?=[0-9]*[A-Fa-f])[0-9A-Fa-f]{{12}}){_ENDS}
    | (?P<uuid>(?i:[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}))
    | (?P<counter>
        (?i:{_COUNTER_WORD}[-_ ]?[0-9]+){_ENDS}
        | (?<=[0-9]-)[0-9]{{2,}}(?=-$)  # Motion's CAMERA-EVENT-TIME
    )
    | (?P<lens>0[0-9]{{3,}}|[0-9]{{4}})(?=[A-Z]{_ENDS})  # the number of 0001F
    | (?P<number>[0-9]+){_ENDS}
    | (?P<word>(?:[A-Za-z]*[G-Zg-z][A-Za-z]*|[A-F])(?=0[0-9]{{3,}}{_ENDS})|[^\W\d_]+{_ENDS})
    | [^\W_]+""",
    re.VERBOSE,
)
_NUMBERS_CAMERA = re.compile(rf"(?i)(?:.*[\W_])?{_CAMERA_WORD}[-_ ]")
# lobby2, G340 or a serial number, but not a8f3 or x7k2q9.
_NAME_WITH_NUMBER = re.compile(
    r".{,3}|\D{3,}\d\d?|(?=.*[G-Zg-z])(?:(?=.{4,5}$|.*[a-z]{3})\D*\d{1,4}\D*|[A-Z\d]{9,})"
)


@lru_cache(maxsize=1024)
def take_apart(before: str, serial: str, after: str) -> tuple[str, str, str]:
    """The text before and after a name's time, with SLOT for each part that may be a counter; and the parts.

    `serial` holds the numbers straight after the time, which are mostly an end, a counter or milliseconds.
    """
    parts = []

    def slot(found: re.Match[str], late: bool) -> str:
        if not (shape := _shape(found, late)):
            return found[0]
        parts.append(shape + found[0])
        return SLOT

    before = _PART.sub(lambda found: slot(found, False), before)
    if numbers := serial.strip("-_.T ~"):
        # What follows seconds since 1970 is the kind of recording.
        fields = re.split(r"[-_]", re.sub(r"(?<![0-9])(1[0-9]{9,12})[-_].*", r"\1", numbers))
        parts += [(WORD if re.fullmatch(_ADDRESS, field) else COUNTER) + field for field in fields]
        serial = f"_{SLOT}" * len(fields)
    after = _PART.sub(lambda found: slot(found, True), after)
    return before, serial + after, SLOT.join(parts)


def _shape(part: re.Match[str], late: bool) -> str | None:
    """None for what is surely of the camera's name. Identifiers mostly come `late`, after the time."""
    text, kind = part[0], part.lastgroup
    if kind == "name" or (kind == "word" and not late):
        return None
    if kind == "counter" or (kind == "lens" and late):
        return COUNTER
    if kind in ("number", "lens"):
        padded = len(text) > 3 and text[0] == "0"
        if len(text) < 5 and not padded and _NUMBERS_CAMERA.fullmatch(part.string, 0, part.start()):
            return CHANNEL
        return ID if padded or (late and len(text) > 2) else EITHER
    if kind in ("word", "mac") or _NAME_WITH_NUMBER.fullmatch(text):
        return WORD
    return ID if late else EITHER


def put_together(text: str, parts: Iterator[str | None]) -> str:
    """`text` with the next parts in its slots. A counter goes, with the separator or brackets around it."""
    filled = re.sub(SLOT, lambda _: SLOT if (part := next(parts)) is None else part, text)
    return re.sub(rf"[-_. ]*(?:\({SLOT}\)|\[{SLOT}\]|#?{SLOT})", "", filled).strip("-_. ")


def split_by_camera(
    columns: Sequence[pa.Array], start: np.ndarray, end: np.ndarray, counted_before: set[int]
) -> Iterator[tuple[Parts, np.ndarray]]:
    """The parts that name each camera, and its rows. An earlier run left out the columns `counted_before`."""
    encoded = [column.dictionary_encode() for column in columns]
    codes = [column.indices.to_numpy() for column in encoded]
    groups: list[tuple[dict[int, str | None], np.ndarray]] = [({}, np.argsort(start, kind="stable"))]
    # Cameras are told apart first, or their counters would seem to run at the same time.
    for at in sorted(range(len(codes)), key=lambda at: (len(encoded[at].dictionary), _rank(encoded[at]), at)):
        values = encoded[at].dictionary
        shapes, lengths = _shapes(values)
        divided = []
        for parts, rows in groups:
            own = codes[at][rows]
            counted = _counts_files(
                own, shapes[own], lengths[own], start[rows], end[rows], at in counted_before
            )
            keys = np.where(counted, -1, own)
            order = np.argsort(keys, kind="stable")
            for members in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
                key = int(keys[members[0]])
                divided.append((parts | {at: None if key < 0 else values[key].as_py()[1:]}, rows[members]))
        groups = divided
    for parts, rows in groups:
        yield tuple(parts[at] for at in range(len(codes))), rows


def _rank(column: pa.DictionaryArray) -> int:
    return _SHAPES.index(column.dictionary[0].as_py()[0])


def _shapes(values: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's first letter and length."""
    offsets = np.frombuffer(values.buffers()[1], np.int32, len(values) + 1)
    return np.frombuffer(values.buffers()[2], "S1")[offsets[:-1]].astype("U1"), np.diff(offsets)


def _counts_files(
    values: np.ndarray,
    shapes: np.ndarray,
    lengths: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    before: bool,
) -> np.ndarray:
    """For files in order of time, whether one part of each one's name is a counter."""
    _, inverse, uses = np.unique(values, return_inverse=True, return_counts=True)
    once = uses[inverse] == 1
    channel = shapes == CHANNEL
    doubtful = (shapes != WORD) & (~channel | before | (np.count_nonzero(channel & once) > _FEW))
    # A random identifier is now and then all letters.
    usual = once & ~channel & (lengths == np.bincount(lengths[once], minlength=1).argmax())
    if (usual & doubtful).sum() >= _FILES_TO_TELL or usual.sum() >= _WORDS_TO_TELL:
        doubtful |= usual
    values, start, end = values[doubtful], start[doubtful], end[doubtful]
    files, distinct = len(values), len(np.unique(values))
    differs = values[1:] != values[:-1]
    at_once = differs & (start[1:] <= np.maximum(start + _AT_ONCE, start // 2 + end // 2)[:-1])
    if 2 * np.count_nonzero(np.r_[at_once, False] | np.r_[False, at_once]) > files:
        return np.zeros_like(doubtful)
    if distinct > _MANY or (distinct == files and (before or files >= _FILES_TO_TELL)):
        return doubtful
    if distinct >= 0.9 * files:  # short identifiers repeat by chance
        return doubtful if files > _FEW else (shapes == COUNTER) | (shapes == ID)
    order = np.argsort(values, kind="stable")
    returns = (np.diff(values[order]) == 0) & (np.diff(order) > 1) & (np.diff(start[order]) <= HOUR)
    return (shapes == COUNTER) & (distinct > _FEW or 2 * returns.sum() < files)
