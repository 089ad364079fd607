"""Tileable procedural textures. Each has three channels: two color blend weights and a brightness."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

TILE_SIZE = 256
MIPMAP_LEVEL_COUNT = 5  # prevents aliasing on distant surfaces
VARIANT_COUNT = 7  # per family; OpenCV cannot sample an atlas taller than 127 tiles
TRAINING_FAMILIES = (
    "plain", "cloud", "grain", "streaks", "stripes", "spots", "patches",
    "brick", "tiles", "planks", "windows", "leaves", "veins", "print",
)  # fmt: skip
HELD_OUT_FAMILIES = ("rings", "zigzag", "marble", "cobbles")  # only in the evaluation videos
FAMILIES = TRAINING_FAMILIES + HELD_OUT_FAMILIES


def generate_noise(
    rng: Generator, slope: float, stretch: float = 1.0, min_frequency: float = 1.0
) -> np.ndarray:
    """Return unit-variance noise whose amplitude falls as frequency ** -slope."""
    fy, fx = np.fft.fftfreq(TILE_SIZE)[:, None] * TILE_SIZE, np.fft.rfftfreq(TILE_SIZE) * TILE_SIZE
    amplitude = ((fx**2 + (fy * stretch) ** 2 + min_frequency**2) ** (-slope / 2)).astype(np.float32)
    phase = rng.standard_normal((*amplitude.shape, 2), dtype=np.float32).view(np.complex64)[..., 0]
    field = np.fft.irfft2(amplitude * phase)
    return (field - field.mean()) / field.std()


def _generate_cells(
    rng: Generator, family: str, x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a random value for each cell of a grid, and the mask of the joints between the cells."""
    columns, rows = {"brick": (6, 16), "tiles": (4, 4), "planks": (10, 1), "windows": (6, 4)}[family]
    y = y * rows
    x = x * columns + (np.floor(y) % 2 / 2 if family == "brick" else 0)
    tone = rng.random((rows, columns))[y.astype(int), x.astype(int) % columns]
    joint = rng.uniform(0.2, 0.6) if family == "windows" else rng.uniform(0.02, 0.08)
    return tone, (x % 1 < joint) | (y % 1 < joint * rows / columns)


def _generate_ellipses(rng: Generator, count: int, size: float) -> np.ndarray:
    """Return a tile of overlapping ellipses with random colors."""
    canvas = np.full((TILE_SIZE, TILE_SIZE, 3), 50, np.uint8)
    aspect_ratio = rng.uniform(0.12, 0.8)
    for x, y, length, angle, *color in rng.random((count, 7)):
        axes = (int(size * (0.4 + length)), int(size * aspect_ratio * (0.4 + length)))
        tone = (color[0] * 255, color[1] ** 4 * 255, 50 + color[2] * 160)
        cv2.ellipse(canvas, (int(x * TILE_SIZE), int(y * TILE_SIZE)), axes, angle * 180, 0, 360, tone, -1)
    return canvas / 255


def _generate_text(rng: Generator) -> np.ndarray:
    canvas = np.zeros((TILE_SIZE, TILE_SIZE), np.uint8)
    for top in range(24, TILE_SIZE, 36):
        text = "".join(map(chr, rng.integers(48, 123, rng.integers(2, 12))))
        cv2.putText(canvas, text, (int(rng.integers(90)), top), 0, rng.uniform(0.5, 1.4), 255, 2)
    return canvas / 255


def generate_pattern(rng: Generator, family: str) -> np.ndarray:
    y, x = np.mgrid[:TILE_SIZE, :TILE_SIZE] / TILE_SIZE
    smooth_noise, fine_noise = (
        generate_noise(rng, 2.2, min_frequency=2),
        generate_noise(rng, rng.uniform(0.7, 1.3), min_frequency=3),
    )
    first, second, shade = 0.3 + 0.2 * smooth_noise, np.zeros_like(x), 0.5 + 0.04 * fine_noise
    count = int(rng.integers(3, 10))
    match family:
        case "plain":
            first, shade = (
                0.1 + 0.04 * smooth_noise,
                0.5 + 0.04 * generate_noise(rng, 2.4, stretch=0.3, min_frequency=3),
            )
        case "cloud":
            first, second = 0.5 + 0.3 * generate_noise(rng, 1.7), 0.4 * generate_noise(rng, 1.5) - 0.1
        case "grain":
            second, shade = 0.3 * generate_noise(rng, 1.2) - 0.1, 0.5 + rng.uniform(0.05, 0.14) * fine_noise
        case "streaks":
            shade = 0.5 + 0.11 * generate_noise(rng, 1.2, stretch=rng.choice([0.2, 5]), min_frequency=6)
        case "stripes":
            second = 0.5 + 3 * np.sin(
                2 * np.pi * count * (x, y, y)[count % 3] + smooth_noise * rng.random() ** 2 * 2
            )
        case "spots":
            second = 4 * (generate_noise(rng, 6, min_frequency=count * 4) - 0.7)
        case "patches":
            first, second = 6 * generate_noise(rng, 3, min_frequency=2), 6 * (smooth_noise - 0.7)
        case "brick" | "tiles" | "planks" | "windows":
            first, second = _generate_cells(rng, family, x, y)
            shade = shade + 0.05 * generate_noise(rng, 1.3, stretch=8 if family == "planks" else 1)
        case "leaves":
            size = rng.uniform(3, 9)
            return _generate_ellipses(rng, int(70000 / size**2), size)
        case "veins":
            second = np.exp(-((generate_noise(rng, 2.3, min_frequency=count) * 9) ** 2)) * (
                0.6 + 0.3 * smooth_noise
            )
        case "print":
            first, second = 8 * np.sin(2 * np.pi * y + count), _generate_text(rng)
        case "rings":
            second = 0.5 + np.sin(np.hypot(x * 2 % 1 - 0.5, y * 2 % 1 - 0.5) * count * 7 + 0.5 * smooth_noise)
        case "zigzag":
            second = 0.5 + 2 * np.sin(2 * np.pi * (count * y + 2 * np.abs(x * 4 % 1 - 0.5)))
        case "marble":
            second = 0.5 + 0.5 * np.sin(
                2 * np.pi * (x + 2 * y) + 2.5 * generate_noise(rng, 1.9, min_frequency=2)
            )
        case "cobbles":
            distance, stone = KDTree(rng.random((12 * count, 2)), boxsize=1).query(np.dstack([x, y]), 2)
            first, second = rng.random(12 * count)[stone[..., 0]], 1.3 - 120 * np.ptp(distance, axis=2)
    return np.stack([first, second, shade], -1)


@cache
def get_atlas() -> np.ndarray:
    """Return every pattern (rows) at every mipmap level (columns), with wrapped borders for interpolation."""
    rng = np.random.default_rng(0)
    rows = []
    for family in np.repeat(FAMILIES, VARIANT_COUNT):
        tile = (generate_pattern(rng, family).clip(0, 1) * 255).astype(np.uint8)
        mipmaps = [
            cv2.resize(tile, (TILE_SIZE >> n, TILE_SIZE >> n), interpolation=cv2.INTER_AREA)
            for n in range(MIPMAP_LEVEL_COUNT)
        ]
        levels = [
            cv2.copyMakeBorder(cv2.resize(s, (TILE_SIZE, TILE_SIZE)), 0, 1, 0, 1, cv2.BORDER_WRAP)
            for s in mipmaps
        ]
        rows.append(np.hstack(levels))
    return np.vstack(rows)


def sample_atlas(patterns: np.ndarray, u: np.ndarray, v: np.ndarray, footprint: np.ndarray) -> np.ndarray:
    """Return texels [3, H, W] from 0 to 1. `u`, `v` and the pixel `footprint` are in tiles."""
    level = np.log2(np.maximum(footprint * TILE_SIZE, 1)).round().clip(0, MIPMAP_LEVEL_COUNT - 1)
    x = (u - np.floor(u)) * TILE_SIZE + level * (TILE_SIZE + 1)
    y = (v - np.floor(v)) * TILE_SIZE + patterns * (TILE_SIZE + 1)
    texels = cv2.remap(get_atlas(), x.astype(np.float32), y.astype(np.float32), cv2.INTER_LINEAR)
    return np.stack(cv2.split(texels)) * np.float32(1 / 255)
