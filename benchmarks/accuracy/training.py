"""Fits the weights of the default method's network. It needs PyTorch, which nothing else does.

python -m benchmarks.accuracy.training

It replaces `bgs/methods/hindsight/weights.npz`, and starts from those, or with --afresh from random ones.
It takes about half an hour of one core, and 7 GB of memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from benchmarks.accuracy.examples import Example, groups
from benchmarks.accuracy.scoring import OBJECT, SHADOW
from benchmarks.common import arguments, use_one_core
from bgs.methods.hindsight import network
from bgs.methods.hindsight.causes import CAUSES
from bgs.methods.hindsight.features import AHEAD, FEATURES, SCORE
from bgs.methods.hindsight.silhouettes import CAUSE, PLANE_WEIGHTS, SHADE
from bgs.numerics.causes import INSECT

BATCH_CELLS = 12_000
STEPS, RATE = 22_000, 3.5e-3
REAL_SHARE = 0.13  # of the frames; they are larger than the generated ones
Weights = dict[str, torch.Tensor]


@numba.njit(fastmath=True)
def _scatter(gradient: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(rows)):
        if rows[at]:
            for channel in range(out.shape[1]):
                out[rows[at], channel] += gradient[at, channel]


class _Gather(torch.autograd.Function):
    """`values[rows]`, with a backward pass that is several times faster than PyTorch's."""

    @staticmethod
    def forward(context: Any, values: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
        context.rows, context.shape = rows, values.shape
        return torch.from_numpy(values.numpy().take(rows, axis=0))

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        out = np.zeros(context.shape, np.float32)
        _scatter(gradient.contiguous().numpy(), context.rows, out)
        return torch.from_numpy(out), None


def initial() -> Weights:
    """Random weights, as He et al. (2015) scale them."""
    channels = {"features": FEATURES} | {name: layer.channels for name, layer in network.LAYERS.items()}
    weights = {}
    for name, layer in network.LAYERS.items():
        weights[name] = torch.zeros(1, layer.channels)
        for source, table in layer.inputs.items():
            inputs, gain = (
                len(network.TABLES[table]) * channels[source],
                0.1 if name == "output" else 2 / len(layer.inputs),
            )
            weights[f"{name}.{source}"] = torch.randn(inputs, layer.channels) * (gain / inputs) ** 0.5
    return weights


def forward(features: torch.Tensor, layout: network.Layout, weights: Weights) -> torch.Tensor:
    """`network.evaluate`, with gradients."""
    values = {"features": features}
    for name, layer in network.LAYERS.items():
        out = torch.from_numpy((layout.table(layer.level, "same") > 0).astype(np.float32)) @ weights[name]
        for source, table in layer.inputs.items():
            rows = values[source]
            if table != "same":
                rows = _Gather.apply(rows, layout.table(layer.level, table).ravel().astype(np.intp)).view(
                    len(out), -1
                )
            out = torch.addmm(out, rows, weights[f"{name}.{source}"])
        values[name] = out.relu_() if name != "output" else out
    return out


def _outputs(
    batch: Sequence[Example], features: torch.Tensor, weights: Weights, random: np.random.Generator
) -> torch.Tensor:
    """Of the active cells of all frames, which are laid out in a column at random offsets."""
    side = 1 << network.LEVELS - 1
    width = side + max(example.active.shape[1] for example in batch)
    tops = np.cumsum([0, *(len(example.active) + 2 * side + random.integers(side) for example in batch)])
    active = np.zeros((tops[-1], width), np.uint8)
    for example, top, left in zip(batch, tops, random.integers(side, size=len(batch)), strict=False):
        active[top:, left:][: len(example.active), : example.active.shape[1]] = example.active
    layout = network.layout(np.flatnonzero(active), active.shape)
    rows, padded = slice(1, 1 + len(features)), torch.zeros(layout.starts[1], FEATURES)
    padded[rows] = features
    return forward(padded, layout, weights)[rows]


def loss(batch: Sequence[Example], weights: Weights, random: np.random.Generator) -> torch.Tensor:
    """The weighted cross-entropy of each pixel's object, and of each cell's shadow and cause."""
    counts = np.array([len(example.truth) for example in batch])
    features, planes, truth, weight, causes = (
        torch.from_numpy(np.concatenate(each)) for each in list(zip(*batch, strict=True))[1:6]
    )
    shadows, alone, share = (
        torch.from_numpy(np.repeat(each, counts).astype(np.float32))
        for each in (
            [e.shadows for e in batch],
            random.random(len(batch)) < 0.1,
            np.minimum(1, (300 / counts) ** 0.5),
        )
    )
    features[:, AHEAD:SCORE] *= 1 - alone[:, None]  # as in time-lapse
    pixels, factors, shade, guessed, _ = _outputs(batch, features, weights, random).tensor_split(
        [PLANE_WEIGHTS, SHADE, CAUSE, CAUSE + len(CAUSES)], 1
    )
    odds = pixels + (factors[..., None] * planes.float()).sum(1)
    objects, weight = (truth == OBJECT).float(), weight.float() * share[:, None]
    # In one frame an insect can look like a headlight, and missing a vehicle is the graver mistake.
    weight = torch.where((causes == CAUSES.index(INSECT))[:, None] & (objects == 0), weight / 8, weight)
    ground = (weight * (1 - objects)).sum(1)
    shaded = (weight * (truth == SHADOW)).sum(1) / (ground + 1e-3)
    errors = cross_entropy(odds, objects, weight, reduction="sum")
    errors += 0.2 * cross_entropy(shade[:, 0], shaded, ground * shadows, reduction="sum")
    errors += 0.05 * torch.nn.functional.cross_entropy(guessed, causes.long(), reduction="none") @ ground
    return errors / (16 * BATCH_CELLS)


def fit(
    examples: Sequence[Sequence[Example]], weights: Weights, steps: int = STEPS, rate: float = RATE
) -> Weights:
    """Improve `weights` on frames from the generated scenes, which come first, and the real sequences."""
    random = np.random.default_rng(0)
    shares = [1 - REAL_SHARE, *[REAL_SHARE / (len(examples) - 1)] * (len(examples) - 1)]
    matrices, biases = (
        [w.requires_grad_() for name, w in weights.items() if ("." in name) == kind] for kind in (True, False)
    )
    optimisers = [
        torch.optim.Muon(matrices, rate, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(biases, rate),
    ]
    recent = []
    for step in range(steps):
        batch: list[Example] = []
        while sum(len(example.truth) for example in batch) < BATCH_CELLS:
            group = examples[random.choice(len(examples), p=shares)]
            batch.append(group[random.integers(len(group))])
        value = loss(batch, weights, random)
        value.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 100, 1, 1.4 * (1 - step / steps))
            optimiser.step()
            optimiser.zero_grad()
        recent.append(value.item())
        if (step + 1) % 500 == 0:
            print(f"step {step + 1}: loss {np.mean(recent[-500:]):.4f}", flush=True)
    return weights


def save(weights: Weights, path: Path) -> None:
    """As `network.trained` reads them."""
    np.savez_compressed(
        path, **{name: each.detach().numpy().astype(np.float16) for name, each in weights.items()}
    )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--afresh", action="store_true", help="start from random weights, as new layers need")
    options = parser.parse_args()
    use_one_core()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    weights = (
        initial() if options.afresh else {name: torch.tensor(w) for name, w in network.trained().items()}
    )
    save(fit(groups(options.data), weights), network.WEIGHTS)


if __name__ == "__main__":
    main()
