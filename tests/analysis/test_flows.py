import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment, linprog

from bgs.analysis.flows import OUTSIDE, UNLIMITED, best_pairs, least_cost_flow


@pytest.mark.parametrize("seed", range(20))
def test_a_flow_is_balanced_and_as_cheap_as_a_linear_program_finds(seed):
    random = np.random.default_rng(seed)
    tails, heads = random.integers(0, 4 + seed, (2, 5 * seed + 5))
    costs = random.normal(0.3, 1, len(tails)).round(seed % 3)  # whole numbers give ties
    limits = np.where((costs > 0) & (random.random(len(costs)) < 0.3), UNLIMITED, 1 + tails % 3)
    units = least_cost_flow(tails, heads, costs, limits)
    vertices = np.arange(OUTSIDE + 1, 4 + seed)[:, None]
    balance = 1 * (heads == vertices) - (tails == vertices)
    best = linprog(costs, A_eq=balance, b_eq=0 * vertices, bounds=np.column_stack([0 * limits, limits]))
    assert not (balance @ units).any() and (units >= 0).all() and (units <= limits).all()
    assert costs @ units == pytest.approx(best.fun)


@pytest.mark.parametrize("seed", range(10))
def test_the_best_pairs_gain_as_much_as_an_assignment(seed):
    random = np.random.default_rng(seed)
    gains = random.normal(0.5, 1, (8, 6)) * (random.random((8, 6)) < seed / 9)
    olds, news = np.nonzero(gains)
    chosen = best_pairs(olds, news, gains[olds, news])
    assert len(set(olds[chosen])) == len(set(news[chosen])) == chosen.sum()
    best = gains.clip(0)[linear_sum_assignment(gains.clip(0), maximize=True)].sum()
    assert gains[olds[chosen], news[chosen]].sum() == pytest.approx(best, abs=1e-4)
