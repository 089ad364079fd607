"""The guided filter (He et al. 2013), which moves the edges of a mask onto those of an image."""

import cv2
import numpy as np


def fit_guided_filter(
    values: np.ndarray, gray: np.ndarray, window: int, edge_variance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slope and the intercept of `values` as a local linear function of `gray`.

    A local variance of `gray` below `edge_variance`, in squared gray levels, is not an edge.
    """

    def smooth(image: np.ndarray) -> np.ndarray:
        return cv2.blur(image, (window, window))

    gray, values = gray.astype(np.float32), values.astype(np.float32, copy=False)
    mean_gray, mean_value = smooth(gray), smooth(values)
    variance = smooth(gray * gray) - mean_gray**2
    slope = (smooth(gray * values) - mean_gray * mean_value) / (variance + edge_variance)
    return smooth(slope), smooth(mean_value - slope * mean_gray)
