"""Exact object outlines, which the page draws at any zoom."""

from typing import Any

import cv2
import numpy as np

from vslot.rle import RunLengthMask


def compute_outlines(runs: RunLengthMask) -> list[dict[str, Any]]:
    """Return each object's id, box and closed contours [x, y, x, y, ...], along the pixel edges."""
    outlines = []
    for track_id, box, mask in runs.iter_crops() if runs.values.any() else ():
        # Contours pass through pixel centers. At twice the size, those round to the original's pixel corners.
        enlarged = cv2.resize(mask.view(np.uint8), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
        contours, _ = cv2.findContours(enlarged, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        points = [((contour + 1) // 2 + box[:2]).ravel().tolist() for contour in contours]
        outlines.append({"id": track_id, "box": box, "contours": points})
    return outlines
