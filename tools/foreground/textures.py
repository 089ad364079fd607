"""Random values, noise and colors. Images are float32 in gray levels from 0 to 255."""

import cv2
import numpy as np
from numpy.random import Generator

type Shape = tuple[int, ...]


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sample_optional(rng: Generator, probability: float, low: float, high: float) -> float:
    """Return a uniform value between `low` and `high` with the given probability, and otherwise 0."""
    return float(rng.uniform(low, high)) if rng.random() < probability else 0.0


def sample_color(rng: Generator, gray: float, saturation: float = 0.15) -> np.ndarray:
    return (gray * np.exp(rng.normal(0, saturation, 3))).clip(0, 255).astype(np.float32)


def blur_image(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), max(sigma, 0.1))


def make_noise(rng: Generator, shape: Shape, wavelength: float) -> np.ndarray:
    """Return [height, width] noise of about unit variance, with features `wavelength` pixels apart."""
    height, width = shape[:2]
    if wavelength <= 1:
        return rng.standard_normal((height, width), np.float32)
    grid = rng.standard_normal((int(height / wavelength) + 3, int(width / wavelength) + 3), np.float32)
    noise = cv2.resize(grid, None, fx=wavelength, fy=wavelength, interpolation=cv2.INTER_CUBIC)
    top, left = rng.integers(0, int(wavelength) + 1, 2)
    return noise[top : top + height, left : left + width]


def make_fractal_noise(rng: Generator, shape: Shape, wavelength: float) -> np.ndarray:
    """Return three octaves of noise, of which `wavelength` is the finest."""
    weights = rng.uniform(0.1, 1, 3).astype(np.float32)
    weights /= np.linalg.norm(weights)
    octaves = (make_noise(rng, shape, min(wavelength * 2.5**octave, 120)) for octave in range(3))
    return sum(weight * octave for weight, octave in zip(weights, octaves, strict=True))


def get_unit_vector(angle: float | np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angle), np.sin(angle)], -1)


def blend_layer(image: np.ndarray, coverage: np.ndarray, color: np.ndarray | float) -> None:
    """Paint `color` on `image` in place, with the opacity `coverage` [height, width]."""
    image += coverage[..., None] * (color - image)
