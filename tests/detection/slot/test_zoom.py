import cv2
import numpy as np
import pytest

from vslot.detection.slot.config import ZoomConfig
from vslot.detection.slot.zoom import fuse_head_maps, refine_with_zoom, select_crop
from vslot.types import Features, Frame, HeadMaps, MotionCues

CONFIG = ZoomConfig()
ROWS, COLUMNS = 26, 46
NO_MOTION = np.zeros((ROWS, COLUMNS), np.float32)


def make_head_maps(*boxes, grid=(ROWS, COLUMNS), first_channel=0):
    """Return head maps in which each box, in patches, is an object with a distinct embedding."""
    objectness, embeddings = np.full(grid, -6, np.float16), np.zeros((*grid, 64), np.float16)
    for channel, (left, top, right, bottom) in enumerate(boxes, first_channel):
        objectness[top:bottom, left:right] = 6
        embeddings[top:bottom, left:right, channel] = 1
    return HeadMaps(objectness, objectness.repeat(7, 0).repeat(7, 1), embeddings, np.ones(grid, np.float16))


def test_crop_contains_small_object_within_patch_budget():
    rng = np.random.default_rng(0)
    for _ in range(50):
        width, height = rng.integers(1, 9, 2)
        x, y = rng.integers(COLUMNS - width + 1), rng.integers(ROWS - height + 1)
        (left, top, right, bottom), (columns, rows) = select_crop(
            make_head_maps((x, y, x + width, y + height)), NO_MOTION, CONFIG
        )
        assert 0 <= left <= x < x + width <= right <= COLUMNS
        assert 0 <= top <= y < y + height <= bottom <= ROWS
        assert columns * rows == pytest.approx(CONFIG.patch_budget_fraction * ROWS * COLUMNS, rel=0.05)
        assert 1.15 < columns / (right - left) == pytest.approx(rows / (bottom - top), rel=0.15)


def test_no_crop_for_empty_frame_large_object_or_small_grid():
    assert select_crop(make_head_maps(), NO_MOTION, CONFIG) is None
    assert select_crop(make_head_maps((5, 3, 35, 23)), NO_MOTION, CONFIG) is None
    assert select_crop(make_head_maps((2, 2, 3, 3), grid=(9, 16)), NO_MOTION[:9, :16], CONFIG) is None


def test_crop_splits_merged_instances_only_inside_its_box():
    full_maps, box = make_head_maps((12, 8, 18, 14), (30, 8, 34, 12)), (10, 6, 20, 16)
    crop_maps = make_head_maps((4, 4, 10, 16), (10, 4, 16, 16), grid=(20, 20), first_channel=7)
    fused = fuse_head_maps(full_maps, crop_maps, box, CONFIG)
    left, also_left, right, far = (
        fused.embeddings[10, x] / np.linalg.norm(fused.embeddings[10, x]) for x in (13, 14, 16, 31)
    )
    assert left @ also_left > 0.99
    assert 0.4 < left @ right < 0.7
    assert abs(left @ far) < 0.1
    assert np.array_equal(fused.pixel_objectness[:, 140:], full_maps.pixel_objectness[:, 140:])
    assert np.array_equal(fused.embeddings[:6], full_maps.embeddings[:6])


def test_negative_crop_bias_preserves_objects():
    full_maps, crop_maps = make_head_maps((12, 8, 18, 14)), make_head_maps((4, 4, 16, 16), grid=(20, 20))
    biased_maps = HeadMaps(
        crop_maps.objectness - 20, crop_maps.pixel_objectness - 20, crop_maps.embeddings, crop_maps.attention
    )
    assert np.array_equal(
        fuse_head_maps(full_maps, biased_maps, (10, 6, 20, 16), CONFIG).pixel_objectness > 0,
        full_maps.pixel_objectness > 0,
    )


def test_crop_contains_source_resolution_detail():
    guide = np.tile(np.array([60, 60, 180, 180], np.uint8), (ROWS * 56, COLUMNS * 14))
    rgb = cv2.cvtColor(np.full((ROWS * 14, COLUMNS * 14), 120, np.uint8), cv2.COLOR_GRAY2RGB)
    features = Features(
        Frame(0, 0, "", rgb), None, make_head_maps((20, 10, 24, 14)), MotionCues(0, NO_MOTION, None, None)
    )
    crops = []

    def run_head(images):
        crops.append(np.stack(images))
        return [make_head_maps(grid=(image.shape[0] // 14, image.shape[1] // 14)) for image in images]

    refine_with_zoom([features] * 2, [guide] * 2, run_head, CONFIG)
    assert [len(batch) for batch in crops] == [2]
    assert crops[0].mean() == pytest.approx(120, abs=2)
    assert crops[0].std() > 20
