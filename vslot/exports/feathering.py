"""Feather mask edges symmetrically, so that an object keeps its size."""

import cv2
import numpy as np

FEATHER_SIGMA_FRACTION = 1 / 1000  # of the frame's long side; at least one pixel


def feather_edges(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), max(FEATHER_SIGMA_FRACTION * max(image.shape[:2]), 1))


def feather_cutout(cutout: np.ndarray) -> np.ndarray:
    """Feather uint8 [height, width, 4]. The fringe takes the object's colors, so no background leaks."""
    blurred = feather_edges(cutout.astype(np.float32))
    alpha = np.rint(blurred[..., 3])
    fringe = (alpha > 0) & (cutout[..., 3] == 0)
    feathered = cutout.copy()
    feathered[fringe] = np.rint(255 * blurred[fringe] / blurred[fringe][:, 3:]).clip(0, 255)
    feathered[..., 3] = alpha
    return feathered
