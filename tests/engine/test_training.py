import numpy as np
import pytest

import bgs
from tests.archives import masks, write_sequence
from tests.scenes import f_measure, moving_square

FRAMES, LABELS = moving_square()


@pytest.fixture
def train(client):
    return lambda source, model, **options: bgs.train(source, model, client=client, progress=False, **options)


def test_labels_may_be_an_earlier_runs_masks(train, run, tmp_path):
    sequence = write_sequence(tmp_path / "square", FRAMES)
    run(sequence, tmp_path / "first", method="median")
    model = train(sequence, tmp_path / "model", method="mmc", labels=tmp_path / "first")
    run(sequence, tmp_path / "second", model=model)
    expected = bgs.subtract(FRAMES, "mmc", model=bgs.fit(FRAMES, "mmc", masks(tmp_path / "first")))
    np.testing.assert_array_equal(masks(tmp_path / "second"), expected)
    assert f_measure(expected, LABELS) > 0.7


def test_tiles_find_the_labels_of_the_footage_they_came_from(train, run, tmp_path):
    sequence = write_sequence(tmp_path / "square", FRAMES, LABELS)
    run(sequence, tmp_path / "tiles", kind="tiles")
    run(sequence, tmp_path / "out", model=train(tmp_path / "tiles", tmp_path / "model", method="lda"))
    np.testing.assert_array_equal(
        masks(tmp_path / "out"), bgs.subtract(FRAMES, "lda", model=bgs.fit(FRAMES, "lda", LABELS))
    )


def test_what_cannot_be_trained_is_refused_before_anything_is_written(train, run, tmp_path):
    sequence = write_sequence(tmp_path / "square", FRAMES)
    for method, message in [("mmc", "trains on labels"), ("mog", "no model to train"), (None, "--method")]:
        with pytest.raises(bgs.UsageError, match=message):
            train(sequence, tmp_path / "model", method=method)
    with pytest.raises(bgs.UsageError, match="needs a model"):
        run(sequence, tmp_path / "model", method="mmc")
    assert not (tmp_path / "model").exists()


def test_a_model_must_fit_the_job(train, run, tmp_path):
    sequence = write_sequence(tmp_path / "square", FRAMES)
    model = train(sequence, tmp_path / "model", method="pca")
    with pytest.raises(bgs.UsageError, match=r"size 37x44 .* these are 30x44"):
        run(write_sequence(tmp_path / "narrow", FRAMES[:, :, :30]), tmp_path / "a", model=model)
    with pytest.raises(bgs.UsageError, match="trained for pca"):
        run(sequence, tmp_path / "b", model=model, method="kde")
    with pytest.raises(bgs.UsageError, match="other settings"):
        train(sequence, model, method="kde")
    max(
        (path for path in (tmp_path / "model").rglob("*") if path.is_file()), key=lambda p: p.stat().st_size
    ).unlink()
    with pytest.raises(bgs.BgsError, match="missing: train the model again"):
        run(sequence, tmp_path / "c", model=model)
