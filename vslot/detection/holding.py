"""Repeats a keyframe's detections while the scene is static, so that the backbone does not run again."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from vslot.detection.foreground.alignment import CHANGE_THRESHOLD, Aligner
from vslot.detection.keyframe_detector import DetectorState, KeyframeDetector
from vslot.motion.flow import IntervalFlows
from vslot.motion.keyframes import KeyframeInterval
from vslot.types import PATCH_SIZE, Detections


@dataclass(frozen=True)
class HoldingConfig:
    refresh_frames: int = 750  # the wrapped detector runs at least once in this many source frames
    max_shift_fraction: float = 0.002  # of the long side, by which the camera may shake
    max_changed_fraction: float = 0.25  # of a detection's pixels; with more, its object has moved


@dataclass(frozen=True)
class StaticKeyframe:
    index: int
    time: float
    is_changed: np.ndarray  # since the previous keyframe, at the size of a label map


class HoldingDetector:
    """Wraps a detector without lookahead. A detection that moves is dropped, and its blob takes over."""

    def __init__(self, detector: KeyframeDetector, config: HoldingConfig) -> None:
        self._detector, self._config = detector, config
        self.thread_count, self.batch_size = detector.thread_count, detector.batch_size
        self._previous: Detections | None = None
        self._is_changed: np.ndarray | None = None  # in any interval since the wrapped detector last ran

    def extract_features(self, intervals: list[KeyframeInterval], flows: list[IntervalFlows]) -> list[Any]:
        static = [self._find_static_keyframe(interval) for interval in intervals]
        rows = [row for row, keyframe in enumerate(static) if keyframe is None]
        features = iter(
            self._detector.extract_features([intervals[n] for n in rows], [flows[n] for n in rows])
        )
        return [keyframe or next(features) for keyframe in static]

    def detect_objects(self, features: Any) -> list[Detections]:
        previous, was_changed = self._previous, self._is_changed
        if previous and isinstance(features, StaticKeyframe):
            self._is_changed = (
                features.is_changed if was_changed is None else features.is_changed | was_changed
            )
            detections = self._hold_detections(previous, features, self._is_changed)
        else:
            self._is_changed = None
            (detections,) = self._detector.detect_objects(features)
        # A held keyframe has no features to match.
        if previous and (was_changed is not None or self._is_changed is not None):
            detections = replace(detections, affinity=_compute_overlaps(detections, previous))
        self._previous = detections
        return [detections]

    def flush(self) -> Iterable[Detections]:
        return self._detector.flush()

    def state_dict(self) -> DetectorState:
        return self._detector.state_dict() | {"previous": self._previous, "is_changed": self._is_changed}

    def load_state_dict(self, state: DetectorState, features: Any) -> None:
        self._previous, self._is_changed = state["previous"], state["is_changed"]
        self._detector.load_state_dict(state, features)

    def _find_static_keyframe(self, interval: KeyframeInterval) -> StaticKeyframe | None:
        first, last, period = interval.frames[0], interval.frames[-1], self._config.refresh_frames
        if not interval.is_low_motion or first.index // period != last.index // period:
            return None
        alignment = Aligner(first.rgb).align(last.rgb)
        if not alignment.is_valid or np.hypot(*alignment.shift) > self._config.max_shift_fraction:
            return None
        difference = cv2.cvtColor(cv2.absdiff(alignment.apply(first.rgb), last.rgb), cv2.COLOR_RGB2GRAY)
        return StaticKeyframe(last.index, last.time, difference > CHANGE_THRESHOLD)

    def _hold_detections(
        self, previous: Detections, keyframe: StaticKeyframe, is_changed: np.ndarray
    ) -> Detections:
        labels, count = previous.label_map, len(previous.area) + 1
        totals, changed = (np.bincount(x, minlength=count) for x in (labels.ravel(), labels[is_changed]))
        is_held = changed <= self._config.max_changed_fraction * totals
        return replace(
            previous,
            frame=keyframe.index,
            time=keyframe.time,
            label_map=labels * is_held[labels],
            area=previous.area * is_held[1:],
            motion=np.zeros_like(previous.motion),
        )


def _compute_overlaps(current: Detections, previous: Detections) -> np.ndarray:
    """Return [K, K]: the area that each current detection shares with each previous one, in patches."""
    count = len(current.area) + 1
    pairs = current.label_map.astype(int) * count + previous.label_map
    pixel_counts = np.bincount(pairs.ravel(), minlength=count**2).reshape(count, count)[1:, 1:]
    return (pixel_counts / (PATCH_SIZE // 2) ** 2).astype(np.float32)
