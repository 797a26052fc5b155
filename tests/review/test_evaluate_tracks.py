import json

import motmetrics
import numpy as np
import pytest

import bgs
from bgs.evaluation import mot
from bgs.location import Location
from tests.archives import write_sequence
from tests.scenes import moving_square


@pytest.fixture(scope="module")
def job(tmp_path_factory, client):
    """Results of two sequences, and the lines of their own MOT export."""
    root = tmp_path_factory.mktemp("mot")
    for name in ("one", "two"):
        write_sequence(root / "footage" / name, *moving_square(40, (48, 64), enters=10))
    bgs.run(root / "footage", root / "out", method="zivkovic", client=client, progress=False)
    bgs.export(root / "out", root / "one.txt", format="mot", camera="one")
    return root, (root / "one.txt").read_text().splitlines()


def rows_of(cli, *arguments):
    status, out, err = cli("evaluate", *arguments, "--format", "json")
    assert status == 0, err
    return {row["camera"]: row for row in json.loads(out)}


def test_a_folder_of_sequences_is_scored_as_written_on_any_system(job, cli, tmp_path):
    root, lines = job
    (tmp_path / "one" / "gt").mkdir(parents=True)
    (tmp_path / "two").mkdir()
    (tmp_path / "one/gt/gt.txt").write_text("\ufeff" + "\r\n".join(lines).replace(",", ", ") + "\r\n\r\n")
    cut = len(lines) // 3
    renamed = [line.replace(",1,", ",9,", 1) for line in lines[:cut]]
    (tmp_path / "two/gt.txt").write_text("\n".join([*renamed, *lines[cut:]]))
    rows = rows_of(cli, root / "out", tmp_path)
    kept = 1 - cut / len(lines)
    assert {name: row["idf1"] for name, row in rows.items()} == pytest.approx(
        {"one": 1, "two": kept, "overall": (1 + kept) / 2}
    )
    assert [rows["two"][key] for key in ("objects", "tracks", "mota", "motp")] == [2, 1, 1, 1]
    assert bgs.evaluate(root / "out", tmp_path / "two").camera.tolist() == ["two"]


def test_masks_are_scored_where_there_are_both_unless_the_file_is_named(job, cli):
    root, lines = job
    (file := root / "footage/one/gt.txt").write_text("\n".join([*lines, "50,1,1,1,5,5"]))
    assert "f_measure" in rows_of(cli, root / "out", root / "footage")["one"]
    row = rows_of(cli, root / "out", file)["one"]
    assert (row["idf1"], row["not_analysed"]) == (1, 10)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("1,1,2,2,5,5", [], "--camera"),
        ("1,1,2,2,5,5", ["--camera", "one", "--roc", "roc.png"], "--roc"),
        ("1,1,2,2,5,5\n2,1,2,2", ["--camera", "one"], "line 2"),
        ("frame,id,x,y,w,h", ["--camera", "one"], "line 1"),
        ("1,-1,2,2,5,5\n1,-1,9,9,5,5", ["--camera", "one"], "two boxes"),
        ("", ["--camera", "one"], "no boxes"),
    ],
)
def test_bad_truth_is_refused_in_one_line(job, cli, tmp_path, text, options, cause):
    (tmp_path / "gt.txt").write_text(text)
    status, _, err = cli("evaluate", job[0] / "out", tmp_path / "gt.txt", *options)
    assert status
    assert cause in err.strip().splitlines()[-1]


def test_flagged_boxes_are_not_missed_and_distractors_excuse_a_box(tmp_path):
    (tmp_path / "gt.txt").write_text("1,1,1,1,9,9,1,1,1\n1,2,21,1,9,9,0,7,1\n1,3,41,1,9,9,0,3,1\n")
    truth = mot.read_truth(Location.parse(tmp_path / "gt.txt"))
    boxes = np.array([[1, track, 20 * track, 0, 9, 9] for track in range(3)])
    scored = {
        "all": mot.score(truth, np.array([1]), boxes),
        "none": mot.score(truth, np.array([1]), boxes[:0]),
    }
    scored["unread"] = mot.score(truth, np.zeros(0, int), boxes[:0])
    rows = mot.table(scored)
    assert [(row["recall"], row["precision"]) for row in rows] == [
        (1, 0.5),
        (0, None),
        (None, None),
        (0.5, 0.5),
    ]


@pytest.mark.parametrize(("seed", "sequences"), [(0, 1), (1, 2), (2, 2), (3, 11)])
def test_identities_are_matched_as_py_motmetrics_matches_them(seed, sequences):
    random = np.random.default_rng(seed)

    def crowd(ids):
        rows = [(frame, name) for frame in range(1, 30) for name in random.choice(ids, 4, replace=False)]
        return np.column_stack([rows, random.uniform(0, 14, (len(rows), 2)), np.full((len(rows), 2), 20)])

    truths = {str(name): mot.Truth(crowd(9), np.zeros((0, 6))) for name in range(sequences)}
    scored = {name: mot.score(truth, np.arange(1, 30), crowd(5 + 3 * seed)) for name, truth in truths.items()}
    names, matches = ["idf1", "idp", "idr", "mota"], [each.matches for each in scored.values()]
    expected = motmetrics.metrics.create().compute_many(
        matches, metrics=names, generate_overall=sequences > 1
    )
    np.testing.assert_allclose([[row[name] for name in names] for row in mot.table(scored)], expected)
