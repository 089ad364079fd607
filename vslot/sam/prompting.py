"""Converts a user's prompts, or a track's own mask, to the prompts of SAM 2."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from vslot.prompts.resolution import FramePrompts

NEGATIVE, POSITIVE, TOP_LEFT, BOTTOM_RIGHT = range(4)  # the point labels of SAM 2


class SamPrompt(NamedTuple):
    points: np.ndarray  # [N, 3]: x and y as fractions of the region's sides, and the point's label
    is_mask: bool = False  # whether the user's mask in this keyframe is used instead


def list_prompt_options(track_mask: np.ndarray, prompts: FramePrompts | None, label: int) -> list[SamPrompt]:
    """Return the prompts to try for the object with `label`, which now has the boolean `track_mask`."""
    if prompts and prompts.mask and label in prompts.mask.values:
        return [SamPrompt(np.empty((0, 3)), is_mask=True)]
    seeds = prompts.seeds if prompts else ()
    boxes = np.array([seed.box for seed in seeds if seed.label == label and not seed.is_point])
    points = [
        ((left + right) / 2, (top + bottom) / 2, POSITIVE if seed_label else NEGATIVE)
        for seed_label, (left, top, right, bottom), is_point in ((s.label, s.box, s.is_point) for s in seeds)
        if not seed_label or (seed_label == label and is_point)
    ]
    if len(boxes):
        options = [[*_get_corners([*boxes.min(0)[:2], *boxes.max(0)[2:]]), *points]]
    else:
        # A point is ambiguous about the object's extent, which the track's box can resolve.
        has_positive_point = any(point[2] == POSITIVE for point in points)
        options = [points] if has_positive_point else []
        if track_mask.any():
            left, top, width, height = cv2.boundingRect(track_mask.view(np.uint8))
            inner_points = (
                points if has_positive_point else [(*_find_deepest_pixel(track_mask), POSITIVE), *points]
            )
            options.append([*_get_corners([left, top, left + width, top + height]), *inner_points])
    return [SamPrompt(np.divide(option, (*track_mask.shape[::-1], 1))) for option in options]


def _get_corners(box: Sequence[float]) -> list[tuple[float, float, int]]:
    return [(box[0], box[1], TOP_LEFT), (box[2], box[3], BOTTOM_RIGHT)]


def _find_deepest_pixel(mask: np.ndarray) -> tuple[float, float]:
    """Return the center of the pixel that is farthest from the boundary."""
    distances = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    x, y = cv2.minMaxLoc(distances)[3]
    return x - 0.5, y - 0.5
