"""Draw masks over a frame."""

import math
from collections.abc import Mapping
from statistics import median

import cv2
import numpy as np

from vslot.rle import RunLengthMask
from vslot.visualization.labels import draw_labels
from vslot.visualization.palette import get_palette
from vslot.visualization.style import Style

LINE_WIDTH_FRACTION = 1 / 640  # line width and label scale per pixel of the frame's long side
MAX_OUTLINE_WIDTH_FRACTION = 0.1  # of the median object size, so that an outline occludes little
DEFAULT_STYLE = Style()


def draw_overlay(
    rgb: np.ndarray,
    mask: np.ndarray | RunLengthMask,
    style: Style = DEFAULT_STYLE,
    names: Mapping[int, str] | None = None,
    trails: Mapping[int, np.ndarray] | None = None,
) -> np.ndarray:
    """Return a new uint8 [height, width, 3] image, twice as wide if side by side.

    `names` are drawn after the ids. `trails` has a trajectory [N, 2] for each id.
    """
    runs = mask if isinstance(mask, RunLengthMask) else RunLengthMask.encode(mask)
    if style.ids is not None:
        runs = runs.select_ids(style.ids)
    line_width = max(1, round(max(rgb.shape) * LINE_WIDTH_FRACTION))
    image, regions = rgb.copy(), runs.regions
    for track_id, path in (trails or {}).items():
        if track_id in regions.ids:
            fixed_point = np.rint(path * 16).astype(np.int32)
            cv2.polylines(
                image,
                [fixed_point],
                False,
                get_palette()[track_id].tolist(),
                line_width,
                cv2.LINE_AA,
                shift=4,
            )
    if len(regions.ids) and (style.fill or style.outline):
        _draw_masks(image, runs, style, line_width)
    if style.boxes:
        for track_id, (left, top, width, height) in zip(regions.ids, regions.boxes.tolist(), strict=True):
            corner = left + width - 1, top + height - 1
            cv2.rectangle(image, (left, top), corner, get_palette()[track_id].tolist(), line_width)
    if style.labels:
        draw_labels(image, runs, line_width, names or {})
    return np.hstack([rgb, image]) if style.side_by_side else image


def _draw_masks(image: np.ndarray, runs: RunLengthMask, style: Style, line_width: int) -> None:
    """Works within each object's box, which may be tiny relative to the frame."""
    radius = int(
        min(
            max(MAX_OUTLINE_WIDTH_FRACTION * math.sqrt(median(runs.regions.areas.tolist())), 1),
            line_width + 1,
        )
    )
    kernel, attenuation = np.ones((2 * radius + 1, 2 * radius + 1), np.uint8), np.eye(3) * (1 - style.opacity)
    rows, columns = image.shape[:2]
    for track_id, (left, top, width, height), object_mask in runs.iter_crops():
        crop, color = image[top : top + height, left : left + width], get_palette()[track_id, :, None]
        coverage = object_mask.view(np.uint8)
        if style.fill:
            cv2.copyTo(cv2.transform(crop, np.hstack([attenuation, style.opacity * color])), coverage, crop)
        if style.outline:
            # No outline is drawn along the image border.
            pad_top, pad_left = int(top > 0), int(left > 0)
            borders = pad_top, int(top + height < rows), pad_left, int(left + width < columns)
            eroded = cv2.erode(cv2.copyMakeBorder(coverage, *borders, cv2.BORDER_CONSTANT), kernel)
            edge = coverage - eroded[pad_top : pad_top + height, pad_left : pad_left + width]
            cv2.copyTo(cv2.repeat(color.reshape(1, 1, 3), 1, width).repeat(height, 0), edge, crop)
