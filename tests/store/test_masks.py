import numpy as np
import pytest
import zarr

from bgs.location import Location
from bgs.store import masks
from bgs.store.arrays import Array


@pytest.mark.parametrize("step", [1, 2, 4, 8])
@pytest.mark.parametrize("shape", [(1, 1), (7, 9), (8, 8), (64, 64), (45, 136), (70, 66)])
def test_plain_zarr_reads_every_kind_of_mask(tmp_path, shape, step):
    rng = np.random.default_rng([*shape, step])
    kinds = [0], [0], [1], [0, 1], [0, 2], [0, 1, 2], [255], [255], [0, 255], [0, 1, 2, 255], [0]
    coarse = [rng.choice(np.uint8(labels), shape) for labels in kinds]
    frames = np.stack(coarse).repeat(step, 1).repeat(step, 2)
    array = Array(
        Location(str(tmp_path)), frames.shape, (1, *frames.shape[1:]), "uint8", ("time", "y", "x"), 255
    )
    array.write_shard([masks.encode(mask, step) for mask in coarse])

    stored = zarr.open_array(tmp_path, mode="r")
    np.testing.assert_array_equal(stored[:], frames)
    np.testing.assert_array_equal(stored[1:2], frames[1:2])
    np.testing.assert_array_equal(np.concatenate(list(array.read_shard(range(1, 8)))), frames[1:8])


def test_a_chunk_of_another_size_is_refused():
    with pytest.raises(ValueError, match="bad chunk"):
        masks.decode(masks.encode_uniform((64, 64), 1), np.empty(64 * 128, np.uint8))
