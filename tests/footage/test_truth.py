import pickle

import cv2
import numpy as np
import pytest

from bgs.errors import BgsError
from bgs.footage.truth import find_truth
from bgs.location import Location

LABELS = np.array([[0, 50, 85, 170, 255]], np.uint8)


def write(file, image):
    file.write(cv2.imencode(file.url[-4:], image)[1].tobytes())


@pytest.fixture
def tree(tmp_path):
    """night/road has truth for frames 0, 1, 2 and 4; rain/road for frame 1; rain/park for frame 7."""
    tree = Location.parse(tmp_path / "tree")
    for sequence, numbers in {"night/road": (0, 1, 2, 4), "rain/road": (1,), "rain/park": (7,)}.items():
        for number in numbers:
            write(tree / f"{sequence}/groundtruth/gt{number:06}.png", LABELS)
    (tree / "night/road/groundtruth/Thumbs.db").write(b"")
    (tree / "night/road/temporalROI.txt").write(b"1 9\r\n")
    return tree


@pytest.mark.parametrize(
    ("folder", "camera", "numbers"),
    [
        ("", "night/road", [1, 2, 4]),
        ("", "copy/rain/road", [1]),
        ("", "park", [7]),
        ("night", "night/road", [1, 2, 4]),
        ("night/road", "road", [1, 2, 4]),
        ("night/road/groundtruth", "my-clip", [1, 2, 4]),
    ],
)
def test_found_from_any_level(tree, folder, camera, numbers):
    assert find_truth(tree / folder, camera).numbers == numbers


@pytest.mark.parametrize(
    ("folder", "camera"),
    [("", "fog/road"), ("night", "rain/road"), ("night/road", "rain/road"), ("rain/park", "x")],
)
def test_another_cameras_truth_is_not_taken(tree, folder, camera):
    assert find_truth(tree / folder, camera, cameras=["night/road", "rain/road", "fog/road", "x"]) is None


def test_labels_and_resizing(tree):
    truth = pickle.loads(pickle.dumps(find_truth(tree, "night/road")))
    assert truth.read(1).tolist() == [[0, 0, 255, 255, 1]]
    assert truth.read(1, (2, 10)).tolist() == [[0, 0, 0, 0, 255, 255, 255, 255, 1, 1]] * 2


def test_video_frames_count_from_one(tree):
    assert find_truth(tree, "night/road", video=True).numbers == [2, 3, 5]
    assert find_truth(tree, "rain/road", video=True).numbers == [1]


def test_wallflower_on_s3(s3):
    folder = Location.parse(s3) / "Trees"
    for name in ("b00246.bmp", "b00247.bmp", "hand_segmented_00247.BMP"):
        write(folder / name, np.dstack([LABELS] * 3))
    for truth in (find_truth(folder, "Trees"), find_truth(folder.parent, "Trees")):
        assert truth.numbers == [247]
        assert truth.read(247).tolist() == [[0, 0, 0, 1, 1]]


def test_bad_truth_is_named(tree):
    with pytest.raises(BgsError, match="does not exist"):
        find_truth(tree / "gone", "road")
    with pytest.raises(BgsError, match="fit road"):
        find_truth(tree, "road")
    (tree / "rain/park/groundtruth/gt000007.png").write(b"")
    with pytest.raises(BgsError, match=r"cannot decode .*gt000007"):
        find_truth(tree, "park").read(7)
    (tree / "night/road/temporalROI.txt").write(b"all")
    with pytest.raises(BgsError, match="two numbers"):
        find_truth(tree, "night/road")


@pytest.mark.parametrize(
    ("truth", "region", "labels"),
    [
        ([0, 255, 0, 255], [255, 255, 0, 0], [0, 1, 255, 255]),
        ([0, 1, 0, 1], [1, 0], [0, 1, 255, 255]),
        ([85, 255, 0, 255], [255, 255, 255, 0], [255, 1, 0, 255]),
        ([85, 255, 0, 255], [255, 255, 0], [255, 1, 0, 1]),
    ],
)
def test_pixels_outside_the_region_of_interest_are_not_scored(tmp_path, truth, region, labels):
    sequence = Location.parse(tmp_path)
    write(sequence / "groundtruth/gt000001.png", np.array([truth], np.uint8))
    write(sequence / "ROI.bmp", np.array([region], np.uint8))
    assert find_truth(sequence, "a").read(1).tolist() == [labels]
