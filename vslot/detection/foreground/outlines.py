"""Draws instances at the source's resolution."""

import cv2
import numpy as np

from vslot.detection.foreground.decoding import Foreground
from vslot.guided_filter import fit_guided_filter
from vslot.rle import RunLengthMask

MAX_UNREFINED_ENLARGEMENT = 1.5  # beyond it, a guided filter moves the outline onto the source's edges
EDGE_VARIANCE = 150.0  # in squared gray levels: the guided filter ignores weaker edges


def draw_outlines(foreground: Foreground, labels: np.ndarray, rgb: np.ndarray) -> RunLengthMask:
    """Return the mask of the frame `rgb`, in which the pixels with label i have the value i + 1."""
    label_map = np.zeros(foreground.probabilities.shape, np.uint16)
    label_map[foreground.positions[:, 1], foreground.positions[:, 0]] = labels + 1
    if label_map.shape == rgb.shape[:2]:
        return RunLengthMask.encode(label_map)
    factors = np.divide(rgb.shape[1::-1], label_map.shape[::-1])
    if factors.max() < 1:
        return RunLengthMask.encode(
            cv2.resize(label_map, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        )
    # Only the boxes around the components are enlarged, and only the rows that they cover are encoded.
    corners = _find_component_boxes(foreground).clip(0, label_map.shape[::-1])
    source_corners, is_covered = np.rint(factors * corners).astype(int), np.zeros(len(rgb), bool)
    for top, bottom in source_corners[..., 1].tolist():
        is_covered[top:bottom] = True
    rows, row_indices = np.zeros((is_covered.sum(), rgb.shape[1]), np.uint16), np.cumsum(is_covered) - 1
    for (start, stop), (low, high) in zip(corners, source_corners, strict=True):
        size, box = (high - low).tolist(), np.s_[start[1] : stop[1], start[0] : stop[0]]
        to_working = np.column_stack([np.diag(1 / factors), (low + 0.5) / factors - 0.5 - start])
        dilated = np.where(label_map[box], label_map[box], cv2.dilate(label_map[box], None))
        probabilities, enlarged_labels = (
            cv2.warpAffine(image, to_working, size, None, method | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE)
            for image, method in (
                (foreground.probabilities[box], cv2.INTER_LINEAR),
                (dilated, cv2.INTER_NEAREST),
            )
        )
        if factors.max() > MAX_UNREFINED_ENLARGEMENT:
            gray = cv2.cvtColor(rgb[low[1] : high[1], low[0] : high[0]], cv2.COLOR_RGB2GRAY)
            window = 2 * round(factors.max() / 2) + 1
            slope, intercept = fit_guided_filter(probabilities, gray, window, EDGE_VARIANCE)
            probabilities = slope * gray + intercept
        target = rows[row_indices[low[1]] :][: size[1], low[0] : high[0]]
        np.copyto(target, enlarged_labels, where=(probabilities > 120) & (enlarged_labels > 0))
    return RunLengthMask.encode_rows(rows, is_covered)


def _find_component_boxes(foreground: Foreground) -> np.ndarray:
    """Return the two corners [N, 2, 2] of each component's bounding box, with a margin of one pixel."""
    order = np.argsort(foreground.components, kind="stable")
    positions, starts = (
        foreground.positions[order],
        np.flatnonzero(np.diff(foreground.components[order], prepend=-1)),
    )
    return np.stack(
        [np.minimum.reduceat(positions, starts) - 1, np.maximum.reduceat(positions, starts) + 2], 1
    )
