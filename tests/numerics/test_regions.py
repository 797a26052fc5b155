import cv2
import numpy as np
import pytest

from bgs.numerics import regions


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize(("find", "connectivity"), [(regions.foreground, 8), (regions.holes, 4)])
def test_regions_are_those_of_opencv(seed, find, connectivity):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 40, 2) if seed % 4 else (8, 16)
    mask = rng.choice(np.uint8([0, 1, 2, 255]), shape, p=rng.dirichlet([1, 1, 0.1, 0.1]))
    values = rng.integers(0, 256, shape, np.uint8)
    inside = ((mask == 1) == (find is regions.foreground)).view(np.uint8)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(inside, connectivity=connectivity)
    edge = {*labels[[0, -1]].ravel(), *labels[:, [0, -1]].ravel()} if find is regions.holes else ()
    order = [label for label in dict.fromkeys(labels.ravel().tolist()) if label and label not in edge]
    stats[:, 2:4] += stats[:, :2]

    found = find(mask)
    assert found.table[:, : regions.RUNS].tolist() == stats[order].tolist()
    assert regions.totals(found, values).tolist() == [values[labels == label].sum() for label in order]
    painted = np.zeros_like(mask)
    regions.fill(found, np.arange(len(order)) % 2 == 0, painted, 1)
    assert (painted == np.isin(labels, order[::2])).all()
