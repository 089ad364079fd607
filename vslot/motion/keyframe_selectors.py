"""Keyframe selection policies."""

from collections.abc import Collection
from dataclasses import dataclass

import cv2
import numpy as np

from vslot.motion.flow import compute_max_warp_error
from vslot.motion.keyframes import MAX_STATIC_CHANGE_FRACTION, DownscaledFrame, compute_changed_fraction

STATIC_INTERVAL_SECONDS = 2.0  # keyframe interval of static scenes, to capture slow changes
MAX_INTERVAL_FRAMES = 48  # bounds memory and stream latency at high frame rates
MAX_MOVING_INTERVAL_FRAMES = 32  # bounds the drift of chained flow
MIN_LOW_MOTION_INTERVAL_FRAMES = 10  # while only blobs move, as in a time-lapse
MIN_CUT_DIFFERENCE = 24  # mean thumbnail change in gray levels: a cut, flash or whip pan
MAX_WARP_ERROR = 32  # gray levels; with a lower warp error, every second keyframe is skipped


@dataclass(frozen=True)
class AdaptiveKeyframeSelector:
    rate: float  # maximum keyframes per second while the image changes; 0 selects every frame
    max_interval_seconds: float = np.inf  # for a bounded latency
    skip_predictable: bool = True  # whether to skip keyframes that optical flow predicts

    def is_keyframe(self, frames: list[DownscaledFrame], is_low_motion: bool) -> bool:
        elapsed_seconds = frames[-1].time - frames[0].time
        if (
            self.rate == 0
            or elapsed_seconds >= self.max_interval_seconds
            or len(frames) > MAX_INTERVAL_FRAMES
        ):
            return True
        if is_low_motion:
            return elapsed_seconds >= STATIC_INTERVAL_SECONDS and len(frames) > MIN_LOW_MOTION_INTERVAL_FRAMES
        if elapsed_seconds >= STATIC_INTERVAL_SECONDS:
            return True
        if compute_changed_fraction(frames[0], frames[-1]) <= MAX_STATIC_CHANGE_FRACTION:
            return False
        frame_seconds = frames[-1].time - frames[-2].time
        elapsed_periods = (elapsed_seconds + frame_seconds / 2) * self.rate  # in keyframe periods
        if len(frames) > MAX_MOVING_INTERVAL_FRAMES or (elapsed_periods >= 1 and not self.skip_predictable):
            return True
        is_first_period = elapsed_periods >= 1 and (
            len(frames) == 2 or elapsed_periods - frame_seconds * self.rate < 1
        )
        return (
            compute_max_warp_error(frames[0], frames[-1]) > MAX_WARP_ERROR
            if is_first_period
            else elapsed_periods >= 2
        )

    def is_scene_cut(self, previous: DownscaledFrame, current: DownscaledFrame) -> bool:
        difference = previous.gray.astype(np.float32) - current.gray
        return bool(
            np.abs(cv2.resize(difference, (12, 8), interpolation=cv2.INTER_AREA)).mean() > MIN_CUT_DIFFERENCE
        )


@dataclass(frozen=True)
class FixedKeyframeSelector:
    """Selects the keyframes of an earlier run."""

    frame_indices: Collection[int]

    def is_keyframe(self, frames: list[DownscaledFrame], is_low_motion: bool) -> bool:
        return frames[-1].index in self.frame_indices

    def is_scene_cut(self, previous: DownscaledFrame, current: DownscaledFrame) -> bool:
        return False
