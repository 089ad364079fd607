"""The background of a static camera: the median and the activity of a sample of aligned frames."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from vslot.detection.foreground.alignment import (
    CHANGE_THRESHOLD,
    Aligner,
    Alignment,
    make_thumbnail,
    translate_image,
)
from vslot.resizing import Size, resize_image


@dataclass(frozen=True)
class NetworkInput:
    """A frame at the working scale, with the background aligned to it. All are uint8."""

    frame: np.ndarray
    background: np.ndarray
    activity: np.ndarray

    @cached_property
    def change(self) -> np.ndarray:
        """The largest difference of a channel from the background."""
        red, green, blue = cv2.split(cv2.absdiff(self.frame, self.background))
        return cv2.max(cv2.max(red, green), blue)


@dataclass(frozen=True)
class BackgroundModel:
    median: np.ndarray  # RGB at the working scale
    activity: np.ndarray

    def build_input(self, rgb: np.ndarray, alignment: Alignment) -> NetworkInput:
        frame, activity = (
            resize_image(rgb, self.activity.shape[::-1], rough=True),
            translate_image(self.activity, alignment.shift),
        )
        return NetworkInput(frame, alignment.apply(self.median), activity)


class AlignedSample:
    """Images of one scene at the source's size, each aligned with the first."""

    def __init__(self, images: list[np.ndarray]) -> None:
        thumbnails = [make_thumbnail(image) for image in images]
        self.images, self.alignments = images, list(map(Aligner(thumbnails[0]).align, thumbnails))
        background = compute_median(self._undo_alignments(thumbnails))
        self.aligner = Aligner(background)
        gradients = cv2.morphologyEx(
            cv2.cvtColor(background, cv2.COLOR_RGB2GRAY), cv2.MORPH_GRADIENT, np.ones((3, 3))
        )
        self.edge_density = float(np.mean(gradients > CHANGE_THRESHOLD))

    def build_background(self, scale: float) -> BackgroundModel:
        size = get_working_size(self.images[0].shape, scale)
        return BackgroundModel(
            *summarize_images(self._undo_alignments([resize_image(x, size, rough=True) for x in self.images]))
        )

    def _undo_alignments(self, images: list[np.ndarray]) -> list[np.ndarray]:
        return [each.apply(image, inverse=True) for each, image in zip(self.alignments, images, strict=True)]


def get_working_size(shape: tuple[int, ...], scale: float) -> Size:
    return max(round(shape[1] * scale), 1), max(round(shape[0] * scale), 1)


def compute_median(images: list[np.ndarray]) -> np.ndarray:
    """Return the per-pixel median of uint8 images by partial sorting, many times as fast as `np.median`."""
    remaining = list(images)
    for _ in range(len(images) // 2 + 1):
        largest = remaining.pop()
        for index, image in enumerate(remaining):
            remaining[index], largest = cv2.min(image, largest), cv2.max(image, largest)
    return largest


def summarize_images(images: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the median RGB image and the activity: four times each pixel's mean absolute deviation."""
    median, total = compute_median(images), np.zeros(images[0].shape[:2], np.float32)
    for image in images:
        cv2.accumulate(cv2.cvtColor(cv2.absdiff(image, median), cv2.COLOR_RGB2GRAY), total)
    return median, cv2.convertScaleAbs(total, alpha=4 / len(images))
