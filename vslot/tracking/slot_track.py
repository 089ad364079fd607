"""The accumulated observations of one object in the slot tracker."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from vslot.detection.slot.scoring import compute_foreground_logit
from vslot.slots.merger import l2_normalize
from vslot.tracking.config import PeerConfig
from vslot.types import Detections

SLOT_DESCRIPTOR_FIELDS = ("appearance", "color", "objectness", "attention", "motion")


@dataclass(frozen=True)
class SlotTrack:
    """The descriptors are area-weighted means, so an unoccluded observation counts most."""

    appearance: np.ndarray
    color: np.ndarray
    objectness: float
    attention: float
    motion: float
    scene_descriptor: np.ndarray
    total_area: float  # in patches, summed over the observations
    observation_count: int
    first_time: float
    first_centroid: np.ndarray
    last_time: float
    last_centroid: np.ndarray
    id: int = 0  # 0 while the track is tentative

    @classmethod
    def from_observation(cls, keyframe: Detections, slot_mask: np.ndarray) -> SlotTrack:
        """Create a track from the slots that the boolean `slot_mask` [K] selects."""
        area, time = float(keyframe.area[slot_mask].sum()), float(keyframe.time)
        weights = keyframe.area[slot_mask] / area
        centroid = weights @ keyframe.centroid[slot_mask]
        return cls(
            **{name: weights @ getattr(keyframe, name)[slot_mask] for name in SLOT_DESCRIPTOR_FIELDS},
            scene_descriptor=keyframe.scene_descriptor,
            total_area=area,
            observation_count=1,
            first_time=time,
            first_centroid=centroid,
            last_time=time,
            last_centroid=centroid,
        )

    def merge(self, other: SlotTrack) -> SlotTrack:
        total_area = self.total_area + other.total_area
        first = min(self, other, key=lambda track: track.first_time)
        last = max(self, other, key=lambda track: track.last_time)
        means = {
            name: (getattr(self, name) * self.total_area + getattr(other, name) * other.total_area)
            / total_area
            for name in (*SLOT_DESCRIPTOR_FIELDS, "scene_descriptor")
        }
        return replace(
            self,
            **means,
            total_area=total_area,
            observation_count=self.observation_count + other.observation_count,
            first_time=first.first_time,
            first_centroid=first.first_centroid,
            last_time=last.last_time,
            last_centroid=last.last_centroid,
            id=self.id or other.id,
        )

    @cached_property
    def normalized_scene_descriptor(self) -> np.ndarray:
        return l2_normalize(self.scene_descriptor)

    @cached_property
    def normalized_appearance(self) -> np.ndarray:
        return l2_normalize(self.appearance)

    @cached_property
    def foreground_logit(self) -> float:
        return float(compute_foreground_logit(self.objectness, self.attention, self.motion))


def compute_track_scores(tracks: dict[int, SlotTrack], config: PeerConfig) -> dict[int, float]:
    """Return each track's probability of being an object.

    The head is unsure of small and crowded objects, so a track gains from resembling one that it is sure of.
    """
    if not tracks:
        return {}
    logits, areas = np.transpose(
        [(x.foreground_logit, x.total_area / x.observation_count) for x in tracks.values()]
    )
    appearances, is_peer = np.array([track.normalized_appearance for track in tracks.values()]), logits > 0
    cosines = appearances @ appearances[is_peer].T * ~np.eye(len(tracks), dtype=bool)[:, is_peer]
    similarities = np.interp(cosines.max(1, initial=0), config.cosines, (0, 1))
    bonuses = config.bonus_logits * similarities * np.minimum(areas / config.min_area_patches, 1)
    return dict(zip(tracks, expit(logits + bonuses).tolist(), strict=True))


def add_observations(
    tracks: dict[int, SlotTrack], keyframes: list[Detections], tracklet_ids: np.ndarray
) -> dict[int, SlotTrack]:
    """Return a copy of `tracks` that includes `keyframes`, whose slots have `tracklet_ids` [keyframes, K]."""
    tracks = dict(tracks)
    for keyframe, row in zip(keyframes, tracklet_ids, strict=True):
        for tracklet_id in np.unique(row[row >= 0]).tolist():
            observed = SlotTrack.from_observation(keyframe, row == tracklet_id)
            tracks[tracklet_id] = tracks[tracklet_id].merge(observed) if tracklet_id in tracks else observed
    return tracks
