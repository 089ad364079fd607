"""The image of one object in one pose, and a canvas on which opaque objects are drawn part by part."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from tools.foreground.textures import blur_image, get_unit_vector, make_fractal_noise, sample_log_uniform

SUBPIXEL_BITS = 3
CANVAS_EXTENT = 1.9  # the side of a canvas, in body lengths


@dataclass(frozen=True)
class Sprite:
    rgba: np.ndarray  # float32 [side, side, 4], premultiplied; a transparent object adds its signed color
    mask: np.ndarray  # float32 [side, side], from 0 to 1

    @property
    def size(self) -> float:
        """The square root of the mask's area, in pixels."""
        return float(np.sqrt(self.mask.sum())) + 1e-3

    def resize(self, factor: float) -> Sprite:
        side = max(round(len(self.mask) * factor), 3)
        method = cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR
        return Sprite(*(cv2.resize(x, (side, side), interpolation=method) for x in (self.rgba, self.mask)))


# Draws one individual of a species. The generator fixes its traits, and the phase, from 0 to 1, its pose.
type SpriteFactory = Callable[[Generator, float], Sprite]


class Canvas:
    """Coordinates are in body lengths, from the center of the canvas. The body heads along +x."""

    def __init__(self, pixels_per_length: int) -> None:
        self._scale = pixels_per_length
        self._side = round(CANVAS_EXTENT * pixels_per_length)
        self._rgba = np.zeros((self._side, self._side, 4), np.uint8)

    def draw_polygon(self, points: ArrayLike, color: np.ndarray, opacity: float = 1.0) -> None:
        vertices = (np.multiply(points, self._scale) + self._side / 2) * 2**SUBPIXEL_BITS
        value = (opacity * np.append(color.clip(0, 255), 255)).tolist()
        cv2.fillPoly(self._rgba, [vertices.astype(np.int32)], value, cv2.LINE_8, SUBPIXEL_BITS)

    def draw_ellipse(
        self, center: ArrayLike, radii: ArrayLike, color: np.ndarray, angle: float = 0, opacity: float = 1
    ) -> None:
        outline = get_unit_vector(np.linspace(0, 2 * np.pi, 18)) * radii
        rotation = get_unit_vector(np.array([angle, angle + np.pi / 2]))
        self.draw_polygon(outline @ rotation + center, color, opacity)

    def draw_tube(
        self, spine: ArrayLike, half_widths: ArrayLike, color: np.ndarray, opacity: float = 1.0
    ) -> None:
        """Draw a band along the polyline `spine`, interpolating `half_widths` along it."""
        spine, half_widths = np.asarray(spine, float), np.atleast_1d(half_widths)
        radii = np.interp(np.linspace(0, 1, len(spine)), np.linspace(0, 1, len(half_widths)), half_widths)
        tangents = np.gradient(spine, axis=0)
        normals = tangents[:, ::-1] * (-1, 1) * (radii / (np.hypot(*tangents.T) + 1e-9))[:, None]
        self.draw_polygon(np.vstack([spine + normals, (spine - normals)[::-1]]), color, opacity)

    def to_sprite(self, rng: Generator, texture: float, shading: float) -> Sprite:
        """Add a surface texture and rounded shading, both as fractions of the color."""
        rgba = self._rgba.astype(np.float32)
        rgba[..., 3] /= 255
        alpha = rgba[..., 3]
        mask = (alpha > 0.25).astype(np.float32)
        depth = blur_image(mask, 0.03 * self._scale) - 0.8
        light = np.gradient(depth, axis=0) * (0.06 * self._scale * rng.normal())
        noise = make_fractal_noise(rng, mask.shape, self._scale * sample_log_uniform(rng, 0.015, 0.12))
        gain = texture * noise + shading * (depth + light)
        rgba[..., :3] += gain[..., None] * (rgba[..., :3] + 25 * alpha[..., None])
        return Sprite(rgba, mask)


def make_spine(curvature: np.ndarray) -> np.ndarray:
    """Return a centered polyline of unit length, from tail to head, whose turns sum to `mean(curvature)`."""
    angles = np.cumsum(curvature) / len(curvature)
    spine = np.cumsum(get_unit_vector(angles - angles[2 * len(angles) // 3]), 0) / len(angles)
    return spine - spine.mean(0)
