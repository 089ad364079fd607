from pathlib import Path

import av
import numpy as np
import pytest

pytest.importorskip("pybullet")

from tools.scenes.demo import HEIGHT, WIDTH, create_demo_scene

ASSETS = Path(__file__).parents[3] / "assets"


def test_committed_clip_and_masks_match_the_rendered_scene():
    scene, masks = create_demo_scene(), np.load(ASSETS / "demo-masks.npz")["masks"]
    with av.open(ASSETS / "demo.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert len(frames) == len(masks) == len(scene)
    assert all(set(np.unique(mask)) == set(range(6)) for mask in masks)
    rgb, ids = scene.render_frame(40, WIDTH, HEIGHT)
    assert (ids == masks[40]).mean() > 0.999
    assert np.abs(frames[40].astype(int) - rgb).mean() < 4
