import numpy as np
import pytest
from scipy.stats import rankdata

from bgs.analysis.metrics import MOST_BINS, Confusion, ScoreHistogram, category_means, mean_metrics


@pytest.mark.parametrize("values", [(0, 1, 2), (0, 1, 2, 255)])
def test_counts_match_a_pixel_by_pixel_tally_and_add_up(values):
    random = np.random.default_rng(0)
    masks, truths = (random.choice(np.uint8(choices), (4, 9, 11)) for choices in (values, (0, 1, 255)))
    tally = dict.fromkeys(("tp", "fp", "fn", "tn", "not_analysed"), 0)
    for mask, truth in zip(masks.flat, truths.flat, strict=True):
        if truth != 255:
            tally["not_analysed" if mask == 255 else [["tn", "fn"], ["fp", "tp"]][int(mask == 1)][truth]] += 1
    assert Confusion.of(masks, truths) == Confusion(**tally)
    assert sum(map(Confusion.of, masks, truths), Confusion()) == Confusion(**tally)


def test_metrics_by_hand():
    metrics = Confusion(tp=30, fp=10, fn=20, tn=140, not_analysed=99).metrics()
    assert metrics == pytest.approx((0.6, 14 / 15, 1 / 15, 0.4, 15, 0.75, 2 / 3, 0.5))


def test_undefined_is_none_but_missing_everything_is_zero():
    assert set(Confusion(not_analysed=5).metrics()) == {None}
    assert Confusion(tn=5).metrics().f_measure is None
    missed = Confusion(fn=5, tn=5).metrics()
    assert (missed.precision, missed.f_measure) == (None, 0)


def test_means_by_video_then_category():
    right, wrong, empty = (counts.metrics() for counts in (Confusion(tp=1), Confusion(fn=9), Confusion(tn=1)))
    means = category_means({"a/1": right, "a/2": wrong, "a/3": empty, "b/1": right})
    assert {category: mean.f_measure for category, mean in means.items()} == {"a": 0.5, "b": 1}
    assert mean_metrics(means.values()).f_measure == 0.75
    assert set(mean_metrics([])) == {None}


def test_shapes_must_agree():
    with pytest.raises(ValueError, match="shape"):
        Confusion.of(np.zeros((1, 4), np.uint8), np.zeros((3, 4), np.uint8))


@pytest.mark.parametrize(
    "scale",
    [
        lambda x: x,
        np.round,
        lambda x: 1e-30 * x,
        lambda x: 1 + 1e-5 * x,
        lambda x: np.exp(12 * x),
        np.zeros_like,
    ],
)
def test_area_matches_ranks_at_any_scale_in_any_order(scale):
    random = np.random.default_rng(1)
    truth = (random.random((6, 100, 100)) < 0.2).astype(np.uint8)
    score = scale(random.normal(size=truth.shape) + truth).astype(np.float32)
    parts = list(map(ScoreHistogram.of, score, truth))
    whole = ScoreHistogram.of(score, truth)
    for total in (sum(parts, ScoreHistogram()), sum(reversed(parts), ScoreHistogram())):
        np.testing.assert_array_equal(total.bins, whole.bins)
        np.testing.assert_array_equal(total.counts, whole.counts)
    assert len(whole.bins) <= MOST_BINS
    roc, positives = whole.roc(), score[truth == 1]
    mean_rank = rankdata(score.astype(float))[truth.ravel() == 1].mean()
    assert roc.area == pytest.approx((mean_rank - (len(positives) + 1) / 2) / np.sum(truth == 0), abs=1e-4)
    for point in (0, len(roc.tpr) // 2, -1):
        assert roc.tpr[point] == pytest.approx(np.mean(positives >= roc.thresholds[point]))


def test_roc_leaves_out_what_was_not_scored():
    score = np.float32([-np.inf, np.inf, np.nan, 5, 5])
    truth, mask = np.uint8([0, 1, 0, 255, 0]), np.uint8([0, 0, 0, 0, 255])
    histogram = ScoreHistogram.of(score, truth, mask)
    assert histogram.counts.sum() == 2
    assert histogram.roc().area == 1
    assert ScoreHistogram.of(score, np.zeros(5, np.uint8)).roc() is None
    assert ScoreHistogram().roc() is None
