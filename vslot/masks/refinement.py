"""Upsamples low-resolution soft masks to one id mask at the source resolution."""

from collections.abc import Iterable

import cv2
import numpy as np

from vslot.guided_filter import fit_guided_filter
from vslot.masks.cleanup import remove_small_defects
from vslot.masks.instances import Box
from vslot.masks.interpolation import SoftMask, crop_to_box
from vslot.motion.keyframes import DownscaledFrame

GUIDED_FILTER_SIZE = 5  # side length, in low-resolution pixels
GUIDED_FILTER_EPSILON = 30.0  # in squared gray levels; a lower local variance is not an edge
FOREGROUND_LEVEL = 110  # of 255; slightly below half, because smoothing erodes thin and low-contrast parts


def apply_guided_filter(mask: np.ndarray, low_res_rgb: np.ndarray, guide: np.ndarray) -> np.ndarray:
    """Upsample `mask` to the size of the gray `guide`, as uint8, with its edges aligned to the image.

    Fits the mask as a local linear function of intensity in `low_res_rgb`, and applies that function to
    `guide`.
    """
    gray = cv2.cvtColor(low_res_rgb, cv2.COLOR_RGB2GRAY)
    slope, intercept = (
        cv2.resize(coefficients, guide.shape[::-1])
        for coefficients in fit_guided_filter(mask, gray, GUIDED_FILTER_SIZE, GUIDED_FILTER_EPSILON)
    )
    slope *= guide
    return cv2.addWeighted(slope, 255, intercept, 255, 0, dtype=cv2.CV_8U)


def compose_id_mask(
    soft_masks: Iterable[SoftMask], downscaled: DownscaledFrame, shape: tuple[int, ...], has_background: bool
) -> np.ndarray:
    """Return an id mask of `shape` (height, width). Each pixel takes its most probable object, or 0."""
    ids = np.zeros(shape, np.uint16)
    max_probability, total_probability = np.zeros(shape, np.uint8), np.zeros(shape, np.uint8)
    low_res_rgb, guide, boxes = downscaled.rgb, downscaled.guide, {}
    for soft_mask in soft_masks:
        box, guide_box = (
            _scale_box(soft_mask.box, low_res_rgb, ids),
            _scale_box(soft_mask.box, low_res_rgb, guide),
        )
        if crop_to_box(guide, guide_box).size == 0 or crop_to_box(ids, box).size == 0:
            continue
        boxes[soft_mask.id] = box
        probability = apply_guided_filter(
            soft_mask.mask, crop_to_box(low_res_rgb, soft_mask.box), crop_to_box(guide, guide_box)
        )
        box_ids, box_max, box_total = (
            crop_to_box(image, box) for image in (ids, max_probability, total_probability)
        )
        if probability.shape != box_ids.shape:
            probability = cv2.resize(probability, box_ids.shape[::-1])
        cv2.copyTo(np.full_like(box_ids, soft_mask.id), cv2.subtract(probability, box_max), box_ids)
        cv2.max(box_max, probability, box_max)
        cv2.add(box_total, probability, box_total)
    if has_background:
        for box in boxes.values():
            crop_to_box(ids, box)[:] *= crop_to_box(total_probability, box) > FOREGROUND_LEVEL
    for track_id, box in boxes.items():
        remove_small_defects(crop_to_box(ids, box), track_id)
    return ids


def _scale_box(box: Box, source: np.ndarray, target: np.ndarray) -> Box:
    scale_y, scale_x = target.shape[0] / source.shape[0], target.shape[1] / source.shape[1]
    return round(box[0] * scale_x), round(box[1] * scale_y), round(box[2] * scale_x), round(box[3] * scale_y)
