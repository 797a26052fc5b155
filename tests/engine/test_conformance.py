"""Every method gives the same on a cluster, from files, as it does in this process."""

import dask.array as da
import numpy as np
import pytest

import bgs
from bgs.methods import registry
from bgs.methods.base import Trainable
from tests.archives import write_sequence
from tests.scenes import moving_square

FRAMES, LABELS = moving_square()
SAVE = "score,background"


@pytest.fixture(scope="module")
def sequence(tmp_path_factory):
    return write_sequence(tmp_path_factory.mktemp("footage") / "square", FRAMES, LABELS)


def assert_equal(stored, expected):
    for name, values in expected._asdict().items():
        np.testing.assert_array_equal(stored[name].compute(scheduler="sync").values, values, err_msg=name)


def names(keep):
    return [name for name in registry.BUILT_IN if keep(registry.method_class(name))]


@pytest.mark.parametrize("name", names(lambda kind: not getattr(kind, "needs_labels", False)))
def test_dask_equals_in_process(name, sequence, run, tmp_path):
    stored = run(sequence, tmp_path / "out", method=name, save=SAVE, tile_rows=20).dataset()
    assert_equal(stored, bgs.subtract(FRAMES, name, save=SAVE))


@pytest.mark.parametrize("name", names(lambda kind: issubclass(kind, Trainable)))
def test_model_trained_on_dask_equals_in_process(name, sequence, run, client, tmp_path):
    stored_model = bgs.train(sequence, tmp_path / "model", method=name, client=client, progress=False)
    stored = run(sequence, tmp_path / "out", model=stored_model, save=SAVE, tile_rows=20).dataset()
    model = bgs.fit(FRAMES, name, LABELS if registry.method_class(name).uses_labels else None)
    assert_equal(stored, bgs.subtract(FRAMES, name, model=model, save=SAVE))


@pytest.mark.parametrize("name", ["zivkovic", "choquet", "pca", "hindsight", "pcp"])
def test_dask_array_equals_numpy(name):
    lazy = bgs.subtract(da.from_array(FRAMES, chunks=(7, 10, 10, 3)), name, save=SAVE)
    assert isinstance(lazy.mask, da.Array)
    for computed, expected in zip(
        da.compute(*lazy, scheduler="sync"), bgs.subtract(FRAMES, name, save=SAVE), strict=True
    ):
        np.testing.assert_array_equal(computed, expected)


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        (FRAMES[0, :, :, 0], {}, "must be \\(time, row, column\\)"),
        (FRAMES[:0], {}, "must be \\(time, row, column\\)"),
        (FRAMES.astype(int), {}, "must be uint8"),
        (FRAMES, {"method": "zivkovich"}, "did you mean 'zivkovic'"),
        (FRAMES, {"method": "mog", "speed": 2}, "no parameter 'speed'"),
        (FRAMES, {"method": "mmc"}, "needs a model"),
        (FRAMES, {"save": "colour"}, "cannot save"),
    ],
)
def test_subtract_refuses(frames, options, message):
    with pytest.raises(bgs.UsageError, match=message):
        bgs.subtract(frames, **options)
