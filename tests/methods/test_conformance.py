"""What every method in the registry promises, whatever its kind."""

import io
import pickle
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from bgs import fit
from bgs.methods import registry
from bgs.methods.bands import model_rows, without_halo
from bgs.methods.base import BatchMethod, OnlineMethod, Output, Place, Save, Trainable, WindowMethod
from bgs.methods.in_process import ArrayClip, label_frames
from bgs.numerics.blocked import LocalBlocked, split_rows, with_halo
from bgs.numerics.labels import BACKGROUND, FOREGROUND, SHADOW
from tests.scenes import f_measure, moving_square, tile_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

NAMES = list(registry.BUILT_IN)
EVERYTHING = Save(score=True, background=True)
FRAMES, ENTERS = 56, 32
CUTS = (0, 1, 8, 35, 37, FRAMES)


def cases(kind=object):
    """Each method of a kind in colour and in grey; one that can be trained, also from a trained model."""
    found = []
    for name in NAMES:
        method = registry.method_class(name)
        if not issubclass(method, kind):
            continue
        trainable = issubclass(method, Trainable)
        starts = [True] if trainable and method.needs_labels else [False, True] if trainable else [False]
        for trained in starts:
            for grey in (False, True):
                label = f"{name}-{'grey' if grey else 'colour'}{'-trained' * trained}"
                found.append(pytest.param((name, grey, trained), id=label))
    return pytest.mark.parametrize("case", found)


@cache
def scene(case, shape=(44, 37), side=10):
    """The method, frames, their labels and the model, trained on the empty scene unless it uses labels."""
    name, grey, trained = case
    method = registry.create(name)
    frames, labels = moving_square(FRAMES, shape, grey=grey, enters=ENTERS, side=side)
    known = slice(None) if trained and (method.uses_labels or method.needs_labels) else slice(ENTERS)
    return method, frames, labels, fit(frames[known], name, labels[known]) if trained else None


def joined(outputs, time=True):
    fields = ([getattr(output, name) for output in outputs] for name in ("mask", "score", "background"))
    return Output(*(None if f[0] is None else np.concatenate(f, axis=0 if time else -2) for f in fields))


def run(method, frames, model=None, save=EVERYTHING):
    return joined(list(label_frames(method, ArrayClip(frames), save, model)))


@cache
def whole(case):
    method, frames, _, model = scene(case)
    return run(method, frames, model)


def reloaded(state):
    stored = io.BytesIO()
    np.savez(stored, **state)
    stored.seek(0)
    return dict(np.load(stored))


def stepped(case, own=None, cuts=(0, FRAMES), between=lambda state: state):
    """An online method's raw output for the rows `own`, with time cut at `cuts`."""
    method, frames, _, model = scene(case)
    shape = frames.shape[1:3]
    own = own or range(shape[0])
    rows = with_halo(own, method.halo or 0, shape[0])
    tile = np.ascontiguousarray(tile_of(method, frames)[:, :, rows.start : rows.stop])
    untouched = tile.copy()
    place = Place(0, rows, shape[0], 25.0)
    training = tile[: 1 if model else method.training_frames]
    state = method.start(training, place, model and model_rows(model, shape, rows))
    outputs = []
    for first, stop in pairwise(cuts):
        state = between(state)
        output = method.step(state, tile[first:stop], place._replace(frame=first), EVERYTHING)
        outputs.append(without_halo(output, rows, own))
    np.testing.assert_array_equal(tile, untouched, "the method wrote to its input")
    return joined(outputs)


def assert_identical(actual, expected):
    for name in ("mask", "score", "background"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), name, strict=True)


def assert_well_formed(output, method, frames):
    shape = frames.shape[:3]
    assert (output.mask.shape, output.mask.dtype) == (shape, np.uint8)
    assert np.isin(output.mask, (BACKGROUND, FOREGROUND, SHADOW)).all()
    assert (output.score.shape, output.score.dtype) == (shape, np.float32)
    assert np.isfinite(output.score).all()
    assert (output.background.shape, output.background.dtype) == (tile_of(method, frames).shape, np.uint8)


@pytest.mark.parametrize("name", NAMES)
def test_describes_itself_and_travels(name):
    method = registry.create(name)
    assert type(method).__doc__
    assert all(field.description for field in type(method).model_fields.values())
    assert method.bytes_per_pixel(3) >= method.bytes_per_pixel(1) > 0
    assert pickle.loads(pickle.dumps(method)) == method
    assert registry.create(name, method.model_dump(mode="json")) == method


@cases()
def test_finds_a_moving_object(case):
    method, frames, labels, _ = scene(case)
    output = whole(case)
    assert_well_formed(output, method, frames)
    assert f_measure(output.mask, labels) > 0.4
    assert output.score[labels == 1].mean() > output.score[labels == 0].mean()


@cases()
def test_saving_more_leaves_the_mask_alone(case):
    method, frames, _, model = scene(case)
    plain = run(method, frames, model, Save())
    assert plain.score is None and plain.background is None
    np.testing.assert_array_equal(plain.mask, whole(case).mask)


@cases(OnlineMethod)
def test_tiled_equals_whole(case):
    method, frames, _, _ = scene(case)
    bands = split_rows(frames.shape[1], 1 if method.halo is None else 3)
    assert_identical(joined([stepped(case, own, CUTS) for own in bands], time=False), stepped(case))


@cases(OnlineMethod)
def test_resumed_equals_uninterrupted(case):
    assert_identical(stepped(case, cuts=CUTS, between=reloaded), stepped(case))


@cases(WindowMethod)
def test_parts_of_a_window_equal_the_whole(case):
    method, frames, _, _ = scene(case)
    clip = ArrayClip(frames)
    model = method.fit(clip, range(FRAMES))
    parts = [
        o for cut in pairwise(CUTS) for o in method.label(reloaded(model), clip, range(*cut), EVERYTHING)
    ]
    assert_identical(joined(parts), joined(list(method.label(model, clip, range(FRAMES), EVERYTHING))))


@cases(BatchMethod)
def test_parts_of_a_batch_equal_the_whole(case):
    method, frames, _, _ = scene(case)
    matrix = LocalBlocked.from_tile(tile_of(method, frames), method.halo or 0)
    solution = method.solve(matrix)
    for block in matrix.blocks:
        parts = [method.label(block, solution, range(*cut), EVERYTHING) for cut in pairwise(CUTS)]
        assert_identical(joined(parts), method.label(block, solution, range(FRAMES), EVERYTHING))


@cases()
@pytest.mark.parametrize("shape", [(5, 7), (1, 1)], ids=["5x7", "1x1"])
def test_tiny_frames(case, shape):
    method, frames, _, model = scene(case, shape, side=2)
    frames = frames[ENTERS - 6 : ENTERS + 6]
    assert_well_formed(run(method, frames, model), method, frames)


@cases()
def test_one_frame(case):
    method, frames, _, model = scene(case)
    output = run(method, frames[:1], model)
    assert_well_formed(output, method, frames[:1])
    assert np.mean(output.mask == FOREGROUND) <= (0.02 if model else 0)


@cases()
@pytest.mark.parametrize("level", [0, 117])
def test_constant_video_has_no_foreground(case, level):
    name, grey, trained = case
    method = registry.create(name)
    frames = np.full((12, 9, 11) if grey else (12, 9, 11, 3), level, np.uint8)
    model = fit(frames, name, np.zeros((12, 9, 11), np.uint8)) if trained else None
    output = run(method, frames, model)
    assert_well_formed(output, method, frames)
    assert not output.mask.any()
    assert np.abs(output.background.astype(int) - level).max() <= 1
