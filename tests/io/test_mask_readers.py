"""Prompts, corrections, ground truth and ignore masks agree on what is background."""

import numpy as np
import pytest
from PIL import Image

from tests.exports.runs import store_run
from vslot.evaluation import GroundTruthMasks
from vslot.io.mask_png import VOC_COLORS
from vslot.prompts.mask_files import PromptMaskReader
from vslot.video.region import read_ignore_mask

IDS = np.zeros((40, 60), np.uint8)
IDS[5:15, 5:25], IDS[20:35, 30:50] = 1, 2
CUSTOM_COLORS = np.uint8([[0, 0, 0], [250, 10, 10], [10, 250, 10]])
IS_TOP_ROW = np.arange(40)[:, None] == 0


def create_indexed_image(indices, colors, **info):
    image = Image.fromarray(np.uint8(indices))
    image.putpalette(np.uint8(colors).tobytes())
    image.info.update(info)
    return image


def quantize_colors(rgb):
    return Image.fromarray(rgb).convert("P", palette=Image.Palette.ADAPTIVE)


def create_transparent_gray(dtype):
    image = Image.fromarray(np.where(IDS, IDS, 9).astype(dtype))
    image.info["transparency"] = 9
    return image


IMAGES = {
    "adaptive palette": quantize_colors(VOC_COLORS[IDS]),
    "adaptive gray palette": quantize_colors(np.dstack([IDS] * 3)),
    "two black entries": create_indexed_image(np.where(IS_TOP_ROW, 3, IDS), VOC_COLORS[[0, 1, 2, 0]]),
    "transparent entry": create_indexed_image(np.where(IDS, IDS, 3), VOC_COLORS, transparency=3),
    "transparent and black": Image.fromarray(
        np.dstack([VOC_COLORS[IDS], np.uint8(np.broadcast_to(255 * ~IS_TOP_ROW, IDS.shape))])
    ),
    "transparent gray level": create_transparent_gray(np.uint8),
    "transparent 16-bit level": create_transparent_gray(np.uint16),
}


@pytest.mark.parametrize("name", IMAGES)
def test_black_or_transparent_is_background_in_every_reader(tmp_path, name):
    run = store_run(tmp_path / "run", np.ones((1, 40, 60), np.uint16), pngs=True)
    path = run.path / "masks/00000.png"
    IMAGES[name].save(path)
    assert np.array_equal(PromptMaskReader().read_ids(path), IDS)
    assert np.array_equal(next(run.masks()).mask, IDS)
    assert np.array_equal(GroundTruthMasks(path.parent).get_mask("0"), IDS)
    assert np.array_equal(read_ignore_mask(path, (60, 40)), IDS > 0)


def test_a_prompt_color_has_one_id_in_files_with_reordered_palettes(tmp_path):
    reader, decoded = PromptMaskReader(), []
    for ids in (IDS, IDS * (IDS == 1), IDS * (IDS == 2)):
        quantize_colors(CUSTOM_COLORS[ids]).save(tmp_path / "mask.png")
        decoded.append(reader.read_ids(tmp_path / "mask.png"))
    assert np.array_equal(decoded[0] > 0, IDS > 0)
    assert {decoded[0][5, 5], decoded[0][20, 30]} == {1, 2}
    assert np.array_equal(decoded[1], decoded[0] * (IDS == 1))
    assert np.array_equal(decoded[2], decoded[0] * (IDS == 2))


def test_index_zero_is_background_in_a_palette_without_black(tmp_path):
    create_indexed_image(IDS, [[255, 255, 255], *CUSTOM_COLORS[1:]]).save(tmp_path / "0.png")
    assert np.array_equal(PromptMaskReader().read_ids(tmp_path / "0.png"), IDS)
    assert np.array_equal(GroundTruthMasks(tmp_path).get_mask("0"), IDS)
