"""Background environments. The camera faces +y, toward the origin, where the objects are."""

import numpy as np
from numpy.random import Generator

from tools.scenes.materials import (
    FLESH,
    GREEN,
    WATER,
    Material,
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
    Part,
    create_box,
    create_panel,
    create_rotation,
    create_surface,
    create_tube,
    transform_mesh,
)

ROUGH_FAMILIES = ("grain", "grain", "cloud", "streaks", "leaves", "veins")
WALL_FAMILIES = (
    "plain",
    "plain",
    "brick",
    "tiles",
    "planks",
    "windows",
    "grain",
    "cloud",
    "print",
    "stripes",
)
FLOOR_FAMILIES = ("plain", "tiles", "planks", "grain", "brick", "streaks", "cloud", "spots", "patches")


def create_ground(rng: Generator, eye: np.ndarray, surface: Material, bumps: float = 0) -> Part:
    """Return a ground grid that is finest below the camera, where near-plane culling drops triangles."""
    line = np.sinh(np.linspace(-6, 6, 61 if bumps else 41)) * 0.9
    x, y = np.meshgrid(line + eye[0], line + eye[1])
    z = -bumps * rng.random(x.shape)
    u, v = np.tensordot(create_rotation(rng.uniform(0, 6))[:2, :2], np.stack([x, y]), 1)
    return create_surface(np.stack([x, y, z], -1), u, v, surface)


def _create_leaves(rng: Generator, centers: np.ndarray, size: tuple, base: np.ndarray) -> Part:
    points = (centers[:, None] + rng.normal(size=(len(centers), 3, 3)) * size).reshape(-1, 3)
    surface_material = sample_material(rng, ("cloud", "grain"), base, 0.4, contrast=0.15)
    return Part(points, np.arange(len(points)).reshape(-1, 3), points[:, ::2], surface_material)


def _create_trees(rng: Generator) -> Mesh:
    mesh, green = [], jitter_color(rng, GREEN)
    bark, leaf = (
        sample_material(rng, ("streaks",), sample_earth_color(rng) * 0.7, 0.6, contrast=0),
        sample_log_uniform(rng, 0.07, 0.2),
    )
    for x, y, height in rng.uniform((-12, 5, -2), (12, 18, 7), (rng.integers(2, 11), 3)):
        if height > 2:
            mesh.append(
                create_tube(
                    [(x, y, -0.3), (x + rng.normal(0, 0.3), y, height / 2), (x, y, height)],
                    height * rng.uniform(0.02, 0.07),
                    bark,
                )
            )
        cluster_centers = rng.normal((x, y, max(height, 0.5)), (1.2, 0.8, 0.7), (8, 3))
        mesh.append(
            _create_leaves(
                rng,
                rng.normal(cluster_centers, 0.4, (70, 8, 3)).reshape(-1, 3),
                (leaf,) * 3,
                jitter_color(rng, green),
            )
        )
    return mesh


def _create_ridge(rng: Generator, distance: float, height: float) -> Part:
    """Return a ridge that represents hills, rocks or a tree line."""
    x, t = np.linspace(-2, 2, 160) * (distance + 10), np.linspace(0, 1, 5)[:, None]
    top = rng.normal(size=160).cumsum() + rng.normal(0, rng.uniform(0, 1.5), 160)
    z = t * height * (0.3 + (top - top.min()) / np.ptp(top)) - 0.3
    y = distance + t * height + rng.normal(0, height * 0.03, z.shape)
    surface_material = sample_material(
        rng,
        ROUGH_FAMILIES,
        sample_choice(rng, (jitter_color(rng, GREEN), sample_earth_color(rng))),
        3 / distance,
        contrast=0.2,
    )
    return create_surface(np.stack([x + 0 * z, y, z], -1), x, z * 1.4, surface_material)


def _create_buildings(rng: Generator) -> Mesh:
    mesh, distance = [], rng.uniform(9, 35)
    for x in rng.uniform(-1.2, 1.2, rng.integers(3, 9)) * distance:
        surface_material = sample_material(
            rng,
            ("windows", "windows", "brick", "plain"),
            sample_choice(rng, (sample_earth_color, sample_earth_color, sample_color))(rng),
            0.12,
        )
        mesh += create_box(
            (x, distance + rng.uniform(0, 8), -0.3), rng.uniform((4, 4, 3), (12, 7, 12)), surface_material
        )
    return transform_mesh(mesh, create_rotation(rng.normal(0, 0.3)))


def create_fence(rng: Generator, y: float) -> Mesh:
    surface_material = sample_paint(rng, gloss=0.1)
    gap, height, thickness = rng.uniform((0.5, 0.8, 0.015), (2.2, 2.5, 0.06))
    mesh = [
        create_panel((x, y, -0.3), (thickness * 2, 0, 0), (0, 0, height + 0.3), surface_material)
        for x in np.arange(-12, 12, gap)
    ]
    mesh += [
        create_panel((-12, y, z), (24, 0, 0), (0, 0, thickness * 1.5), surface_material, 6)
        for z in np.linspace(height, 0.4, rng.integers(1, 5))
    ]
    return transform_mesh(mesh, create_rotation(rng.normal(0, 0.15)))


def _create_wall(rng: Generator, distance: float, height: float) -> Mesh:
    """Return a wall with a baseboard, doors, windows, shelves and posters."""
    surface_material = sample_material(
        rng,
        WALL_FAMILIES,
        sample_choice(
            rng, (sample_earth_color(rng), sample_color(rng), jitter_color(rng, (0.8, 0.78, 0.72), 0.1))
        ),
        0.2,
        contrast=0.3,
    )
    trim = sample_paint(rng, gloss=0.1)
    mesh = [create_panel((-25, distance, -0.3), (50, 0, 0), (0, 0, height), surface_material, 20)]
    mesh.append(
        create_panel((-25, distance - 0.02, 0), (50, 0, 0), (0, 0, rng.uniform(0.05, 1) ** 2), trim, 20)
    )
    for n in range(sample_choice(rng, (0, 2, 5, 9))):
        x, z, width, panel_height = rng.uniform((-9, -1, 0.8, 0.8), (8, 3, 3.5, 3.5))
        y, z = distance - 0.04 - 0.02 * n, max(z, 0)
        if z + panel_height < height:
            mesh.append(
                create_panel((x - 0.1, y, z - 0.1), (width + 0.2, 0, 0), (0, 0, panel_height + 0.2), trim)
            )
            mesh.append(
                create_panel(
                    (x, y - 0.01, z),
                    (width, 0, 0),
                    (0, 0, panel_height),
                    sample_material(rng, WALL_FAMILIES, repeat=0.25),
                )
            )
            if rng.random() < 0.3:
                mesh += create_box((x, y, z), (width * 2, 1, 0.1), trim)
    return mesh


def _create_road_markings(rng: Generator) -> Mesh:
    """Return lane markings, arrows and a road shoulder."""
    white = sample_material(
        rng,
        ("grain",),
        sample_choice(rng, ((0.85, 0.85, 0.82), (0.8, 0.8, 0.8), (0.8, 0.68, 0.25))),
        contrast=0,
    )
    lane, thickness = rng.uniform((2, 0.05), (5, 0.2))
    mesh = []
    for n in range(-2, 3):
        dash = sample_choice(rng, (1.2, 3))
        mesh += [
            create_panel((n * lane, y, 0.01), (thickness, 0, 0), (0, dash, 0), white)
            for y in range(-18, 36, 3)
        ]
    for x, y in rng.uniform(-4, 4, (rng.integers(4), 2)):
        head = np.array([(x - 0.45, y, 0.01), (x + 0.45, y, 0.01), (x, y + 1.1, 0.01)])
        mesh += [
            Part(head, np.array([[0, 1, 2]]), head[:, :2], white),
            create_panel((x - 0.12, y, 0.01), (0.24, 0, 0), (0, -1.5, 0), white),
        ]
    shoulder = sample_material(
        rng,
        ROUGH_FAMILIES + FLOOR_FAMILIES,
        sample_choice(rng, (jitter_color(rng, GREEN), sample_earth_color(rng))),
        0.3,
        contrast=0.2,
    )
    mesh.append(create_panel((lane * rng.uniform(1, 2.2), -30, 0.03), (30, 0, 0), (0, 90, 0), shoulder, 24))
    return transform_mesh(mesh, create_rotation(rng.uniform(0, 2 * np.pi)))


def create_outdoors(rng: Generator, eye: np.ndarray) -> Mesh:
    kind = sample_choice(rng, ("grass", "grass", "earth", "earth", "road", "road", "paving", "water"))
    base = {"grass": GREEN, "water": WATER, "road": (0.4, 0.4, 0.41)}.get(kind, sample_earth_color(rng))
    families = {
        "paving": FLOOR_FAMILIES,
        "road": ("grain", "plain"),
        "water": ("streaks", "cloud", "veins"),
    }.get(kind, ROUGH_FAMILIES)
    surface = sample_material(rng, families, jitter_color(rng, base), 0.22, 0.6 * (kind == "water"), 0.2)
    mesh = [create_ground(rng, eye, surface, 0.15 * (kind in ("earth", "water")))]
    if kind == "road":
        mesh += _create_road_markings(rng)
    elif kind != "water" and rng.random() < 0.5:  # grass tufts or litter
        tufts = rng.uniform((-8, -4, 0), (8, 8, 0), (rng.integers(10, 120), 3))
        blade = sample_choice(rng, ((0.025, 0.025, 0.17), (0.06, 0.06, 0.015)))
        mesh.append(
            _create_leaves(
                rng,
                rng.normal(tufts, (0.25, 0.25, 0), (25, *tufts.shape)).reshape(-1, 3),
                blade,
                jitter_color(rng, base),
            )
        )
    if rng.random() < 0.3:  # a path or a bank
        strip = create_panel(
            (-30, rng.uniform(-3, 4), 0.02),
            (60, 0, 0),
            (0, rng.uniform(1, 6), 0),
            sample_material(rng, ROUGH_FAMILIES, sample_earth_color(rng), 0.3),
            16,
        )
        mesh += transform_mesh([strip], create_rotation(rng.normal(0, 0.5)))
    for distance in rng.uniform(8, 70, rng.integers(3)):
        mesh.append(_create_ridge(rng, distance, distance * rng.uniform(0.05, 0.4)))
    for probability, create_mesh in (
        (0.55, _create_trees),
        (0.3, _create_buildings),
        (0.25, lambda rng: create_fence(rng, rng.uniform(4, 8))),
        (
            0.2,
            lambda rng: transform_mesh(
                _create_wall(rng, rng.uniform(5, 9), rng.uniform(1, 6)), create_rotation(rng.normal(0, 0.3))
            ),
        ),
    ):
        if rng.random() < probability:
            mesh += create_mesh(rng)
    return mesh


def create_room(rng: Generator, eye: np.ndarray) -> Mesh:
    floor = sample_material(
        rng,
        FLOOR_FAMILIES,
        sample_choice(rng, (sample_earth_color, sample_earth_color, sample_color))(rng),
        0.2,
        rng.random() ** 3,
        0.3,
    )
    yaw = rng.uniform(-0.7, 0.7)
    walls = transform_mesh(_create_wall(rng, rng.uniform(4.5, 8), 16), create_rotation(yaw))
    walls += transform_mesh(
        _create_wall(rng, rng.uniform(6, 9), 16), create_rotation(yaw - np.sign(yaw) * np.pi / 2)
    )
    return [create_ground(rng, eye, floor), *walls]


def create_tissue(rng: Generator, eye: np.ndarray) -> Mesh:
    """Return glossy tissue folds, as in endoscopy."""
    mesh = []
    x, y = np.meshgrid(*[np.sinh(np.linspace(-2.5, 2.5, 56)) * 3] * 2)
    for base in (FLESH, sample_choice(rng, (FLESH, (0.8, 0.62, 0.3), (0.4, 0.15, 0.15))), (0.8, 0.55, 0.52)):
        waves = rng.normal(0, rng.uniform(0.3, 1), (6, 3))
        z = sum(np.abs(np.sin(a * x + b * y + 9 * c)) for a, b, c in waves) * 0.45 - 2.4
        surface_material = sample_material(
            rng, ("veins", "veins", "cloud", "grain"), jitter_color(rng, base, 0.2), 0.2, 0.9, 0
        )
        mesh.append(create_surface(np.stack([x, y, z], -1), x, y, surface_material))
    return mesh
