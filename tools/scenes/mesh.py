"""Triangle meshes. x is a mesh's forward direction and z is up."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from tools.scenes.materials import Material


@dataclass(frozen=True)
class Part:
    points: np.ndarray  # [N, 3]
    faces: np.ndarray  # [F, 3] indices of points
    uv: np.ndarray  # [N, 2], in units of length
    material: Material


Mesh = list[Part]
type Numbers = np.ndarray | list | tuple | float


@cache
def _get_grid_faces(rows: int, columns: int) -> np.ndarray:
    corner = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    return (corner + np.array([0, 1, columns + 1, 0, columns + 1, columns])).reshape(-1, 3)


def create_surface(points: np.ndarray, u: np.ndarray, v: np.ndarray, material: Material) -> Part:
    """Return the surface through a [rows, columns, 3] grid of points."""
    uv = np.empty((*points.shape[:2], 2))
    uv[..., 0], uv[..., 1] = u, v
    return Part(points.reshape(-1, 3), _get_grid_faces(*points.shape[:2]), uv.reshape(-1, 2), material)


def create_panel(corner: Numbers, across: Numbers, up: Numbers, material: Material, cuts: int = 1) -> Part:
    t = np.arange(cuts + 1) / cuts
    points = np.asarray(corner) + t[:, None] * across + t[:, None, None] * up
    return create_surface(points, t * np.linalg.norm(across), t[:, None] * np.linalg.norm(up), material)


def create_box(base_center: Numbers, size: Numbers, material: Material) -> Mesh:
    """Return an axis-aligned box whose bottom face is centered on `base_center`."""
    x, y, z = np.diag(size)
    low = np.asarray(base_center) - (x + y) / 2
    return [
        create_panel(low + shift, a, b, material)
        for a, b, c in ((x, z, y), (y, z, x), (x, y, z))
        for shift in (0, c)
    ]


@cache
def _get_smoothing_matrix(knots: int, passes: int) -> np.ndarray:
    """Return Chaikin's corner cutting as a matrix, with each end repeated to form a cap."""
    weights = np.eye(knots)
    for _ in range(passes):
        a, b = weights[:-1], weights[1:]
        cut = np.stack([0.8 * a + 0.2 * b, 0.2 * a + 0.8 * b], 1).reshape(-1, knots)
        weights = np.vstack([weights[:1], cut, weights[-1:]])
    return np.vstack([weights[:1], weights, weights[-1:]])


def create_tube(
    path: Numbers, radii: Numbers, material: Material, wide: float = 1, square: float = 1, smooth: int = 1
) -> Part:
    """Return a closed tube along `path`.

    `wide` scales its cross-section along y, and `square` below 1 makes that a rounded rectangle.
    """
    path = np.asarray(path, float)
    weights = _get_smoothing_matrix(len(path), smooth)
    centers, radius = weights @ path, weights @ (np.zeros(len(path)) + radii)
    radius[[0, -1]] = 0
    tangent = centers[2:] - centers[:-2]
    tangent = np.vstack([tangent[:1], tangent, tangent[-1:]])
    step = np.sqrt((tangent**2).sum(1, keepdims=True)) + 1e-9
    tangent /= step
    chord = path[-1] - path[0]
    side = np.eye(3)[int(chord[1] ** 2 <= 0.8 * chord @ chord)]
    side = side - tangent * (tangent @ side)[:, None]
    side /= np.sqrt((side**2).sum(1, keepdims=True)) + 1e-9
    up = tangent[:, [1, 2, 0]] * side[:, [2, 0, 1]] - tangent[:, [2, 0, 1]] * side[:, [1, 2, 0]]
    angle = np.arange(13) * np.pi / 6 if radius.max() < 0.2 else np.arange(21) * np.pi / 10
    cos, sin = (np.sign(t) * np.abs(t) ** square for t in (np.cos(angle).round(9), np.sin(angle).round(9)))
    ring = side[:, None] * (wide * sin[:, None]) + up[:, None] * cos[:, None]
    points = centers[:, None] + radius[:, None, None] * ring
    return create_surface(points, angle * radius.max(), step.cumsum(0) / 2, material)


def create_ellipsoid(
    center: Numbers, radius: float, material: Material, long: float = 1, wide: float = 1
) -> Part:
    angle = np.arange(10) * np.pi / 9
    path = np.asarray(center) + np.outer(np.cos(angle), (radius * long, 0, 0))
    return create_tube(path, radius * np.sin(angle), material, wide, smooth=0)


def load_obj(path: Path, material: Material) -> Part:
    """Load a Wavefront OBJ file, with its longest side scaled to 1."""
    rows = [line.split() for line in path.read_text().splitlines()]
    points = np.array([row[1:4] for row in rows if row[:1] == ["v"]], float)
    polygons = [[int(item.split("/")[0]) - 1 for item in row[1:]] for row in rows if row[:1] == ["f"]]
    faces = np.array([(p[0], p[i], p[i + 1]) for p in polygons for i in range(1, len(p) - 1)])
    points /= np.ptp(points, axis=0).max()
    return Part(points, faces, points[:, :2] + 0.6 * points[:, 2:], material)


def create_rotation(yaw: float = 0, pitch: float = 0, roll: float = 0) -> np.ndarray:
    z, y, x = (cv2.Rodrigues(axis)[0] for axis in np.diag([roll, pitch, float(yaw)])[::-1].copy())
    return z @ y @ x


def transform_mesh(mesh: Mesh, matrix: np.ndarray, shift: Numbers = 0) -> Mesh:
    return [replace(part, points=part.points @ matrix.T + shift) for part in mesh]


def compute_bounds(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    points = np.concatenate([part.points for part in mesh])
    return points.min(0), points.max(0)


def normalize_mesh(mesh: Mesh, size: float) -> Mesh:
    """Return `mesh` with its longest side scaled to `size`, and its bottom center at the origin."""
    low, high = compute_bounds(mesh)
    scale = size / (high - low).max()
    return transform_mesh(mesh, np.eye(3) * scale, -scale * np.append((low + high)[:2] / 2, low[2]))
