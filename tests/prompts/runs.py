"""A run with faults that prompts correct. Use the `fake_session` fixture."""

import cv2
import numpy as np

from tests.fakes import FakeFactory, write_fake_run
from vslot.video import VideoWriter


def write_incomplete_run(directory):
    """Track 1 is a red disk with a spill below it, and track 2 is a corner. A blue disk is missed."""
    masks = np.zeros((6, 240, 320), np.uint16)
    with VideoWriter(directory / "clip.mp4", 320, 240, 10) as video:
        for index, mask in enumerate(masks):
            rgb = np.full((240, 320, 3), 120, np.uint8)
            cv2.circle(rgb, (240 - 3 * index, 160), 36, (30, 40, 230), -1)
            cv2.circle(rgb, (70 + 3 * index, 114), 36, (230, 30, 30), -1)
            mask[140:190, 50:90], mask[:20, :20] = 1, 2
            mask[rgb[..., 0] == 230] = 1
            video.write(rgb, index / 10)
    factory = FakeFactory()
    factory.mask = lambda frame, _: masks[frame.index]
    settings = {"size": 224, "zoom": False, "device": "cpu"}
    return write_fake_run(directory / "clip.mp4", directory / "run", factory, settings, overlay=False)
