import json
import shutil

import cv2
import numpy as np
import pytest

import bgs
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
