"""A scanline rasterizer that is vectorized over the triangles."""

import numpy as np


def _concatenate_ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the concatenation of `range(start, start + count)` for each pair."""
    return np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)


def rasterize(corners: np.ndarray, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's nearest triangle (-1 for none) and its inverse depth (0 for none).

    `corners` is [F, 3, 3]: each vertex's column, row and inverse depth, which is linear in screen space.
    """
    ys = corners[:, :, 1].T
    top, bottom = (
        np.ceil(y.clip(0, height)).astype(int)
        for y in (np.minimum(np.minimum(*ys[:2]), ys[2]), np.maximum(np.maximum(*ys[:2]), ys[2]))
    )
    drawn = np.flatnonzero(bottom > top)
    rows = (bottom - top)[drawn]
    order = np.argsort(corners[drawn, :, 1], axis=1)
    ordered = corners[drawn[:, None], order]
    high, middle, low = (ordered[:, n].T.repeat(rows, axis=1) for n in range(3))
    y = _concatenate_ranges(top[drawn], rows)

    def intersect_edge(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a[::2] + (b[::2] - a[::2]) * ((y - a[1]) / (b[1] - a[1]))

    is_upper_half = y < middle[1]
    x0, z0 = intersect_edge(high, low)
    x1, z1 = intersect_edge(np.where(is_upper_half, high, middle), np.where(is_upper_half, middle, low))
    left, right = (np.ceil(x.clip(0, width)).astype(int) for x in (np.minimum(x0, x1), np.maximum(x0, x1)))
    slope = (z1 - z0) / np.where(x1 == x0, 1, x1 - x0)
    length = right - left
    step = _concatenate_ranges(np.zeros_like(left), length)
    inverse_depth = np.repeat(z0 + slope * (left - x0), length) + np.repeat(slope, length) * step
    # Positive floats sort like their bits, so one maximum finds both the depth and its triangle.
    keys = np.empty((len(step), 2), "<i4")
    keys[:, 0] = np.repeat(np.repeat(drawn + 1, rows), length)
    keys[:, 1] = inverse_depth.astype(np.float32).view(np.int32)
    depth_buffer = np.zeros(width * height, "<i8")
    np.maximum.at(depth_buffer, np.repeat(y * width + left, length) + step, keys.view("<i8")[:, 0])
    pairs = depth_buffer.view("<i4").reshape(height, width, 2)
    return pairs[..., 0] - 1, pairs[..., 1].copy().view("<f4")
