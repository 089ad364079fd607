"""Photorealistic training stills with background clutter, and one id per object."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from tools.scenes import backgrounds, clutter
from tools.scenes.animals import create_bird, create_fish, create_insect, create_quadruped
from tools.scenes.camera_effects import SUPERSAMPLING_FACTOR, apply_camera_effects, resize_with_ids
from tools.scenes.crowds import create_crowd
from tools.scenes.manufactured import (
    create_bike,
    create_boat,
    create_car,
    create_compound,
    create_container,
    create_instrument,
    create_toy,
)
from tools.scenes.materials import WATER, Material, jitter_color, sample_choice, sample_log_uniform
from tools.scenes.mesh import Mesh, compute_bounds, create_rotation, normalize_mesh, transform_mesh
from tools.scenes.people import create_person
from tools.scenes.render import Camera, Light, compute_view_axes, render

MeshFactory = Callable[[Generator], Mesh]
MESH_FACTORIES: tuple[MeshFactory, ...] = (
    *[create_person] * 6, *[create_quadruped] * 4,
    *[create_car, create_bike, create_container, create_compound, create_bird, create_fish] * 2,
    create_insect, create_boat, create_toy,
)  # fmt: skip
RIDER_PROBABILITIES: dict[MeshFactory, float] = {create_bike: 0.75, create_quadruped: 0.2}
CLUTTER: dict[str, list[tuple[float, MeshFactory]]] = {
    "outdoors": [(0.25, clutter.create_rocks), (0.25, clutter.create_posts)],
    "room": [(0.6, clutter.create_furniture), (0.15, clutter.create_posts)],
    "tissue": [(0.95, clutter.create_organs)],
    "underwater": [(0.5, clutter.create_rocks)],
}
VIEW_HEIGHT = 4.0  # at the origin, in world units


def sample_camera(rng: Generator, pitch: float, width: int, height: int) -> Camera:
    distance = rng.uniform(6, 12)
    forward = np.array([0, np.cos(pitch), -np.sin(pitch)])
    eye = np.array([0, 0, rng.uniform(1.0, 1.9) * np.cos(pitch)]) - distance * forward
    return Camera(
        eye,
        create_rotation(rng.normal(0, 0.04)) @ compute_view_axes(forward),
        height * distance / VIEW_HEIGHT,
        width,
        height,
    )


def sample_light(rng: Generator, underwater: bool) -> Light:
    sun = create_rotation(rng.normal(-np.pi / 2, 1.2), -rng.uniform(0.5, 1.4))[:, 0]
    sky = np.array([jitter_color(rng, (0.8, 0.84, 0.88), 0.1), jitter_color(rng, (0.42, 0.58, 0.85), 0.15)])
    haze, clouds = sample_log_uniform(rng, 0.001, 0.015), rng.uniform(0, 1.1)
    if underwater:
        sky, haze, clouds = jitter_color(rng, WATER) * np.array([[1], [1.4]]), rng.uniform(0.015, 0.06), 0
    return Light(sun, rng.uniform(0.15, 0.7), sample_log_uniform(rng, 0.7, 4), sky, haze, clouds)


def create_background(rng: Generator, environment: str, camera: Camera) -> Mesh:
    build = {"room": backgrounds.create_room, "tissue": backgrounds.create_tissue}.get(
        environment, backgrounds.create_outdoors
    )
    background = build(rng, camera.eye)
    if environment == "outdoors" and rng.random() < 0.08:
        background += backgrounds.create_fence(rng, -2.2)
    for probability, create_clutter in CLUTTER[environment]:
        if rng.random() < probability:
            background += create_clutter(rng)
    return background


def _apply_camouflage(rng: Generator, mesh: Mesh, surface: Material) -> Mesh:
    colors = jitter_color(rng, surface.colors, 0.15)
    return [
        replace(p, material=replace(p.material, colors=0.8 * colors + 0.2 * p.material.colors)) for p in mesh
    ]


def smooth_textures(rng: Generator, mesh: Mesh) -> Mesh:
    """Reduce the texture frequency, to imitate paint, plastic and plaster."""
    scale = sample_choice(rng, (0.03, 0.15, 1))
    return [replace(p, material=replace(p.material, repeat=p.material.repeat * scale)) for p in mesh]


def _create_rider(rng: Generator, mount: Mesh, size: float) -> Mesh:
    points = np.concatenate([part.points for part in mount])
    seat = points[np.abs(points[:, 0] + 0.13 * size).argsort()[:60], 2].max()
    return transform_mesh(
        create_person(rng, seated=True), np.eye(3) * size * 0.52, (-0.13 * size, 0, seat + 0.04 * size)
    )


def create_objects(
    rng: Generator, camera: Camera, surface: Material, factories: tuple[MeshFactory, ...]
) -> list[Mesh]:
    """Return one or two large objects, or many smaller ones. Neighbors often touch."""
    is_large = rng.random() < 0.38
    count = int(sample_choice(rng, (1, 1, 2, 2, 3)) if is_large else sample_log_uniform(rng, 2, 14))
    mean_size = sample_log_uniform(rng, 2, 7) if is_large else sample_log_uniform(rng, 1, 5) / count**0.2
    count += int(rng.integers(1, 5)) * (is_large and rng.random() < 0.25)
    repeat_probability, overhead = sample_choice(rng, (0, 0.5, 0.9, 1)), -camera.axes[2, 2]
    half_width = VIEW_HEIGHT / 2 * camera.width / camera.height
    meshes: list[Mesh] = []
    positions = [np.full(3, 99.0)]
    factory, yaw = sample_choice(rng, factories), rng.uniform(0, 2 * np.pi)
    shape = factory(rng)
    for n in range(count):
        if rng.random() >= repeat_probability:
            factory, yaw = sample_choice(rng, factories), sample_choice(rng, (0, np.pi)) + rng.normal(0, 0.8)
            shape = factory(rng)
        elif rng.random() < 0.55:
            shape = factory(rng)
        size = max(mean_size * sample_log_uniform(rng, 0.8, 1.2) * (0.35 if is_large and n > 1 else 1), 0.25)
        mesh = normalize_mesh(_apply_camouflage(rng, shape, surface) if rng.random() < 0.1 else shape, size)
        footprint_size = np.sqrt(np.prod(2 * compute_bounds(mesh)[1][:2]))
        for _ in range(8):  # rejection sampling: objects may touch, but not intersect
            y = rng.uniform(-1.5, 3.5 - 1.8 * overhead) * (0.5 if is_large else 1)
            position = np.array(
                [rng.uniform(-half_width, half_width) * (0.6 if is_large else 1 + y / 12), y, 0]
            )
            if n and rng.random() < 0.4:
                position = positions[-1] + create_rotation(rng.uniform(0, 7))[
                    :, 0
                ] * footprint_size * rng.uniform(0.75, 1.4)
            if np.linalg.norm(np.array(positions) - position, axis=1).min() > 0.7 * footprint_size:
                break
        positions.append(position)
        is_airborne = rng.random() < (
            0.9 if factory is create_fish else 0.3 if factory in (create_bird, create_boat) else 0.06
        )
        pose = create_rotation(yaw + rng.normal(0, 0.4), *rng.normal(0, 0.35 if is_airborne else 0.02, 2))
        group = [mesh]
        if rng.random() < RIDER_PROBABILITIES.get(factory, 0):
            group = [
                transform_mesh(member, np.eye(3) * 0.8) for member in (mesh, _create_rider(rng, mesh, size))
            ]
        lift = np.array([0, 0, is_airborne * rng.uniform(0.1, max(2.6 - size / 2, 0.2))])
        meshes += [transform_mesh(member, pose, position + lift) for member in group]
    return meshes[:15]


def create_instruments(rng: Generator, count: int) -> list[Mesh]:
    tips = rng.uniform((-2, -1, 0.5), (2, 1.2, 1.3), (count, 3))
    return [
        transform_mesh(
            create_instrument(rng), create_rotation(rng.normal(np.pi / 2, 1.5), rng.uniform(0.05, 0.5)), tip
        )
        for tip in tips
    ]


def render_still(
    seed: int, width: int, height: int, is_crowded: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return RGB uint8 [H, W, 3] and ids uint8 [H, W]: 0 is background, and visible objects start at 1."""
    rng = np.random.default_rng([seed, 1] if is_crowded else seed)
    environment = str(rng.choice(["outdoors", "room", "tissue", "underwater"], p=[0.53, 0.28, 0.13, 0.06]))
    if is_crowded and environment != "room":
        environment = "outdoors"
    is_steep = environment == "tissue" or rng.random() < 0.22
    pitch = rng.uniform(0.7, 1.55) if is_steep else 0.55 * rng.random() ** 1.7
    pitch *= 0.5 if is_crowded and not is_steep else 1  # crowds are mostly filmed at eye level
    camera = sample_camera(
        rng, pitch, round(width * SUPERSAMPLING_FACTOR), round(height * SUPERSAMPLING_FACTOR)
    )
    background = create_background(rng, environment, camera)

    if is_crowded:
        meshes = create_crowd(rng, camera, 4 if environment == "room" else 14)
    elif rng.random() < 0.09:
        meshes = []
    elif environment == "tissue" and rng.random() < 0.9:
        meshes = create_instruments(rng, sample_choice(rng, (1, 1, 2, 2, 3)))
    else:
        factories = {
            "underwater": (create_fish, create_fish, create_fish, create_person),
            "room": (*MESH_FACTORIES, *[create_container, create_person, create_compound] * 3),
        }
        meshes = create_objects(
            rng, camera, background[0].material, factories.get(environment, MESH_FACTORIES)
        )
        meshes = meshes[:14] + create_instruments(rng, 1) if rng.random() < 0.04 else meshes

    if rng.random() < 0.3:
        background, *meshes = (smooth_textures(rng, mesh) for mesh in (background, *meshes))
    image = render(
        list(enumerate([background, *meshes])), camera, sample_light(rng, environment == "underwater")
    )
    is_endoscope = rng.random() < (0.6 if environment == "tissue" else 0.04)
    rgb, ids = apply_camera_effects(rng, image, camera.focal * VIEW_HEIGHT / camera.height, is_endoscope)
    rgb, ids = resize_with_ids(rgb, ids, width, height)
    present = np.bincount(ids.ravel()) > 0
    present[0] = False
    return rgb, present.cumsum().astype(np.uint8)[ids]
