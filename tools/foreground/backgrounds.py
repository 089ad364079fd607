"""Static backgrounds: laboratory arenas, bedding, microscope slides and cluttered outdoor scenes."""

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


def render_floor(rng: Generator, shape: Shape, color: np.ndarray, max_texture: float) -> np.ndarray:
    """Return an unevenly lit surface whose texture has a standard deviation of up to `max_texture`."""
    texture = make_fractal_noise(rng, shape, sample_log_uniform(rng, 1, 8))
    lighting = 1 + rng.uniform(0, 0.12) * make_noise(rng, shape, rng.uniform(70, 200))
    relief = sample_log_uniform(rng, 0.3, max_texture) * texture
    return (lighting[..., None] * color + relief[..., None]).astype(np.float32)


def draw_fixture(rng: Generator, shape: Shape, object_size: float) -> np.ndarray:
    """Return the coverage of a wall, a dish, a shelter, a perforated plate, a grid, scratches or text."""
    layer, extent = np.zeros(shape[:2], np.uint8), max(shape[:2])
    start, end = (rng.uniform(-0.2, 1.2, (2, 2)) * shape[1::-1]).astype(int).tolist()
    thickness, rotation = (
        int(sample_log_uniform(rng, 1, 10)),
        get_unit_vector(rng.uniform(0, 6) + np.array([0, 1.571])),
    )
    match rng.integers(8):
        case 0:
            cv2.line(layer, start, end, 255, thickness * rng.choice([1, 1, 5]), cv2.LINE_AA)
        case 1:
            radius = int(sample_log_uniform(rng, min(1.5 * object_size, extent / 2), extent))
            cv2.circle(layer, start, radius, 255, rng.choice([-1, thickness]), cv2.LINE_AA)
        case 2:
            center = (rng.uniform(0.3, 0.7, 2) * shape[1::-1]).astype(int).tolist()
            cv2.circle(layer, center, int(extent * rng.uniform(0.35, 0.8)), 255, -1, cv2.LINE_AA)
            layer = 255 - layer
        case 3:
            corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * rng.uniform(0.1, 0.6, 2) * extent
            polygon = (corners @ rotation + start).astype(np.int32)
            cv2.drawContours(layer, [polygon], 0, 255, rng.choice([-1, thickness]), cv2.LINE_AA)
        case 4:
            spacing = sample_log_uniform(rng, 4, 30)
            radius = int(8 * spacing * rng.uniform(0.12, 0.38))
            for cell in np.ndindex(*rng.integers(3, 16, 2)):
                center = (8 * (spacing * np.array(cell) @ rotation + start)).astype(int).tolist()
                cv2.circle(layer, center, radius, rng.uniform(120, 255), -1, cv2.LINE_AA, 3)
        case 5:
            spacing = sample_log_uniform(rng, 5, 50)
            for along, across in (rotation, rotation[::-1])[: rng.integers(1, 3)]:
                for index in range(rng.integers(3, 20)):
                    origin = start + index * spacing * across
                    first, last = np.array([origin, origin + extent * along], int).tolist()
                    cv2.line(layer, first, last, 255, min(thickness, 2), cv2.LINE_AA)
        case 6:
            for origin in rng.uniform(0, 1, (rng.integers(2, 25), 2)) * shape[1::-1]:
                path = origin + np.cumsum(rng.normal(0, 3, (4, 2)) + rng.normal(0, 4, 2), 0)
                cv2.polylines(layer, [path.astype(np.int32)], False, rng.uniform(60, 255), 1, cv2.LINE_AA)
        case _:
            text = str(rng.integers(10**7))
            cv2.putText(
                layer, text, start, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.3, 1), 255, 1, cv2.LINE_AA
            )
    return blur_image(layer.astype(np.float32) / 255, sample_log_uniform(rng, 0.4, 2.5))


def add_fixtures(rng: Generator, image: np.ndarray, count: int, object_size: float, contrast: float) -> None:
    for _ in range(count):
        color = sample_color(rng, float(np.clip(image.mean() + rng.normal(0, contrast), 3, 250)), 0.08)
        blend_layer(image, draw_fixture(rng, image.shape, object_size) * rng.uniform(0.4, 1), color)


def add_bedding(rng: Generator, image: np.ndarray, object_size: float) -> None:
    """Scatter chips and clumps with an uneven density."""
    grain = make_fractal_noise(rng, image.shape, max(object_size * sample_log_uniform(rng, 0.05, 0.25), 1.2))
    density = rng.uniform(0, 0.8) * make_noise(rng, image.shape, 3 * object_size + 10) - rng.uniform(0.3, 1.8)
    coverage = ((grain + density) * rng.uniform(0.7, 3)).clip(0, 1) * rng.uniform(0.4, 1)
    blend_layer(image, coverage, sample_color(rng, rng.uniform(10, 240)))


def add_specks(rng: Generator, image: np.ndarray, max_radius: float) -> None:
    """Scatter grit, droplets or dust on the optics. Most specks are tiny, and a few reach `max_radius`."""
    layer, count = np.zeros(image.shape[:2], np.uint8), int(sample_log_uniform(rng, 2, 60) * image.size / 8e4)
    for center in (8 * rng.random((count + 1, 2)) * image.shape[1::-1]).astype(int).tolist():
        radii = (8 * max(max_radius * rng.random() ** 2, 0.6) * rng.uniform(0.6, 1, 2)).astype(int).tolist()
        cv2.ellipse(
            layer, center, radii, rng.uniform(0, 180), 0, 360, rng.uniform(80, 255), -1, cv2.LINE_AA, 3
        )
    coverage = blur_image(layer.astype(np.float32) / 255, sample_log_uniform(rng, 0.4, 1.5))
    gray = 245 if rng.random() > image.mean() / 255 else 15
    blend_layer(image, coverage * rng.uniform(0.3, 1), sample_color(rng, gray, 0.05))


def render_clutter(rng: Generator, shape: Shape, color: np.ndarray) -> np.ndarray:
    """Return overlapping shapes of all sizes, which have the statistics of a natural image."""
    image, extent = np.full((*shape[:2], 3), color, np.uint8), max(shape[:2])
    count = int(sample_log_uniform(rng, 4, 150) * shape[0] * shape[1] / 160**2)
    saturation, spread = rng.uniform(0.03, 0.3), rng.uniform(20, 70)
    centers = rng.uniform(0, 1, (count, 2)) * shape[1::-1]
    for center, radius in zip(centers, np.sort(extent / rng.uniform(1.2, 7, count) ** 2)[::-1], strict=True):
        value = sample_color(rng, abs(color.mean() + rng.normal(0, spread)), saturation).tolist()
        corners = get_unit_vector(np.pi / 4 + np.pi / 2 * np.arange(4)) * np.exp(rng.normal(0, 0.8, 2))
        if rng.random() < 0.5:
            corners = get_unit_vector(np.sort(rng.uniform(0, 2 * np.pi, 9))) * rng.uniform(0.3, 1.3, (9, 1))
        cv2.fillPoly(image, [(center + radius * corners).astype(np.int32)], value, cv2.LINE_AA)
    texture = make_fractal_noise(rng, shape, sample_log_uniform(rng, 1, 4))
    roughness = sample_optional(rng, 0.9, 0.01, 0.2) * (make_noise(rng, shape, 50) + 0.7).clip(0.1, 1.5)
    return (image * (1 + roughness * texture)[..., None]).astype(np.float32)
