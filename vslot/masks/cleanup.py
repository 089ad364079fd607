"""Removes small components and fills small holes in a full-resolution mask."""

import cv2
import numpy as np

# Relative to the square root of the object's area. A limit on length preserves thin parts and slits.
MAX_DEFECT_LENGTH_FRACTION = 0.07


def remove_small_defects(ids: np.ndarray, track_id: int) -> None:
    """Clean up object `track_id` in place. `ids` is a crop of the mask that contains the entire object.

    A small component takes the most common surrounding id. A small hole is filled only where it is
    background.
    """
    object_mask = (ids == track_id).view(np.uint8)
    contours, hierarchy = cv2.findContours(object_mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if len(contours) < 2:
        return
    max_length = MAX_DEFECT_LENGTH_FRACTION * np.count_nonzero(object_mask) ** 0.5
    for contour, (*_, parent) in zip(contours, hierarchy[0], strict=True):
        left, top, width, height = cv2.boundingRect(contour)
        is_hole = parent >= 0  # a hole's contour lies on the object pixels around it
        if max(width, height) - 2 * is_hole > max_length:
            continue
        x, y = max(left - 1, 0), max(top - 1, 0)
        neighborhood = ids[y : top + height + 1, x : left + width + 1]
        inside = cv2.fillPoly(np.zeros(neighborhood.shape, np.uint8), [contour], 1, offset=(-x, -y)) > 0
        if is_hole:
            neighborhood[inside & (neighborhood == 0)] = track_id
        elif (surrounding_ids := neighborhood[~inside & (neighborhood != track_id)]).size:
            neighborhood[inside & (neighborhood == track_id)] = np.bincount(surrounding_ids).argmax()
