"""Image resizing."""

import cv2
import numpy as np

type Size = tuple[int, int]  # width, height


def halve_image(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def resize_image(image: np.ndarray, size: Size, rough: bool = False) -> np.ndarray:
    """Resize by repeated halving, which OpenCV does far faster than other factors, and one final step.

    With `rough`, the final step is bilinear: several times as fast, with slight aliasing.
    """
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = halve_image(image)
    if image.shape[1::-1] == size:
        return image
    use_area_filter = size[0] < image.shape[1] and not rough
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if use_area_filter else cv2.INTER_LINEAR)
