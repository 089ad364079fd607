"""Chooses the working scale: the size at which the network sees a scene, from the sizes of its objects."""

import cv2
import numpy as np

from vslot.detection.foreground.alignment import CHANGE_THRESHOLD
from vslot.detection.foreground.background import AlignedSample
from vslot.detection.foreground.decoding import decode_foreground
from vslot.detection.foreground.instances import assign_to_peaks
from vslot.detection.foreground.tiles import Network, predict_frame

# An object's size is the square root of its area. These are in working pixels.
TARGET_SIZE = 16.0
RELIABLE_SIZES = (6.0, 38.0)
MIN_WORKING_SIDE, DEFAULT_WORKING_SIDE = 256, 640
MAX_SEARCH_SIDE = 1400  # larger levels are searched only if the objects may need them
MAX_UPSCALING, MAX_UPSCALED_PIXELS = 2.5, 400_000
MIN_EVIDENCE_CONFIDENCE = 0.45
SURROUND_SIDE, MAX_SURROUND_DENSITY = 64, 0.9  # of the changed pixels in a square around an object


def select_scale(network: Network, sample: AlignedSample, default: float | None) -> float:
    """Run the network on an image pyramid, and return the scale that suits the confident detections.

    Without any, return `default`, or a scale that suits the frame's size.
    """
    long_side = max(sample.images[0].shape[:2])
    level_count = max(int(np.log2(long_side / (0.75 * MIN_WORKING_SIDE))), 0) + 1
    rows = np.empty((0, 3))
    for scale in 0.5 ** np.arange(level_count)[::-1]:
        is_large = long_side * scale > MAX_SEARCH_SIDE
        if is_large and len(rows) and _get_typical_size(rows) * scale > TARGET_SIZE:
            break
        rows = np.concatenate([rows, _measure_objects(network, sample, scale)])
    if not len(rows):
        return default or min(DEFAULT_WORKING_SIDE / long_side, 1.0)
    sizes, confidences, changes = rows.T
    typical = _get_typical_size(rows)
    # Smaller objects of another kind count only if they move, since dust and stains are small too.
    small = np.quantile(sizes, 0.2, weights=confidences**4 * (changes**2 + 1), method="inverted_cdf")
    scale = min(max(TARGET_SIZE / typical, RELIABLE_SIZES[0] / small), RELIABLE_SIZES[1] / typical)
    max_scale = np.clip(np.sqrt(MAX_UPSCALED_PIXELS / sample.images[0][..., 0].size), 1, MAX_UPSCALING)
    scale = float(min(max(scale, MIN_WORKING_SIDE / long_side), max_scale))
    return 1.0 if 0.9 < scale < 1.15 else scale  # resampling would cost more than it gains


def _get_typical_size(rows: np.ndarray) -> float:
    sizes, confidences, changes = rows.T
    return float(
        np.quantile(sizes, 0.5, weights=confidences**4 * (changes + 3) * sizes**2, method="inverted_cdf")
    )


def _measure_objects(network: Network, sample: AlignedSample, scale: float) -> np.ndarray:
    """Return the size in source pixels, the confidence and the mean change of each object at this scale."""
    background, rows = sample.build_background(scale), []
    indices = {len(sample.images) // 4, 3 * len(sample.images) // 4}
    for index in sorted(indices)[: 1 if max(background.activity.shape) > MAX_SEARCH_SIDE / 2 else 2]:
        inputs = background.build_input(sample.images[index], sample.alignments[index])
        foreground = decode_foreground(predict_frame(network, inputs), inputs)
        confidences, labels = foreground.peaks.confidences, assign_to_peaks(foreground) + 1
        areas, changes = (
            np.bincount(labels, x, len(confidences) + 1)[1:] for x in (None, foreground.changes)
        )
        sizes, min_size = np.sqrt(areas), RELIABLE_SIZES[0] * (0.4 if scale == 1 else 0.8)
        is_reliable = (
            (confidences > MIN_EVIDENCE_CONFIDENCE) & (sizes > min_size) & (sizes < RELIABLE_SIZES[1])
        )
        # Spots on a large moving body are its texture. A frame in which they dominate is no evidence.
        is_changed = cv2.dilate(inputs.change, np.ones((3, 3), np.uint8)) > CHANGE_THRESHOLD
        x, y = foreground.peaks.centroids.clip(0, np.subtract(is_changed.shape[::-1], 1)).astype(int).T
        densities = cv2.blur(is_changed.astype(np.float32), (SURROUND_SIDE,) * 2)[y, x]
        is_texture = is_reliable & (densities > MAX_SURROUND_DENSITY)
        is_reliable &= 2 * is_texture.sum() <= is_reliable.sum()
        rows.append(
            np.column_stack([sizes / scale, confidences, changes / np.maximum(areas, 1)])[is_reliable]
        )
    return np.concatenate(rows)
