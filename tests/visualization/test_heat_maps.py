import numpy as np

from vslot.visualization.heat_maps import PcaView, draw_heat_map
from vslot.visualization.palette import get_palette


def test_heat_is_bright_at_the_peak_and_marks_the_seed():
    saliency = np.zeros((4, 6), np.float32)
    saliency[0, 5] = 1
    image = draw_heat_map(np.zeros((120, 180, 3), np.uint8), saliency, np.array([[3, 1]]))
    assert image[15, 165].sum() > 300 > 10 > image[15, 15].sum()
    assert np.abs(np.argwhere((image == get_palette()[1]).all(-1)).mean(0) - (105, 45)).max() < 2


def test_pca_colors_follow_the_content():
    rng, view = np.random.default_rng(0), PcaView()
    features = rng.normal(size=(6, 8, 16)) * [9, 6, 4, *[0.1] * 13]
    first = view.draw(features, 8, 6).astype(int)
    assert abs(np.corrcoef(first[..., 0].ravel(), features[..., 0].ravel())[0, 1]) > 0.9
    assert len(np.unique(view.draw(np.ones((6, 8, 16)), 8, 6))) == 1
    assert np.abs(view.draw(features[:, ::-1], 8, 6)[:, ::-1] - first).max() <= 2
