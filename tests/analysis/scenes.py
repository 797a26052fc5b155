"""Synthetic masks, and the way from masks to events as the engine takes it."""

import io
import pickle

import numpy as np
import pyarrow.parquet as pq

from bgs.analysis.events import EventQuery, find_events
from bgs.analysis.objects import BlobExtractor
from bgs.analysis.tables import day_tables, segment_tables
from bgs.time import SECOND

SHAPE = (240, 320)


def draw(*boxes, shape=SHAPE):
    mask = np.zeros(shape, np.uint8)
    for box in boxes:
        x, y, width, height = (round(value) for value in box)
        mask[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)] = 1
    return mask


def film(boxes_at, seconds, fps=10, shape=SHAPE):
    return [draw(*boxes_at(frame / fps), shape=shape) for frame in range(round(seconds * fps))]


def stored(tables):
    """Tables as they come back from Parquet, where empty ones are absent."""
    files = {name: io.BytesIO() for name, table in tables.items() if len(table)}
    for name, file in files.items():
        pq.write_table(tables[name], file)
    return {name: pq.ParquetFile(file).read() for name, file in files.items()}


def segment(masks, fps=10, start=0, part=10**6, source_shape=None):
    """Masks that are None stand for damaged frames."""
    shape = next(mask.shape for mask in masks if mask is not None)
    parts = []
    for first in range(0, len(masks), part):
        extractor = BlobExtractor(shape)
        for frame, mask in enumerate(masks[first : first + part], first):
            if mask is not None:
                extractor.add(mask, start + round(frame * SECOND / fps))
        parts.append(pickle.loads(pickle.dumps(extractor.detections())))
    stop = start + round(len(masks) * SECOND / fps)
    return stored(segment_tables(parts, stop=stop, shape=shape, source_shape=source_shape or shape))


def segments(masks, fps=10, length=10**6, start=0, **options):
    firsts = range(0, len(masks), length)
    return [segment(masks[i : i + length], fps, start + round(i * SECOND / fps), **options) for i in firsts]


def day(day_segments):
    return stored(day_tables(day_segments))


def search(days, query):
    return find_events([tables.get("events") for tables in days], query)


def events(masks, fps=10, length=10**6, **query):
    return search([day(segments(masks, fps, length))], EventQuery(**query)).to_pylist()
