"""Which files of a folder are its numbered frames. Decided from names alone."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

IMAGE_SUFFIXES = frozenset(
    {".bmp", ".jp2", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)

# The last run of digits is the number; 18 of them still fit a 64-bit column.
_NUMBERED = re.compile(r"(.*?)([0-9]{1,18})([^0-9]*)(\.[^.]+)", re.DOTALL)


def sequence_members(names: Iterable[str]) -> dict[int, str]:
    """Number -> file name, in order, for the largest series of images that differ only in their number.

    Letter case and the image type may vary within a series. Hidden files are never frames.
    """
    series: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for name in sorted(names):
        parts = _NUMBERED.fullmatch(name)
        if parts and parts[4].lower() in IMAGE_SUFFIXES and not name.startswith("."):
            series[parts[1].lower(), parts[3].lower()].setdefault(int(parts[2]), name)
    return dict(sorted(max(series.values(), key=len, default={}).items()))


def name_pattern(name: str) -> tuple[str, int, str]:
    """A member's name around its number: the prefix, the digits that it is padded to, and the suffix."""
    parts = _NUMBERED.fullmatch(name)
    assert parts
    return parts[1], len(parts[2]), parts[3] + parts[4]
