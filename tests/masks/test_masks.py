import cv2
import numpy as np

from vslot.masks import refinement
from vslot.masks.cleanup import remove_small_defects
from vslot.masks.instances import extract_instances
from vslot.masks.interpolation import WarpSource, _blend_keyframes, convert_to_soft_masks
from vslot.motion.keyframes import DownscaledFrame


def compose_mask(soft_masks, low_res_rgb, rgb, has_background):
    downscaled = DownscaledFrame(0, 0, "", low_res_rgb, None, cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
    return refinement.compose_id_mask(soft_masks, downscaled, rgb.shape[:2], has_background)


def make_square(left, size=(40, 80)):
    label_map = np.zeros(size, np.uint8)
    label_map[12:28, left : left + 16] = 1
    return label_map, np.dstack([40 + 180 * label_map] * 3)


def test_slots_with_one_id_merge_and_small_components_are_removed():
    label_map, rgb = make_square(10)
    label_map[12:28, 20:26], label_map[2, 70], label_map[30:38, 50:60] = 2, 1, 3
    instances = extract_instances(label_map, np.array([300, 300, 0]), True)
    assert list(instances) == [300]
    assert instances[300].box == (10, 12, 26, 28)
    assert np.array_equal(
        compose_mask(convert_to_soft_masks(instances), rgb, rgb, True), make_square(10)[0].astype(int) * 300
    )


def test_cleanup_preserves_thin_parts_large_holes_and_small_objects():
    clean = np.zeros((200, 300), np.uint16)
    clean[:120, :120], clean[:120, 120:200] = 1, 2
    clean[150, 10:60] = 1  # a thin part
    clean[20:40, 20:40] = clean[60, 20:60] = 0  # a large hole and a slit
    clean[100:103, 100:103] = clean[180:182, 250:252] = 3  # a small object with two components
    ids = clean.copy()
    ids[80:84, 30:34] = ids[5, 190] = 0
    ids[170:174, 100:104] = ids[50:53, 150:153] = ids[199, 299] = 1
    for track_id in (1, 2, 3):
        remove_small_defects(ids, track_id)
    assert np.array_equal(ids, clean)


def test_cleanup_changes_few_pixels_and_adds_no_background():
    rng = np.random.default_rng(0)
    for _ in range(20):
        noise = cv2.resize(rng.normal(size=(4, 5, 3)), (100, 80)) + 0.1 * rng.normal(size=(80, 100, 3))
        before = noise.argmax(-1).astype(np.uint16) + 1
        ids = before.copy()
        for track_id in (1, 2, 3):
            remove_small_defects(ids, track_id)
        assert set(np.unique(ids)) == set(np.unique(before))
        assert 0 < (ids != before).mean() < 0.1


def test_without_a_background_every_pixel_has_an_id():
    rng = np.random.default_rng(0)
    label_map, rgb = rng.integers(1, 4, (14, 21), np.uint8), rng.integers(0, 256, (50, 77, 3), np.uint8)
    mask = compose_mask(
        convert_to_soft_masks(extract_instances(label_map, np.array([1, 2, 3]), False)),
        cv2.resize(rgb, (21, 14)),
        rgb,
        False,
    )
    assert set(np.unique(mask)) == {1, 2, 3}


def test_edges_align_with_full_resolution_image():
    expected = cv2.circle(np.zeros((320, 640), np.uint8), (300, 160), 101, 1, -1)
    rgb = np.dstack([40 + 180 * expected] * 3)
    low_res_rgb = cv2.resize(rgb, (80, 40), interpolation=cv2.INTER_AREA)
    label_map = (low_res_rgb[..., 0] > 130).astype(np.uint8)
    mask = compose_mask(
        convert_to_soft_masks(extract_instances(label_map, np.array([1]), True)), low_res_rgb, rgb, True
    )
    bilinear = cv2.resize(label_map * 255, (640, 320)) > 127
    assert (mask != expected).sum() < 0.1 * (bilinear != expected).sum()


def make_warp_source(left, shift, temporal_weight):
    label_map, rgb = make_square(left)
    return WarpSource(
        rgb,
        extract_instances(label_map, np.array([7]), True),
        np.full((20, 40, 2), (shift / 2, 0), np.float32),
        temporal_weight,
    )


def test_mask_is_warped_by_flow():
    label_map, rgb = make_square(30)
    mask = compose_mask(
        _blend_keyframes(rgb, (make_warp_source(10, -20, 0.5), make_warp_source(50, 20, 0.5))), rgb, rgb, True
    )
    assert np.array_equal(mask, label_map * 7)


def test_photometric_error_outweighs_temporal_distance():
    label_map, rgb = make_square(30)
    mask = compose_mask(
        _blend_keyframes(rgb, (make_warp_source(10, 0, 0.8), make_warp_source(50, 20, 0.2))), rgb, rgb, True
    )
    assert np.array_equal(mask, label_map * 7)
