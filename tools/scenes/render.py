"""Renders meshes to an RGB image, an id mask and a depth map."""

from dataclasses import dataclass

import cv2
import numpy as np

from tools.scenes import textures
from tools.scenes.mesh import Mesh
from tools.scenes.raster import rasterize

NEAR_PLANE, FAR_PLANE = 0.1, 400.0
SHADOW_MAP_SIZE, SHADOW_MAP_EXTENT = 384, 9.0  # in pixels, and in world units from the origin


def compute_view_axes(direction: np.ndarray) -> np.ndarray:
    """Return the right, down and forward axes, as rows, of a view along `direction` without roll."""
    forward = direction / np.linalg.norm(direction)
    right = np.cross(forward, (0, 0, 1))
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(forward, right), forward])


@dataclass(frozen=True)
class Camera:
    eye: np.ndarray
    axes: np.ndarray  # rows: right, down, forward
    focal: float  # in pixels
    width: int
    height: int

    def compute_rays(self) -> np.ndarray:
        """Return the ray directions [3, H, W] in world coordinates, scaled to depth 1."""
        x = (np.arange(self.width, dtype=np.float32) - self.width / 2) / float(self.focal)
        y = (np.arange(self.height, dtype=np.float32)[:, None] - self.height / 2) / float(self.focal)
        right, down, forward = self.axes.astype(np.float32)[..., None, None]
        return right * x + (down * y + forward)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Return the column, row and inverse depth of `points`."""
        x, y, z = self.axes @ (points - self.eye).T
        inverse_depth = 1 / np.maximum(z, NEAR_PLANE / 2)
        return np.stack(
            [
                x * inverse_depth * self.focal + self.width / 2,
                y * inverse_depth * self.focal + self.height / 2,
                inverse_depth,
            ],
            1,
        )


@dataclass(frozen=True)
class Light:
    sun: np.ndarray  # unit vector toward the sun
    strength: float  # fraction of the light that is direct, 0 to 1
    softness: float  # blur of shadows, in pixels
    sky: np.ndarray  # [2, 3]: colors at the horizon and the zenith
    haze: float  # per unit of depth
    clouds: float


@dataclass(frozen=True)
class RenderedImage:
    rgb: np.ndarray  # float32 [H, W, 3], about 0 to 1
    ids: np.ndarray  # uint8 [H, W]
    depth: np.ndarray  # float32 [H, W]


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _compute_vertex_normals(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    a, b, c = points[faces.T]
    face_normals = np.cross(b - a, c - a)
    summed = np.stack([np.bincount(faces.ravel(), np.repeat(n, 3), len(points)) for n in face_normals.T], 1)
    return summed / (np.linalg.norm(summed, axis=1, keepdims=True) + 1e-20)


def _compute_sun_visibility(
    points: np.ndarray, faces: np.ndarray, surface_points: np.ndarray, light: Light
) -> np.ndarray:
    """Return the unshadowed fraction of each of the `surface_points` [3, H, W], from a shadow map."""
    scale = SHADOW_MAP_SIZE / SHADOW_MAP_EXTENT / 2
    view = (compute_view_axes(-light.sun) * [[scale], [scale], [-1]]).astype(np.float32)
    shift = np.array([SHADOW_MAP_SIZE / 2, SHADOW_MAP_SIZE / 2, FAR_PLANE], np.float32)
    _, nearest = rasterize((points @ view.T + shift)[faces], SHADOW_MAP_SIZE, SHADOW_MAP_SIZE)
    x, y, inverse_depth = np.tensordot(view, surface_points, 1) + shift[:, None, None]
    lit = cv2.remap(nearest, x, y, cv2.INTER_NEAREST) < inverse_depth + 0.07
    return cv2.GaussianBlur(lit.astype(np.float32), (0, 0), light.softness)


def _render_sky(rays: np.ndarray, light: Light) -> np.ndarray:
    elevation = np.abs(rays[2])
    low, high = light.sky.astype(np.float32)[..., None, None]
    sky = low + (high - low) * np.minimum(elevation * 3, 1)
    row = (
        textures.FAMILIES.index("cloud") * textures.VARIANT_COUNT
        + int(light.softness * 100) % textures.VARIANT_COUNT
    )
    u, v = rays[:2] / (elevation + 0.2) * 0.3 + light.sun[:2, None, None].astype(np.float32)
    cover, gray, _ = textures.sample_atlas(np.array(row, np.float32), u, v, np.zeros_like(u))
    return sky + (0.95 - 0.4 * gray - sky) * ((cover - 1 + float(light.clouds)) * 2).clip(0, 1)


def render(meshes: list[tuple[int, Mesh]], camera: Camera, light: Light) -> RenderedImage:
    """Render (id, mesh) pairs. The first part of the first mesh is the ground, which casts no shadow."""
    parts = [part for _, mesh in meshes for part in mesh]
    starts = np.cumsum([0] + [len(part.points) for part in parts])
    points = np.concatenate([part.points for part in parts])
    faces = np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=False)])
    part_indices = np.repeat(np.arange(len(parts)), [len(part.faces) for part in parts])
    screen = camera.project(points)
    front_faces = np.flatnonzero((screen[:, 2] < 1 / NEAR_PLANE)[faces].all(1))
    face, inverse_depth = rasterize(screen[faces[front_faces]], camera.width, camera.height)
    is_sky, depth = face < 0, 1 / np.maximum(inverse_depth, 1 / FAR_PLANE)

    # Within a triangle, normals and texture coordinates are linear in the position relative to the eye.
    is_visible = np.bincount(face.ravel() + 1, minlength=2)[1:] > 0
    is_visible[0] = True
    visible_faces, face = (
        front_faces[np.flatnonzero(is_visible)],
        (is_visible.cumsum() - 1)[np.maximum(face, 0)],
    )
    uv = np.concatenate([part.uv * part.material.repeat for part in parts])
    values = np.hstack([_compute_vertex_normals(points, faces), uv])[faces[visible_faces]]
    planes = np.linalg.solve(points[faces[visible_faces]] - camera.eye + 1e-9 * np.eye(3), values)
    rays = camera.compute_rays()
    offset = rays * depth
    fields = _dot(planes.transpose(1, 2, 0).astype(np.float32).take(face, axis=2), offset)
    rays /= np.sqrt(_dot(rays, rays))
    normal = fields[:3] / (np.sqrt(_dot(fields[:3], fields[:3])) + 1e-9)
    facing = _dot(normal, rays)
    normal, facing = normal * -np.sign(facing), np.abs(facing)

    index = part_indices[visible_faces][face]
    rows = [(p.material.pattern, p.material.repeat, p.material.gloss, *p.material.colors.flat) for p in parts]
    table = np.array(rows, np.float32).T.take(index, axis=1)
    (pattern, repeat, gloss), (base, first, second) = table[:3], table[3:].reshape(3, 3, *face.shape)
    footprint = depth * repeat / float(camera.focal) / np.sqrt(facing + 0.01)
    mix, pattern_weight, shade = textures.sample_atlas(pattern, fields[3], fields[4], footprint)
    albedo = base + (first - base) * mix
    albedo = (albedo + (second - albedo) * pattern_weight) * (2 * shade)

    sun, strength = light.sun.astype(np.float32), float(light.strength)
    surface_points = offset + camera.eye.astype(np.float32)[:, None, None] + 0.06 * normal
    lit = _compute_sun_visibility(points, faces[part_indices > 0], surface_points, light)
    # Screen-space ambient occlusion: darken the pixels that are slightly deeper than their neighbors.
    relative_depth = (cv2.blur(inverse_depth, (13, 13)) - inverse_depth) * depth * depth
    ambient = (0.75 + 0.25 * normal[2]) * (
        1 - (relative_depth * 3).clip(0, 0.5) * np.exp(-np.abs(relative_depth) * 2)
    )
    diffuse = (1 - strength) * ambient + 1.4 * strength * lit * np.maximum(_dot(normal, sun), 0)
    reflected = rays + 2 * facing * normal
    specular = np.exp(40 * np.minimum(_dot(reflected, sun) - 1 + 0.5 * (shade - 0.5), 0).clip(-1)) * lit
    sheen = (reflected[2] * 4 + 3 * mix).clip(0, 1) * (0.06 + 0.3 * (1 - facing) ** 2)
    rgb = albedo * (1.1 * diffuse**0.75) + gloss * (0.7 * specular + sheen)
    rgb += (light.sky[0].astype(np.float32)[:, None, None] - rgb) * (1 - np.exp(-float(light.haze) * depth))
    if is_sky.any():
        rgb = np.where(is_sky, _render_sky(rays, light), rgb)
    ids = np.array([object_id for object_id, mesh in meshes for _ in mesh], np.uint8)[index] * ~is_sky
    return RenderedImage(cv2.merge(list(rgb)), ids, depth)
