import numpy as np
import pytest

pytest.importorskip("pybullet_data")

from tools.scenes.clips import render_clip


def test_instruments_enter_and_leave():
    is_visible = np.array([np.isin([1, 2, 3], ids) for _, ids in render_clip(1000, 11, "tissue")])
    assert set(np.diff(is_visible.astype(int), axis=0).flat) == {-1, 0, 1}
