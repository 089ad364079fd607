"""The tracker interface, and the two baseline trackers that assign one id to each slot."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from scipy.special import expit

from vslot.tracking.assignment import match_slots
from vslot.tracking.slot_track import add_observations
from vslot.types import Detections


@dataclass(frozen=True)
class TrackIds:
    ids: np.ndarray  # [keyframes, K]: each detection's id; 0 is background
    scores: dict[int, float]  # 0 to 1, by id
    own_scores: dict[int, float] = field(default_factory=dict)  # where `scores` has evidence from peers


class Tracker(Protocol):
    """A dataclass whose fields hold its entire state, so that a session can serialize it."""

    def update(
        self, history: list[Detections], window: list[Detections], lookahead: list[Detections]
    ) -> TrackIds:
        """Assign ids to the keyframes in `window`. `history` and `lookahead` are context only."""


@dataclass
class SeedOrderTracker:
    """No association: a slot's id is the index of its seed plus 1."""

    max_track_count: int | None

    def update(
        self, history: list[Detections], window: list[Detections], lookahead: list[Detections]
    ) -> TrackIds:
        return _build_track_ids(
            window, np.array([np.arange(len(keyframe.slots)) for keyframe in window]), self.max_track_count
        )


@dataclass
class HungarianTracker:
    """Matches each keyframe's slots one-to-one to those of the previous keyframe."""

    max_track_count: int | None
    previous_slots: np.ndarray | None = None  # ordered by id

    def update(
        self, history: list[Detections], window: list[Detections], lookahead: list[Detections]
    ) -> TrackIds:
        tracklet_ids = []
        for keyframe in window:
            order = (
                np.arange(len(keyframe.slots))
                if self.previous_slots is None
                else match_slots(self.previous_slots, keyframe.slots)
            )
            self.previous_slots = keyframe.slots[order]
            tracklet_ids.append(order.argsort())
        return _build_track_ids(window, np.array(tracklet_ids), self.max_track_count)


def _build_track_ids(
    window: list[Detections], tracklet_ids: np.ndarray, max_track_count: int | None
) -> TrackIds:
    """Convert zero-based `tracklet_ids` [keyframes, K] to at most `max_track_count` scored track ids."""
    tracks = add_observations(
        {}, window, np.where([keyframe.area > 0 for keyframe in window], tracklet_ids, -1)
    )
    ids = np.where(tracklet_ids < (max_track_count or tracklet_ids.shape[1]), tracklet_ids + 1, 0)
    return TrackIds(
        ids, {tracklet_id + 1: float(expit(track.foreground_logit)) for tracklet_id, track in tracks.items()}
    )
