"""Changes in the image that are no objects. Each sampler returns a function that alters a frame."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from tools.foreground.textures import (
    Shape,
    blend_layer,
    blur_image,
    get_unit_vector,
    make_fractal_noise,
    make_noise,
    sample_color,
    sample_log_uniform,
    sample_optional,
)

type Disturbance = Callable[[np.ndarray, float], None]  # takes the image, and the time in frames


def sample_foliage(rng: Generator, shape: Shape, object_size: float) -> Disturbance:
    """Leaves, stalks or a tape that sway in a part of the image."""
    layer, extent = np.zeros((*shape[:2], 4), np.uint8), np.array(shape[1::-1])
    base = sample_color(rng, rng.uniform(40, 190), 0.3)
    leaf_length, spread = sample_log_uniform(rng, 3, 25), rng.uniform(0.1, 0.6)
    centers = (rng.random(2) + rng.normal(0, spread, (int(sample_log_uniform(rng, 10, 400)), 2))) * extent
    for center in centers.astype(int).tolist():
        color = [*(base * rng.uniform(0.3, 1.7)).clip(0, 255).tolist(), 255]
        radii = np.ceil(leaf_length * rng.uniform((0.4, 0.05), (1.3, 0.35))).astype(int)
        radii = (4 * radii[0], 1) if rng.random() < 0.15 else radii
        cv2.ellipse(
            layer, center, tuple(map(int, radii)), rng.uniform(0, 180), 0, 360, color, -1, cv2.LINE_AA
        )
    leaves, grid = layer.astype(np.float32), np.indices(shape[:2], np.float32)[::-1]
    modes = np.array([make_noise(rng, shape, 4 * leaf_length) for _ in range(4)]).reshape(2, 2, *shape[:2])
    amplitude, frequency = sample_log_uniform(rng, 0.5, 5), rng.uniform(0.15, 0.7, 2)

    def apply(image: np.ndarray, time: float) -> None:
        first, second = (amplitude * np.sin(frequency * time)).tolist()
        x, y = grid + first * modes[0] + second * modes[1]
        swayed = cv2.remap(leaves, x, y, cv2.INTER_LINEAR)
        image += swayed[..., :3] - image * swayed[..., 3:] / 255

    return apply


def sample_precipitation(rng: Generator, shape: Shape, object_size: float) -> Disturbance:
    """Snow, rain, bubbles or dust: small, numerous, and drifting in a common direction."""
    count, extent = int(sample_log_uniform(rng, 3, 50) * shape[0] * shape[1] / 160**2) + 1, shape[1::-1]
    radii = (object_size * rng.uniform(0.04, 0.22, count)).clip(0.5, 5)
    direction = get_unit_vector(rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.2, count))
    velocities = direction * (radii * sample_log_uniform(rng, 0.5, 9))[:, None]
    origins, exposure = rng.random((count, 2)) * extent, sample_optional(rng, 0.7, 0.05, 0.8)
    color, softness = rng.choice([250, 250, 220, 30]), rng.uniform(0.3, 1.2)
    opacities = rng.uniform(0.4, 1) * rng.uniform(150, 255, count)

    def apply(image: np.ndarray, time: float) -> None:
        layer, starts = np.zeros(shape[:2], np.uint8), (origins + time * velocities) % extent
        for start, velocity, radius, opacity in zip(starts, velocities, radii, opacities, strict=True):
            tail, head = np.array([start, start + exposure * velocity], int).tolist()
            cv2.line(layer, tail, head, opacity, max(round(2 * radius), 1), cv2.LINE_AA)
        blend_layer(image, blur_image(layer.astype(np.float32) / 255, softness), float(color))

    return apply


def sample_moving_light(rng: Generator, shape: Shape, object_size: float) -> Disturbance:
    """Cloud shadows, dappled light, or ripples and glints on water."""
    wavelength = sample_log_uniform(rng, 3, 100)
    fields = [make_fractal_noise(rng, shape, wavelength) for _ in range(2)]
    region = (make_noise(rng, shape, 90) + rng.uniform(-0.5, 1)).clip(0, 1)
    strength, frequency = rng.uniform(0.02, 0.06 + wavelength / 400), sample_log_uniform(rng, 0.03, 0.8)

    def apply(image: np.ndarray, time: float) -> None:
        field = float(np.cos(frequency * time)) * fields[0] + float(np.sin(frequency * time)) * fields[1]
        image *= (1 + strength * region * field)[..., None]

    return apply


def draw_tether(
    image: np.ndarray, start: np.ndarray, end: np.ndarray, sag: np.ndarray, width: int, gray: float
) -> None:
    arc, layer = np.linspace(0, 1, 16)[:, None], np.zeros(image.shape[:2], np.uint8)
    path = start + arc * (end - start) + 4 * arc * (1 - arc) * sag
    cv2.polylines(layer, [(8 * path).astype(np.int32)], False, 255, width, cv2.LINE_AA, 3)
    blend_layer(image, layer.astype(np.float32) / 255, gray)
