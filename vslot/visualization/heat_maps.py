"""Visualize saliency maps with their seeds, slot attention, and the principal components of features."""

import math
from itertools import batched

import cv2
import numpy as np

from vslot.resizing import halve_image
from vslot.visualization.labels import draw_label

HEAT_MAP_OPACITY = 0.6
POWER_ITERATION_COUNT = 3  # per frame; more adapt faster to a changing scene


def draw_heat_map(rgb: np.ndarray, saliency: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Overlay `saliency` [rows, cols], min-max normalized, with `seeds` [K, 2] numbered from 1."""
    image = _blend_heat(rgb, _normalize_to_uint8(saliency, saliency.min(), saliency.max()))
    points = locate_seeds(seeds, saliency.shape, rgb.shape[:2]).tolist()
    for number, (x, y) in reversed(list(enumerate(points, 1))):  # the first seeds are drawn on top
        draw_label(image, number, x, y)
    return image


def draw_attention_grid(rgb: np.ndarray, attention: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Draw one tile for each slot's `attention` [K, rows, columns], from 0 to 1, with its numbered seed."""
    rgb, column_count = halve_image(rgb), math.ceil(math.sqrt(len(attention)))
    tiles = [_blend_heat(rgb, np.rint(255 * values).astype(np.uint8)) for values in attention]
    for index, (x, y) in enumerate(locate_seeds(seeds, attention.shape[1:], rgb.shape[:2]).tolist()):
        draw_label(tiles[index], index + 1, x, y)
    tiles += [np.zeros_like(rgb)] * (-len(tiles) % column_count)
    return np.vstack([np.hstack(row) for row in batched(tiles, column_count, strict=True)])


def locate_seeds(seeds: np.ndarray, grid_shape: tuple[int, ...], image_shape: tuple[int, ...]) -> np.ndarray:
    """Return the x and y of the center of each patch in `seeds` [K, 2], which holds rows and columns."""
    return ((seeds + 0.5) * image_shape / grid_shape).astype(int)[:, ::-1]


def _blend_heat(rgb: np.ndarray, levels: np.ndarray) -> np.ndarray:
    heat = cv2.applyColorMap(cv2.resize(levels, rgb.shape[1::-1]), cv2.COLORMAP_INFERNO)
    return cv2.addWeighted(
        rgb, 1 - HEAT_MAP_OPACITY, cv2.cvtColor(heat, cv2.COLOR_BGR2RGB), HEAT_MAP_OPACITY, 0
    )


class PcaView:
    """The top three principal components as RGB.

    The basis is updated incrementally, so colors are stable.
    """

    def __init__(self) -> None:
        self._basis: np.ndarray | None = None  # [D, 3]

    def draw(self, features: np.ndarray, width: int, height: int) -> np.ndarray:
        patches = features.reshape(-1, features.shape[-1]).astype(np.float32)
        patches -= patches.mean(0)
        basis = np.linalg.eigh(patches.T @ patches)[1][:, :-4:-1] if self._basis is None else self._basis
        for _ in range(POWER_ITERATION_COUNT):
            # The nearest orthonormal basis does not rotate or reflect a converged one. The small term
            # preserves it through a blank frame.
            left, _, right = np.linalg.svd(patches.T @ (patches @ basis) + 1e-6 * basis, full_matrices=False)
            basis = left @ right
        self._basis = basis
        components = patches @ basis
        low, high = np.percentile(components, (2, 98), axis=0)
        colors = _normalize_to_uint8(components, low, high).reshape(*features.shape[:2], 3)
        return cv2.resize(colors, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def _normalize_to_uint8(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.rint(np.clip((values - low) / np.maximum(high - low, 1e-6), 0, 1) * 255).astype(np.uint8)
