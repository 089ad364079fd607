"""The individuals of a scene, and how they move."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from tools.foreground.sprites import Sprite, SpriteFactory
from tools.foreground.textures import Shape, get_unit_vector, sample_log_uniform, sample_optional

MAX_TEMPLATE_COUNT = 8  # individuals share these, at other sizes, angles and contrasts
POSE_COUNT = 3


@dataclass(frozen=True)
class Placement:
    """A sprite warped into the part `region` of a frame."""

    region: tuple[slice, slice]
    rgba: np.ndarray
    mask: np.ndarray


def place_sprite(sprite: Sprite, linear: np.ndarray, position: np.ndarray, shape: Shape) -> Placement | None:
    """Apply the 2x2 matrix `linear` about the sprite's center. Return None if it is out of view."""
    half = len(sprite.mask) / 2
    extent = np.abs(linear).sum(1) * half
    low = np.maximum(position - extent, 0).astype(int)
    high = np.minimum(position + extent + 1, shape[1::-1]).astype(int)
    if (high <= low).any():
        return None
    transform = np.column_stack([linear, position - low - linear @ (half, half)])
    rgba, mask = (cv2.warpAffine(x, transform, (high - low).tolist()) for x in (sprite.rgba, sprite.mask))
    return Placement((slice(low[1], high[1]), slice(low[0], high[0])), rgba, mask)


def get_rotation(angle: float) -> np.ndarray:
    return get_unit_vector(np.array([angle, angle + np.pi / 2])).T


def make_templates(
    rng: Generator, factory: SpriteFactory, count: int, size: float | None
) -> list[list[Sprite]]:
    """Return the poses of each template, resized to `size` pixels unless that is None."""
    templates = []
    for seed in rng.integers(1 << 62, size=min(count, MAX_TEMPLATE_COUNT)):
        poses = [factory(np.random.default_rng(seed), index / POSE_COUNT) for index in range(POSE_COUNT)]
        templates.append([pose.resize(size / poses[0].size) for pose in poses] if size else poses)
    return templates


@dataclass(frozen=True)
class Trajectories:
    """Arrays of [frame, individual]."""

    positions: np.ndarray
    headings: np.ndarray
    distances: np.ndarray  # covered so far, in object sizes, which drives the pose


def simulate_trajectories(
    rng: Generator, shape: Shape, frame_count: int, count: int, size: float, step: float, spacing: float
) -> Trajectories:
    """Simulate correlated random walks of about `step` pixels a frame that keep `spacing` pixels apart.

    Some individuals rest for a part of the time or for all of it, and some stay close to a neighbor.
    """
    extent = np.array(shape[1::-1], float)
    margin = size * rng.choice([-0.5, 0.5, 3])  # a negative margin keeps them in view
    low, span = -margin, np.maximum(extent + 2 * margin, 1)
    position, heading = low + rng.random((count, 2)) * span, rng.uniform(0, 2 * np.pi, count)
    speeds = step * np.exp(rng.normal(0, 0.4, count))
    is_active = np.ones((frame_count, count), bool)
    for index in np.flatnonzero(rng.random(count) < sample_optional(rng, 0.45, 0.1, 0.45)):
        start, stop = np.sort(rng.integers(-frame_count, 2 * frame_count, 2)).clip(0)
        is_active[start:stop, index] = False
    is_social = rng.random(count) < sample_optional(rng, 0.7, 0.1, 0.8)
    partners, bearings = rng.integers(max(count, 1), size=count), get_unit_vector(heading)
    bonds = bearings * spacing * rng.uniform(0.9, 1.6, (count, 1))
    is_social &= ~is_social[partners]
    turn_sigma = min(sample_log_uniform(rng, 0.2, 1) * np.sqrt(step / size), 3)

    positions, headings = [], []
    for frame_index, active in enumerate(is_active):
        is_free = (active | (frame_index == 0))[:, None]
        heading = heading + active * rng.normal(0, turn_sigma, count)
        position = position + is_free * speeds[:, None] * get_unit_vector(heading)
        pull = 1 if frame_index == 0 else min(0.3 * step / size, 1)
        position += is_free * is_social[:, None] * pull * (position[partners] + bonds - position)
        for _ in range(4 if frame_index == 0 or step > size else 1):
            offsets = position[:, None] - position
            distances = np.hypot(offsets[..., 0], offsets[..., 1])[..., None] + 1e-6
            position += is_free * 0.5 * (offsets / distances * (spacing - distances).clip(0)).sum(1)
        folded = (position - low) % (2 * span)
        is_reflected = folded > span
        position = low + np.where(is_reflected, 2 * span - folded, folded)
        heading = np.arctan2(*(get_unit_vector(heading) * (1 - 2 * is_reflected)).T[::-1])
        positions.append(position.copy())
        headings.append(heading)
    return Trajectories(np.array(positions), np.array(headings), np.cumsum(is_active * speeds / size, 0))
