import cv2
import numpy as np
import pytest

from bgs.footage import images
from bgs.footage.images import index_images, read_images
from bgs.footage.index import Damaged, Format, Loss
from bgs.footage.sequences import sequence_members
from bgs.location import Location
from tests.footage.videos import scene


def write(folder, images):
    for name, pixels in images.items():
        colour = pixels.ndim == 3 and pixels.shape[2] == 3
        assert cv2.imwrite(str(folder / name), pixels[..., ::-1] if colour else pixels)
    return Location.parse(folder)


def read(folder, index, levels=None):
    items = read_images(folder, index, range(len(index)), levels)
    return [item if isinstance(item, Damaged) else np.dstack(item.planes).squeeze() for item in items]


def test_the_dominant_series_is_the_sequence():
    frames = ["b0.bmp", "B1.BMP", "b2.bmp", "b10.bmp"]
    strays = ["Thumbs.db", "ROI.bmp", "script.txt", "hand_segmented_00247.BMP", "._b1.bmp", "b3.txt"]
    assert list(sequence_members(strays + frames[::-1]).items()) == list(
        zip([0, 1, 2, 10], frames, strict=True)
    )
    assert sequence_members(["ROI.bmp"]) == {}


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif", "ppm", "jpg"])
def test_images_give_the_pixels_that_opencv_reads(tmp_path, suffix):
    names = [f"{{cam}} 2 100%d_{number}.{suffix}" for number in range(8, 12)]
    folder = write(tmp_path, dict(zip(names, scene(4, (37, 51)), strict=True)))
    (tmp_path / "Thumbs.db").touch()
    index = index_images(folder, None)
    assert index.frames["number"].tolist() == [8, 9, 10, 11]
    assert (index.duration, index.assumed_fps, index.losses) == (160_000, 25, ())
    assert np.array_equal(read(folder, index), [cv2.imread(str(tmp_path / n))[..., ::-1] for n in names])


@pytest.mark.parametrize("suffix", ["png", "jpg", "pgm", "bmp"])
def test_grey_stays_grey(tmp_path, suffix):
    folder = write(tmp_path, {f"1.{suffix}": scene(1)[0][..., 0]})
    (found,) = read(folder, index_images(folder, None))
    assert np.array_equal(found, cv2.imread(str(tmp_path / f"1.{suffix}"), cv2.IMREAD_GRAYSCALE))


def test_alpha_is_dropped(tmp_path):
    colour = scene(1)[0]
    folder = write(tmp_path, {"1.png": np.dstack([colour[..., ::-1], colour[..., 0]])})
    assert np.array_equal(read(folder, index_images(folder, None)), [colour])


@pytest.mark.parametrize(("suffix", "channels"), [("png", 0), ("tif", 0), ("pgm", 0), ("png", slice(3))])
def test_sixteen_bits_keep_their_contrast(tmp_path, suffix, channels):
    counts = scene(1)[0][..., channels].astype(np.uint16) // 4 + 7000
    folder = write(tmp_path, {f"0.{suffix}": counts * 0, f"1.{suffix}": counts})
    index = index_images(folder, None)
    assert np.array_equal(read(folder, index)[1], counts - index.formats[0].levels[0])
    assert np.array_equal(read(folder, index, (7000, 7255))[1], counts - 7000)


def test_gaps_in_the_numbering_are_losses(tmp_path):
    folder = write(tmp_path, {f"in{number:06d}.png": scene(1)[0] for number in (1, 2, 3, 6, 7)})
    index = index_images(folder, 10)
    assert (index.frames["offset"] // 100_000).tolist() == [0, 1, 2, 5, 6]
    assert index.losses == (Loss(300_000, 500_000, "images are missing after in000003.png"),)


@pytest.mark.parametrize("numbers", [(0, 10, 20), (20240101120058, 20240101120059, 20240101120100)])
def test_strides_and_clock_readings_are_not_gaps(tmp_path, numbers):
    index = index_images(write(tmp_path, {f"{number}.png": scene(1)[0] for number in numbers}), 10)
    assert (index.duration, index.losses) == (300_000, ())


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tif"])
def test_bad_images_are_damaged_in_silence(tmp_path, capfd, suffix):
    folder = write(tmp_path, {f"{number}.{suffix}": frame for number, frame in enumerate(scene(5))})
    whole = (tmp_path / f"0.{suffix}").read_bytes()
    (tmp_path / f"0.{suffix}").write_bytes(whole[: len(whole) * 2 // 3])
    (tmp_path / f"2.{suffix}").write_bytes(b"")
    index = index_images(folder, None)
    (tmp_path / f"4.{suffix}").unlink()
    assert [isinstance(item, Damaged) for item in read(folder, index)] == [True, False, True, False, True]
    assert capfd.readouterr() == ("", "")


def test_a_size_change_is_found_without_decoding_every_image(tmp_path, monkeypatch):
    small, large = scene(1, (8, 8))[0], scene(1, (10, 12))[0]
    folder = write(tmp_path, {f"{number}.png": small if number < 101 else large for number in range(200)})
    loaded, real_decode = [], images._decode
    monkeypatch.setattr(images, "_decode", lambda data: loaded.append(data) or real_decode(data))
    index = index_images(folder, None)
    assert index.formats == (Format(8, 8, "rgb"), Format(10, 12, "rgb"))
    assert index.frames["format"].tolist() == [0] * 101 + [1] * 99
    assert len(loaded) < 15


def test_only_a_rewritten_image_changes_its_stamp(tmp_path):
    folder = write(tmp_path, {f"{number}.png": frame for number, frame in enumerate(scene(3))})
    before = index_images(folder, None).frames["stamp"]
    write(tmp_path, {"1.png": scene(1)[0] // 2})
    assert (index_images(folder, None).frames["stamp"] != before).tolist() == [False, True, False]


def test_a_folder_without_a_readable_image_has_no_frames(tmp_path):
    (tmp_path / "1.png").write_text("text")
    index = index_images(Location.parse(tmp_path), None)
    assert (len(index), index.losses[0].cause) == (0, "not an image in a known format")
