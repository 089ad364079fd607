"""Approximate a mask by one polygon with few vertices. Pixel (0, 0) spans (0, 0) to (1, 1)."""

from bisect import bisect_left
from collections.abc import Iterator
from heapq import heappop, heappush

import cv2
import numpy as np
from pycocotools import mask as coco
from scipy.spatial import KDTree

from vslot.types import Result

TARGET_POLYGON_IOU = 0.97  # no vertex is added above this IoU with the mask
MIN_POLYGON_IOU = 0.9  # below this, vertices are added beyond the limit
# the smallest components and holes are dropped up to this fraction of the area
MAX_DROPPED_AREA_FRACTION = 0.02
COARSE_TOLERANCE_FRACTION = 0.01  # of the object size; a coarse first simplification saves time


def extract_polygons(result: Result, max_vertices: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each id with its polygon in frame coordinates."""
    regions, mask = result.runs.regions, result.mask
    for track_id, (left, top, width, height) in zip(
        regions.ids.tolist(), regions.boxes.tolist(), strict=True
    ):
        object_mask = mask[top : top + height, left : left + width] == track_id
        yield track_id, fit_polygon(object_mask, max_vertices) + np.array([left, top])


def fit_polygon(object_mask: np.ndarray, max_vertices: int) -> np.ndarray:
    """Return int [N >= 3, 2], x and y. Components and holes are joined by zero-width bridges."""
    # OpenCV traces pixel centers. At twice the resolution, those round to pixel corners.
    upsampled = object_mask.view(np.uint8).repeat(2, 0).repeat(2, 1)
    contours = cv2.findContours(upsampled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    rings = sorted(((contour + 1) // 2 for contour in contours), key=cv2.contourArea, reverse=True)
    area, cumulative_areas = object_mask.sum(), np.cumsum([cv2.contourArea(ring) for ring in reversed(rings)])
    rings = rings[: np.count_nonzero(cumulative_areas > MAX_DROPPED_AREA_FRACTION * area)]
    target_rle = [coco.encode(np.asfortranarray(object_mask))]

    def compute_iou(vertices: np.ndarray) -> float:
        return coco.iou(
            coco.frPyObjects([vertices.ravel().tolist()], *object_mask.shape), target_rle, [0]
        ).item()

    outline = _join_rings(rings, COARSE_TOLERANCE_FRACTION * np.sqrt(area))
    if len(outline) < 3 or compute_iou(outline) < MIN_POLYGON_IOU + MAX_DROPPED_AREA_FRACTION:
        outline = _join_rings(rings, 0)
    ranks = _rank_vertices(outline)

    def find_min_count(min_iou: float, low: int, high: int) -> int:
        return bisect_left(range(high), min_iou, low, key=lambda count: compute_iou(outline[ranks < count]))

    count = find_min_count(TARGET_POLYGON_IOU, 3, min(max_vertices, len(outline)))
    if compute_iou(outline[ranks < count]) < MIN_POLYGON_IOU:
        count = find_min_count(MIN_POLYGON_IOU, count, len(outline))
    return outline[ranks < count]


def _join_rings(rings: list[np.ndarray], tolerance: float) -> np.ndarray:
    """Simplify each ring to within `tolerance`, and bridge them into one outline."""
    merged = cv2.approxPolyDP(rings[0], tolerance, closed=True)[:, 0]
    for ring in rings[1:]:
        part = cv2.approxPolyDP(ring, tolerance, closed=True)[:, 0]
        distances, nearest = KDTree(part).query(merged)
        bridge = distances.argmin()
        start = nearest[bridge]
        merged = np.vstack([merged[: bridge + 1], part[start:], part[: start + 1], merged[bridge:]])
    return merged


def _rank_vertices(outline: np.ndarray) -> np.ndarray:
    """Return Visvalingam ranks: the vertex whose removal changes the area least ranks highest."""
    points, count = outline.tolist(), len(outline)
    previous, following = np.roll(np.arange(count), 1).tolist(), np.roll(np.arange(count), -1).tolist()

    def compute_area(vertex: int) -> int:
        (ax, ay), (x, y), (bx, by) = points[previous[vertex]], points[vertex], points[following[vertex]]
        return abs((ax - x) * (by - y) - (ay - y) * (bx - x))

    queue = sorted((compute_area(vertex), vertex) for vertex in range(count))
    ranks = np.zeros(count, int)
    while count > 3:
        queued_area, vertex = heappop(queue)
        if ranks[vertex] or queued_area != compute_area(vertex):
            continue  # stale heap entry
        count -= 1
        ranks[vertex] = count
        left, right = previous[vertex], following[vertex]
        following[left], previous[right] = right, left
        heappush(queue, (compute_area(left), left))
        heappush(queue, (compute_area(right), right))
    return ranks
