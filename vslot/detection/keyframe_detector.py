"""The keyframe detector interface, and the detector that replays a stored run. Does not import torch."""

from collections.abc import Iterable
from typing import Any, Protocol

from vslot.errors import VslotError
from vslot.motion.flow import IntervalFlows
from vslot.motion.keyframes import KeyframeInterval
from vslot.types import Detections

type DetectorState = dict[str, Any]


class KeyframeDetector[FeaturesT](Protocol):
    """Detects the objects in the keyframes of one clip."""

    thread_count: int  # maximum number of concurrent `extract_features` calls
    batch_size: int  # preferred number of keyframes per call

    def extract_features(
        self, intervals: list[KeyframeInterval], flows: list[IntervalFlows]
    ) -> list[FeaturesT]:
        """Compute the features of each interval's keyframe. Runs in worker threads, and modifies no state."""

    def detect_objects(self, features: FeaturesT) -> list[Detections]:
        """Consume the next keyframe. Return one keyframe's detections, or none while lookahead is missing."""

    def flush(self) -> Iterable[Detections]:
        """Yield the pending detections at the end of the clip."""

    def state_dict(self) -> DetectorState:
        """Return a snapshot of the state after the last detections that were returned or yielded."""

    def load_state_dict(self, state: DetectorState, features: FeaturesT) -> None:
        """Resume from `state`. `features` belong to the keyframe at which it was taken."""


class StoredDetector:
    """Replays the detections of an earlier run, so that only tracking is repeated."""

    thread_count = batch_size = 1

    def __init__(self, stored: Iterable[Detections]) -> None:
        self._stored = iter(stored)

    def extract_features(self, intervals: list[KeyframeInterval], flows: list[IntervalFlows]) -> list[int]:
        """The frame index is the only feature that a replay needs."""
        return [interval.keyframe.index for interval in intervals]

    def detect_objects(self, features: int) -> list[Detections]:
        detections = next((stored for stored in self._stored if stored.frame >= features), None)
        if detections is None or detections.frame != features:
            raise VslotError(f"frame {features} of the source is not a keyframe of the run")
        return [detections]

    def flush(self) -> list[Detections]:
        return []

    def state_dict(self) -> DetectorState:
        return {}

    def load_state_dict(self, state: DetectorState, features: int) -> None:
        self.detect_objects(features)
