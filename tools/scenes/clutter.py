"""Solid background objects: negative examples, so that a contour alone does not imply foreground."""

import numpy as np
from numpy.random import Generator

from tools.scenes.materials import (
    CLOTH_FAMILIES,
    FLESH,
    jitter_color,
    sample_choice,
    sample_color,
    sample_earth_color,
    sample_log_uniform,
    sample_material,
    sample_paint,
)
from tools.scenes.mesh import (
    Mesh,
    create_box,
    create_ellipsoid,
    create_rotation,
    create_surface,
    create_tube,
    transform_mesh,
)

ORGAN_COLORS = (
    FLESH, (0.9, 0.7, 0.3), (0.9, 0.55, 0.3), (0.35, 0.11, 0.12), (0.5, 0.22, 0.22), (0.85, 0.68, 0.68),
)  # fmt: skip


def create_rocks(rng: Generator) -> Mesh:
    """Return clusters of rough stones with one base color."""
    base, size, mesh = sample_earth_color(rng), sample_log_uniform(rng, 0.25, 1.1), []
    azimuth, polar_angle = np.meshgrid(np.linspace(0, 2 * np.pi, 9), np.linspace(0, np.pi, 6))
    sphere = np.stack(
        [np.cos(azimuth) * np.sin(polar_angle), np.sin(azimuth) * np.sin(polar_angle), np.cos(polar_angle)],
        -1,
    )
    for cluster_center in rng.uniform((-6, 0, 0), (6, 7, 0), (rng.integers(1, 5), 3)):
        for position in rng.normal(cluster_center, (2 * size, size, 0.2 * size), (rng.integers(3, 14), 3)):
            radius_noise = rng.uniform(0.7, 1.2, (6, 8, 1))[:, [*range(8), 0]]
            surface_material = sample_material(
                rng, ("grain", "cloud", "veins"), jitter_color(rng, base, 0.12), 0.6, contrast=0
            )
            points = sphere * radius_noise * size * rng.uniform(0.4, 1.1, 3) + position
            mesh.append(create_surface(points, azimuth * size, polar_angle * size, surface_material))
    return mesh


def create_posts(rng: Generator) -> Mesh:
    """Return poles, pillars and rails that extend beyond the frame."""
    surface_material, radius = (
        sample_material(rng, ("plain", "streaks", "grain"), gloss=0.3),
        sample_log_uniform(rng, 0.04, 0.4),
    )
    base_centers = rng.uniform((-7, 1 - 3 * (radius < 0.12), -0.3), (7, 7, -0.3), (rng.integers(1, 5), 3))
    mesh = [
        create_tube(
            np.linspace(base_center, base_center + np.array([0, 0, 7]), 5), radius, surface_material, smooth=0
        )
        for base_center in base_centers
    ]
    if rng.random() < 0.4:
        rail = create_tube(
            np.linspace((-15, 4, 0.2), (15, 4, rng.uniform(0, 3)), 12), radius, surface_material, smooth=0
        )
        mesh += transform_mesh([rail], create_rotation(rng.normal(0, 0.5)))
    return mesh


def create_furniture(rng: Generator) -> Mesh:
    """Return tables, cupboards, shelves and sofas behind the foreground objects."""
    mesh: Mesh = []
    for x, y in rng.uniform((-7, 2.5), (7, 4.5), (rng.integers(1, 5), 2)):
        width, depth, height = rng.uniform((1.8, 1, 0.8), (5, 2, 2.2))
        surface_material = sample_material(
            rng,
            ("plain", "planks", "streaks"),
            sample_choice(rng, (sample_earth_color, sample_color))(rng),
            0.4,
            0.2,
            0.1,
        )
        kind = sample_choice(rng, ("table", "shelves", "cupboard", "sofa"))
        if kind == "cupboard":
            piece = create_box((0, 0, 0), (width, depth, 1.5 * height), surface_material)
            piece += create_box((0, -depth / 2, 0.2), (width * 0.45, 0.08, 1.2 * height), sample_paint(rng))
        elif kind == "sofa":
            surface_material = sample_material(rng, CLOTH_FAMILIES, repeat=0.5)
            piece = [
                create_tube([(-width, back, z), (width, back, z)], 0.5, surface_material, square=0.5)
                for back, z in ((0, 0.4), (0.7, 0.4), (0.9, 1.2))
            ]
        else:
            boards = np.linspace(height, 0.3, 1 if kind == "table" else 4) * (1 if kind == "table" else 1.8)
            piece = [
                part for z in boards for part in create_box((0, 0, z), (width, depth, 0.12), surface_material)
            ]
            for a, b in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
                piece += create_box(
                    (a * width * 0.45, b * depth * 0.45, 0), (0.13, 0.13, boards[0]), surface_material
                )
        mesh += transform_mesh(piece, create_rotation(rng.normal(0, 0.3)), (x, y, 0))
    return mesh


def create_organs(rng: Generator) -> Mesh:
    """Return smooth, glossy lobes, and raised strands at the height of the instruments."""
    mesh = []
    for n, position in enumerate(rng.uniform((-5, -3, -1.2), (5, 4, -0.5), (rng.integers(3, 10), 3))):
        base = jitter_color(rng, sample_choice(rng, ORGAN_COLORS), 0.15)
        families, repeat = ("plain", "cloud", "veins", "streaks"), sample_log_uniform(rng, 0.02, 0.2)
        surface_material = sample_material(rng, families, base, repeat, rng.uniform(0.1, 1), 0)
        if n > 1:
            size = sample_log_uniform(rng, 1, 5)
            lobe, position[2] = (
                create_ellipsoid((0, 0, 0), size, surface_material, rng.uniform(1, 2)),
                position[2] - 0.3 * size,
            )
        else:
            path = rng.normal((1.1, 0, 0), (0.4, 0.5, 0.2), (6, 3)).cumsum(0) - (2, 0, 0)
            lobe = create_tube(
                path, rng.uniform(0.2, 1, 6) * np.linspace(0.6, 1.6, 6), surface_material, smooth=2
            )
            position = position * (0.6, 0.5, -0.5)
        mesh += transform_mesh([lobe], create_rotation(rng.uniform(0, 7)) @ np.diag([1, 1, 0.55]), position)
    return mesh
