"""Clothed people in random poses."""

import numpy as np
from numpy.random import Generator

from tools.scenes.materials import (
    SKIN,
    jitter_color,
    sample_choice,
    sample_earth_color,
    sample_material,
    sample_paint,
)
from tools.scenes.mesh import Mesh, create_ellipsoid, create_rotation, create_tube, transform_mesh


def compute_limb_joints(
    start: np.ndarray | tuple, lengths: tuple, swings: tuple, spread: float = 0
) -> np.ndarray:
    """Return the joints of a kinematic chain from `start`. `swings` are forward angles from straight down."""
    swing = np.array(swings)
    steps = np.stack(
        [
            np.sin(swing) * np.cos(spread),
            np.full_like(swing, np.sin(spread)),
            -np.cos(swing) * np.cos(spread),
        ],
        1,
    )
    return np.vstack([start, start + np.cumsum(steps * np.array(lengths)[:, None], 0)])


def create_person(rng: Generator, seated: bool = False) -> Mesh:
    """The hips are at the origin."""
    skin = sample_paint(rng, jitter_color(rng, SKIN, 0.08) * rng.uniform(0.4, 1.05), 0.1)
    hair = sample_material(rng, ("streaks",), sample_earth_color(rng) * rng.uniform(0.2, 0.9), 4)
    shirt, shoes = sample_material(rng), sample_paint(rng, gloss=0.1)
    trousers = shirt if rng.random() < 0.12 else sample_material(rng)
    width_scale, pose_amplitude = rng.uniform(0.9, 1.35), sample_choice(rng, (0.25, 0.5, 1))
    spine = np.outer([-0.03, 0.1, 0.25, 0.44, 0.53, 0.57], (0, 0, 1))
    top = [
        create_tube(spine, width_scale * np.array([0.125, 0.12, 0.105, 0.13, 0.115, 0.04]), shirt, 1.45),
        create_tube([(0, 0, 0.53), (0.015, 0, 0.66)], 0.05, skin),
        create_tube([(0.05, 0, z) for z in (0.6, 0.63, 0.72, 0.81)], (0.03, 0.07, 0.1, 0.07), skin, 0.85),
        create_ellipsoid(
            (0.015, 0, 0.76), 0.1, sample_choice(rng, (hair, hair, hair, sample_paint(rng))), 1.1, 0.92
        ),
        create_ellipsoid((0.14, 0, 0.7), 0.018, skin),
    ]
    if rng.random() < 0.3:
        top.append(
            create_tube([(-0.02, 0, 0.8), (-0.07, 0, 0.66), (-0.12, 0, 0.46)], (0.06, 0.085, 0.04), hair, 1.3)
        )
    if rng.random() < 0.15:
        top.append(create_ellipsoid((-0.17, 0, 0.33), 0.17, sample_material(rng), 0.6, 0.9))
    legs = [create_ellipsoid((0, 0, -0.04), 0.13 * width_scale, trousers, 1, 1.4)]
    if rng.random() < 0.15:
        legs.append(
            create_tube(
                [(0, 0, 0.1), (0, 0, -rng.uniform(0.3, 0.7))],
                (0.13, 0.24),
                sample_choice(rng, (shirt, trousers)),
                1.3,
            )
        )
    sleeves, shorts, stride = rng.random() < 0.55, rng.random() < 0.25, rng.normal(0, 0.55 * pose_amplitude)
    for side in (-1, 1):
        swing = 0.8 if seated else -side * stride + rng.normal(0, pose_amplitude)
        bend = swing + rng.uniform(0.1, 1.8) * pose_amplitude**0.5
        arm = compute_limb_joints(
            (0, side * 0.18 * width_scale, 0.5),
            (0.3, 0.26, 0.04),
            (swing, bend, bend),
            side * rng.uniform(0.1, 0.1 + pose_amplitude),
        )
        top += [
            create_tube(arm[:3], width_scale * np.array([0.052, 0.043, 0.028]), skin),
            create_tube(
                arm[:3] if sleeves else [arm[0], arm[:2].mean(0)],
                width_scale * np.array([0.066, 0.058, 0.042])[: 2 + sleeves],
                shirt,
            ),
            create_ellipsoid(arm[0], 0.066 * width_scale, shirt),
            create_ellipsoid(arm[3], 0.048, skin, 1, 0.7),
            create_ellipsoid((0.128, side * 0.035, 0.73), 0.013, hair),
        ]
        swing = 1.1 if seated else side * stride + 0.3 * pose_amplitude * rng.random()
        bend = swing - (1.2 if seated else rng.uniform(0, 1.2) * pose_amplitude)
        spread = side * (0.3 if seated else rng.uniform(0, 0.3) * pose_amplitude)
        leg = compute_limb_joints(
            (0, side * 0.09 * width_scale, -0.04), (0.43, 0.43, 0.19), (swing, bend, bend + 1.4), spread
        )
        legs += [
            create_tube(leg[:3], width_scale * np.array([0.08, 0.058, 0.035]), skin),
            create_tube(
                leg[: 3 - shorts], width_scale * np.array([0.1, 0.075, 0.055])[: 3 - shorts], trousers
            ),
            create_tube([leg[2] - (0.05, 0, 0), leg[3]], (0.055, 0.035), shoes),
        ]
    return (
        transform_mesh(
            top,
            create_rotation(rng.normal(0, 0.3), abs(rng.normal(0, 0.4 * pose_amplitude)), rng.normal(0, 0.1)),
        )
        + legs
    )
