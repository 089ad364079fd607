"""Registers a frame with a reference image of the same scene, and tells a static camera from a moving one."""

from dataclasses import dataclass

import cv2
import numpy as np

from vslot.resizing import resize_image

THUMBNAIL_SIDE = 320  # lengths in this module are in pixels of a thumbnail
CORNER_GRID = 8  # one corner per cell, so that votes are proportional to area
MIN_CONSENSUS = 0.4  # fraction of the corners that must agree on a motion of the camera
MAX_SHIFT_FRACTION = 0.06  # of the long side; shake and drift stay below it
MIN_TOLERANCE, RELATIVE_TOLERANCE = 0.5, 0.2  # of an inlier; the second is a fraction of the median flow
MIN_SHIFT = 0.15
MAX_GAIN = 1.35  # a larger change of brightness or color needs a new background
CHANGE_THRESHOLD = 20  # gray levels
MAX_CHANGED_FRACTION = 0.4
BLACK_OFFSET = 16  # gray levels added before a ratio is taken, so that noise in dark areas has no effect


@dataclass(frozen=True)
class Alignment:
    shift: np.ndarray  # x and y from the reference to the frame, as fractions of the long side
    gains: np.ndarray  # per channel, from the reference to the frame
    camera_moved: bool
    scene_changed: bool

    @property
    def is_valid(self) -> bool:
        return not (self.camera_moved or self.scene_changed)

    def apply(self, reference: np.ndarray, inverse: bool = False) -> np.ndarray:
        """Return the reference, at any size, as the frame would show it; or with `inverse`, the converse."""
        gains = 1 / self.gains if inverse else self.gains
        if (gains != 1).any():
            table = (np.arange(256)[:, None, None] + BLACK_OFFSET) * gains - BLACK_OFFSET
            reference = cv2.LUT(reference, table.round().clip(0, 255).astype(np.uint8))
        return translate_image(reference, -self.shift if inverse else self.shift)


def translate_image(image: np.ndarray, shift: np.ndarray) -> np.ndarray:
    if not shift.any():
        return image
    transform = np.column_stack([np.eye(2), shift * max(image.shape[:2])])
    return cv2.warpAffine(image, transform, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def make_thumbnail(rgb: np.ndarray) -> np.ndarray:
    height, width = rgb.shape[:2]
    scale = min(THUMBNAIL_SIDE / max(height, width), 1)
    return resize_image(rgb, (max(round(width * scale), 1), max(round(height * scale), 1)), rough=True)


class Aligner:
    def __init__(self, reference_thumbnail: np.ndarray) -> None:
        self._reference = reference_thumbnail
        self._corners = _find_corners(cv2.cvtColor(reference_thumbnail, cv2.COLOR_RGB2GRAY))

    def align(self, thumbnail: np.ndarray) -> Alignment:
        gains, long_side = _estimate_gains(thumbnail, self._reference), max(thumbnail.shape[:2])
        lit = Alignment(np.zeros(2), gains, False, False).apply(self._reference)
        flow = self._track_corners(lit, thumbnail)
        is_found = ~np.isnan(flow[:, 0])
        starts, flow = self._corners[is_found], flow[is_found]
        median_length = float(np.median(np.hypot(*flow.T))) if len(flow) else 0.0
        tolerance = max(MIN_TOLERANCE, RELATIVE_TOLERANCE * median_length)
        min_inlier_count = max(MIN_CONSENSUS * len(flow), CORNER_GRID)
        shift = np.median(flow, axis=0) if len(flow) else np.zeros(2)
        is_translation = np.count_nonzero(np.hypot(*(flow - shift).T) < tolerance) >= min_inlier_count
        shift = shift / long_side * (is_translation and np.hypot(*shift) > MIN_SHIFT)

        difference = cv2.cvtColor(cv2.absdiff(translate_image(lit, shift), thumbnail), cv2.COLOR_RGB2GRAY)
        changed_fraction = np.mean(difference > CHANGE_THRESHOLD)
        camera_moved = np.hypot(*shift) > MAX_SHIFT_FRACTION
        is_displaced = len(flow) >= CORNER_GRID and np.quantile(np.hypot(*flow.T), 0.2) > 2 * MIN_TOLERANCE
        if is_displaced and not is_translation and changed_fraction > MAX_CHANGED_FRACTION / 2:
            # Objects move independently, whereas a homography explains rotation, zoom and most parallax.
            is_inlier = cv2.findHomography(starts, starts + flow, cv2.RANSAC, tolerance, maxIters=200)[1]
            camera_moved = np.count_nonzero(is_inlier) >= 0.9 * min_inlier_count
        light_changed = bool(np.abs(np.log(gains)).max() > np.log(MAX_GAIN))
        scene_changed = light_changed or bool(changed_fraction > MAX_CHANGED_FRACTION)
        # Optical flow means nothing across a flash.
        return Alignment(shift, gains, bool(camera_moved) and not light_changed, scene_changed)

    def _track_corners(self, reference: np.ndarray, thumbnail: np.ndarray) -> np.ndarray:
        """Return the displacement of each corner, or NaN if it is lost."""
        first, second = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (reference, thumbnail))
        tracked, status, _ = cv2.calcOpticalFlowPyrLK(
            first, second, self._corners, None, winSize=(15, 15), maxLevel=3, minEigThreshold=1e-5
        )
        return np.where(status, tracked - self._corners, np.nan)


def _find_corners(gray: np.ndarray) -> np.ndarray:
    """Return float32 [N, 2]: x and y of the strongest corner in each grid cell."""
    strength, corners = cv2.cornerMinEigenVal(gray, 7), []
    row_groups, column_groups = (np.array_split(np.arange(n), min(CORNER_GRID, n)) for n in gray.shape)
    for rows in row_groups:
        for columns in column_groups:
            x, y = cv2.minMaxLoc(strength[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])[3]
            corners.append((columns[0] + x, rows[0] + y))
    return np.array(corners, np.float32)


def _estimate_gains(thumbnail: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the median ratio of each channel, without the pixels that are saturated in the reference."""
    lit, unlit = (
        image[::4, ::4].reshape(-1, 3) + np.float32(BLACK_OFFSET) for image in (thumbnail, reference)
    )
    is_unsaturated = unlit[:, 1] < 245 + BLACK_OFFSET
    ratios = (lit / unlit)[is_unsaturated if is_unsaturated.mean() > 0.1 else slice(None)]
    return np.sort(np.ascontiguousarray(ratios.T))[:, len(ratios) // 2]  # faster than np.median
