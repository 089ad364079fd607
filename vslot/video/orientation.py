"""Rotation and mirroring from display metadata."""

from dataclasses import dataclass

import cv2
import numpy as np

from vslot.resizing import Size


@dataclass(frozen=True)
class Orientation:
    """A transposition followed by flips."""

    is_transposed: bool = False
    flips_x: bool = False
    flips_y: bool = False

    @classmethod
    def from_matrix(cls, matrix: bytes) -> Orientation:
        """Parse a video's display matrix."""
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    @classmethod
    def from_exif(cls, code: int | None) -> Orientation:
        return cls(code in (5, 6, 7, 8), code in (2, 3, 6, 7), code in (3, 4, 7, 8))

    def transform_size(self, size: Size) -> Size:
        return (size[1], size[0]) if self.is_transposed else size

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """Transform [height, width, channels]. OpenCV is several times faster at this than NumPy."""
        channel_count = pixels.shape[2]
        if self.is_transposed:
            pixels = cv2.transpose(pixels)
        if self.flips_x:
            pixels = cv2.flip(pixels, 1)
        if self.flips_y:
            pixels = cv2.flip(pixels, 0)
        return pixels.reshape(*pixels.shape[:2], channel_count)
