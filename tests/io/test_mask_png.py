import io

import numpy as np
import pytest
from PIL import Image

from vslot.io.mask_png import encode_mask_png
from vslot.rle import RunLengthMask


def encode_and_open(mask):
    return Image.open(io.BytesIO(encode_mask_png(RunLengthMask.encode(mask))))


@pytest.mark.parametrize(("max_id", "mode"), [(0, "P"), (1, "P"), (254, "P"), (256, "I;16"), (65535, "I;16")])
def test_ids_do_not_overflow(max_id, mode):
    mask = np.array([[0, max_id, max_id], [max_id, 0, 0]], np.uint16)
    image = encode_and_open(mask)
    assert image.mode == mode
    assert np.array_equal(image, mask)


def test_palette_is_pascal_voc():
    colors = np.asarray(encode_and_open(np.array([[0, 1, 2, 4, 15, 20]], np.uint16)).convert("RGB"))[0]
    assert colors.tolist() == [
        [0, 0, 0],
        [128, 0, 0],
        [0, 128, 0],
        [0, 0, 128],
        [192, 128, 128],
        [0, 64, 128],
    ]
