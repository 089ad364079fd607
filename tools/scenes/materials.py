"""Random colors and materials, with distributions that approximate natural images."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from tools.scenes.textures import FAMILIES, VARIANT_COUNT

GREEN, FLESH, WATER, SKIN = (0.3, 0.4, 0.17), (0.7, 0.33, 0.3), (0.2, 0.38, 0.47), (0.85, 0.64, 0.52)
CLOTH_FAMILIES = (
    "plain",
    "plain",
    "plain",
    "grain",
    "streaks",
    "stripes",
    "patches",
    "print",
    "tiles",
    "spots",
)
FUR_FAMILIES = ("streaks", "streaks", "grain", "cloud", "patches", "spots", "stripes", "plain", "leaves")


@dataclass(frozen=True)
class Material:
    pattern: int  # row of the texture atlas
    colors: np.ndarray  # [3, 3]: the base color, and the colors of the pattern's two blend channels
    repeat: float  # tiles per unit of length
    gloss: float


def sample_choice[T](rng: Generator, options: Sequence[T]) -> T:
    return options[int(rng.integers(len(options)))]


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def sample_earth_color(rng: Generator) -> np.ndarray:
    return np.array(colorsys.hsv_to_rgb(*rng.uniform((0.04, 0, 0.1), (0.13, 0.6, 0.9))))


def sample_color(rng: Generator) -> np.ndarray:
    """Return a color. Grays and browns are the most probable, as in photographs."""
    kind = rng.random()
    if kind < 0.3:
        return sample_choice(rng, (0.08, 0.15, 0.3, 0.55, 0.8, 0.9)) * rng.uniform(0.93, 1.07, 3)
    if kind < 0.55:
        return sample_earth_color(rng)
    return np.array(colorsys.hsv_to_rgb(*rng.uniform((0, 0.15, 0.2), (1, 0.85, 0.9))))


def jitter_color(rng: Generator, base: ArrayLike, spread: float = 0.25) -> np.ndarray:
    return (np.asarray(base) * np.exp(spread * (rng.normal() + 0.25 * rng.normal(size=3)))).clip(0.02, 0.97)


def sample_material(
    rng: Generator,
    families: Sequence[str] = CLOTH_FAMILIES,
    base: ArrayLike | None = None,
    repeat: float = 1.5,
    gloss: float = 0.05,
    contrast: float = 0.6,
) -> Material:
    """`contrast` is the probability that the pattern's color is independent of `base`."""
    base = sample_color(rng) if base is None else base
    pattern_color = sample_color(rng) if rng.random() < contrast else jitter_color(rng, base, 0.45)
    row = FAMILIES.index(sample_choice(rng, families)) * VARIANT_COUNT + int(rng.integers(VARIANT_COUNT))
    colors = np.array([base, jitter_color(rng, base), pattern_color])
    return Material(row, colors, repeat * sample_log_uniform(rng, 0.5, 2), gloss)


def sample_paint(rng: Generator, base: ArrayLike | None = None, gloss: float = 0.5) -> Material:
    return sample_material(rng, ("plain",), base, gloss=gloss)


def sample_dark_paint(rng: Generator, gloss: float = 0.3) -> Material:
    return sample_paint(rng, jitter_color(rng, (0.1, 0.1, 0.11)), gloss)


def sample_metal(rng: Generator) -> Material:
    return sample_material(
        rng, ("plain", "streaks", "cloud"), jitter_color(rng, (0.55, 0.55, 0.56)), gloss=1, contrast=0
    )
