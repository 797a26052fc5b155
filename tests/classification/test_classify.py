"""`bgs classify` with the real detector, on a portrait that comes with Matplotlib."""

import json
import shutil
import time
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from matplotlib.cbook import get_sample_data

import bgs
from bgs.classification import detector, labelling
from bgs.location import Location
from bgs.store.lease import Lease
from tests.archives import FPS, record, scene, upload

pytest.importorskip("transformers")
START = "2024-05-01T10:00:00"
SHAPE = (160, 320)
PORTRAIT = cv2.imread(str(get_sample_data("grace_hopper.jpg", asfileobj=False)))[..., ::-1]


def walk(frames, start, stop, lefts, picture=PORTRAIT):
    small = cv2.resize(picture, (64, 76), interpolation=cv2.INTER_AREA)
    numbers = range(start * FPS, stop * FPS)
    for number, left in zip(numbers, np.linspace(*lefts, len(numbers)).astype(int), strict=True):
        frames[number, 50:126, left : left + 64] = small
    return frames


def ground(seconds):
    return scene(seconds, shape=SHAPE) // 4 + 150


@pytest.fixture(scope="module")
def model():
    try:
        return detector._download(detector.DEFAULT)
    except bgs.BgsError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def analysed(tmp_path_factory, client):
    """A person in the first file, and a plain bar in the second."""
    root = tmp_path_factory.mktemp("analysed")
    frames = walk(ground(20), 4, 7, (0, 256))
    for number in range(15):
        frames[14 * FPS + number, 80:90, 16 * number : 16 * number + 50] = 30
    record(root / "archive", "gate", START, frames, 10)
    bgs.run(root / "archive", root / "out", method="median", client=client, progress=False)
    return root


@pytest.fixture
def store(analysed, tmp_path, run):
    shutil.copytree(analysed, tmp_path, dirs_exist_ok=True)
    run(tmp_path / "archive", tmp_path / "out", method="median")  # finds the footage in its new place
    return tmp_path / "out"


@pytest.fixture
def classify(client, model):
    return lambda out, **options: bgs.classify(out, client=client, progress=False, **options)


def labels(out):
    return [event["label"] for event in bgs.open(out).event_rows()]


def test_a_person_is_named_and_what_cannot_be_is_kept_as_unknown(store, model, cli, monkeypatch):
    assert labels(store) == [None, None]
    status, _, err = cli("classify", store, "--to", "2024-05-01T10:00:10Z", "--workers", 1)
    assert (status, labels(store)) == (0, ["person", None])
    assert "classified 1 event: 1 person" in err
    assert "1 event: 1 unknown; 1 had a label already" in cli("classify", store, "--workers", 1)[2]
    person, bar = bgs.open(store).event_rows()
    assert (person["kind"], bar["label"], bar["kind"], bar["confidence"]) == ("person", "unknown", None, None)
    assert 0.9 < person["confidence"] <= 1
    _, out, err = cli("events", store, "--label", "person", "--format", "json")
    assert json.loads(out) == [person]
    assert "unknown" in err

    monkeypatch.setattr(labelling, "detect", None)
    assert cli("classify", store) == (0, "", "no events to classify; 2 had a label already\n")
    assert bgs.open(store).state == "done"


def test_labels_outlast_later_footage_and_corrected_dates_and_go_with_forget(store, classify, run):
    archive = store.with_name("archive")
    classify(store)
    record(archive, "gate", "2024-05-01T10:00:20", walk(ground(10), 4, 7, (256, 0)))
    run(archive, store, method="median")
    assert labels(store) == ["person", "unknown", None]
    (archive / "2024-05-01").rename(archive / "2024-06-11")
    events = run(archive, store, method="median", classify=True).event_rows()
    assert [(e["start"][:10], e["label"]) for e in events] == [
        ("2024-06-11", label) for label in ("person", "unknown", "person")
    ]

    bgs.forget(store, start="2024-06-11T10:00:06Z", end="2024-06-11T10:00:20Z")
    assert labels(store) == ["person", "person"], "what is left of an event keeps its label"
    stored = [pd.read_parquet(file) for file in store.glob("labels/gate/*")]
    assert sum(map(len, stored)) == 2
    bgs.forget(store, "gate")
    assert not list(store.glob("labels/*"))


@pytest.mark.parametrize("noticed", [False, True])
def test_an_event_whose_footage_is_gone_stays_unclassified_and_is_counted(noticed, store, model, run, cli):
    max(store.with_name("archive").rglob("*.mp4")).unlink()
    if noticed:
        run(store.with_name("archive"), store, method="median")
    status, _, err = cli("classify", store, "--workers", 1)
    assert (status, labels(store)) == (3, ["person", None])
    assert "not classified: 1 event whose footage is gone" in err


def test_an_interrupted_job_keeps_what_it_has_found(store, classify, client, monkeypatch):
    def failing(name, picture, crop, size):
        if crop[2] - crop[0] < 150:  # around the bar
            for _ in range(300):
                time.sleep(0.1 * (labels(store)[0] is None))
            raise bgs.BgsError("failed")
        return detector.detect(name, picture, crop, size)

    monkeypatch.setattr("bgs.classification.stage.BATCH_EVENTS", 1)
    monkeypatch.setattr(labelling, "detect", failing)
    with pytest.raises(bgs.BgsError, match="failed"):
        classify(store)
    assert labels(store) == ["person", None]


def test_two_who_walk_together_are_split_by_the_real_detector(tmp_path, run, classify):
    frames = walk(walk(ground(10), 4, 6, (20, 120)), 4, 6, (84, 184), PORTRAIT[:, ::-1])
    record(tmp_path / "archive", "gate", START, frames)
    assert len(run(tmp_path / "archive", tmp_path / "out", method="median").event_rows()) == 1
    events = classify(tmp_path / "out", split=True).event_rows()
    assert [(event["label"], round(event["duration_s"])) for event in events] == [("person", 2)] * 2


def test_it_waits_its_turn_for_the_store(store, classify):
    Lease(Location.parse(store))
    with pytest.raises(bgs.BgsError, match="in use by another job"):
        classify(store)


def test_a_store_on_s3_and_a_damaged_file_of_labels(store, classify, s3):
    out = upload(store, f"{s3}/out")
    classify(out, min_area=0.05)
    assert labels(out) == ["person", None]
    (Location.parse(out) / "labels/gate/2024-05-01.labels.parquet").write(b"junk")
    assert len(bgs.verify(out)) == 1
    assert labels(out) == [None, None]


def test_a_store_of_the_first_release(tmp_path, classify, run):
    shutil.unpack_archive(Path(__file__).parents[1] / "store/format-1.zip", tmp_path)
    assert classify(tmp_path / "results").unclassified == 1, "its footage is no longer where it was"
    run(tmp_path / "footage", tmp_path / "results", method="median")
    assert classify(tmp_path / "results").unclassified == 0
    assert labels(tmp_path / "results") == ["unknown"]


def test_another_kind_of_detector_in_a_folder_gives_its_own_labels(store, classify, tmp_path):
    import torch
    from transformers import YolosConfig, YolosForObjectDetection, YolosImageProcessorPil

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    yolos = YolosForObjectDetection(
        YolosConfig(id2label={0: "Pickup_Truck"}, num_detection_tokens=1, **sizes)
    )
    with torch.no_grad():  # it sees a truck in the middle of any picture
        yolos.class_labels_classifier.layers[-1].bias[0] = 9
        yolos.bbox_predictor.layers[-1].bias[2:] = -0.4
    for part in (yolos, YolosImageProcessorPil()):
        part.save_pretrained(tmp_path / "yolos")
    classify(store, min_area=0.05)
    event = classify(store, min_area=0.05, detector=tmp_path / "yolos").event_rows()[0]
    assert (event["label"], event["kind"]) == ("vehicle", "Pickup_Truck")
    assert classify(store, min_area=0.05).event_rows()[0] == event


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("pickle", "no weights in safetensors"),
        ("code", "custom code"),
        ("weights", "not those of a whole object detector"),
    ],
)
def test_an_unsafe_or_unfit_folder_is_refused(fault, words, model, tmp_path):
    from safetensors.numpy import save_file

    config = json.loads((model / "config.json").read_text())
    if fault == "code":
        config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
        (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    elif fault == "weights":
        config = {"model_type": "yolos", "hidden_size": 12, "num_hidden_layers": 1}
    (tmp_path / "config.json").write_text(json.dumps(config))
    save_file(
        {"w": np.zeros(1)}, tmp_path / ("pytorch_model.bin" if fault == "pickle" else "model.safetensors")
    )
    with pytest.raises(bgs.UsageError, match=words):
        detector._load(str(tmp_path))
    assert not (tmp_path / "ran").exists()


def test_no_network_no_extra_and_no_folder_give_one_line_each(store, cli, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    status, _, err = cli("classify", store, "--detector", "nobody/nothing", "--workers", 1)
    assert status == 1
    assert err.splitlines()[-1].startswith("bgs: cannot download the detector nobody/nothing")
    assert cli("classify", store, "--detector", "./none") == (
        2,
        "",
        "bgs: the detector './none' is not a folder\n",
    )
    monkeypatch.setattr(detector, "find_spec", lambda name: None)
    for command in (["classify", store], ["run", store.with_name("archive"), store, "--classify"]):
        status, _, err = cli(*command)
        assert (status, err.count("\n"), 'pip install "bgs[classify]"' in err) == (1, 1, True)
    assert labels(store) == [None, None]
