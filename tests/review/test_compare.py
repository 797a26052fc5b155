import json
import shutil

import cv2
import numpy as np
import pytest

import bgs
from bgs.evaluation import curves
from bgs.evaluation.compare import bench, contenders
from bgs.location import Location
from tests.archives import assert_same_results, contents, masks, record, scene, write_sequence
from tests.scenes import moving_square

METHODS = ["zivkovic", "zivkovic:clean_median=5"]
FOLDERS = ["zivkovic", "zivkovic_clean_median=5"]


@pytest.fixture
def source(tmp_path):
    return write_sequence(tmp_path / "road", *moving_square(24, enters=8))


@pytest.fixture
def jobs(monkeypatch):
    """The name of each store that a comparison works on."""
    names, execute = [], bench.execute
    monkeypatch.setattr(
        bench, "execute", lambda job, *rest: names.append(Location(job.out).name) or execute(job, *rest)
    )
    return names


def test_each_method_gets_an_ordinary_store_from_one_decoding(source, run, client, jobs, tmp_path):
    out = tmp_path / "out"
    table = bgs.compare(source, out, methods=METHODS, client=client)
    assert jobs[:3] == ["tiles", *FOLDERS]
    assert (table.method.tolist(), table.frames.tolist()) == (METHODS, [24, 24])
    assert (table.fps > 0).all()

    alone = bgs.evaluate(run(source, tmp_path / "alone", clean_median=5, save="score"), source)
    assert np.array_equal(masks(out / FOLDERS[1]), masks(tmp_path / "alone"))
    assert (table.f_measure[1], table.roc_area[1]) == (alone.f_measure[0], alone.roc_area[0])
    assert bgs.open(out / FOLDERS[0]).about["source"] == str(source)
    assert not [file for file in out.rglob("*") if file.name in ("score", "tiles")]
    assert all(cv2.imread(str(out / name)).std() > 0 for name in ("masks.png", "roc.png"))

    stores, jobs[:] = contents(out / FOLDERS[0]), []
    assert bgs.compare(source, out, ",".join(METHODS), client=client).equals(table)
    run(source, out / FOLDERS[0])
    assert (jobs, contents(out / FOLDERS[0])) == ([], stores)


def test_an_interrupted_comparison_resumes(source, client, jobs, monkeypatch, tmp_path):
    warm_up = bench.warm_up

    def fail_at_the_second(client, found):
        if found.out.name == FOLDERS[1]:
            raise KeyboardInterrupt
        warm_up(client, found)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(bench, "warm_up", fail_at_the_second)
        bgs.compare(source, tmp_path / "out", METHODS, client=client)
    jobs.clear()
    table = bgs.compare(source, tmp_path / "out", METHODS, roc=False, client=client)
    assert (jobs, table.frames.tolist()) == (["tiles", FOLDERS[1]], [24, 24])
    assert not (tmp_path / "out/roc.png").exists()


def test_wallflower_on_the_command_line(cli, tmp_path):
    frames, labels = moving_square(24, enters=8)
    folder = tmp_path / "wallflower/Camouflage"
    folder.mkdir(parents=True)
    for number, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"b{number:05}.bmp"), frame)
    cv2.imwrite(str(folder / "hand_segmented_00009.bmp"), 255 * labels[9])
    options = ["--methods", "zivkovic", "--save", "score", "--workers", 1, "--format", "json"]
    status, out, _ = cli("compare", folder.parent, tmp_path / "out", *options)
    [row] = json.loads(out)
    assert (status, row["method"]) == (0, "zivkovic")
    assert min(row["recall"], row["roc_area"]) > 0.95


def test_an_archive_without_truth_into_s3(run, client, s3, tmp_path):
    record(tmp_path / "footage", "door", "2024-05-01T08:00:00", scene(6, [(3, 5)]))
    table = bgs.compare(tmp_path / "footage", f"{s3}/out", ["zivkovic"], height=32, client=client)
    assert table.f_measure.isna().all()
    assert (Location(s3) / "out").children() == [".bgs-comparison", "masks.png", "zivkovic"]
    run(tmp_path / "footage", tmp_path / "alone", height=32)
    assert_same_results(table.results[0], tmp_path / "alone")


def test_tiles_as_the_source_and_a_trained_model(source, run, client, jobs, tmp_path):
    run(source, tmp_path / "tiles", kind="tiles")
    model = bgs.train(source, tmp_path / "model", method="mmc", client=client, progress=False)
    table = bgs.compare(
        tmp_path / "tiles", tmp_path / "out", [f"mmc:model={model}"], roc=False, client=client
    )
    assert jobs == ["mmc_model=model"]
    assert table.recall[0] > 0.5
    assert bgs.open(tmp_path / "tiles").cameras == ["road"]


def test_faults_are_found_before_any_work(source, cli, tmp_path):
    for options, status, words in [
        ("zivkovic,zivcovic", 2, "unknown method"),
        ("zivkovic,mmc", 2, "mmc:model="),
        ("zivkovic:speed=9", 2, "no parameter"),
        ("zivkovic:fast", 2, "KEY=VALUE"),
        ("zivkovic:clean_median=3,zivcovic", 2, "unknown method"),
        ("zivkovic:clean_median=3,-1", 2, "clean_median = '-1'"),
        ("zivkovic:clean_open=0,1,2,3,4,5,6,7,8,9,10:clean_close=0,1,2,3,4,5,6,7,8,9", 2, "over the limit"),
        ("zivkovic,zivkovic", 2, "share the folder"),
        (",", 2, "name the methods"),
        (f"zivkovic --truth {source}/input", 1, "no truth"),
    ]:
        outcome = cli("compare", source, tmp_path / "out", "--methods", *options.split())
        assert (outcome[0], (tmp_path / "out").exists()) == (status, False)
        assert words in outcome[2]
    before = contents(shutil.copytree(source, tmp_path / "mine"))
    assert cli("compare", source, tmp_path / "mine", "--methods", "zivkovic")[0] == 2
    assert contents(tmp_path / "mine") == before


def test_parameters_may_hold_colons_and_commas():
    found = contenders.parse("mog, pcp:solver=apg,window=50,mmc:model=s3://b/m:k=1,choquet:densities=0.5,0.3")
    assert [(entry.method, entry.parameters) for entry in found] == [
        ("mog", {}),
        ("pcp", {"solver": "apg", "window": "50"}),
        ("mmc", {"model": "s3://b/m", "k": "1"}),
        ("choquet", {"densities": "0.5,0.3"}),
    ]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("threshold=2.5, 3.5,MOG2", "hindsight:threshold=2.5 hindsight:threshold=3.5 MOG2"),
        ("pcp:solver=apg,ialm:window=9,irls", "pcp:solver=apg:window=9 pcp:solver=ialm:window=9 irls"),
        (
            "knn:history=5,9:shadows=true,false",
            " ".join(f"knn:history={n}:shadows={on}" for n in (5, 9) for on in ("true", "false")),
        ),
    ],
)
def test_a_sweep_is_a_method_for_each_value(text, labels):
    assert [entry.label for entry in contenders.parse(text)] == labels.split()


def test_a_sweep_is_plotted_beside_opencvs_own_masks(source, client, tmp_path):
    out = tmp_path / "out"
    table = bgs.compare(source, out, "zivkovic:clean_min_area=0,9999,MOG2,KNN", save="score", client=client)
    assert (table.recall[0] > 0.9, table.recall[1], table.events[1], table.recall[3] > 0.5) == (
        True,
        0,
        0,
        True,
    )
    assert table.roc_area.isna().tolist() == [False, False, True, True]
    mog2 = cv2.createBackgroundSubtractorMOG2()
    theirs = np.array([mog2.apply(cv2.imread(str(file))) for file in sorted((source / "input").iterdir())])
    assert np.array_equal(np.array([0, 255, 127])[masks(out / "opencv-mog2")], theirs)
    plot = cv2.imread(str(out / "sweep.png"))[curves.TOP - 4 : curves.TOP + curves.HEIGHT + 4, :, ::-1]
    rows, columns = np.nonzero((plot == curves.COLOURS[2]).all(axis=-1))
    assert np.corrcoef(rows, columns)[0, 1] > 0.99, "recall falls from left to right"


def test_a_baseline_runs_through_segments_without_checkpoints(run, monkeypatch, tmp_path):
    monkeypatch.setattr("bgs.engine.graphs.online.CHECKPOINT_BYTES_PER_S", np.inf)
    record(tmp_path / "footage", "door", "2024-05-01T08:00:50", scene(150, [(100, 104)]), file_s=150)
    results = run(tmp_path / "footage", tmp_path / "out", method="opencv-knn", clean_median=5)
    assert len(results.camera().segments()) > 1
    assert results.event_rows()[-1]["offset_s"] == 100
    assert not list((tmp_path / "out").rglob("*.npz"))


def test_opencvs_names_suggest_our_own_methods(cli, tmp_path):
    status, _, err = cli("run", tmp_path, tmp_path / "out", "--method", "MOG2")
    assert (status, "did you mean 'zivkovic'" in err) == (2, True)
