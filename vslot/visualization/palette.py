"""The color of each id."""

from functools import cache

import cv2
import numpy as np

PALETTE_COLOR_COUNT = 96  # colors repeat after this, since more would be indistinguishable


@cache
def get_palette() -> np.ndarray:
    """Return uint8 [65536, 3]: the RGB color of each id, by farthest-point sampling in Lab."""
    levels = np.linspace(0, 255, 9).astype(np.uint8)
    rgb = np.stack(np.meshgrid(levels, levels, levels, indexing="ij"), -1).reshape(-1, 3)
    lab = cv2.cvtColor(rgb[None].astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[0]
    # Dark and unsaturated colors are hard to see on video.
    is_vivid = (lab[:, 0] > 40) & (np.hypot(lab[:, 1], lab[:, 2]) > 35)
    rgb, lab = rgb[is_vivid], lab[is_vivid]
    selected, distances = (
        [int(np.abs(rgb.astype(int) - (255, 0, 0)).sum(1).argmin())],
        np.full(len(lab), np.inf),
    )
    while len(selected) < PALETTE_COLOR_COUNT:
        distances = np.minimum(distances, np.linalg.norm(lab - lab[selected[-1]], axis=1))
        selected.append(int(distances.argmax()))
    return np.vstack([np.zeros(3, np.uint8), np.resize(rgb[selected], (65535, 3))])
