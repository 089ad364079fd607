"""Crowds, herds and traffic that extend from the camera into the distance."""

import numpy as np
from numpy.random import Generator

from tools.scenes.animals import create_bird, create_quadruped
from tools.scenes.manufactured import create_bike, create_car, create_compound, create_container
from tools.scenes.materials import sample_choice, sample_log_uniform
from tools.scenes.mesh import Mesh, create_rotation, normalize_mesh, transform_mesh
from tools.scenes.people import create_person
from tools.scenes.render import Camera

CANDIDATE_COUNT = 32
# The factories of each kind of crowd, with their sizes relative to a person.
STREET = (*[(create_person, 1.0)] * 12, (create_car, 2.3), (create_bike, 1.0), (create_quadruped, 0.55))
TRAFFIC = (*[(create_car, 1.6)] * 3, (create_person, 0.7))
SCATTERED = ((create_compound, 0.45), (create_container, 0.45))
POPULATIONS = (
    *[STREET] * 6,
    TRAFFIC,
    SCATTERED,
    SCATTERED,
    ((create_quadruped, 1.0),),
    ((create_bird, 0.6),),
)


def _sample_visible_position(rng: Generator, camera: Camera, size: float, max_y: float) -> np.ndarray:
    """Return a point on the ground at which an object of `size` is in view. Near points are favored."""
    depths = np.linalg.norm(camera.eye) * np.exp(rng.uniform(np.log(0.55), np.log(3), CANDIDATE_COUNT))
    x, y = (
        rng.uniform(-1, 1, CANDIDATE_COUNT) * depths * camera.width / 2 / camera.focal,
        depths - depths.min(),
    )
    points = np.column_stack([x, y + camera.eye[1] / 2, np.zeros(CANDIDATE_COUNT)])
    rows = camera.project(points + np.array([0, 0, 0.6 * size]))[:, 1]
    return points[np.argmax((rows > 0) & (rows < 0.9 * camera.height) & (points[:, 1] < max_y))]


def create_crowd(rng: Generator, camera: Camera, max_y: float) -> list[Mesh]:
    """`max_y` is the distance of the backdrop from the origin."""
    population, is_overhead = sample_choice(rng, POPULATIONS), camera.axes[2, 2] < -0.6
    scale = sample_log_uniform(rng, *((0.9, 2) if is_overhead else (1.3, 3.2)))
    positions, meshes, yaw = [np.full(3, 99.0)], [], 0.0
    for index in range(int(sample_log_uniform(rng, 6, 30))):
        create_mesh, relative_size = sample_choice(rng, population)
        size = scale * relative_size * rng.uniform(0.85, 1.1)
        if index and rng.random() < 0.3:  # a companion of the previous one
            position = positions[-1] + create_rotation(rng.normal(0, 0.6))[:, 0] * size * rng.uniform(
                0.3, 0.6
            )
        else:
            position, yaw = _sample_visible_position(rng, camera, size, max_y), rng.uniform(0, 2 * np.pi)
        min_distance = size * (0.28 if create_mesh is create_person else 0.6)
        if np.linalg.norm(np.array(positions) - position, axis=1).min() > min_distance:
            positions.append(position)
            pose = create_rotation(yaw + rng.normal(0, 0.3))
            meshes.append(transform_mesh(normalize_mesh(create_mesh(rng), size), pose, position))
    return meshes
