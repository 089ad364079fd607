"""The objects of the evaluation videos. The training stills use none of these shapes or patterns."""

import colorsys
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from tools.scenes.manufactured import MESH_DIRECTORY
from tools.scenes.materials import Material, sample_choice, sample_material
from tools.scenes.mesh import (
    Mesh,
    Part,
    compute_bounds,
    create_surface,
    load_obj,
    normalize_mesh,
    transform_mesh,
)
from tools.scenes.textures import HELD_OUT_FAMILIES


def _apply_flat_shading(part: Part) -> Part:
    """Duplicate the shared vertices, so that each face has its own normal."""
    corners = part.faces.ravel()
    return Part(part.points[corners], np.arange(len(corners)).reshape(-1, 3), part.uv[corners], part.material)


def _revolve_profile(
    radius: np.ndarray, z: np.ndarray, outline: np.ndarray, surface_material: Material
) -> Part:
    """Return a surface of revolution around z. `outline` scales its radius at evenly spaced angles."""
    angle = np.linspace(0, 2 * np.pi, len(outline) + 1)
    radii = radius[:, None] * np.append(outline, outline[0])
    points = np.stack([radii * np.cos(angle), radii * np.sin(angle), z[:, None] + 0 * angle], -1)
    arc_length = np.hypot(np.diff(radius, prepend=0), np.diff(z, prepend=z[0])).cumsum()
    return create_surface(points, angle * radius.max(), arc_length[:, None], surface_material)


def _sample_shape(rng: Generator, surface_material: Material) -> Part:
    t, circle = np.linspace(0, np.pi, 15), np.ones(24)
    match sample_choice(rng, ("rock", "rock", "ring", "cone", "gem", "gear", "gourd")):
        case "rock":
            name = f"{rng.integers(1000):03}"
            rock = load_obj(MESH_DIRECTORY / "random_urdfs" / name / f"{name}.obj", surface_material)
            return replace(rock, points=rock.points / np.ptp(rock.points, axis=0) ** 0.7)  # many are slivers
        case "ring":
            thickness = rng.uniform(0.14, 0.2)
            return _revolve_profile(
                0.35 + thickness * np.cos(2 * t), thickness * np.sin(2 * t), circle, surface_material
            )
        case "cone":
            return _revolve_profile(
                np.array([0, 0.43, 0.44, 0.43, 0]), np.array([0, 0, 0.02, 0.04, 1]), circle, surface_material
            )
        case "gem":
            radius, z = np.array([0, 0.5, rng.uniform(0.2, 0.5), 0]), np.array([0, 0.45, 0.8, 0.9])
            return _apply_flat_shading(
                _revolve_profile(radius, z, np.ones(rng.integers(4, 8)), surface_material)
            )
        case "gear":
            teeth = np.tile([1, 1, 0.72, 0.72], rng.integers(5, 9))
            return _apply_flat_shading(
                _revolve_profile(
                    np.array([0, 0.5, 0.5, 0]), np.array([0, 0, 0.4, 0.4]), teeth, surface_material
                )
            )
        case _:
            return _revolve_profile(
                np.sin(t) * (0.3 + 0.16 * np.cos(2 * t) ** 2), 0.5 * np.cos(t), circle, surface_material
            )


def center_mesh(mesh: Mesh, size: float) -> Mesh:
    """Return `mesh` scaled to `size`, with its bounding box centered on the origin."""
    mesh = normalize_mesh(mesh, size)
    return transform_mesh(mesh, np.eye(3), (0, 0, -compute_bounds(mesh)[1][2] / 2))


def create_prop(rng: Generator, size: float) -> Mesh:
    base = colorsys.hsv_to_rgb(*rng.uniform((0, 0.2, 0.35), (1, 0.9, 0.9)))
    return center_mesh(
        [_sample_shape(rng, sample_material(rng, HELD_OUT_FAMILIES, base, 0.6, rng.uniform(0.1, 0.7), 0.4))],
        size,
    )
