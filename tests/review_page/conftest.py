import numpy as np
import pytest

from tests.fakes import FakeFactory, write_fake_run
from vslot.video import VideoWriter


@pytest.fixture
def create_run(fake_session, tmp_path):
    """Two squares cross, and their ids switch at frame 15. The background level is 40 + 5 * frame index."""

    def create(name="run", **settings):
        masks = np.zeros((30, 240, 320), np.uint16)
        with VideoWriter(tmp_path / "clip.mp4", 320, 240, 10) as video:
            for index, mask in enumerate(masks):
                mask[100:112, 100 + 4 * index : 112 + 4 * index] = 1 if index < 15 else 2
                mask[104:116, 220 - 4 * index : 232 - 4 * index] = 2 if index < 15 else 1
                mask[200:212, 20:32] = 3
                video.write(
                    np.where(mask, 250, 40 + 5 * index).astype(np.uint8)[..., None].repeat(3, 2), index / 10
                )
        factory = FakeFactory()
        factory.window, factory.mask = 8, lambda frame, _: masks[frame.index]
        return write_fake_run(tmp_path / "clip.mp4", tmp_path / name, factory, settings, overlay=False)

    return create
