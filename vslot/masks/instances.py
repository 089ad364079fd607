"""The instance masks of a keyframe, at half the backbone input size."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import find_objects

MIN_COMPONENT_AREA_FRACTION = 0.03  # of the instance's largest component; smaller components are noise
# A part that is further than this fraction of the instance's size from the rest needs a larger area.
MAX_GAP_FRACTION, MIN_DISTANT_AREA_FRACTION = 0.3, 0.4

Box = tuple[int, int, int, int]  # left, top, right, bottom; right and bottom are exclusive


@dataclass(frozen=True)
class InstanceMask:
    mask: np.ndarray  # uint8 over the full frame, 0 or 255
    box: Box


def extract_instances(
    label_map: np.ndarray, ids: np.ndarray, has_background: bool
) -> dict[int, InstanceMask]:
    """Return the instance masks by track id, given each slot's id in `ids`. Removes small components."""
    track_ids, compact_ids = np.unique(np.append(0, ids), return_inverse=True)
    labels = compact_ids.astype(np.uint8)[label_map]
    instances = {}
    for label, slices in enumerate(find_objects(labels), 1):
        if slices is None:
            continue
        crop, mask = (labels[slices] == label).view(np.uint8), np.zeros_like(labels)
        if has_background:
            crop = _remove_small_components(crop, 0, MIN_COMPONENT_AREA_FRACTION)
            max_gap = int(MAX_GAP_FRACTION * np.count_nonzero(crop) ** 0.5)
            crop = _remove_small_components(crop, max_gap, MIN_DISTANT_AREA_FRACTION)
        mask[slices] = 255 * crop
        x, y, width, height = cv2.boundingRect(mask)
        instances[int(track_ids[label])] = InstanceMask(mask, (x, y, x + width, y + height))
    return instances


def _remove_small_components(mask: np.ndarray, max_gap: int, min_area_fraction: float) -> np.ndarray:
    """Pixels up to `max_gap` apart are connected. Areas are relative to the largest component."""
    components = mask * cv2.connectedComponents(cv2.dilate(mask, np.ones((max_gap | 1,) * 2, np.uint8)))[1]
    areas = np.bincount(components.ravel(), mask.ravel())
    return (areas > min_area_fraction * areas.max()).view(np.uint8)[components]
