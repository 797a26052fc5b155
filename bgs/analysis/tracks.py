"""Tables of tracks: made from a segment's objects, and joined into longer ones."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from bgs.analysis import footprints, geometry, linking
from bgs.analysis.geometry import boxes_from, corners, enclosing, rescaled
from bgs.analysis.matching import COLOUR_SPREAD
from bgs.analysis.objects import COLOURS, IS_FAINT, OUTLINE, Detections
from bgs.analysis.schemas import (
    BANDS,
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
from bgs.analysis.tracking import track
from bgs.analysis.tracklets import Blobs
from bgs.numerics.regions import AREA
from bgs.time import SECOND

# What is both this brief and this small is not stored.
FLICKER_TIME = SECOND // 5
FLICKER_AREA = 1e-3
PIECES_AN_INSTANT = 1000
RUNS_AT_ONCE = 1 << 16  # few enough to sort in the cache
STRIDE = SECOND // 2  # over which a track's first and last velocities are taken


def track_blobs(
    detections: Detections,
    ends: np.ndarray,
    mask_size: np.ndarray,
    source_size: np.ndarray,
    origins: np.ndarray,
) -> tuple[pa.Table, pa.Table]:
    """A segment's `boxes` and `tracks`, given when each of its frames ends and its `origins` in the scene."""
    times, _, region_counts, _ = detections.frames.T
    spans = ends - times
    frames = np.repeat(np.arange(len(times)), region_counts)
    order = np.argsort((frames << 32) - detections.regions[:, AREA], kind="stable")
    found = detections.regions[order]
    colours = np.ascontiguousarray(found[:, COLOURS:]).view(np.uint8).reshape(-1, BANDS, 4)[..., :3]
    blobs = Blobs(frames, found[:, :AREA].astype(float), found[:, AREA].astype(float))
    tracked = track(blobs, colours.reshape(len(found), -1), times, ends, mask_size, origins)

    # From here on a row is a track in a frame.
    frames, places, pixels = tracked.rows
    places, areas = rescaled(places, mask_size, source_size), pixels / mask_size.prod()
    firsts = group_starts(tracked.tracks)
    counts = np.diff(firsts, append=len(frames))
    lasts, peaks = firsts + counts - 1, _peaks(areas, firsts)
    start, end = times[frames[firsts]], ends[frames[lasts]]
    time_seen = np.add.reduceat(spans[frames], firsts)
    kept = np.flatnonzero(~is_flicker(time_seen, areas[peaks]) | at_border(start, end, times[0], ends[-1]))
    kept = kept[np.lexsort((-areas[firsts[kept]], start[kept]))]
    pieces = increasing(start[kept] * PIECES_AN_INSTANT)  # numbers that no other segment can choose
    numbers = np.full(len(firsts), -1)
    numbers[kept] = np.arange(len(kept))
    row_numbers = np.repeat(numbers, counts)
    shares = (
        order[tracked.share_blobs],
        tracked.rows.places[tracked.share_rows],
        row_numbers[tracked.share_rows],
    )
    covered = _footprints(detections, *shares, mask_size[0])
    extents = enclosing(tracked.rows.places.astype(np.int64), firsts)[kept]
    footprints.extend(extents, covered[0], covered[1], mask_size[0])
    first_velocity, velocity = _velocities(times[frames], places / np.tile(source_size, 2), firsts, lasts)

    sure = np.bincount(tracked.share_rows, 1 - found[tracked.share_blobs, IS_FAINT], len(frames)) > 0
    votes = found[:, OUTLINE] * blobs.areas
    outlines = np.sign(np.bincount(tracked.share_rows, votes[tracked.share_blobs], len(frames)))

    boxes = boxes_from(places)
    shown = np.flatnonzero(row_numbers >= 0)
    shown = shown[np.lexsort((row_numbers[shown], frames[shown]))]
    by_frame = {
        "time": times[frames[shown]],
        "box": boxes[shown],
        "area": areas[shown],
        "outline": outlines[shown],
    }
    by_track = {
        "start": start,
        "end": end,
        "seen": time_seen,
        "frames": counts,
        "faint": counts - np.add.reduceat(sure, firsts, dtype=np.int64),
        "peak_area": areas[peaks],
        "peak_time": times[frames[peaks]],
        "peak_box": boxes[peaks],
        "first_box": boxes[firsts],
        "last_time": times[frames[lasts]],
        "last_box": boxes[lasts],
        "velocity": velocity,
        "first_velocity": first_velocity,
        "appearance": _mean_colours(tracked.colours, areas, firsts),
        "source_size": np.tile(source_size, (len(firsts), 1)),
        "mask_size": np.tile(mask_size, (len(firsts), 1)),
    }
    of_kept = {
        "box": boxes_from(rescaled(extents, mask_size, source_size)),
        "footprint": footprints.encode(*covered),
        "pieces": (np.arange(len(kept) + 1), pieces),
        "identity": pieces,
        "generation": np.zeros_like(pieces),
    }
    return (
        table(BOXES, by_frame | {"piece": pieces[row_numbers[shown]]}),
        table(TRACKS, {name: values[kept] for name, values in by_track.items()} | of_kept),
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
        _traits(tracks, first, last),
    )
    chains = linking.merge_at_borders(linked, seen, np.append(start, end), np.vstack([first, last]))
    tracks = tracks.set_column(
        TRACKS.get_field_index("velocity"), "velocity", array(velocity, TRACKS.field("velocity").type)
    )
    return combine(tracks, chains, chains == linked)  # a merged fragment's frames are its parent's too


def combine(tracks: pa.Table, chains: np.ndarray, counted: np.ndarray | bool = True) -> pa.Table:
    """One row for each number in `chains`, of tracks in order of start. The `counted` add their frames."""
    end, counted = column(tracks, "end"), np.broadcast_to(counted, len(tracks))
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
        **{
            name: column(tracks, name)[firsts]
            for name in ("start", "first_box", "first_velocity", "source_size", "mask_size")
        },
        **{name: column(tracks, name)[lasts] for name in ("end", "last_time")},
        **{name: column(tracks, name)[peaks] for name in ("peak_area", "peak_time", "peak_box")},
        **{
            name: np.add.reduceat(column(tracks, name) * counted[order], firsts)
            for name in ("seen", "frames", "faint")
        },
        "box": boxes_from(enclosing(in_first_size("box"), firsts)),
        "last_box": boxes_from(in_first_size("last_box")[lasts]),
        "velocity": column(tracks, "velocity")[lasts],
        "appearance": _mean_colours(column(tracks, "appearance"), column(tracks, "seen"), firsts),
        "footprint": _joined_footprints(tracks, chains, firsts),
        "pieces": (column_offsets(tracks, "pieces")[bounds], column(tracks, "pieces")),
    }
    return table(TRACKS, joined)


def _peaks(values: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """The first row of greatest value in each group."""
    greatest = np.repeat(np.maximum.reduceat(values, firsts), np.diff(firsts, append=len(values)))
    rows = np.flatnonzero(values == greatest)
    return rows[np.searchsorted(rows, firsts)]


def _velocities(times: np.ndarray, places: np.ndarray, firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """How fast each track's box moves at its start, and at its end."""
    clock = np.cumsum(np.diff(times, prepend=times[0]).clip(0))  # it runs on from track to track
    seconds = np.minimum(clock.searchsorted(clock[firsts] + STRIDE), lasts)
    earlier = np.maximum(clock.searchsorted(clock[lasts] - STRIDE, "right") - 1, firsts)
    old, new = np.array([[firsts, earlier], [seconds, lasts]])
    centres = (places[:, :2] + places[:, 2:]) / 2
    return (centres[new] - centres[old]) * SECOND / np.maximum(1, times[new] - times[old])[..., None]


def _mean_colours(colours: np.ndarray, weights: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """The weighted mean of each group of rows. Zeros are not known."""
    known = weights[:, None].astype(np.float32) * (colours > 0)
    return np.rint(
        np.add.reduceat(known * colours, firsts) / np.maximum(np.add.reduceat(known, firsts), 1e-12)
    )


def _traits(tracks: pa.Table, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """For each track's start and end, numbers that differ by about 1 between pieces of one object."""
    colours = column(tracks, "appearance") / np.tile(COLOUR_SPREAD, BANDS) / np.sqrt(3 * BANDS)
    ends = zip(("first_velocity", "velocity"), (first, last), strict=True)
    sides = ((column(tracks, name), np.sqrt(geometry.areas(box))) for name, box in ends)
    return np.stack([np.hstack([np.tanh(speed / size[:, None]), colours]) for speed, size in sides])


def _footprints(
    detections: Detections, regions: np.ndarray, places: np.ndarray, numbers: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The footprints' runs, given each share's region, its object's corners, and its track's number or -1."""
    _, _, region_counts, run_counts = detections.frames.T
    first_regions, first_runs = offsets(region_counts), offsets(run_counts)
    order = np.lexsort((places[:, 0], regions))
    first_shares = offsets(np.bincount(regions))
    places, bases = places[order].astype(np.int64), numbers[order] << footprints.SHIFT
    cuts = group_starts(first_runs[:-1] // RUNS_AT_ONCE)
    unions = []
    for first, stop in zip(cuts, [*cuts[1:], len(run_counts)], strict=True):
        runs = detections.runs[first_runs[first] : first_runs[stop]]
        blobs = np.repeat(first_regions[first:stop], run_counts[first:stop]) + runs["region"]
        unions.append(footprints.union(*footprints.divided(runs, width, blobs, first_shares, places, bases)))
    return footprints.union(*np.concatenate(unions, axis=1))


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
