"""Tables of tracks: made from a segment's objects, and joined into longer ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bgs.analysis import footprints, linking
from bgs.analysis.geometry import boxes_from, corners, enclosing, rescaled
from bgs.analysis.objects import Detections
from bgs.analysis.schemas import (
    BOXES,
    TRACKS,
    array,
    column,
    column_bytes,
    column_offsets,
    group_starts,
    increasing,
    offsets,
    table,
    take,
)
from bgs.numerics.regions import AREA
from bgs.time import SECOND

# What is both this brief and this small is not stored.
FLICKER_TIME = SECOND // 5
FLICKER_AREA = 1e-3
PIECES_AN_INSTANT = 1000
RUNS_AT_ONCE = 1 << 16  # few enough to sort in the cache


class _Rows(NamedTuple):
    frames: np.ndarray
    places: np.ndarray  # corners, in source pixels
    areas: np.ndarray

    def merged(self, keys: np.ndarray) -> tuple[_Rows, np.ndarray, np.ndarray]:
        """One row for each key, in order; the new row of each old one; and the first old row of each new."""
        order = np.argsort(keys, kind="stable")
        firsts = group_starts(keys[order])
        new_rows = np.empty_like(order)
        new_rows[order] = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(keys)))
        places, areas = enclosing(self.places[order], firsts), np.add.reduceat(self.areas[order], firsts)
        return _Rows(self.frames[order[firsts]], places, areas), new_rows, order[firsts]


def track_blobs(
    detections: Detections, ends: np.ndarray, mask_size: np.ndarray, source_size: np.ndarray
) -> tuple[pa.Table, pa.Table]:
    """A segment's `boxes` and `tracks`, given when each of its frames ends."""
    times, _, region_counts, _ = detections.frames.T
    spans = ends - times
    frames = np.repeat(np.arange(len(times)), region_counts)
    order = np.argsort((frames << 32) - detections.regions[:, AREA], kind="stable")
    found = detections.regions[order]
    regions = _Rows(frames, rescaled(found[:, :AREA], mask_size, source_size), found[:, AREA])
    blobs, blob_of_region, _ = regions.merged(linking.merge_blobs(*regions))

    frames, fractions = blobs.frames, blobs.places / np.tile(source_size, 2)
    tracks, velocity = linking.link(
        (times[frames], ends[frames], times[frames], spans[frames]),
        np.ones(len(frames)),
        fractions,
        fractions,
        np.zeros((len(frames), 2)),
    )
    tracks = linking.merge_tracks(tracks, frames, blobs.places, spans[frames], source_size)

    # From here on a row is a track in a frame: its fragments together, moving as the largest does.
    (frames, places, pixels), row_of_blob, largest = blobs.merged(tracks * len(times) + frames)
    areas, velocity = pixels / mask_size.prod(), velocity[largest]
    firsts = group_starts(tracks[largest])
    counts = np.diff(firsts, append=len(frames))
    lasts, peaks = firsts + counts - 1, _peaks(areas, firsts)
    start, end = times[frames[firsts]], ends[frames[lasts]]
    time_seen = np.add.reduceat(spans[frames], firsts)
    kept = np.flatnonzero(~is_flicker(time_seen, areas[peaks]) | at_border(start, end, times[0], ends[-1]))
    pieces = increasing(start[kept] * PIECES_AN_INSTANT)  # numbers that no other segment can choose
    numbers = np.full(len(firsts), -1)
    numbers[kept] = np.arange(len(kept))
    row_numbers = np.repeat(numbers, counts)
    region_numbers = np.empty_like(order)
    region_numbers[order] = row_numbers[row_of_blob[blob_of_region]]

    boxes = boxes_from(places)
    shown = np.flatnonzero(row_numbers >= 0)
    shown = shown[np.argsort(frames[shown], kind="stable")]
    by_frame = {"time": times[frames[shown]], "box": boxes[shown], "area": areas[shown]}
    by_track = {
        "start": start,
        "end": end,
        "seen": time_seen,
        "frames": counts,
        "box": boxes_from(enclosing(places, firsts)),
        "peak_area": areas[peaks],
        "peak_time": times[frames[peaks]],
        "peak_box": boxes[peaks],
        "first_box": boxes[firsts],
        "last_time": times[frames[lasts]],
        "last_box": boxes[lasts],
        "velocity": velocity[lasts],
        "source_size": np.tile(source_size, (len(firsts), 1)),
        "mask_size": np.tile(mask_size, (len(firsts), 1)),
    }
    lists = {
        "footprint": _footprints(detections, region_numbers),
        "pieces": (np.arange(len(kept) + 1), pieces),
        "identity": pieces,
        "generation": np.zeros_like(pieces),
    }
    return (
        table(BOXES, by_frame | {"piece": pieces[row_numbers[shown]]}),
        table(TRACKS, {name: values[kept] for name, values in by_track.items()} | lists),
    )


def is_flicker(seen: np.ndarray, peak_area: np.ndarray) -> np.ndarray:
    """Whether tracks are too brief and too small to be objects."""
    return (seen <= FLICKER_TIME) & (peak_area < FLICKER_AREA)


def at_border(start: np.ndarray, end: np.ndarray, first: int, stop: int) -> np.ndarray:
    """Whether a track may be the tip of one that lies before `first` or after `stop`."""
    return (start - first <= linking.MAX_GAP) | (stop - end <= 2 * (end - start))


def join(tracks: pa.Table) -> pa.Table:
    """One row for each chain of tracks that continue one another, in order of start."""
    if not len(tracks):
        return tracks
    tracks = take(tracks, np.argsort(column(tracks, "start"), kind="stable"))
    start, end, seen = (column(tracks, name) for name in ("start", "end", "seen"))
    scale = np.tile(column(tracks, "source_size"), 2)
    first, last = (corners(column(tracks, name)) / scale for name in ("first_box", "last_box"))
    linked, velocity = linking.link(
        (start, end, column(tracks, "last_time"), seen),
        column(tracks, "frames"),
        first,
        last,
        column(tracks, "velocity"),
    )
    chains = linking.merge_at_borders(linked, seen, np.append(start, end), np.vstack([first, last]))
    counted = chains == linked  # a merged fragment's frames are its parent's too
    _, earliest, chains = np.unique(chains, return_index=True, return_inverse=True)
    order = np.argsort(earliest[chains], kind="stable")
    tracks, firsts = take(tracks, order), group_starts(chains[order])
    bounds = np.append(firsts, len(tracks))
    lasts, peaks = _peaks(end[order], firsts), _peaks(column(tracks, "peak_area"), firsts)
    chains = np.repeat(np.arange(len(firsts)), np.diff(bounds))
    sizes = column(tracks, "source_size")

    def in_first_size(name: str) -> np.ndarray:
        return rescaled(corners(column(tracks, name)), sizes, sizes[firsts[chains]])

    oldest = _peaks(-column(tracks, "generation"), firsts)  # so that later footage changes no event's id
    joined = {
        **{name: column(tracks, name)[oldest] for name in ("identity", "generation")},
        **{name: column(tracks, name)[firsts] for name in ("start", "first_box", "source_size", "mask_size")},
        **{name: column(tracks, name)[lasts] for name in ("end", "last_time")},
        **{name: column(tracks, name)[peaks] for name in ("peak_area", "peak_time", "peak_box")},
        **{
            name: np.add.reduceat(column(tracks, name) * counted[order], firsts)
            for name in ("seen", "frames")
        },
        "box": boxes_from(enclosing(in_first_size("box"), firsts)),
        "last_box": boxes_from(in_first_size("last_box")[lasts]),
        "velocity": velocity[order[lasts]],
        "footprint": _joined_footprints(tracks, chains, firsts),
        "pieces": (column_offsets(tracks, "pieces")[bounds], column(tracks, "pieces")),
    }
    return table(TRACKS, joined)


def _peaks(values: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """The first row of greatest value in each group."""
    greatest = np.repeat(np.maximum.reduceat(values, firsts), np.diff(firsts, append=len(values)))
    rows = np.flatnonzero(values == greatest)
    return rows[np.searchsorted(rows, firsts)]


def _footprints(detections: Detections, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coded footprints, given the number of each region's track, or -1."""
    _, _, region_counts, run_counts = detections.frames.T
    first_regions, first_runs = offsets(region_counts), offsets(run_counts)
    bases = numbers << footprints.SHIFT
    cuts = group_starts(first_runs[:-1] // RUNS_AT_ONCE)
    unions = []
    for first, stop in zip(cuts, [*cuts[1:], len(run_counts)], strict=True):
        runs = detections.runs[first_runs[first] : first_runs[stop]]
        owners = np.repeat(first_regions[first:stop], run_counts[first:stop]) + runs["region"]
        starts = bases[owners] + runs["start"]
        unions.append(footprints.union(starts, starts + runs["length"]))
    starts, stops = np.concatenate(unions, axis=1)
    return footprints.encode(starts[starts >= 0], stops[starts >= 0])


def _joined_footprints(tracks: pa.Table, chains: np.ndarray, firsts: np.ndarray) -> pa.Array:
    """The union of each chain's footprints, in the mask size of its first track."""
    rows = np.flatnonzero(np.bincount(chains)[chains] > 1)
    if not len(rows):
        return tracks["footprint"]
    longer, numbers = np.unique(chains[rows], return_inverse=True)
    owners, starts, stops = footprints.decode(*column_bytes(take(tracks, rows), "footprint"))
    shapes = column(tracks, "mask_size")[:, ::-1]
    shapes, new_shapes = shapes[rows], shapes[firsts[chains[rows]]]
    resized = (shapes != new_shapes).any(axis=1)
    bases = numbers << footprints.SHIFT
    places = [(np.stack([starts, stops]) + bases[owners])[:, ~resized[owners]]]
    for row in np.flatnonzero(resized):
        own = slice(*np.searchsorted(owners, [row, row + 1]))
        runs = footprints.resample(starts[own], stops[own], tuple(shapes[row]), tuple(new_shapes[row]))
        places.append(np.stack(runs) + bases[row])
    unions = array(footprints.encode(*np.concatenate(places, axis=1)), pa.binary())
    sources = firsts.copy()
    sources[longer] = len(tracks) + np.arange(len(longer))
    return pa.chunked_array([*tracks["footprint"].chunks, unions]).take(array(sources, pa.int64()))
