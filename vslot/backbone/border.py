"""Detects black borders: an endoscope's vignette, a letterbox, or an ignored region."""

import cv2
import numpy as np

MAX_BLACK_LEVEL = 16  # maximum channel value of a border pixel
# Of the frame area; a smaller lit region is an object, a larger has no border.
VIEW_AREA_FRACTION_RANGE = (0.15, 0.95)
MIN_VIEW_SOLIDITY = 0.93  # area over convex hull area; separates a field of view from an animal on black
MAX_MEDIAN_VIEW_LOGIT = -2.0  # for the median pixel inside the field of view


def find_field_of_view(rgb: np.ndarray) -> np.ndarray | None:
    """Return the mask of the pixels inside a black border, or None without a border."""
    lit = cv2.bitwise_not(cv2.inRange(rgb, np.zeros(3), np.full(3, MAX_BLACK_LEVEL, float)))
    contours = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not contours:
        return None
    contour = max(contours, key=cv2.contourArea)
    hull = cv2.convexHull(contour)
    view = cv2.fillConvexPoly(np.zeros_like(lit), hull, 1) > 0
    is_convex = cv2.contourArea(contour) > MIN_VIEW_SOLIDITY * cv2.contourArea(hull)
    return (
        view
        if is_convex and VIEW_AREA_FRACTION_RANGE[0] < view.mean() < VIEW_AREA_FRACTION_RANGE[1]
        else None
    )


def correct_border_objectness(objectness: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Correct the pixel logits for a border, because DINOv2 detects a lit disc on black as one object."""
    view = find_field_of_view(rgb)
    if view is None:
        return objectness
    # A letterbox does not cause this error, and a close-up may fill most of its field of view.
    is_letterbox = max(view[:, view.any(0)].mean(), view[view.any(1)].mean()) > 0.98
    excess = 0 if is_letterbox else max(float(np.median(objectness[view])) - MAX_MEDIAN_VIEW_LOGIT, 0)
    return np.where(view, objectness - excess, np.minimum(objectness, MAX_MEDIAN_VIEW_LOGIT))
