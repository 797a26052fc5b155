"""Masks and scores against truth, by the rules of CDnet (Wang et al. 2014).

Truth holds mask values: BACKGROUND is a negative, FOREGROUND a positive, and anything else is ignored.
Counts add up, so frames can be scored in any order and on any worker.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import numpy as np

from bgs.numerics.labels import BACKGROUND, FOREGROUND, NOT_ANALYSED

MOST_BINS = 1 << 14
_SIGN = np.uint32(1 << 31)


class Metrics(NamedTuple):
    """CDnet's seven, then S(A,B). Each is None where its denominator is zero."""

    recall: float | None
    specificity: float | None
    fpr: float | None
    fnr: float | None
    pwc: float | None  # per cent of pixels wrongly classified
    precision: float | None
    f_measure: float | None
    similarity: float | None  # S(A,B): intersection over union


@dataclass(frozen=True)
class Confusion:
    """Pixel counts. Those that have truth but were not analysed are in none of the other four."""

    tp: int = 0
    fp: int = 0
    fn: int = 0
    tn: int = 0
    not_analysed: int = 0

    @classmethod
    def of(cls, mask: np.ndarray, truth: np.ndarray) -> Confusion:
        """For one frame or a stack of them. Shadows count as background."""
        _check_shapes(mask, truth)
        positive, negative, found = truth == FOREGROUND, truth == BACKGROUND, mask == FOREGROUND
        lost = 0
        if mask.max(initial=0) == NOT_ANALYSED:
            analysed = mask != NOT_ANALYSED
            lost = _count((positive | negative) & ~analysed)
            positive &= analysed
            negative &= analysed
        tp, fp = _count(found & positive), _count(found & negative)
        return cls(tp, fp, _count(positive) - tp, _count(negative) - fp, lost)

    def __add__(self, other: Confusion) -> Confusion:
        return Confusion(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def metrics(self) -> Metrics:
        """F is 2TP / (2TP + FP + FN), so missing every object scores 0 and is not left out of a mean."""
        tp, fp, fn, tn = self.tp, self.fp, self.fn, self.tn
        return Metrics(
            recall=_ratio(tp, tp + fn),
            specificity=_ratio(tn, tn + fp),
            fpr=_ratio(fp, tn + fp),
            fnr=_ratio(fn, tp + fn),
            pwc=_ratio(100 * (fp + fn), tp + fp + fn + tn),
            precision=_ratio(tp, tp + fp),
            f_measure=_ratio(2 * tp, 2 * tp + fp + fn),
            similarity=_ratio(tp, tp + fp + fn),
        )


def mean_metrics(scores: Iterable[Metrics]) -> Metrics:
    """The plain mean of each metric, over the scores in which it is defined."""
    rows = list(scores)
    return Metrics(*(defined_mean(getattr(row, name) for row in rows) for name in Metrics._fields))


def defined_mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are not None, if there are any."""
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None


def category_means(videos: Mapping[str, Metrics]) -> dict[str, Metrics]:
    """Means over videos named category/video. CDnet's overall figure is `mean_metrics` of these."""
    categories = defaultdict(list)
    for name, metrics in sorted(videos.items()):
        categories[name.rpartition("/")[0]].append(metrics)
    return {category: mean_metrics(members) for category, members in categories.items()}


class Roc(NamedTuple):
    """From (0, 0) to (1, 1). Each point calls foreground the scores at or above its threshold."""

    fpr: np.ndarray
    tpr: np.ndarray
    thresholds: np.ndarray
    area: float


@dataclass(frozen=True, eq=False)
class ScoreHistogram:
    """How scores are spread over negatives and positives, in at most MOST_BINS bins.

    A bin is the leading bits of a float32, and bits are dropped only when there would be too many bins.
    So any scale works without a range given beforehand, and sums do not depend on their order.
    """

    bins: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint32))  # increasing
    counts: np.ndarray = field(default_factory=lambda: np.zeros((2, 0), np.int64))  # negatives, positives
    dropped_bits: int = 0

    @classmethod
    def of(cls, score: np.ndarray, truth: np.ndarray, mask: np.ndarray | None = None) -> ScoreHistogram:
        """Pixels whose score is NaN, or that `mask` marks as not analysed, are left out."""
        _check_shapes(score, truth)
        usable = ~np.isnan(score)
        if mask is not None:
            usable &= mask != NOT_ANALYSED
        total = cls()
        for row, label in enumerate((BACKGROUND, FOREGROUND)):
            keys = np.sort(_ordered_bits(score[usable & (truth == label)]))
            bins, firsts, dropped = _fit_bins(keys, 0)
            counts = np.zeros((2, len(bins)), np.int64)
            counts[row] = np.diff(firsts, append=len(keys))
            total += cls(bins, counts, dropped)
        return total

    def __add__(self, other: ScoreHistogram) -> ScoreHistogram:
        if not len(self.bins) or not len(other.bins):
            return self if len(self.bins) else other
        keys = np.concatenate([self.bins, other.bins])
        order = np.argsort(keys, kind="stable")
        bins, firsts, dropped = _fit_bins(keys[order], max(self.dropped_bits, other.dropped_bits))
        counts = np.hstack([self.counts, other.counts]).take(order, axis=1)
        return ScoreHistogram(bins, np.add.reduceat(counts, firsts, axis=1), dropped)

    def roc(self) -> Roc | None:
        """None unless there are both positives and negatives."""
        if not self.counts.any(axis=1).all():
            return None
        above = np.cumsum(np.pad(self.counts[:, ::-1], ((0, 0), (1, 0))), axis=1)
        fpr, tpr = above / above[:, -1:]
        lowest = np.maximum(self.bins[::-1], _ordered_bits(np.array([-np.inf])))
        thresholds = np.where(lowest & _SIGN, lowest ^ _SIGN, ~lowest).view(np.float32)
        return Roc(fpr, tpr, np.r_[np.float32(np.inf), thresholds], float(np.trapezoid(tpr, fpr)))


def _ordered_bits(scores: np.ndarray) -> np.ndarray:
    """uint32 that sort as the scores do."""
    bits = (scores.astype(np.float32, copy=False) + np.float32(0)).view(np.int32)  # the sum turns -0 into 0
    return bits.view(np.uint32) ^ ((bits >> 31).view(np.uint32) | _SIGN)


def _fit_bins(keys: np.ndarray, dropped: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Sorted keys' bins, where each starts among them, and the fewest bits from `dropped` that must go."""
    differences = keys[1:] ^ keys[:-1]
    if np.count_nonzero(differences >> dropped) >= MOST_BINS:
        first_too_many = len(differences) - MOST_BINS
        dropped = int(np.partition(differences, first_too_many)[first_too_many]).bit_length()
    firsts = np.flatnonzero(np.r_[len(keys) > 0, differences >= 1 << dropped])
    return keys[firsts] >> dropped << dropped, firsts, dropped


def _check_shapes(result: np.ndarray, truth: np.ndarray) -> None:
    if result.shape != truth.shape:
        raise ValueError(f"cannot score shape {result.shape} against truth of shape {truth.shape}")


def _count(pixels: np.ndarray) -> int:
    return int(np.count_nonzero(pixels))


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
