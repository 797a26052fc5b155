import csv
import json

import cv2
import numpy as np
import pytest

import bgs
from tests.archives import masks, upload, write_sequence
from tests.clips import write_video
from tests.scenes import moving_square

SHAPE = (48, 40)
NAMES = ("a/one", "a/two", "b/three")


def scene(seed=0):
    """The truth is a little off, so that no metric is perfect."""
    frames, labels = moving_square(30, SHAPE, enters=10, seed=seed)
    return frames, np.roll(labels, 1 + seed, axis=2)


def f_of(found, labels):
    return 2 * np.sum((found == 1) & (labels == 1)) / (np.sum(found == 1) + np.sum(labels == 1))


def rows_of(cli, *arguments):
    status, out, err = cli("evaluate", *arguments, "--format", "json")
    return status, {row["camera"]: row for row in json.loads(out)}, err


@pytest.fixture(scope="module")
def tree(tmp_path_factory, client):
    root = tmp_path_factory.mktemp("evaluate")
    for seed, name in enumerate(NAMES):
        write_sequence(root / "tree" / name, *scene(seed))
    bgs.run(root / "tree", root / "out", method="zivkovic", save="score", client=client, progress=False)
    return root / "tree", root / "out"


def test_metrics_and_means_follow_cdnet(tree, cli):
    status, rows, _ = rows_of(cli, tree[1], tree[0])
    assert (status, list(rows)) == (0, [*NAMES, "a", "b", "overall", "mean"])
    one, two, three = (f_of(masks(tree[1], name), scene(seed)[1]) for seed, name in enumerate(NAMES))
    expected = [one, two, three, (one + two) / 2, three, (one + two) / 4 + three / 2, (one + two + three) / 3]
    assert [row["f_measure"] for row in rows.values()] == pytest.approx(expected)
    found, true = masks(tree[1], "a/one") == 1, scene()[1] == 1
    assert rows["a/one"]["pwc"] == pytest.approx(100 * np.mean(found != true))
    assert rows["a/one"]["similarity"] == pytest.approx(np.sum(found & true) / np.sum(found | true))
    assert (rows["mean"]["frames"], rows["mean"]["not_analysed"]) == (90, 0)


def test_roc_area_is_the_chance_that_foreground_outscores_background(tree, tmp_path):
    from scipy.stats import mannwhitneyu

    table = bgs.evaluate(bgs.open(tree[1]), tree[0], camera="a/one", roc=tmp_path / "roc.csv")
    scores, true = bgs.open(tree[1]).dataset("a/one").score.compute(scheduler="sync").values, scene()[1] == 1
    wins = mannwhitneyu(scores[true], scores[~true]).statistic
    assert table.roc_area.tolist() == pytest.approx([wins / true.sum() / (~true).sum()], abs=1e-3)
    points = [(row["fpr"], row["tpr"]) for row in csv.DictReader((tmp_path / "roc.csv").open())]
    assert (points[0], points[-1]) == (("0.0", "0.0"), ("1.0", "1.0"))
    bgs.evaluate(tree[1], tree[0], roc=tmp_path / "roc.png")
    assert cv2.imread(str(tmp_path / "roc.png")).std() > 0


def test_one_sequence_of_a_tree_on_s3(tree, cli, s3):
    _, rows, err = rows_of(cli, tree[1], upload(tree[0] / "a/two", f"{s3}/two"))
    assert list(rows) == ["a/two"]
    assert "a/one, b/three" in err


def test_unreadable_frames_are_reported_and_not_counted(run, cli, tmp_path):
    source = write_sequence(tmp_path / "road", *scene())
    (source / "input/in000020.png").write_bytes(b"spoilt")
    (source / "temporalROI.txt").write_text("11 999")
    run(source, tmp_path / "out")
    status, rows, err = rows_of(cli, tmp_path / "out", source / "groundtruth")
    row = rows["road"]
    assert (status, row["frames"], row["not_analysed"]) == (3, 19, 1)
    assert row["tp"] + row["fp"] + row["fn"] + row["tn"] == 19 * np.prod(SHAPE)
    assert "unreadable" in err


def test_reduced_results_are_scored_at_the_size_of_the_truth(run, cli, tmp_path):
    frames, labels = scene()
    run(write_sequence(tmp_path / "road", frames, labels), tmp_path / "out", height=24, fps=12.5)
    status, rows, err = rows_of(cli, tmp_path / "out", tmp_path / "road")
    enlarged = masks(tmp_path / "out").repeat(2, axis=1).repeat(2, axis=2)
    assert (status, rows["road"]["not_analysed"], rows["road"]["roc_area"]) == (0, 15, None)
    assert rows["road"]["f_measure"] == pytest.approx(f_of(enlarged, labels[::2]))
    assert "15 frames have truth but were not analysed" in err


def test_a_video_against_truth_numbered_from_zero(run, tmp_path):
    frames, labels = scene()
    run(write_video(tmp_path / "road.mp4", frames), tmp_path / "out")
    table = bgs.evaluate(tmp_path / "out", write_sequence(tmp_path / "truth", frames, labels, first=0))
    assert table.f_measure.tolist() == pytest.approx([f_of(masks(tmp_path / "out"), labels)])


def test_wrong_requests_get_one_line(tree, run, cli, tmp_path):
    labels = scene()[1]
    run(tree[0] / "a/one", tmp_path / "out")
    write_sequence(tmp_path / "wide", None, labels[:, :20])
    for arguments, status, words in [
        ([tmp_path / "nowhere"], 1, "does not exist"),
        ([tmp_path / "out"], 1, "holds no truth"),
        ([tmp_path / "wide"], 1, "does not fit footage of 40x48"),
        ([tree[0], "--roc", tmp_path / "roc.png"], 2, "--save score"),
        ([tree[0], "--roc", tmp_path / "roc.pdf"], 2, ".png or .csv"),
    ]:
        outcome = cli("evaluate", tmp_path / "out", *arguments)
        assert (outcome[0], outcome[2].count("\n")) == (status, 1)
        assert words in outcome[2]
