import cv2
import numpy as np
import pytest
from PIL import Image

from vslot.errors import VslotError
from vslot.evaluation import GroundTruthMasks, find_ground_truth_masks

IDS = np.zeros((2, 40, 60), np.uint8)
IDS[0, 5:15, 5:25], IDS[:, 20:35, 30:50] = 1, 2  # object 1 is absent from the second frame
BINARY = (IDS == 1).astype(np.uint8)
VOIDED = IDS.copy()
VOIDED[:, 0] = 255
COLORS = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0]] + [[224, 224, 192]] * 253, np.uint8)


def create_indexed_image(ids, colors=COLORS):
    image = Image.fromarray(ids)
    image.putpalette(colors.tobytes())
    return image


def create_optimized_image(ids):
    used, numbers = np.unique(ids, return_inverse=True)
    return create_indexed_image((len(used) - 1 - numbers).astype(np.uint8), COLORS[used[::-1]])


@pytest.mark.parametrize(
    ("ids", "encode"),
    [
        pytest.param(VOIDED, create_indexed_image, id="palette"),
        pytest.param(IDS, create_optimized_image, id="palette renumbered in each file"),
        pytest.param(VOIDED, lambda ids: ids, id="gray ids"),
        pytest.param(IDS * np.uint16(300), lambda ids: ids, id="16 bits"),
        pytest.param(IDS, lambda ids: np.uint8([0, 128, 255])[ids], id="spread grays"),
        pytest.param(VOIDED, lambda ids: COLORS[ids], id="colors"),
        pytest.param(IDS, lambda ids: np.uint8([[255] * 3, [9, 0, 0], [0, 9, 0]])[ids], id="colors on white"),
        pytest.param(IDS, lambda ids: np.dstack([COLORS[ids], (ids > 0) * np.uint8(255)]), id="transparent"),
        pytest.param(BINARY, lambda ids: ids * 255, id="0 and 255"),
        pytest.param(BINARY, lambda ids: ids > 0, id="1 bit"),
        pytest.param(
            BINARY, lambda ids: Image.fromarray(ids * 255).convert("P"), id="0 and 255 in a palette"
        ),
        pytest.param(BINARY, lambda ids: np.dstack([ids * 255] * 3), id="white on black"),
        pytest.param(BINARY, lambda ids: np.dstack([ids * 0, ids * 255]), id="alpha alone"),
        pytest.param(BINARY, lambda ids: cv2.GaussianBlur(ids * 255, (5, 5), 0.7), id="smoothed"),
    ],
)
def test_common_mask_encodings(tmp_path, save_masks, ids, encode):
    ground_truth = GroundTruthMasks(save_masks(tmp_path / "clip", map(encode, ids)))
    np.testing.assert_array_equal([ground_truth.get_mask("00000"), ground_truth.get_mask("00001")], ids)


def test_sparse_masks_are_found_by_number(tmp_path, save_masks):
    directory = save_masks(tmp_path / "clip", IDS, step=5)
    (directory / "._00001.png").write_bytes(b"junk")
    ground_truth = GroundTruthMasks(directory)
    assert ground_truth.get_mask("00001") is None
    np.testing.assert_array_equal(ground_truth.get_mask("5"), IDS[1])


def test_invalid_masks_are_rejected(tmp_path, save_masks):
    blended = save_masks(tmp_path / "a", [cv2.GaussianBlur(COLORS[IDS[0]], (5, 5), 1)])
    photo = save_masks(tmp_path / "b", np.random.default_rng(0).integers(0, 256, (1, 200, 200, 3), np.uint8))
    corrupt = save_masks(tmp_path / "c", IDS)
    (corrupt / "00001.png").write_bytes((corrupt / "00001.png").read_bytes()[:50])
    for directory, message in (
        (blended, "blended"),
        (photo, "not masks"),
        (corrupt, "00001.png: cannot be read"),
    ):
        with pytest.raises(VslotError, match=message):
            GroundTruthMasks(directory).get_mask("0")


def test_masks_are_found_from_any_level_of_the_layout(tmp_path, save_masks):
    for directory in ("Annotations/480p/cat", "Annotations/Full-Resolution/cat", "JPEGImages/480p/cat"):
        save_masks(tmp_path / directory, IDS)
    clip = tmp_path / "Annotations/480p/cat"
    for root in (clip, *clip.parents[:3]):
        assert find_ground_truth_masks(root) == {"cat": clip}
    with pytest.raises(VslotError, match="not a directory"):
        find_ground_truth_masks(tmp_path / "nothing")
