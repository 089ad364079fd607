"""`python -m tools.scenes.demo` renders the demo clip and its ground-truth masks."""

from pathlib import Path

import click
import numpy as np

from tools.scenes.backgrounds import create_ground
from tools.scenes.manufactured import MESH_DIRECTORY, create_car
from tools.scenes.materials import sample_material, sample_paint
from tools.scenes.mesh import create_ellipsoid, create_rotation, load_obj, transform_mesh
from tools.scenes.motion import FRAME_RATE, MovingObject, follow_waypoints
from tools.scenes.props import center_mesh
from tools.scenes.scene import Scene, create_daylight
from vslot.video.writer import VideoWriter

WIDTH, HEIGHT, DURATION_SECONDS = 640, 360, 3


def create_demo_scene() -> Scene:
    """Return a scene with a car, a duck, a teddy bear, a mug and a bouncing ball on a light floor."""
    rng, frames = np.random.default_rng(3), DURATION_SECONDS * FRAME_RATE
    upright = create_rotation(roll=np.pi / 2)
    duck = transform_mesh(
        [load_obj(MESH_DIRECTORY / "duck.obj", sample_paint(rng, (0.98, 0.8, 0.1)))], upright
    )
    fur = sample_material(rng, ("plain",), (0.5, 0.28, 0.13), gloss=0, contrast=0)
    teddy = transform_mesh([load_obj(MESH_DIRECTORY / "teddy2_VHACD_CHs.obj", fur)], upright)
    mug = [load_obj(MESH_DIRECTORY / "objects/mug.obj", sample_paint(rng, (0.15, 0.6, 0.35)))]
    objects = [
        follow_waypoints(center_mesh(mesh, size), [start, end], frames, yaw, spin)
        for mesh, size, start, end, yaw, spin in (
            (
                create_car(np.random.default_rng(116)),
                1.9,
                (0, -1.5, -1.5),
                (DURATION_SECONDS, 1.3, -1.7),
                -0.06,
                0,
            ),
            (duck, 1.4, (0, 2.8, 0.5), (DURATION_SECONDS, 0.4, 0.3), 3.5, -0.1),
            (teddy, 1.55, (0, -0.4, 2.2), (DURATION_SECONDS, -2.2, 2), 0, 0.1),
            (mug, 1.2, (0, 1.8, 2.6), (DURATION_SECONDS, 3, 1.8), -1, -0.3),
        )
    ]
    t = np.arange(frames) / frames
    ball_positions = np.stack([-3.2 + 0.8 * t, 1.4 - 2.9 * t, 0.48 + 0.7 * np.abs(np.sin(3 * np.pi * t))], 1)
    ball_mesh = [create_ellipsoid((0, 0, 0), 0.48, sample_paint(rng, (0.15, 0.35, 0.9)))]
    objects.append(
        MovingObject(
            ball_mesh, ball_positions, np.array([create_rotation(roll=2 * fraction) for fraction in t])
        )
    )
    floor = sample_material(rng, ("plain",), (0.66, 0.63, 0.58), 0.12, contrast=0)
    return Scene([create_ground(rng, np.zeros(3), floor)], objects, create_daylight(-2.2, 1), pitch=0.55)


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path), default="assets")
def main(directory: Path) -> None:
    """Write demo.mp4 and demo-masks.npz to DIRECTORY."""
    masks = []
    with VideoWriter(directory / "demo.mp4", WIDTH, HEIGHT, FRAME_RATE) as writer:
        for index, (rgb, ids) in enumerate(create_demo_scene().render_frames(WIDTH, HEIGHT)):
            writer.write(rgb, index / FRAME_RATE)
            masks.append(ids)
    np.savez_compressed(directory / "demo-masks.npz", masks=np.stack(masks))


if __name__ == "__main__":
    main()
