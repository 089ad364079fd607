"""Writes the clips that the speed benchmarks time."""

from collections.abc import Iterable
from itertools import chain, cycle, islice
from pathlib import Path

import numpy as np

from vslot.resizing import Size
from vslot.video import VideoWriter, open_clip

MAX_SOURCE_FRAMES = 200  # bounds memory


def write_video(path: Path, frames: Iterable[np.ndarray], rate: float = 25) -> Path:
    remaining = iter(frames)
    first = next(remaining)
    with VideoWriter(path, first.shape[1], first.shape[0], rate) as video:
        for index, rgb in enumerate(chain([first], remaining)):
            video.write(rgb, index / rate)
    return path


def write_looped_clip(source: Path, path: Path, frame_count: int, size: Size | None = None) -> Path:
    """Play `source` forward and backward until `path` has `frame_count` frames."""
    clip = open_clip(source)
    frames = [frame.rgb for frame in islice(clip.frames(size=size), MAX_SOURCE_FRAMES)]
    return write_video(path, islice(cycle(frames + frames[-2:0:-1]), frame_count), clip.rate)
