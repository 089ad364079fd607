"""`python -m tools.scenes.clips OUT` renders short clips of the stills' scenes, without physics."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from numpy.random import Generator

from tools.scenes import stills
from tools.scenes.camera_effects import SUPERSAMPLING_FACTOR, apply_camera_effects, resize_with_ids
from tools.scenes.davis import write_clips
from tools.scenes.mesh import Mesh, compute_bounds, create_rotation, transform_mesh
from tools.scenes.render import Camera, render
from vslot.errors import VslotError

WIDTH, HEIGHT = 448, 196
ENVIRONMENT_PROBABILITIES = {"outdoors": 0.64, "room": 0.2, "tissue": 0.1, "underwater": 0.06}
RETRACTION_LENGTH = 8.0  # in world units; an instrument that is retracted this far is out of view

type Animation = Callable[[int], Mesh]  # from a frame index


def _animate_objects(rng: Generator, meshes: list[Mesh]) -> list[Animation]:
    """Velocity and spin vary smoothly with position, so that a rider stays on its mount."""
    frequencies, phases = rng.normal(0, 0.6, (3, 2)), rng.uniform(0, 2 * np.pi, 3)

    def animate_object(mesh: Mesh) -> Animation:
        center = np.mean(compute_bounds(mesh), axis=0) * (1, 1, 0)
        x, y, spin = 0.3 * np.sin(frequencies @ center[:2] + phases)
        centered = transform_mesh(mesh, np.eye(3), -center)
        return lambda t: transform_mesh(centered, create_rotation(spin * t), center + t * np.array([x, y, 0]))

    return [animate_object(mesh) for mesh in meshes]


def _animate_instrument(rng: Generator, mesh: Mesh) -> Animation:
    """The instrument sways, and enters and leaves along its shaft about every 12 frames."""
    outward = mesh[0].points.mean(0) - mesh[-1].points.mean(0)
    outward *= RETRACTION_LENGTH / np.linalg.norm(outward)
    frequencies, phases = rng.uniform(0.35, 0.7, 3), rng.uniform(0, 2 * np.pi, 3)

    def get_posed_mesh(t: int) -> Mesh:
        depth, yaw, sway = np.sin(frequencies * t + phases)
        shift = outward * np.clip(1.5 * depth - 0.3, 0, 1) + (0.6 * sway, 0, 0)
        return transform_mesh(mesh, create_rotation(0.3 * yaw), shift)

    return get_posed_mesh


def _create_animations(rng: Generator, environment: str, camera: Camera, background: Mesh) -> list[Animation]:
    if environment == "tissue":
        instruments = stills.create_instruments(rng, int(rng.integers(2, 4)))
        return [_animate_instrument(rng, mesh) for mesh in instruments]
    meshes = stills.create_objects(rng, camera, background[0].material, stills.MESH_FACTORIES)
    return _animate_objects(rng, meshes)


def render_clip(
    seed: int, frame_count: int, environment: str | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield RGB uint8 [H, W, 3] and ids uint8 [H, W]. The camera orbits, and the objects move and turn."""
    rng = np.random.default_rng([seed, *b"clip"])
    environment = environment or str(
        rng.choice(list(ENVIRONMENT_PROBABILITIES), p=list(ENVIRONMENT_PROBABILITIES.values()))
    )
    is_tissue = environment == "tissue"
    pitch = rng.uniform(0.7, 1.55) if is_tissue or rng.random() < 0.22 else 0.55 * rng.random() ** 1.7
    camera = stills.sample_camera(
        rng, pitch, round(WIDTH * SUPERSAMPLING_FACTOR), round(HEIGHT * SUPERSAMPLING_FACTOR)
    )
    background = stills.create_background(rng, environment, camera)
    if rng.random() < 0.3:
        background = stills.smooth_textures(rng, background)
    animations = _create_animations(rng, environment, camera, background)
    light, orbit = stills.sample_light(rng, environment == "underwater"), rng.normal(0, 0.06)
    focus, is_endoscope = float(np.linalg.norm(camera.eye)), is_tissue and rng.random() < 0.6
    for t in range(frame_count):
        rotation = create_rotation(orbit * t)
        view = replace(camera, eye=rotation @ camera.eye, axes=camera.axes @ rotation.T)
        image = render(list(enumerate([background, *(animate(t) for animate in animations)])), view, light)
        # The same seed gives every frame the same lens and sensor.
        rgb, ids = apply_camera_effects(np.random.default_rng(seed), image, focus, is_endoscope)
        yield resize_with_ids(rgb, ids, WIDTH, HEIGHT)


@click.command()
@click.argument("output_directory", metavar="OUT", type=click.Path(file_okay=False, path_type=Path))
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Seed of the first clip.")
@click.option("--count", type=click.IntRange(1), default=1, show_default=True, help="Number of clips.")
@click.option("--frames", type=click.IntRange(2), default=4, show_default=True, help="Frames per clip.")
@click.option(
    "--environment", type=click.Choice(list(ENVIRONMENT_PROBABILITIES)), help="Default: random per clip."
)
def main(output_directory: Path, seed: int, count: int, frames: int, environment: str | None) -> None:
    """Render clips with exact masks to OUT, in DAVIS layout."""
    clips = {f"clip-{n}": render_clip(n, frames, environment) for n in range(seed, seed + count)}
    try:
        write_clips(output_directory, clips)
    except VslotError as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"Wrote {count} clips to {output_directory}")


if __name__ == "__main__":
    main()
