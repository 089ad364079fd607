"""2D training stills: simple shapes in a drawing, and silhouettes in a top-down view of an arena."""

import cv2
import numpy as np
from numpy.random import Generator

from tools.scenes.camera_effects import apply_camera_effects, resize_with_ids, to_uint8
from tools.scenes.materials import sample_choice, sample_color, sample_log_uniform
from tools.scenes.render import RenderedImage

CONTOUR_ANGLES = np.linspace(0, 2 * np.pi, 120, endpoint=False)
MIN_CONTRAST = 0.2  # between a shape and the background, in at least one channel


def _sample_contour(rng: Generator, kind: str) -> np.ndarray:
    """Return polygon vertices [n, 2] within a radius of about 1."""
    if kind == "box":
        return np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (
            0.8,
            sample_choice(rng, (0.8, rng.uniform(0.2, 0.8))),
        )
    if kind in ("polygon", "star"):
        corners = int(rng.integers(3, 7))
        radii = np.tile([1, 0.45] if kind == "star" else [1], corners)
        angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
        return np.column_stack([np.sin(angles), -np.cos(angles)]) * radii[:, None]
    x, y = np.cos(CONTOUR_ANGLES), np.sin(CONTOUR_ANGLES)
    if kind == "disc":
        return np.column_stack([x, y * sample_choice(rng, (1, 1, rng.uniform(0.4, 1)))])
    if kind == "blob":
        blob_radii = 0.8 + sum(
            rng.uniform(0, 0.4 / n) * np.cos(n * CONTOUR_ANGLES + rng.uniform(0, 7)) for n in range(2, 7)
        )
        return np.column_stack([x, y]) * np.reshape(blob_radii, (-1, 1))
    # An animal: a curved body that tapers to a tail.
    half_width = rng.uniform(0.1, 0.4) * (
        0.12 + 1 / (1 + np.exp(-rng.uniform(3, 14) * (x + rng.uniform(0, 0.5))))
    )
    return 1.5 * np.column_stack([x, y * half_width + rng.normal(0, 0.25) * (x - 0.4) ** 2])


def _sample_fill_color(
    rng: Generator, is_gray: bool, background_color: np.ndarray | None = None
) -> np.ndarray:
    while True:
        fill_color = sample_choice(
            rng, (sample_color(rng), rng.random(3), rng.integers(2, size=3), np.ones(3), np.zeros(3))
        )
        fill_color = np.full(3, rng.random()) if is_gray else fill_color.astype(float)
        if background_color is None or np.abs(fill_color - background_color).max() > MIN_CONTRAST:
            return fill_color


def _draw_background(
    rng: Generator, background_color: np.ndarray, size: np.ndarray, is_gray: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the background image, and the maximum x and y offset of a shape from its center."""
    rgb, half = np.full((size[1], size[0], 3), background_color, np.float32), size / 2
    if rng.random() < 0.15:  # a grid
        step = int(size.min() * rng.uniform(0.1, 0.35))
        rgb[step // 2 :: step] = rgb[:, step // 2 :: step] = (
            background_color + _sample_fill_color(rng, is_gray)
        ) / 2
    if rng.random() < 0.55:
        return rgb, half * 0.9
    max_offset = sample_choice(rng, (half, half.min() * np.ones(2))) * rng.uniform(0.82, 1.02)
    y, x = np.ogrid[: size[1], : size[0]]
    x, y = (
        np.abs(a - h * rng.uniform(0.96, 1.04)) / r for a, h, r in zip((x, y), half, max_offset, strict=True)
    )
    relative_distance = sample_choice(rng, (np.hypot, np.maximum))(x, y)
    rgb[relative_distance > 1] = _sample_fill_color(rng, is_gray)  # the arena's wall
    rgb[relative_distance > rng.uniform(1.02, 1.2)] = sample_choice(
        rng, (background_color, background_color * rng.random(), _sample_fill_color(rng, is_gray))
    )
    return rgb, max_offset * 0.68


def render_flat_still(seed: int, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Return an image and its ids, in the format of `render_still`."""
    rng = np.random.default_rng(seed)
    is_photograph = rng.random() < 0.5
    is_gray = rng.random() < (0.6 if is_photograph else 0.15)
    # Draw at a different size, because a source is resized before it reaches the backbone.
    size = (np.array([width, height]) * sample_log_uniform(rng, 0.8 if is_photograph else 0.3, 1.6)).astype(
        int
    )
    background_color = _sample_fill_color(rng, is_gray)
    rgb, max_offset = _draw_background(rng, background_color, size, is_gray)
    ids = np.zeros(rgb.shape[:2], np.uint8)

    count = 0 if rng.random() < 0.09 else int(sample_log_uniform(rng, 1, 13))
    mean_radius = (
        max_offset.min()
        * sample_choice(rng, (sample_log_uniform(rng, 0.1, 0.4), rng.uniform(0.25, 0.7)))
        / max(count, 1) ** 0.2
    )
    kinds = ("animal",) * (6 if is_photograph else 1) + (
        "disc",
        "disc",
        "box",
        "box",
        "box",
        "polygon",
        "star",
        "blob",
    )
    are_identical, is_upright, has_outline = rng.random(3) < (0.7 if is_photograph else 0.25, 0.5, 0.15)
    kind, fill_color = sample_choice(rng, kinds), _sample_fill_color(rng, is_gray, background_color)
    positions = [np.full(2, np.inf)]
    for object_id in range(1, count + 1):
        if not are_identical:
            kind, fill_color = sample_choice(rng, kinds), _sample_fill_color(rng, is_gray, background_color)
        position = size / 2 + max_offset * rng.uniform(-1, 1, 2)
        if np.linalg.norm(positions - position, axis=1).min() < 1.3 * mean_radius:
            continue
        positions.append(position)
        angle = 0 if is_upright and kind != "animal" else rng.uniform(0, 360)
        rotated = _sample_contour(rng, kind) @ cv2.getRotationMatrix2D((0, 0), angle, 1)[:, :2]
        points = [
            (position + rotated * mean_radius * sample_log_uniform(rng, 0.7, 1.4)).round().astype(np.int32)
        ]
        cv2.fillPoly(rgb, points, fill_color.tolist())
        cv2.fillPoly(ids, points, object_id)
        if has_outline:
            cv2.polylines(rgb, points, True, (fill_color / 4).tolist())

    if is_photograph:
        image = RenderedImage(0.02 + rgb, ids, np.ones(ids.shape, np.float32))
        return resize_with_ids(*apply_camera_effects(rng, image, 1, is_endoscope=False), width, height)
    enlarged = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_CUBIC)
    return resize_with_ids(to_uint8(enlarged), ids, width, height)
