import numpy as np
import pytest

from tools.scenes.raster import rasterize


@pytest.mark.parametrize("seed", range(5))
def test_rasterizer_matches_brute_force(seed):
    corners = np.random.default_rng(seed).uniform((-10, -10, 1), (50, 40, 2), (8, 3, 3))
    y, x = np.mgrid[:30, :40]
    layers = [np.zeros((30, 40))]
    for triangle in corners:
        to_weights = np.linalg.inv(np.vstack([triangle[:, :2].T, np.ones(3)]))
        weights = np.dstack([x, y, np.ones_like(x)]) @ to_weights.T
        layers.append((weights >= 0).all(2) * (weights @ triangle[:, 2]))

    face, inverse_depth = rasterize(corners, 40, 30)

    np.testing.assert_array_equal(face, np.argmax(layers, 0) - 1)
    np.testing.assert_allclose(inverse_depth, np.max(layers, 0), rtol=1e-5)


def test_triangles_that_share_an_edge_leave_no_gap():
    square = np.array([(2, 2, 1), (8, 2, 1), (8, 8, 1), (2, 8, 1)], float)
    face, _ = rasterize(square[[[0, 1, 2], [0, 2, 3]]], 10, 10)
    np.testing.assert_array_equal(face >= 0, np.pad(np.ones((6, 6), bool), 2))
