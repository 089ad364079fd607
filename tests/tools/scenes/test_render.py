import numpy as np

from tools.scenes.backgrounds import create_ground
from tools.scenes.materials import Material
from tools.scenes.mesh import create_ellipsoid
from tools.scenes.render import Camera, Light, compute_view_axes, render


def test_ids_match_pixels_and_shadows_are_background():
    red, green, blue = (Material(0, np.tile(color, (3, 1)), 1, 0) for color in np.eye(3))
    eye = np.array([0, -8.0, 6])
    camera = Camera(eye, compute_view_axes(-eye), 200, 160, 90)
    light = Light(np.array([0.6, 0, 0.8]), 0.6, 1, np.ones((2, 3)), 0, 0)
    floor = (0, [create_ground(np.random.default_rng(0), eye, red)])
    balls = [(1, [create_ellipsoid((0, 0, 1), 1, green)]), (2, [create_ellipsoid((0.8, -1.5, 1), 0.7, blue)])]

    image, without_objects = render([floor, *balls], camera, light), render([floor], camera, light)

    np.testing.assert_array_equal(image.ids, image.rgb.argmax(2))
    assert set(np.unique(image.ids)) == {0, 1, 2}
    is_shadow = (image.ids == 0) & (image.rgb[..., 0] < 0.6 * without_objects.rgb[..., 0])
    assert is_shadow[:, :80].sum() > 200 > is_shadow[:, 100:].sum()
    assert abs(without_objects.depth[45, 80] - 10) < 1e-3
