"""Encode RGB images as PNG."""

import cv2
import numpy as np


def encode_rgb_png(rgb: np.ndarray) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()
