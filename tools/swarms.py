"""Seeded videos of small objects with ground truth.

Usage: `python -m tools.swarms swarm|cells DIRECTORY [COUNT]`.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np


@dataclass(frozen=True)
class LabeledFrame:
    rgb: np.ndarray
    ids: np.ndarray  # int [N]
    centres: np.ndarray  # float [N, 2]: x, y


def swarm(count: int, frames: int, seed: int = 0, room: int = 90, resting: int = 0) -> Iterator[LabeledFrame]:
    """Yield dark ellipses that cross on a light background with static spots, under decreasing brightness.

    They vary slightly in size and intensity. The first `resting` objects are static for 80% of the frames.
    The mean area per object is `room` squared pixels.
    """
    rng = np.random.default_rng(seed)
    side = round(room * np.sqrt(count)) + 60
    background = 190 + 15 * _generate_smooth_noise(rng, side)
    for x, y in rng.integers(0, side, (count, 2)):
        cv2.circle(background, (x, y), 1, (120,), cv2.FILLED)
    positions, headings = _sample_positions(rng, count, side, 32), rng.uniform(0, 2 * np.pi, count)
    sizes, intensities = rng.uniform(0.85, 1.15, count), rng.uniform(30, 80, count)
    speeds, turn_rates = rng.uniform(2, 4, count), np.zeros(count)
    for frame in range(frames):
        image = background.copy()
        for position, heading, size, intensity in zip(positions, headings, sizes, intensities, strict=True):
            _draw_ellipse(image, position, (13 * size, 4 * size), heading, intensity)
        gain = 1 - 0.15 * frame / frames
        yield LabeledFrame(_apply_camera_effects(rng, image * gain, 2), np.arange(1, count + 1), positions)
        is_moving = (np.arange(count) >= resting) | (frame > 0.8 * frames)
        turn_rates = 0.8 * turn_rates + rng.normal(0, 0.03, count)
        inward = np.arctan2(*(side / 2 - positions).T[::-1])
        is_at_wall = (np.abs(positions - side / 2) > side / 2 - 40).any(1)
        headings = headings + is_moving * np.where(
            is_at_wall, 0.25 * np.sign(np.sin(inward - headings)), turn_rates
        )
        positions = positions + (is_moving * speeds)[:, None] * np.column_stack(
            [np.cos(headings), np.sin(headings)]
        )


def cells(count: int, frames: int, seed: int = 0, room: int = 55) -> Iterator[LabeledFrame]:
    """Yield fluorescent cells that drift and collide. Intensities span a factor of 8, and a third divide."""
    rng = np.random.default_rng(seed)
    side = round(room * np.sqrt(count)) + 60
    background = 14 + 3 * _generate_smooth_noise(rng, side)
    positions, ids = _sample_positions(rng, count, side, 27), np.arange(1, count + 1)
    radii, angles = rng.uniform(9, 12, count), rng.uniform(0, np.pi, count)
    intensities = 25 * 8 ** rng.uniform(0, 1, count)
    division_frames = rng.integers(frames // 5, frames * 4 // 5, count // 3)
    for frame in range(frames):
        for parent in np.flatnonzero(division_frames == frame):
            offset = 0.7 * radii[parent] * np.array([np.cos(angles[parent]), np.sin(angles[parent])])
            positions = np.vstack([positions, positions[parent] + offset])
            positions[parent] -= offset
            radii[parent] *= 0.72
            radii, angles, intensities = (
                np.append(values, values[parent]) for values in (radii, angles, intensities)
            )
            ids = np.append(ids, ids.max() + 1)
            ids[parent] = ids.max() + 1
        image = np.zeros_like(background)
        for position, radius, angle, intensity in zip(positions, radii, angles, intensities, strict=True):
            _draw_ellipse(image, position, (1.12 * radius, radius / 1.12), angle, intensity)
        bleached = cv2.GaussianBlur(image, (0, 0), 1.2) * (1 - 0.2 * frame / frames)
        yield LabeledFrame(_apply_camera_effects(rng, background + bleached, 3), ids, positions)
        offsets = positions[:, None] - positions
        distances = np.linalg.norm(offsets, axis=2) + 1e-9
        overlaps = (radii[:, None] + radii + 2 - distances).clip(0)
        repulsion = (offsets * (overlaps / distances)[..., None]).sum(1)
        positions = (positions + 0.3 * repulsion + rng.normal(0, 0.4, positions.shape)).clip(14, side - 14)
        radii = np.minimum(radii * 1.002, 12)


def _sample_positions(rng: np.random.Generator, count: int, side: int, spacing: int) -> np.ndarray:
    grid_size = (side - 60) // spacing
    grid_cells = rng.choice(grid_size**2, count, replace=False)
    return 30 + spacing * (
        np.column_stack(np.divmod(grid_cells, grid_size)) + rng.uniform(0.45, 0.55, (count, 2))
    )


def _generate_smooth_noise(rng: np.random.Generator, side: int) -> np.ndarray:
    return cv2.resize(
        rng.uniform(-1, 1, (3, 3)).astype(np.float32), (side, side), None, 0, 0, cv2.INTER_CUBIC
    )


def _draw_ellipse(
    image: np.ndarray, position: np.ndarray, axes: tuple[float, float], angle: float, value: float
) -> None:
    fixed_point = np.rint(np.array([position, axes]) * 16).astype(int).tolist()
    cv2.ellipse(
        image, fixed_point[0], fixed_point[1], np.degrees(angle), 0, 360, (value,), cv2.FILLED, shift=4
    )


def _apply_camera_effects(rng: np.random.Generator, image: np.ndarray, noise: float) -> np.ndarray:
    sensor_noise = noise * rng.standard_normal(image.shape, np.float32)
    gray = (cv2.GaussianBlur(image, (0, 0), 0.7) + sensor_noise).clip(0, 255).astype(np.uint8)
    return cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB)


def main(kind: str, directory: str, count: str = "25") -> None:
    """Write the frames as PNG images, and the ground truth as points.csv."""
    (Path(directory) / "frames").mkdir(parents=True)
    rows = ["frame,id,x,y"]
    for frame, labeled_frame in enumerate({"swarm": swarm, "cells": cells}[kind](int(count), 200)):
        cv2.imwrite(f"{directory}/frames/{frame:05}.png", labeled_frame.rgb)
        rows += [
            f"{frame},{i},{x:.1f},{y:.1f}"
            for i, (x, y) in zip(labeled_frame.ids, labeled_frame.centres, strict=True)
        ]
    (Path(directory) / "points.csv").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
