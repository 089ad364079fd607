"""Selection of frames that the caller pushes one at a time."""

import math

import numpy as np

from vslot.config.arguments import convert_value
from vslot.config.settings import Settings
from vslot.errors import VslotError
from vslot.types import Frame
from vslot.video.arrays import validate_frame
from vslot.video.reader import DEFAULT_FPS, validate_frame_size
from vslot.video.selection import get_sample_index, get_selection_time


class LiveFrameSelector:
    """Indexes and validates frames, and skips those excluded by `start`, `end` and `fps`."""

    def __init__(
        self, settings: Settings, first_index: int, origin: float | None, shape: tuple[int, ...] | None
    ) -> None:
        """`origin` and `shape` restore the state of a resumed session."""
        self._settings, self._rate = settings, settings.source_fps or DEFAULT_FPS
        self._next_index = first_index
        self._shape = shape
        self._last_time = -math.inf
        self._last_sample_index = -1.0
        self.origin = origin  # time of the first selected frame
        self.past_end = False

    def take(self, rgb: np.ndarray, time: float | None) -> Frame | None:
        settings, frame_index, rgb = self._settings, self._next_index, np.asarray(rgb)
        validate_frame(rgb, frame_index, self._shape or rgb.shape)
        validate_frame_size("frames", rgb.shape[1], rgb.shape[0])
        time = frame_index / self._rate if time is None else float(convert_value("time", time, float))
        if not self._last_time < time < math.inf:
            raise VslotError(
                f"frames: the time of frame {frame_index}, {time:g} s, is not after the previous frame's"
            )
        self._next_index, self._shape, self._last_time = frame_index + 1, rgb.shape, time

        adjusted_time = get_selection_time(time, self._rate)
        self.past_end = settings.end is not None and adjusted_time >= settings.end
        if adjusted_time < settings.start or self.past_end:
            return None
        if self.origin is None:
            self.origin = time
        if settings.fps is not None:
            sample_index = get_sample_index(time - self.origin, self._rate, settings.fps)
            if sample_index == self._last_sample_index:
                return None
            self._last_sample_index = sample_index
        # Copy, because a camera driver may reuse its buffer.
        return Frame(frame_index, time, f"{frame_index:05d}", rgb.copy())
