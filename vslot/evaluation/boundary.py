"""Boundary metrics: the DAVIS F-measure and the Hausdorff distance."""

import math

import cv2
import numpy as np

BOUNDARY_TOLERANCE_FRACTION = 0.008  # of the frame diagonal, as in DAVIS

Boundaries = dict[int, np.ndarray]  # id: [2, N] rows and columns


def extract_boundaries(mask: np.ndarray) -> Boundaries:
    """Return each id's boundary. As in DAVIS, these are the pixels whose 2x2 block partly has that id."""
    padded = np.pad(mask, ((0, 1), (0, 1)), mode="edge")
    top_left = padded[:-1, :-1]
    is_boundary = (top_left != padded[:-1, 1:]) | (top_left != padded[1:, :-1]) | (top_left != padded[1:, 1:])
    y, x = points = np.stack(np.divmod(np.flatnonzero(is_boundary), mask.shape[1]))
    blocks = np.stack([padded[y, x], padded[y, x + 1], padded[y + 1, x], padded[y + 1, x + 1]])
    return {int(i): points.compress((blocks == i).any(0), axis=1) for i in np.unique(blocks) if i}


def compute_boundary_f(predicted: Boundaries, ground_truth: Boundaries, diagonal: float) -> np.ndarray:
    """Return the F-measure [P, G] of every pair."""
    radius = math.ceil(BOUNDARY_TOLERANCE_FRACTION * diagonal)
    squares = np.arange(-radius, radius + 1) ** 2
    disk = (squares[:, None] + squares <= radius**2).astype(np.uint8)
    scores = np.zeros((len(predicted), len(ground_truth)))
    for row, column in np.argwhere(
        _find_overlapping_boxes(_compute_boxes(predicted), _compute_boxes(ground_truth), radius)
    ):
        predicted_points, true_points = list(predicted.values())[row], list(ground_truth.values())[column]
        if (matched_points := _select_nearby_points(predicted_points, true_points, disk)).size:
            precision = matched_points.size / predicted_points.size
            recall = _select_nearby_points(true_points, matched_points, disk).size / true_points.size
            scores[row, column] = 2 * precision * recall / (precision + recall)
    return scores


def compute_mean_best_hausdorff(
    predicted: Boundaries, ground_truth: Boundaries, diagonal: float
) -> float | None:
    """Return the mean over objects of the distance to the closest proposal, or `diagonal` if none."""
    proposals = list(predicted.values())
    # The largest difference between box sides is a lower bound, which prunes most proposals.
    lower_bounds = np.abs(_compute_boxes(ground_truth)[:, None] - _compute_boxes(predicted)).max(2)
    distances = []
    for true_points, lower_bound in zip(ground_truth.values(), lower_bounds, strict=True):
        min_distance = diagonal
        for row in np.argsort(lower_bound):
            if lower_bound[row] >= min_distance:
                break
            min_distance = min(
                min_distance,
                max(
                    _compute_directed_hausdorff(proposals[row], true_points),
                    _compute_directed_hausdorff(true_points, proposals[row]),
                ),
            )
        distances.append(min_distance)
    return float(np.mean(distances)) if distances else None


def _compute_directed_hausdorff(points: np.ndarray, others: np.ndarray) -> float:
    """Return the directed Hausdorff distance. SciPy's is slow for nearly equal point sets."""
    low = np.minimum(points.min(1), others.min(1))[:, None]
    high = np.maximum(points.max(1), others.max(1))[:, None]
    crop = np.ones((high - low + 1).ravel(), np.uint8)
    crop[tuple(others - low)] = 0
    distance = float(
        cv2.distanceTransform(crop, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[tuple(points - low)].max()
    )
    return math.sqrt(round(distance**2))  # removes the float32 rounding error


def _compute_boxes(boundaries: Boundaries) -> np.ndarray:
    """Return [N, 4]: top, left, bottom, right."""
    return np.array([[*points.min(1), *points.max(1)] for points in boundaries.values()]).reshape(-1, 4)


def _find_overlapping_boxes(a: np.ndarray, b: np.ndarray, margin: int) -> np.ndarray:
    return (np.maximum(a[:, None, :2], b[:, :2]) - np.minimum(a[:, None, 2:], b[:, 2:]) <= margin).all(2)


def _select_nearby_points(points: np.ndarray, others: np.ndarray, disk: np.ndarray) -> np.ndarray:
    """Return the `points` inside the dilation of `others` by `disk`."""
    radius = len(disk) // 2
    low = np.maximum(points.min(1), others.min(1))[:, None] - radius
    high = np.minimum(points.max(1), others.max(1))[:, None] + radius
    points, others = (p.compress(((low <= p) & (p <= high)).all(0), axis=1) for p in (points, others))
    crop = np.zeros((high - low + 1).ravel(), np.uint8)
    crop[tuple(others - low)] = 1
    return points.compress(cv2.dilate(crop, disk)[tuple(points - low)], axis=1)
