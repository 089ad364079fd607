"""Object trajectories: from a physics simulation, or from waypoints where the timing must be exact."""

from dataclasses import dataclass

import numpy as np
import pybullet
from numpy.random import Generator
from scipy.spatial import ConvexHull

from tools.scenes.mesh import Mesh, compute_bounds, create_rotation, transform_mesh

FRAME_RATE = 24
SIMULATION_STEPS_PER_FRAME = 10  # at pybullet's 240 steps per second


@dataclass(frozen=True)
class MovingObject:
    mesh: Mesh
    positions: np.ndarray  # [T, 3]
    rotations: np.ndarray  # [T, 3, 3]

    def get_posed_mesh(self, frame: int) -> Mesh:
        return transform_mesh(self.mesh, self.rotations[frame], self.positions[frame])


def follow_waypoints(
    mesh: Mesh, waypoints: list[tuple[float, float, float]], frame_count: int, yaw: float, spin: float
) -> MovingObject:
    """Interpolate the (second, x, y) `waypoints`, and rotate by `spin` radians per unit of distance."""
    seconds, *axes = np.array(waypoints).T
    x, y = (np.interp(np.arange(frame_count) / FRAME_RATE, seconds, axis) for axis in axes)
    distances = np.hypot(np.diff(x, prepend=x[0]), np.diff(y, prepend=y[0])).cumsum()
    positions = np.stack([x, y, np.full(frame_count, -compute_bounds(mesh)[0][2])], 1)
    return MovingObject(
        mesh, positions, np.array([create_rotation(yaw + spin * length) for length in distances])
    )


def _add_rigid_body(rng: Generator, mesh: Mesh, floor_position: np.ndarray, client: int) -> int:
    points = np.concatenate([part.points for part in mesh])
    hull = points[ConvexHull(points).vertices].tolist()
    shape = pybullet.createCollisionShape(pybullet.GEOM_MESH, vertices=hull, physicsClientId=client)
    orientation = pybullet.getQuaternionFromEuler((0, 0, rng.uniform(0, 2 * np.pi)))
    position = (*floor_position, -points[:, 2].min())
    body_id = pybullet.createMultiBody(1, shape, -1, position, orientation, physicsClientId=client)
    pybullet.changeDynamics(body_id, -1, lateralFriction=0.25, restitution=0.5, physicsClientId=client)
    return body_id


def _launch_rigid_body(rng: Generator, body_id: int, is_tossed: bool, client: int) -> None:
    """Set a velocity roughly toward the origin, so that the bodies collide and stay in view."""
    position, _ = pybullet.getBasePositionAndOrientation(body_id, client)
    velocity = rng.normal(0, 0.8, 2) - np.array(position[:2]) * rng.uniform(0.4, 1)
    spin = rng.normal(0, 3, 3) * (is_tossed, is_tossed, 1)
    pybullet.resetBaseVelocity(body_id, (*velocity, is_tossed * rng.uniform(3, 5)), spin, client)


def simulate_rigid_bodies(
    rng: Generator, meshes: list[Mesh], positions: np.ndarray, frame_count: int
) -> list[MovingObject]:
    """Simulate rigid bodies that first settle. Of every three, one is tossed, one pushed and one static."""
    client = pybullet.connect(pybullet.DIRECT)
    try:
        pybullet.setGravity(0, 0, -10, client)
        plane = pybullet.createCollisionShape(pybullet.GEOM_PLANE, physicsClientId=client)
        floor = pybullet.createMultiBody(0, plane, physicsClientId=client)
        pybullet.changeDynamics(floor, -1, restitution=0.7, physicsClientId=client)
        body_ids = [
            _add_rigid_body(rng, mesh, position, client)
            for mesh, position in zip(meshes, positions, strict=True)
        ]
        poses, starts = [], np.append(0, rng.integers(frame_count // 2, size=len(meshes) - 1))
        for frame in range(-FRAME_RATE, frame_count):
            for n in np.flatnonzero(starts == frame):
                if n % 3 < 2:
                    _launch_rigid_body(rng, body_ids[n], bool(n % 3 == 0), client)
            for _ in range(SIMULATION_STEPS_PER_FRAME):
                pybullet.stepSimulation(client)
            states = [pybullet.getBasePositionAndOrientation(body_id, client) for body_id in body_ids]
            poses.append(
                [
                    (*position, *pybullet.getMatrixFromQuaternion(orientation))
                    for position, orientation in states
                ]
            )
    finally:
        pybullet.disconnect(client)
    tracks = np.array(poses[FRAME_RATE:]).swapaxes(0, 1)
    return [
        MovingObject(b, t[:, :3], t[:, 3:].reshape(-1, 3, 3)) for b, t in zip(meshes, tracks, strict=True)
    ]
