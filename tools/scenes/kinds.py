"""The evaluation videos: one kind of clip for each tracking challenge."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from tools.scenes.backgrounds import create_ground
from tools.scenes.materials import Material, sample_choice, sample_earth_color, sample_material
from tools.scenes.mesh import Mesh, create_panel
from tools.scenes.motion import FRAME_RATE, MovingObject, follow_waypoints, simulate_rigid_bodies
from tools.scenes.props import create_prop
from tools.scenes.scene import CAMERA_DISTANCE, VIEW_HALF_WIDTH, Scene, create_daylight
from tools.scenes.textures import HELD_OUT_FAMILIES

SIMULATION_FRAME_COUNT = 2 * FRAME_RATE
LOW_PITCH, HIGH_PITCH = 0.5, 0.7  # camera pitches: for occlusion by the wall, and for separate lanes
LANES = (-1.6, -0.3, 1.0, 2.3)  # spaced so that objects of size 1.1 do not collide


def _sample_surface_material(rng: Generator) -> Material:
    surface = sample_material(rng, HELD_OUT_FAMILIES, 0.2 + 0.6 * sample_earth_color(rng), 0.25, contrast=0)
    return replace(surface, colors=0.6 * surface.colors + 0.4 * surface.colors[0])


def _create_scene(rng: Generator, objects: list[MovingObject], pitch: float) -> Scene:
    floor = create_ground(rng, np.zeros(3), _sample_surface_material(rng))
    return Scene([floor], objects, create_daylight(*rng.uniform((-2.8, 0.8), (-0.3, 1.2))), pitch)


def _create_props(rng: Generator, count: int, size: float) -> list[Mesh]:
    return [create_prop(rng, size * rng.uniform(0.75, 1.1)) for _ in range(count)]


def _create_simulated_scene(rng: Generator, meshes: list[Mesh]) -> Scene:
    """Simulate `meshes`, each starting in a separate grid cell."""
    columns, rows = (3, 2) if len(meshes) <= 6 else (5, 4)
    cells = np.stack(np.meshgrid(np.linspace(-2.7, 2.7, columns), np.linspace(-1.6, 2, rows)), -1)
    positions = rng.permutation(cells.reshape(-1, 2))[: len(meshes)] + rng.normal(
        0, 0.6 / rows**2, (len(meshes), 2)
    )
    return _create_scene(
        rng, simulate_rigid_bodies(rng, meshes, positions, SIMULATION_FRAME_COUNT), rng.uniform(0.6, 0.9)
    )


def _create_scripted_scene(
    rng: Generator, waypoint_lists: list[list[tuple[float, float, float]]], pitch: float
) -> Scene:
    frames = int(max(waypoints[-1][0] for waypoints in waypoint_lists) * FRAME_RATE) + FRAME_RATE // 4
    objects = [
        follow_waypoints(mesh, waypoints, frames, rng.uniform(0, 2 * np.pi), rng.normal(0, 0.4))
        for mesh, waypoints in zip(_create_props(rng, len(waypoint_lists), 1), waypoint_lists, strict=True)
    ]
    return _create_scene(rng, objects, pitch)


def _get_offscreen_x(lane: float) -> float:
    """Return an x coordinate just outside the frame."""
    return VIEW_HALF_WIDTH * (1 + lane * np.cos(HIGH_PITCH) / CAMERA_DISTANCE) + 0.95


def create_few_scene(rng: Generator) -> Scene:
    return _create_simulated_scene(rng, _create_props(rng, int(rng.integers(3, 6)), 1.5))


def create_many_scene(rng: Generator) -> Scene:
    return _create_simulated_scene(rng, _create_props(rng, int(rng.integers(14, 21)), 0.9))


def create_camera_scene(rng: Generator) -> Scene:
    scene = _create_simulated_scene(rng, _create_props(rng, int(rng.integers(7, 11)), 1.05))
    return replace(scene, orbit=sample_choice(rng, (-1, 1)) * rng.uniform(0.5, 0.9))


def create_twins_scene(rng: Generator) -> Scene:
    first, second = _create_props(rng, 2, 1.3)
    return _create_simulated_scene(rng, [first] * 3 + [second] * 2)


def create_small_scene(rng: Generator) -> Scene:
    return _create_simulated_scene(rng, _create_props(rng, int(rng.integers(5, 9)), 0.33))


def create_exposure_scene(rng: Generator) -> Scene:
    return replace(create_few_scene(rng), exposure=sample_choice(rng, (0.45, 1.8)))


def create_crossing_scene(rng: Generator) -> Scene:
    """Six objects cross and occlude each other. Objects 1 to 3 are identical, and so are 4 and 5."""
    first, second, third = _create_props(rng, 3, 1.5)
    lanes, objects = rng.permutation(6) * 1.4 - 2.5, []
    for mesh, lane, side in zip([first] * 3 + [second] * 2 + [third], lanes, [-1, 1] * 3, strict=True):
        start, middle, end = side * rng.uniform((1, -2, -5.5), (5.5, 2, -1))
        waypoints = [(0, start, lane), (rng.uniform(1.2, 1.8), middle, lane), (3, end, lane)]
        objects.append(
            follow_waypoints(mesh, waypoints, 3 * FRAME_RATE, rng.uniform(0, 2 * np.pi), rng.normal(0, 0.4))
        )
    return _create_scene(rng, objects, rng.uniform(0.1, 0.25))


def create_occlusion_scene(rng: Generator) -> Scene:
    """Objects 1 and 2 stop behind a wall and reappear on a random side. Object 3 stays visible."""
    waypoint_lists = []
    for lane, entry_x, exit_x in zip(
        (-0.5, 0.9), rng.permutation([-3, 3]), rng.permutation([-3, 3]), strict=True
    ):
        arrival_time, hidden_seconds = rng.uniform((1.1, 2), (1.5, 4))
        waypoint_lists.append(
            [
                (0, entry_x, lane),
                (arrival_time, 0, lane),
                (arrival_time + hidden_seconds, 0, lane),
                (arrival_time + hidden_seconds + 1.1, exit_x, lane),
            ]
        )
    side = sample_choice(rng, (-1, 1))
    scene = _create_scripted_scene(
        rng, [*waypoint_lists, [(0, side * 2.9, -2.2), (4, side * 2, -2.2)]], LOW_PITCH
    )
    # The wall is taller than the frame, so that it is classified as background.
    wall = create_panel((-1.2, -1.4, 0), (2.4, 0, 0), (0, 0, 5), _sample_surface_material(rng), 4)
    return replace(scene, background=[*scene.background, wall])


def create_returning_scene(rng: Generator) -> Scene:
    """Objects 1 to 3 exit and re-enter in shuffled lanes. Object 4 first enters during their absence."""
    *lanes, free_lane = rng.permutation(LANES)
    waypoint_lists = []
    for lane, return_lane in zip(lanes, rng.permutation(lanes), strict=True):
        side = sample_choice(rng, (-1, 1))
        exit_time, hidden_seconds, start, end = rng.uniform((1.2, 2, 0.5, 0.5), (1.6, 4, 2.5, 2.5))
        waypoint_lists.append([
            (0, side * start, lane), (exit_time, side * _get_offscreen_x(lane), lane),
            (exit_time + hidden_seconds, side * _get_offscreen_x(return_lane), return_lane),
            (exit_time + hidden_seconds + 1.2, side * end, return_lane),
        ])  # fmt: skip
    late_waypoints = [
        (1.8, side * _get_offscreen_x(free_lane), free_lane),
        (3.5, -side * rng.uniform(0, 2), free_lane),
    ]
    return _create_scripted_scene(rng, [*waypoint_lists, late_waypoints], HIGH_PITCH)


def create_empty_scene(rng: Generator) -> Scene:
    """The scene is empty for four seconds; then three objects enter."""
    waypoint_lists = []
    for lane in rng.permutation(LANES)[:3]:
        side, start = sample_choice(rng, (-1, 1)), rng.uniform(4, 4.4)
        waypoint_lists.append(
            [(start, side * _get_offscreen_x(lane), lane), (start + 1.6, side * rng.uniform(-1, 2.5), lane)]
        )
    return _create_scripted_scene(rng, waypoint_lists, HIGH_PITCH)


KINDS: dict[str, Callable[[Generator], Scene]] = {
    "few": create_few_scene,
    "many": create_many_scene,
    "camera": create_camera_scene,
    "twins": create_twins_scene,
    "crossing": create_crossing_scene,
    "occlusion": create_occlusion_scene,
    "returning": create_returning_scene,
    "small": create_small_scene,
    "empty": create_empty_scene,
    "exposure": create_exposure_scene,
}


def create_evaluation_scene(kind: str, seed: int) -> Scene:
    return KINDS[kind](np.random.default_rng([seed, *kind.encode()]))
