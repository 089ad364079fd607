"""Draw each object's id on it, or next to it if the label would occlude it."""

import math
from collections.abc import Mapping
from functools import lru_cache

import cv2
import numpy as np

from vslot.rle import RunLengthMask
from vslot.visualization.fonts import BUILTIN_FONT, find_font, replace_invisible_characters
from vslot.visualization.palette import get_palette

FONT_WEIGHT = 500  # 400 is regular
MAX_OCCLUDED_FRACTION = 0.15  # of an object's area that its label may cover
MAX_LABEL_AREA_FRACTION = 0.06  # of the image that labels may cover before they are scaled down
# Candidate directions from an object's box, as x and y. A fixed order keeps labels from jumping.
LABEL_DIRECTIONS = (0, -1), (0, 1), (1, 0), (-1, 0), (1, -1), (-1, -1), (1, 1), (-1, 1)
LABEL_OVERLAP_COST, OBJECT_OVERLAP_COST = 1, 2  # per pixel


def draw_labels(image: np.ndarray, runs: RunLengthMask, scale: int, names: Mapping[int, str]) -> None:
    regions, (rows, columns) = runs.regions, image.shape[:2]
    while (
        scale > 1
        and len(regions.ids) * _render_label(88, scale, "")[..., 0].size
        > MAX_LABEL_AREA_FRACTION * rows * columns
    ):
        scale -= 1
    labels = [_render_label(track_id, scale, names.get(track_id, "")) for track_id in regions.ids.tolist()]
    small_flags = np.array([label[..., 0].size for label in labels]) > MAX_OCCLUDED_FRACTION * regions.areas
    costs = np.zeros((rows, columns), np.uint8)
    if small_flags.any():
        costs = runs.expand_values(
            np.isin(runs.values, regions.ids[small_flags]) * np.uint8(OBJECT_OVERLAP_COST)
        )

    objects = (
        regions.ids.tolist(),
        labels,
        small_flags,
        runs.find_anchor_points().tolist(),
        regions.boxes.tolist(),
    )
    for track_id, label, is_small, anchor, box in zip(*objects, strict=True):
        if track_id in names:
            label = label[:, :columns]  # clip a long name, so that the id stays visible
        if label.shape[0] > rows or label.shape[1] > columns:
            continue
        best_window, min_cost = None, math.inf
        for x, y in (
            _get_outer_positions(label, box, scale) if is_small else _get_inner_positions(label, anchor)
        ):
            window = _get_label_slices(image, label, x, y)
            cost = cv2.sumElems(costs[window])[0]
            if cost < min_cost:
                best_window, min_cost = window, cost
            if not cost:
                break
        image[best_window] = label
        costs[best_window] |= LABEL_OVERLAP_COST


def draw_label(image: np.ndarray, number: int, x: int, y: int) -> None:
    """Draw `number` on its palette color, centered on (x, y) and clamped to `image`, if it fits."""
    label = _render_label(number, 1, "")
    if label.shape[0] <= image.shape[0] and label.shape[1] <= image.shape[1]:
        image[_get_label_slices(image, label, x, y)] = label


def draw_caption(image: np.ndarray, text: str) -> None:
    """Draw `text` in white on black, in the top left corner of `image`."""
    text = text.encode(errors="replace").decode()  # a file name may hold surrogates
    font, size = cv2.FontFace(BUILTIN_FONT), max(10, max(image.shape) // 40)
    width = cv2.getTextSize((0, 0), text, (0, 0), font, size, FONT_WEIGHT)[2]
    image[: size * 3 // 2, : width + size // 2] = 0
    cv2.putText(image, text, (size // 4, size * 9 // 8), (255, 255, 255), font, size, FONT_WEIGHT)


def _get_outer_positions(label: np.ndarray, box: list[int], gap: int) -> list[tuple[int, int]]:
    """Return candidate label centers around `box`."""
    left, top, width, height = box
    x_offset, y_offset = (width + label.shape[1]) // 2 + 1 + gap, (height + label.shape[0]) // 2 + 1 + gap
    return [(left + width // 2 + x * x_offset, top + height // 2 + y * y_offset) for x, y in LABEL_DIRECTIONS]


def _get_inner_positions(label: np.ndarray, anchor: list[int]) -> list[tuple[int, int]]:
    """Return candidate label centers at `anchor` and one label size from it."""
    height, width = label.shape[:2]
    return [(anchor[0] + x * width, anchor[1] + y * height) for x, y in ((0, 0), *LABEL_DIRECTIONS)]


def _get_label_slices(image: np.ndarray, label: np.ndarray, x: int, y: int) -> tuple[slice, slice]:
    (height, width), (rows, columns) = label.shape[:2], image.shape[:2]
    top, left = min(max(y - height // 2, 0), rows - height), min(max(x - width // 2, 0), columns - width)
    return slice(top, top + height), slice(left, left + width)


@lru_cache(maxsize=2048)
def _render_label(number: int, scale: int, name: str) -> np.ndarray:
    name = replace_invisible_characters(name)
    text = f"{number} {name}".strip()
    font, size, margin = cv2.FontFace(find_font(name)), 5 + 7 * scale, 1 + scale
    _, top, width, height = cv2.getTextSize((0, 0), text, (0, 0), font, size, FONT_WEIGHT)
    # getTextSize allows for the tallest glyphs, so crop to the rendered pixels.
    canvas = np.zeros((height + 2 * size, width + 2 * size), np.uint8)
    cv2.putText(canvas, text, (size, size - top), [255], font, size, FONT_WEIGHT)
    left, top, width, height = cv2.boundingRect(canvas)
    alpha = np.pad(canvas[top : top + height, left : left + width], margin)[..., None] / 255
    color = get_palette()[number]
    text_level = 0 if color @ (0.299, 0.587, 0.114) > 128 else 255
    return np.rint(color * (1 - alpha) + text_level * alpha).astype(np.uint8)
