"""Animal meshes in random poses. The parts of one animal differ in color and texture."""

import numpy as np
from numpy.random import Generator

from tools.scenes.materials import (
    FUR_FAMILIES,
    Material,
    sample_choice,
    sample_color,
    sample_dark_paint,
    sample_earth_color,
    sample_material,
    sample_paint,
)
from tools.scenes.mesh import Mesh, create_ellipsoid, create_rotation, create_tube, transform_mesh
from tools.scenes.people import compute_limb_joints


def _sample_coat_materials(rng: Generator) -> list[Material]:
    """Return the materials to sample an animal's parts from. The main material is repeated."""
    main = sample_material(
        rng, FUR_FAMILIES, sample_earth_color(rng) if rng.random() < 0.7 else sample_color(rng), contrast=0.4
    )
    return [
        main,
        main,
        main,
        sample_material(rng, FUR_FAMILIES, sample_earth_color(rng)),
        sample_material(rng, FUR_FAMILIES),
    ]


def create_quadruped(rng: Generator) -> Mesh:
    coat = _sample_coat_materials(rng)
    torso_radius, leg_length, neck, head = rng.uniform((0.17, 0.35, 0.15, 0.1), (0.33, 0.9, 0.55, 0.17))
    trunk = [(x, 0, rng.normal(0, 0.02)) for x in (-0.6, -0.48, 0, 0.4, 0.56)]
    neck_angle = rng.uniform(0.9, 2.7)
    line = compute_limb_joints(
        (0.38, 0, 0.03),
        (neck + 0.15, head * rng.uniform(1.4, 3)),
        (neck_angle, neck_angle * 0.4 + 0.2),
        rng.normal(0, 0.25),
    )
    face, foot_material, shank = sample_choice(rng, coat), sample_choice(rng, coat), rng.uniform(0.03, 0.07)
    tail = compute_limb_joints(
        (-0.54, 0, torso_radius / 2), (rng.uniform(0.05, 0.3),) * 2, tuple(-rng.uniform(0.2, 2.4, 2))
    )
    mesh = [
        create_tube(
            trunk,
            torso_radius * np.array([0.3, 1, rng.uniform(0.85, 1.2), 1.05, 0.4]),
            coat[0],
            0.85,
            smooth=2,
        ),
        create_tube(line[:2], (torso_radius * 0.85, head * 0.85), coat[0], 0.8),
        create_ellipsoid(line[1], head, face, 1.15),
        create_tube(line[1:], (head * 0.9, head * 0.45), face),
        create_ellipsoid(line[2], head * 0.45, sample_choice(rng, (face, sample_dark_paint(rng)))),
        create_tube(tail, np.array([0.03, 0.04, 0.01]) * rng.uniform(0.6, 2), sample_choice(rng, coat)),
    ]
    ear = rng.uniform((-0.1, 0.02, -0.08), (0, 0.15, 0.2))
    for side in (-1, 1):
        root = line[1] + head * np.array([-0.2, side * 0.6, 0.6])
        mesh.append(create_tube([root, root + ear * (1, side, 1)], (0.05, 0.012), coat[3]))
        mesh.append(
            create_ellipsoid(line[1] + head * np.array([0.7, side * 0.7, 0.3]), 0.02, sample_dark_paint(rng))
        )
        for x in (-0.4, 0.36):
            swing = rng.normal(0, 0.35)
            leg = compute_limb_joints(
                (x, side * torso_radius * 0.42, 0),
                (leg_length * 0.6 + 0.1, leg_length * 0.45),
                (swing, swing - rng.uniform(-0.2, 0.7)),
            )
            mesh.append(create_tube(leg, (torso_radius * 0.62, shank * 1.2, shank), coat[0]))
            mesh.append(create_ellipsoid(leg[2], shank * 1.15, foot_material, 1.4))
    return mesh


def create_bird(rng: Generator) -> Mesh:
    coat, beak_material = _sample_coat_materials(rng), sample_paint(rng)
    neck, leg, torso_radius = rng.uniform((0.15, 0.05, 0.17), (0.75, 0.8, 0.27))
    head = np.array([rng.uniform(0.35, 0.6), 0, neck])
    trunk = [(-0.75, 0, rng.normal(0, 0.12)), (-0.35, 0, 0), (0, 0, 0), (0.3, 0, 0.04), (0.4, 0, 0.06)]
    mesh = [
        create_tube(
            trunk,
            (0.02, torso_radius * 0.6, torso_radius * 1.15, torso_radius * 0.8, 0.04),
            coat[0],
            smooth=2,
        ),
        create_tube(
            [(0.22, 0, 0), (0.5, 0, neck * 0.4), head - (0.12, 0, neck * 0.2), head],
            (0.14, 0.06, 0.05, 0.06),
            sample_choice(rng, coat),
            smooth=2,
        ),
        create_ellipsoid(head, 0.085, sample_choice(rng, coat), 1.2),
        create_tube(
            [head, head + np.array([rng.uniform(0.16, 0.35), 0, -0.06])], (0.05, 0.008), beak_material
        ),
    ]
    is_flying, wing, flap = rng.random() < 0.3, sample_choice(rng, coat), rng.normal(0.1, 0.3)
    for side in (-1, 1):
        if is_flying:
            wing_path = [(0, 0, 0), (0.08, side * 0.5, 0), (-0.2, side * 1.1, 0)]
            mesh += transform_mesh(
                [create_tube(wing_path, (0.2, 0.24, 0.03), wing)],
                create_rotation(roll=side * flap * 2) * (1, 1, 0.15),
            )
        else:
            mesh.append(
                create_ellipsoid(
                    (-0.12, side * torso_radius * 0.7, 0.04), torso_radius * 0.75, wing, 2.4, 0.5
                )
            )
            mesh.append(
                create_tube(
                    compute_limb_joints(
                        (0, side * 0.07, -0.1),
                        (0.1 + leg / 2, leg / 2, 0.1),
                        (rng.normal(-0.2, 0.2), 0.1, 1.5),
                    ),
                    0.017,
                    beak_material,
                )
            )
    return mesh


def create_fish(rng: Generator) -> Mesh:
    scales = sample_material(rng, FUR_FAMILIES, gloss=0.5)
    fins, half_height, bend = (
        sample_choice(rng, (scales, sample_material(rng, ("streaks",)))),
        rng.uniform(0.1, 0.3),
        rng.normal(0, 0.12),
    )
    spine = [(-0.45, bend, 0), (-0.2, 0, 0), (0.1, 0, 0), (0.38, 0, 0), (0.5, 0, 0)]
    mesh = [
        create_tube(
            spine, half_height * np.array([0.2, 0.8, 1.15, 0.7, 0.1]), scales, 0.1 / half_height, smooth=2
        ),
        create_tube(
            [(0.1, 0, half_height * 0.7), (-0.15, 0, half_height + rng.uniform(0.03, 0.2))],
            (0.18, 0.04),
            fins,
            0.06,
        ),
    ]
    for side in (-1, 1):
        mesh.append(
            create_tube(
                [spine[0], (-0.6, bend * 1.6, side * 0.08), (-0.75, bend * 2, side * 0.2)],
                (0.04, 0.09, 0.01),
                fins,
                0.12,
            )
        )
        mesh.append(
            create_tube(
                [(0.2, side * 0.06, -half_height / 2), (0.02, side * 0.18, -half_height - 0.06)],
                (0.02, 0.06),
                fins,
                0.2,
            )
        )
        mesh.append(create_ellipsoid((0.37, side * 0.055, 0.03), 0.025, sample_dark_paint(rng)))
    return mesh


def create_insect(rng: Generator) -> Mesh:
    shell, legs = (
        sample_material(rng, FUR_FAMILIES, gloss=0.5),
        sample_choice(rng, (sample_dark_paint(rng), sample_paint(rng, sample_earth_color(rng)))),
    )
    mesh = [
        create_ellipsoid((-0.3, 0, 0), rng.uniform(0.12, 0.24), shell, rng.uniform(1.3, 2.2)),
        create_ellipsoid((0.05, 0, 0), 0.11, sample_choice(rng, (shell, legs)), 1.7),
        create_ellipsoid((0.29, 0, 0), 0.09, legs),
    ]
    wings, leg_length = (
        sample_material(rng, ("veins", "spots")) if rng.random() < 0.4 else None,
        rng.uniform(0.3, 0.6),
    )
    for side in (-1, 1):
        for x in (-0.9, 0, 0.7, 1.6):
            out = leg_length * np.array([x + rng.normal(0, 0.2), side / (1 + x * x), 0])
            mesh.append(
                create_tube(
                    [(0.05, 0, 0), out / 2 + (0, 0, 0.1), out - (0, 0, 0.2)], (0.025, 0.018, 0.01), legs
                )
            )
        if wings:
            mesh += transform_mesh(
                [create_ellipsoid((-0.35, 0, 0.8), 0.14, wings, 2.6)],
                create_rotation(side * leg_length * 2) * (1, 1, 0.15),
            )
    return mesh
