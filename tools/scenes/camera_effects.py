"""Simulates lens, sensor and codec artifacts."""

import cv2
import numpy as np
from numpy.random import Generator

from tools.scenes.materials import sample_choice
from tools.scenes.render import RenderedImage

SUPERSAMPLING_FACTOR = 1.5  # render scale before downscaling: antialiases edges at twice the cost


def resize_with_ids(
    rgb: np.ndarray, ids: np.ndarray, width: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    return (
        cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA),
        cv2.resize(ids, (width, height), interpolation=cv2.INTER_NEAREST_EXACT),
    )


def to_uint8(rgb: np.ndarray) -> np.ndarray:
    return (rgb * 255 + 0.5).clip(0, 255).astype(np.uint8)


def _apply_elastic_warp(rng: Generator, image: RenderedImage) -> RenderedImage:
    """Apply one elastic warp to the pixels and the ids, so that contours are irregular."""
    height, width = image.ids.shape
    y, x = np.mgrid[:height, :width].astype(np.float32)
    grid = cv2.merge([x, y])
    for cell, amplitude in ((40, 2.0), (9, 0.8), (3, 0.4)):
        shift = rng.standard_normal((height // cell + 2, width // cell + 2, 2), dtype=np.float32)
        grid += cv2.resize(shift, (width, height), interpolation=cv2.INTER_CUBIC) * (amplitude * rng.random())
    x, y = cv2.split(grid)
    rgb, ids, depth = (
        cv2.remap(layer, x, y, mode, borderMode=cv2.BORDER_REPLICATE)
        for layer, mode in (
            (image.rgb, cv2.INTER_LINEAR),
            (image.ids, cv2.INTER_NEAREST),
            (image.depth, cv2.INTER_NEAREST),
        )
    )
    return RenderedImage(rgb, ids, depth)


def apply_camera_effects(
    rng: Generator, image: RenderedImage, focus: float, is_endoscope: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return uint8 RGB and ids. `focus` is the depth in focus; `is_endoscope` adds a circular border."""
    if rng.random() < 0.6:
        image = _apply_elastic_warp(rng, image)
    height, width = image.ids.shape
    rgb = cv2.GaussianBlur(image.rgb, (0, 0), rng.uniform(0.45, 0.75))
    if rng.random() < 0.4:
        blur = cv2.blur((np.abs(1 - focus / image.depth) * 3 - 0.4).clip(0, 1), (3, 3))
        rgb += (cv2.GaussianBlur(rgb, (0, 0), rng.uniform(1, 3)) - rgb) * blur[..., None]
    if rng.random() < 0.2:
        motion_kernel = np.zeros((9, 9), np.float32)
        dx, dy = int(rng.integers(1, 5)), int(rng.integers(-2, 3))
        cv2.line(motion_kernel, (4 - dx, 4 - dy), (4 + dx, 4 + dy), 1)
        rgb = cv2.filter2D(rgb, -1, motion_kernel / motion_kernel.sum())
    y, x = np.ogrid[:height, :width]
    radius = (np.hypot(x - width / 2, y - height / 2) / (width / 2)).astype(np.float32)
    illumination = cv2.resize(
        rng.normal(1, 0.1, (4, 6)).astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC
    )
    rgb *= (illumination * (1 - rng.uniform(0, 0.6 if is_endoscope else 0.3) * radius**2))[..., None]
    if is_endoscope:  # the light is at the lens, so brightness falls with depth
        rgb *= (np.median(image.depth) / image.depth).clip(0.5, 1.3)[..., None] ** rng.uniform(0, 4)
    saturation = rng.uniform(0.6, 1.35)
    gain = rng.normal(1, 0.04, (3, 1)) * (rng.uniform(0.35, 0.55) / rgb.mean()) ** 0.5
    rgb = cv2.transform(rgb, gain * (saturation * np.eye(3) + (1 - saturation) / 3))
    rgb = np.maximum(rgb, 1e-4) ** rng.uniform(0.8, 1.25)
    rgb += rng.standard_normal((height, width, 1), dtype=np.float32) * (0.025 * rng.random() ** 2)

    visible = np.ones((height, width), bool)
    if is_endoscope:
        visible = radius < rng.uniform(0.5, 1.05)
    elif rng.random() < 0.07:
        visible &= np.abs(sample_choice(rng, (x / width, y / height)) - 0.5) < rng.uniform(0.3, 0.45)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 96))]
    _, encoded = cv2.imencode(".jpg", to_uint8(rgb)[..., ::-1] * visible[..., None], quality)
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))[..., ::-1].copy(), image.ids * visible
