"""Cells under a microscope: a thickness map for each shape, and the image of it that each modality gives."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from tools.foreground.sprites import Sprite, SpriteFactory
from tools.foreground.textures import (
    blur_image,
    make_fractal_noise,
    make_noise,
    sample_log_uniform,
    sample_optional,
)

MODALITIES = ("fluorescence", "phase_contrast", "dic", "bright_field")


@dataclass(frozen=True)
class CellType:
    max_aspect: float
    irregularity: float  # amplitude of the lobes of the outline
    ruffle: float  # amplitude of its fine protrusions
    spindle: float  # how far the two poles are drawn out
    flatness: float  # exponent of the thickness profile: a low value gives a sharp rim, a high one a lamella
    nucleus_radius: float
    nucleus_gain: float  # negative for a label that is excluded from the nucleus
    granularity: float
    grain_wavelength: float
    membrane_gain: float
    spot_count: int  # nucleoli and vesicles
    spot_gain: float
    rounded_fraction: float  # of the cells, which are mitotic: smaller, round and of high contrast


def sample_cell_type(rng: Generator) -> CellType:
    is_compact = rng.random() < 0.5  # nuclei, yeast and suspended cells
    return CellType(
        max_aspect=rng.uniform(1.05, 2) if is_compact else rng.uniform(1.3, 3.5),
        irregularity=rng.uniform(0, 0.1) if is_compact else rng.uniform(0.08, 0.35),
        ruffle=0 if is_compact else sample_optional(rng, 0.6, 0.02, 0.15),
        spindle=0 if is_compact else sample_optional(rng, 0.45, 0.2, 1),
        flatness=sample_log_uniform(rng, 0.08, 0.8 if is_compact else 2),
        nucleus_radius=rng.uniform(0.3, 0.7),
        nucleus_gain=sample_optional(rng, 0.3 if is_compact else 0.8, -0.9, 1.5),
        granularity=sample_optional(rng, 0.85, 0.02, 0.35),
        grain_wavelength=sample_log_uniform(rng, 0.04, 0.25),
        membrane_gain=sample_optional(rng, 0.2, 0.3, 2),
        spot_count=int(sample_optional(rng, 0.55, 1, 10)),
        spot_gain=rng.uniform(-0.7, 1.2),
        rounded_fraction=sample_optional(rng, 0.5, 0.05, 0.3),
    )


def render_thickness(rng: Generator, cell: CellType, size: float, phase: float) -> tuple[np.ndarray, ...]:
    """Return the mask and the optical thickness of a cell whose area is about `size` squared."""
    side = int(size * (2.3 + 0.5 * cell.max_aspect + cell.spindle)) + 6
    is_rounded, angle = rng.random() < cell.rounded_fraction, rng.uniform(0, np.pi)
    deformation = 0.15 if is_rounded else 1.0
    stretch = rng.uniform(1, cell.max_aspect) ** (deformation / 2)
    axis = (np.arange(side, dtype=np.float32) - side / 2) / (size * (0.42 if is_rounded else 0.56))
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    x, y = (axis * cos + axis[:, None] * sin) / stretch, (axis[:, None] * cos - axis * sin) * stretch
    y += deformation * rng.normal(0, cell.irregularity) * x**2
    distance, theta = cv2.cartToPolar(x, y)

    angles, orders = np.linspace(0, 2 * np.pi, 97), np.arange(2, 14)[:, None]
    amplitudes = np.where(orders < 6, 1.4 * cell.irregularity / orders, 0.4 * cell.ruffle)
    phases = rng.uniform(0, 2 * np.pi, orders.shape) + phase * rng.normal(0, 1.2, orders.shape)
    outline = (amplitudes * rng.normal(1, 0.5, orders.shape) * np.cos(orders * angles + phases)).sum(0)
    outline += cell.spindle * (np.abs(np.cos(angles)) ** 24 - 0.25)
    radius = (
        distance / np.exp(deformation * outline).astype(np.float32)[(theta * (96 / (2 * np.pi))).astype(int)]
    )
    mask = (radius < 1).astype(np.float32)

    thickness = (1 - radius**2).clip(0) ** (0.4 if is_rounded else cell.flatness)
    offset_x, offset_y = rng.normal(0, 0.14, 2).tolist()
    nucleus = ((cell.nucleus_radius - np.hypot(x - offset_x, y - offset_y)) * 10 + 0.5).clip(0, 1)
    thickness *= 1 + cell.nucleus_gain * deformation * nucleus
    thickness += cell.membrane_gain * np.exp(-(((radius - 0.9) / 0.1) ** 2)) * mask
    spots = np.zeros((side, side), np.float32)
    for center in side / 2 + rng.normal(0, 0.22 * size, (cell.spot_count, 2)):
        cv2.circle(spots, center.astype(int).tolist(), round(size * rng.uniform(0.02, 0.09)), 1, -1)
    grains = [make_fractal_noise(rng, mask.shape, cell.grain_wavelength * size / 2) for _ in range(2)]
    grain = float(np.cos(phase)) * grains[0] + float(np.sin(phase)) * grains[1]
    thickness *= (1 + cell.granularity * grain + cell.spot_gain * spots).clip(0.05)
    return mask, thickness * (1.8 if is_rounded else 1), np.float32(is_rounded)


def sample_cell(rng: Generator, modality: str, color: np.ndarray, size: float) -> SpriteFactory:
    """`color` is the signal of a cell of unit thickness."""
    cell, defocus = sample_cell_type(rng), size * sample_log_uniform(rng, 0.015, 0.09)
    halo_sigma, shade_off = size * sample_log_uniform(rng, 0.06, 0.3) + 0.5, rng.uniform(0.55, 1.1)
    shear_x, shear_y = rng.normal(0, 1, 2).tolist()
    absorption, glow = sample_optional(rng, 0.7, 0, 0.7), sample_optional(rng, 0.4, 0.05, 0.5)
    polarity, reversal = rng.choice([-1.0, 1.0]), sample_optional(rng, 0.5, 0.5, 2.2)

    def draw(rng: Generator, phase: float) -> Sprite:
        mask, thickness, is_rounded = render_thickness(rng, cell, size, phase)
        sharp = blur_image(thickness, defocus * np.exp(rng.normal(0, 0.25)))
        wide = blur_image(thickness, halo_sigma)
        if modality == "fluorescence":
            signal = sharp + glow * wide
        elif modality == "phase_contrast":
            # Thick parts reverse from dark to bright, and the halo is uneven along the outline.
            halo = 1 + 0.35 * make_noise(rng, mask.shape, size / 2) * (1 - mask)
            signal = 2 * (shade_off * wide * halo - sharp)
            signal += (reversal + is_rounded) * (sharp - 0.55).clip(0)
        elif modality == "dic":
            slope_y, slope_x = np.gradient(sharp)
            relief = (shear_x * slope_x + shear_y * slope_y) / np.hypot(shear_x, shear_y)
            signal = (0.15 * size + 1) * relief - 0.3 * absorption * sharp
        else:
            signal = (
                3 * polarity * (sharp - blur_image(sharp, defocus + 0.04 * size + 0.5)) - absorption * sharp
            )
        rgba = np.dstack([signal[..., None] * color, np.zeros_like(mask)])
        return Sprite(rgba.astype(np.float32), mask)

    return draw
