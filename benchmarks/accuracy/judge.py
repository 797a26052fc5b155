"""Fits the weights by which tracks are told from nuisances. It needs PyTorch.

python -m benchmarks.accuracy.judge

It replaces `bgs/analysis/judge.npz`, in about fifteen minutes of one core. Run it after `training`.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
import pyarrow as pa
import torch

from benchmarks.accuracy import scenes, visits
from benchmarks.accuracy.clips import CACHE, StoredClip, decode, encode
from benchmarks.accuracy.scoring import (
    VISIBLE_FRAMES,
    Analysed,
    Labelled,
    analysed,
    outputs,
    sightings,
    tables,
)
from benchmarks.common import arguments, use_one_core
from bgs.analysis import judging, tracks
from bgs.analysis.events import EventQuery, find_events
from bgs.analysis.gaits import gaits
from bgs.analysis.nuisances import is_faint
from bgs.analysis.places import stays_put
from bgs.analysis.schemas import column
from bgs.methods.hindsight import Hindsight
from bgs.numerics.causes import FAINT

SCENES, VISITS = range(3000, 3400), range(256)  # which the method's own network has not seen
# Real footage in which all that travels is a person or a vehicle, by a model's look at it.
TRAFFIC, REFILMED = (
    ("headlights.mp4", "glare.mp4", "tunnel-clock.mp4", "left-bag.avi", "visitors.mp4"),
    range(80),
)
HIDDEN, STEPS, RATE, DECAY = 32, 3000, 0.01, 0.3
PART = 0.25  # the weight of a lesser track of an object
UNLISTED = 0.2  # and of one that needs a query's limits lowered
FALSE = 0.7  # the weight of a nuisance; a missed object costs more
OWN = 0.3  # of its frames, in which a track of an object shows one


class Examples(NamedTuple):
    """A row for each track."""

    features: np.ndarray
    verdicts: np.ndarray  # positions in `VERDICTS`
    weights: np.ndarray


def examples(result: Analysed, footage: Labelled) -> Examples | None:
    """The tracks of some generated footage, but for flicker."""
    stored = result.tables
    if not len(joined := tracks.join(stored["tracks"])):
        return None
    shown = sightings(joined, result, footage)
    true = shown.sum(axis=1) >= OWN * column(joined, "frames")
    chief = ((shown == shown.max(axis=0)) & (shown > 0)).sum(axis=1)  # of how many visitors
    true |= (chief > 0) & (shown.sum(axis=1) >= VISIBLE_FRAMES)
    named = {cause for make, cause, _ in visits.KINDS if make.__name__ in footage.name.split()}
    cause = named.pop() if len(named) == 1 else FAINT
    verdicts = np.where(true, 0, judging.VERDICTS.index(cause))
    weights = np.where(true, np.sqrt(chief).clip(PART), 1) * np.where(_listed(joined), 1, UNLISTED)
    # A clip with hundreds of cars is still one road.
    weights[true] *= min(1, np.sqrt(5 / max(1, weights[true].sum())))
    weights[~true] *= FALSE
    kept = ~tracks.is_flicker(column(joined, "seen"), column(joined, "peak_area"))
    return Examples(_features(joined, stored)[kept], verdicts[kept], weights[kept])


def refilmed(seed: int, data: Path) -> StoredClip:
    """Real traffic as another camera might have it: smaller, grey, turned, or at a lower rate."""
    random = np.random.default_rng([seed, 2])
    width, fps = random.choice([256, 384, 640]), int(random.choice([3, 5, 5, 8, 10, 15]))
    hurry, turns, grey = (
        random.choice([1, 1, 2]),
        random.choice(4, p=[0.7, 0.1, 0.1, 0.1]),
        random.random() < 0.3,
    )

    def picture(frame: av.VideoFrame) -> np.ndarray:
        small = frame.to_ndarray(width=width, height=width * frame.height // frame.width, format="rgb24")
        return np.rot90(cv2.merge([small[..., 1]] * 3) if grey else small, turns)

    with av.open(str(data / "video" / TRAFFIC[seed % len(TRAFFIC)])) as video:
        step = max(1, round(video.streams.video[0].guessed_rate * int(hurry) / fps))
        pictures = map(picture, islice(video.decode(video=0), 0, 400 * step, step))
        return decode(encode(CACHE / f"refilmed-{seed}.mkv", pictures, fps, preset="veryfast", g=2 * fps))


def travellers(clip: StoredClip) -> Examples | None:
    """The sure tracks that go somewhere, as objects. At a low rate, headlights resemble insects and snow."""
    stored = tables(outputs(Hindsight(), clip), clip)
    if not len(joined := tracks.join(stored["tracks"])):
        return None
    features = _features(joined, stored)[_listed(joined) & ~is_faint(joined) & ~stays_put(joined)]
    return Examples(features, np.zeros(len(features), int), np.full(len(features), PART))


def _features(joined: pa.Table, stored: dict[str, pa.Table]) -> np.ndarray:
    gait, seconds = gaits(joined, [stored["paths"]]), column(stored["activity"], "time")
    return np.column_stack(list(judging.features(joined, gait, seconds, stored["suppressed"]).values()))


def _listed(joined: pa.Table) -> np.ndarray:
    return np.isin(column(joined, "identity"), column(find_events([joined], EventQuery()), "identity"))


def fit(found: Sequence[Examples]) -> dict[str, np.ndarray]:
    """The weights, as `judging.trained` gives them."""
    features, verdicts, weights = (np.concatenate(each) for each in zip(*found, strict=True))
    least, most = np.quantile(features, [0.002, 0.998], axis=0)
    features = features.clip(least, most)
    mean, spread = features.mean(axis=0), features.std(axis=0) + 1e-3
    inputs, shares = (
        torch.tensor((features - mean) / spread).float(),
        torch.tensor(weights / weights.sum()).float(),
    )
    torch.manual_seed(0)
    hidden, output = torch.nn.Linear(len(mean), HIDDEN), torch.nn.Linear(HIDDEN, len(judging.VERDICTS))
    optimiser = torch.optim.AdamW([*hidden.parameters(), *output.parameters()], RATE, weight_decay=DECAY)
    for step in range(STEPS):
        rows = torch.multinomial(shares, 1024, replacement=True)
        noisy, wanted = inputs[rows] + 0.25 * torch.randn(len(rows), len(mean)), torch.tensor(verdicts)[rows]
        odds = output(hidden(noisy).relu())
        loss = torch.nn.functional.binary_cross_entropy_with_logits(odds[:, 0], (wanted == 0).float())
        # Naming the cause matters less than knowing that there is one.
        loss += 0.03 * torch.nn.functional.cross_entropy(odds[:, 1:], wanted - 1, ignore_index=-1)
        optimiser.param_groups[0]["lr"] = RATE * (1 - step / STEPS)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    matrix, bias, last, last_bias = (
        p.detach().numpy().T for layer in (hidden, output) for p in layer.parameters()
    )
    layers = {"hidden": matrix / spread[:, None], "hidden bias": bias - mean / spread @ matrix}
    return layers | {"output": last, "bias": last_bias, "least": least, "most": most}


def main() -> None:
    data = arguments(__doc__).parse_args().data
    use_one_core()
    torch.set_num_threads(1)
    makers = ((scenes.scene, SCENES), (visits.visits, VISITS))
    footage = (make(seed, data) for make, seeds in makers for seed in seeds)
    found = [examples(analysed(Hindsight(), each), each) for each in footage]
    found += [travellers(refilmed(seed, data)) for seed in REFILMED]
    np.savez(judging.WEIGHTS, **fit([each for each in found if each]))


if __name__ == "__main__":
    main()
