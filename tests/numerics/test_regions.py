import cv2
import numpy as np
import pytest

from bgs.numerics import regions


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize(("find", "connectivity"), [(regions.foreground, 8), (regions.background, 4)])
def test_regions_are_those_of_opencv(seed, find, connectivity):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 40, 2) if seed % 4 else (8, 16)
    mask = rng.choice(np.uint8([0, 1, 2, 255]), shape, p=rng.dirichlet([1, 1, 0.1, 0.1]))
    values = rng.integers(0, 256, shape, np.uint8)
    inside = ((mask == 1) == (find is regions.foreground)).view(np.uint8)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(inside, connectivity=connectivity)
    order = [label for label in dict.fromkeys(labels.ravel().tolist()) if label]
    stats[:, 2:4] += stats[:, :2]

    found = find(mask)
    assert found.blank == (not mask.any())
    assert found.table[:, : regions.RUNS].tolist() == stats[order].tolist()
    assert regions.totals(found, values).tolist() == [values[labels == label].sum() for label in order]
    edge = {*labels[[0, -1]].ravel(), *labels[:, [0, -1]].ravel()}
    assert [regions.enclosed(row, mask.shape) for row in found.table] == [
        label not in edge for label in order
    ]
    painted = np.zeros_like(mask)
    regions.flip(found, 1 - np.arange(len(order)) % 2, painted)
    assert (painted == np.isin(labels, order[::2])).all()
