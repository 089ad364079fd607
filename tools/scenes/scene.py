"""An animated scene, which renders its frames on demand."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tools.scenes.camera_effects import SUPERSAMPLING_FACTOR, resize_with_ids, to_uint8
from tools.scenes.mesh import Mesh, create_rotation
from tools.scenes.motion import MovingObject
from tools.scenes.render import Camera, Light, compute_view_axes, render

CAMERA_DISTANCE = 10.0  # from the camera to its target
VIEW_HALF_WIDTH = 4.4  # of the view at the target
CAMERA_TARGET = np.array([0, 0, 0.4])


@dataclass(frozen=True)
class Scene:
    background: Mesh
    objects: list[MovingObject]  # their ids count from 1
    light: Light
    pitch: float  # radians below the horizon
    orbit: float = 0  # radians that the camera orbits over the clip
    exposure: float = 1  # gain on the second half of the clip

    def __len__(self) -> int:
        return len(self.objects[0].positions)

    def render_frame(self, index: int, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
        """Return RGB uint8 [H, W, 3] and ids uint8 [H, W]."""
        forward = create_rotation(np.pi / 2 + self.orbit * index / len(self), self.pitch)[:, 0]
        render_width, render_height = (
            round(width * SUPERSAMPLING_FACTOR),
            round(height * SUPERSAMPLING_FACTOR),
        )
        focal = render_width / 2 * CAMERA_DISTANCE / VIEW_HALF_WIDTH
        camera = Camera(
            CAMERA_TARGET - CAMERA_DISTANCE * forward,
            compute_view_axes(forward),
            focal,
            render_width,
            render_height,
        )
        meshes = [self.background, *(moving_object.get_posed_mesh(index) for moving_object in self.objects)]
        image = render(list(enumerate(meshes)), camera, self.light)
        gain = self.exposure if 2 * index >= len(self) else 1
        return resize_with_ids(to_uint8(image.rgb * gain), image.ids, width, height)

    def render_frames(self, width: int, height: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (self.render_frame(index, width, height) for index in range(len(self)))


def create_daylight(azimuth: float, elevation: float) -> Light:
    sky = np.array([(0.8, 0.84, 0.88), (0.42, 0.58, 0.85)])
    return Light(
        create_rotation(azimuth, -elevation)[:, 0], strength=0.45, softness=2, sky=sky, haze=0.002, clouds=0.5
    )
