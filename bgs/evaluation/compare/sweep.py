"""How results change with a parameter, as a picture."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from bgs.evaluation.compare.contenders import Contender
from bgs.evaluation.curves import COLOURS, HEIGHT, LEFT, LINE, TOP, WIDTH, axes, sheet
from bgs.results.drawing import paper, put_text
from bgs.results.rows import Row

ACCURACY = ("f_measure", "precision", "recall")
MOST_TICKS = 8
INSET = 0.06  # of the width, so that the first and last values are clear of the frame


def picture(entries: Sequence[Contender], rows: Mapping[str, Row]) -> bytes | None:
    """A PNG file with a panel for each sweep, or None if there is none. `rows` are by label.

    It shows accuracy if there is truth, and else the number of events.
    """
    sweeps: dict[str, list[Contender]] = defaultdict(list)
    for entry in entries:
        sweeps[entry.sweep].append(entry)
    others = [rows[entry.label] for entry in sweeps.pop("", [])]
    return sheet([_panel(title, own, rows, others) for title, own in sweeps.items()]) if sweeps else None


def _panel(title: str, entries: list[Contender], rows: Mapping[str, Row], others: list[Row]) -> np.ndarray:
    key = entries[0].swept
    values, own = [entry.parameters[key] for entry in entries], [rows[entry.label] for entry in entries]
    names = ACCURACY if any(row["f_measure"] is not None for row in own) else ("events",)
    places = INSET + (1 - 2 * INSET) * _places(values)
    lines = {name: (places, [row[name] for row in own]) for name in names}
    lines |= {f"{names[0]} of {row['method']}": (np.array([0, 1]), [row[names[0]]] * 2) for row in others}
    top = 1 if names == ACCURACY else 5 * max(1, math.ceil(max(row["events"] for row in own + others) / 5))
    bottom = TOP + HEIGHT
    panel = paper(bottom + 56 + LINE * len(lines), LEFT + WIDTH + 20)
    ticks = sorted(zip(places.tolist(), values, strict=True))[:: math.ceil(len(values) / MOST_TICKS)]
    axes(panel, title, key, dict(ticks), top)
    for number, (name, (across, heights)) in enumerate(lines.items()):
        colour, y, swept = COLOURS[number % len(COLOURS)], bottom + 60 + LINE * number, name in names
        points = sorted(
            (round(LEFT + WIDTH * x), round(bottom - HEIGHT * height / top))
            for x, height in zip(across, heights, strict=True)
            if height is not None
        )
        for line in filter(None, (points, [(LEFT, y - 4), (LEFT + 22, y - 4)])):
            cv2.polylines(panel, [np.array(line, np.int32)], False, colour, 1 + swept, cv2.LINE_AA)
        for point in points if swept else ():
            cv2.circle(panel, point, 4, colour, -1, cv2.LINE_AA)
        put_text(panel, name, LEFT + 30, y)
    return panel


def _places(values: Sequence[str]) -> np.ndarray:
    """From 0 to 1: numbers to scale, logarithmically if they span two decades, and words evenly."""
    try:
        numbers = np.array(values, float)
    except ValueError:
        numbers = np.arange(len(values), dtype=float)
    if numbers.max() >= 100 * numbers.min() > 0:
        numbers = np.log(numbers)
    return (numbers - numbers.min()) / (np.ptp(numbers) or 1)
