import av
import cv2
import numpy as np
import pytest

from bgs.numerics.picture import Picture, halved, plane_shapes, to_tile


def picture(space, shape):
    random = np.random.default_rng(0)
    return Picture(tuple(random.integers(0, 256, s, np.uint8) for s in plane_shapes(space, shape)), space)


@pytest.mark.parametrize("space", ["yuv420", "yuvj420"])
@pytest.mark.parametrize("shape", [(1, 1), (5, 7), (64, 301)])
def test_yuv_follows_bt601(space, shape):
    source = picture(space, shape)
    y, u, v = (plane.astype(float) for plane in source.planes)
    u, v = (c.repeat(2, 0).repeat(2, 1)[: shape[0], : shape[1]] - 128 for c in (u, v))
    if space == "yuv420":
        y, u, v = (y - 16) * 255 / 219, u * 255 / 224, v * 255 / 224
    rgb = np.array([y + 1.402 * v, y - 0.344136 * u - 0.714136 * v, y + 1.772 * u])
    np.testing.assert_allclose(to_tile([source], "rgb")[0], rgb.clip(0, 255), atol=0.57)
    np.testing.assert_allclose(to_tile([source], "grey")[0, 0], y.clip(0, 255), atol=0.54)


def test_rgb_is_kept_and_its_grey_is_luma():
    source = picture("rgb", (9, 131))
    np.testing.assert_array_equal(to_tile([source], "rgb")[0], source.planes)
    luma = np.tensordot([0.299, 0.587, 0.114], source.planes, 1)
    np.testing.assert_allclose(to_tile([source], "grey")[0, 0], luma, atol=1)


def test_grey_fills_every_channel():
    source = picture("grey", (4, 5))
    np.testing.assert_array_equal(to_tile([source], "rgb")[0], source.planes * 3)


@pytest.mark.parametrize("space", ["grey", "rgb", "yuv420", "yuvj420"])
@pytest.mark.parametrize("colour", ["grey", "rgb"])
def test_a_band_converts_as_it_does_in_the_whole_picture(space, colour):
    source = picture(space, (21, 75))
    band = to_tile([source.rows(range(6, 21))], colour)
    np.testing.assert_array_equal(band, to_tile([source], colour)[:, :, 6:])


@pytest.mark.parametrize("shape", [(2, 2), (36, 130), (135, 240), (36, 131)])
def test_halving_covers_the_whole_plane_as_opencv_does(shape):
    padded = np.random.default_rng(0).integers(0, 256, (shape[0], shape[1] + 30), np.uint8)
    plane = padded[:, : shape[1]]
    expected = cv2.resize(plane, (shape[1] // 2, shape[0] // 2), interpolation=cv2.INTER_AREA)
    assert (halved(plane) == expected).all()


@pytest.mark.parametrize(("space", "pix_fmt"), [("yuv420", "yuv420p"), ("yuvj420", "yuvj420p")])
@pytest.mark.parametrize("matrix", [1, 7, 9])
def test_showing_follows_the_colour_matrix_and_analysis_does_not(space, pix_fmt, matrix):
    for colour in np.random.default_rng(0).integers(0, 256, (8, 3), np.uint8):
        frame = av.VideoFrame.from_ndarray(np.tile(colour, (16, 16, 1)), "rgb24")
        samples = frame.reformat(
            format=pix_fmt, dst_colorspace=matrix, dst_color_range=1 + ("j" in space)
        ).planes
        shapes = [(5, 7), (3, 4), (3, 4)]
        planes = tuple(
            np.full(shape, bytes(plane)[0], np.uint8) for shape, plane in zip(shapes, samples, strict=True)
        )
        picture = Picture(planes, space, matrix)
        assert abs(picture.to_array() - colour.astype(int)).max() <= 3
        assert np.array_equal(to_tile([picture], "rgb"), to_tile([Picture(planes, space)], "rgb"))
