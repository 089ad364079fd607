"""How long a session buffers frames. Longer windows track better, and cost memory and latency."""

import math
from dataclasses import dataclass

from vslot.motion.keyframes import DownscaledFrame

WINDOW_KEYFRAMES = 12  # keyframes that are tracked together
MAX_LOOKAHEAD_KEYFRAMES, MAX_LOOKAHEAD_FRAMES = 6, 64
MAX_BUFFERED_FRAMES = 112  # including the lookahead; a window ends early at this count
MAX_PENDING_FRAMES = 52  # how far decoding may lead the backbone: enough to start the next keyframe


@dataclass(frozen=True)
class WindowPolicy:
    max_latency_seconds: float | None

    @property
    def stage_latency_seconds(self) -> float:
        """The latency budget of one pipeline stage.

        A frame waits for background initialization, its keyframe, the backbone, and up to two more keyframes.
        Each wait can overrun by one frame, so each gets a sixth of the total.
        """
        return math.inf if self.max_latency_seconds is None else self.max_latency_seconds / 6

    def is_overdue(self, keyframe_time: float, now: float, pending_frame_count: int) -> bool:
        """Return whether decoding must block until the keyframe at `keyframe_time` has its features."""
        return pending_frame_count >= MAX_PENDING_FRAMES or now - keyframe_time >= self.stage_latency_seconds

    def get_window_length(self, intervals: list[list[DownscaledFrame]]) -> int:
        """Return how many of `intervals` form a window now, or 0. The remainder is the lookahead."""
        frame_counts = [len(frames) - 1 for frames in intervals]
        length = max(len(intervals) - MAX_LOOKAHEAD_KEYFRAMES, 0)
        while sum(frame_counts[length:]) > MAX_LOOKAHEAD_FRAMES:
            length += 1
        if self.max_latency_seconds is not None:
            overdue_count = sum(
                intervals[-1][-1].time - frames[-1].time >= self.stage_latency_seconds for frames in intervals
            )
            return max(length, overdue_count)
        return length if length >= WINDOW_KEYFRAMES or sum(frame_counts) >= MAX_BUFFERED_FRAMES else 0
