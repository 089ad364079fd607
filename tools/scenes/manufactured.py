"""Meshes of vehicles, containers, instruments, toys and random compound shapes."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pybullet_data
from numpy.random import Generator

from tools.scenes.materials import (
    CLOTH_FAMILIES,
    FUR_FAMILIES,
    sample_choice,
    sample_dark_paint,
    sample_log_uniform,
    sample_material,
    sample_metal,
    sample_paint,
)
from tools.scenes.mesh import (
    Mesh,
    Part,
    create_box,
    create_ellipsoid,
    create_rotation,
    create_tube,
    load_obj,
    transform_mesh,
)

MESH_DIRECTORY = Path(pybullet_data.getDataPath())
TOYS = ("duck.obj", "bunny.obj", "teddy2_VHACD_CHs.obj", "objects/mug.obj", "laikago/chassis_zup_lores.obj")


def create_car(rng: Generator) -> Mesh:
    """Return a car, a van or a bus."""
    coat = (
        sample_paint(rng, gloss=0.8)
        if rng.random() < 0.75
        else sample_material(rng, ("print", "patches"), repeat=0.4, gloss=0.6)
    )
    glass, tyre, hub, lamp = (
        sample_dark_paint(rng, 1),
        sample_dark_paint(rng, 0),
        sample_metal(rng),
        sample_paint(rng, (0.6, 0.1, 0.08)),
    )
    is_van = rng.random() < 0.3
    length, roof = (rng.uniform(1, 1.9), rng.uniform(0.35, 0.55)) if is_van else (1, rng.uniform(0.22, 0.3))
    back, front = (-0.95 * length, 0.85 * length) if is_van else (rng.uniform(-0.9, -0.5), 0.3)
    hull = [(x * length, 0, z) for x, z in ((-1, 0), (-0.9, 0), (0.5, 0), (0.92, -0.03), (1, -0.04))]
    mesh = [create_tube(hull, (0.13, 0.18, 0.18, 0.14, 0.09), coat, 2.4, 0.4)]
    cabin = [(x, 0, 0.13) for x in (back - 0.05 - 0.2 * (not is_van), back, front - 0.1, front + 0.25)]
    windows = create_tube(cabin, (0.01, roof, roof, 0.01), glass, 0.38 / roof, 0.4, 0)
    mesh.append(replace(windows, points=np.maximum(windows.points, (-np.inf, -np.inf, 0))))
    mesh.append(create_tube([(back, 0, 0.12 + roof), (front - 0.08, 0, 0.12 + roof)], 0.03, coat, 12, 0.5))
    wheel = rng.uniform(0.15, 0.21)
    for side in (-1, 1):
        for x in np.linspace(back, front - 0.1, 2 + int(length * 1.8)):
            mesh.append(create_tube([(x, side * 0.39, 0.1), (x, side * 0.35, 0.11 + roof)], 0.025, coat))
        for x in (-0.6 * length, 0.62 * length):
            mesh.append(create_tube([(x, side * 0.3, -0.14), (x, side * 0.45, -0.14)], wheel, tyre))
            mesh.append(create_ellipsoid((x, side * 0.45, -0.14), wheel * 0.62, hub, 1, 0.2))
        mesh.append(create_ellipsoid((-0.98 * length, side * 0.26, 0.04), 0.045, lamp, 1, 2))
        mesh.append(create_ellipsoid((0.95 * length, side * 0.22, 0), 0.045, hub, 1.3, 2))
    return mesh


def create_bike(rng: Generator) -> Mesh:
    frame, tyre, steel = sample_paint(rng), sample_dark_paint(rng, 0), sample_metal(rng)
    is_motorcycle = rng.random() < 0.55
    thickness, angle = 0.07 if is_motorcycle else 0.028, np.linspace(0, 2 * np.pi, 17)
    rim = 0.32 * np.stack([np.cos(angle), 0 * angle, np.sin(angle)], 1)
    struts = [(-0.55, 0, 0), (-0.22, 0, 0.52), (-0.08, 0, 0), (0.38, 0, 0.52), (0.55, 0, 0), (0.33, 0, 0.68)]
    mesh = [create_tube(rim + np.array([x, 0, 0]), thickness, tyre, smooth=0) for x in (-0.55, 0.55)]
    mesh += [
        create_tube([struts[a], struts[b]], thickness * 0.8, frame)
        for a, b in ((0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (4, 5))
    ]
    mesh += [
        create_tube([(0.33, -0.3, 0.68), (0.33, 0.3, 0.68)], 0.02, steel),
        create_ellipsoid((-0.28, 0, 0.55), thickness + 0.02, tyre, 3.5, 1.5),
    ]
    if is_motorcycle:
        mesh += [
            create_ellipsoid((0.15, 0, 0.47), 0.17, sample_material(rng, gloss=0.7), 2),
            create_ellipsoid((-0.03, 0, 0.18), 0.22, steel, 1.4, 0.7),
        ]
        mesh += [create_ellipsoid((x, 0, 0), 0.2, steel, 1, 0.2) for x in (-0.55, 0.55)]
    return mesh


def create_boat(rng: Generator) -> Mesh:
    hull = [(-1, 0, 0), (0, 0, 0), (0.6, 0, 0.03), (1.1, 0, 0.12)]
    mesh = [create_tube(hull, (0.15, 0.18, 0.15, 0.02), sample_paint(rng), 2, 0.6)]
    if rng.random() < 0.5:  # an airplane
        wings = create_tube(
            [(-0.3, -1.1, 0), (0.1, 0, 0), (-0.3, 1.1, 0)], (0.07, 0.26, 0.07), sample_paint(rng)
        )
        fin = create_tube([(-0.8, 0, 0), (-1, 0, 0.5)], (0.2, 0.08), sample_paint(rng), 0.1)
        return [
            *transform_mesh(mesh, np.diag([1, 0.45, 0.8])),
            *transform_mesh([wings], np.diag([1, 1, 0.15])),
            fin,
        ]
    return mesh + create_box(
        (-0.2, 0, 0.1),
        rng.uniform((0.4, 0.3, 0.2), (1, 0.5, 0.45)),
        sample_material(rng, ("windows", "plain")),
    )


def create_container(rng: Generator) -> Mesh:
    """Return a bottle with a label and a cap, or a cup."""
    glass = sample_material(rng, ("plain", "plain", "streaks", "cloud"), gloss=rng.uniform(0.3, 1))
    label = sample_material(rng, ("print", "print", "patches", "stripes"))
    if rng.random() < 0.55:
        radius, shoulder, neck = rng.uniform((0.11, 0.5, 0.035), (0.22, 0.75, 0.08))
        heights = np.outer([0, 0.05, shoulder, shoulder + 0.15, 1], (0, 0, 1))
        return [
            create_tube(heights, (radius * 0.9, radius, radius, neck, neck), glass),
            create_tube(
                [(0, 0, rng.uniform(0.1, 0.3)), (0, 0, shoulder - 0.12)],
                radius * 1.02,
                sample_choice(rng, (label, label, glass)),
            ),
            create_tube([(0, 0, 0.94), (0, 0, 1.02)], neck * 1.2, sample_paint(rng)),
        ]
    foot, lip = rng.uniform((0.22, 0.33), (0.38, 0.6))
    mesh = [
        create_tube(
            [(0, 0, 0), (0, 0, 0.5), (0, 0, 1)],
            (foot, (foot + lip) * 0.52, lip),
            sample_choice(rng, (glass, label)),
        )
    ]
    mesh.append(create_tube([(0, 0, 0.99), (0, 0, 1.005)], lip * 0.9, sample_paint(rng)))
    if rng.random() < 0.4:
        mesh.append(
            create_tube(
                [(0.3, 0, 0.85), (lip + 0.35, 0, 0.85), (lip + 0.3, 0, 0.3), (0.25, 0, 0.2)],
                0.05,
                glass,
                smooth=2,
            )
        )
    return mesh


def create_instrument(rng: Generator) -> Mesh:
    """Return a surgical instrument with its jaws at the origin and its shaft along -x."""
    radius, steel = sample_log_uniform(rng, 0.06, 0.33), sample_metal(rng)
    wrist, jaw_opening, jaw = rng.uniform((0.2, 0, 0.5), (1.6, 1.6 * radius, 1.2))
    shaft = [(x, 0, 0) for x in np.linspace(-10, -wrist, 12)]
    mesh = [
        create_tube(
            shaft,
            radius,
            sample_choice(
                rng,
                (sample_dark_paint(rng, 0.6), sample_dark_paint(rng, 0.6), steel, steel, sample_paint(rng)),
            ),
            smooth=0,
        ),
        create_tube(
            [(-wrist, 0, 0), (0.1, 0, 0)],
            (radius * 0.95, radius * 0.7),
            sample_choice(rng, (steel, sample_material(rng, gloss=0.8))),
        ),
    ]
    for side in (-1, 1):
        path = [
            (0, side * radius / 3, 0),
            (jaw / 2, side * (jaw_opening / 2 + radius / 3), 0),
            (jaw, side * jaw_opening, 0),
        ]
        mesh.append(create_tube(path, radius * np.array([0.5, 0.42, 0.15]), steel))
    return mesh


def create_compound(rng: Generator) -> Mesh:
    """Return one or more joined spheres, boxes and random tubes."""
    mesh: Mesh = []
    center = np.zeros(3)
    for _ in range(sample_choice(rng, (1, 1, 2, 3, 4, 6))):
        surface_material, kind = (
            sample_material(rng, CLOTH_FAMILIES + FUR_FAMILIES, gloss=rng.random() ** 2),
            rng.random(),
        )
        if kind < 0.3:
            mesh += create_box(center - (0, 0, 0.2), rng.uniform(0.3, 0.8, 3), surface_material)
        elif kind < 0.6:
            mesh.append(
                create_ellipsoid(
                    center, rng.uniform(0.22, 0.4), surface_material, sample_choice(rng, (1, 1, 1.5))
                )
            )
        else:
            path = center + np.vstack([np.zeros(3), rng.normal(0, 0.25, (4, 3)).cumsum(0)])
            mesh.append(
                create_tube(path, rng.uniform(0.1, 0.3, 5) * (0.3, 1, 1, 1, 0.2), surface_material, smooth=2)
            )
        center = mesh[-1].points[rng.integers(len(mesh[-1].points))] * 0.8 + center * 0.2
    return mesh


@cache
def _load_toy(name: str) -> Part:
    return load_obj(MESH_DIRECTORY / name, sample_paint(np.random.default_rng(0)))


def create_toy(rng: Generator) -> Mesh:
    name = sample_choice(rng, TOYS)
    part = replace(
        _load_toy(name), material=sample_material(rng, CLOTH_FAMILIES + FUR_FAMILIES, gloss=rng.random() ** 2)
    )
    return transform_mesh([part], create_rotation(roll=np.pi / 2 * ("/" not in name)))
