"""Joins slot tracklets across gaps. The camera may move, so DINOv2 features decide, and not positions."""

import math

import numpy as np

from vslot.tracking.config import SlotTrackerConfig
from vslot.tracking.slot_track import SlotTrack


def compute_track_similarity(earlier: SlotTrack, later: SlotTrack, config: SlotTrackerConfig) -> float:
    """Return the appearance cosine, adjusted for scene, color and proximity."""
    weights = config.reidentification
    # A penalty instead of a gate, so that an id survives an exposure change but not a scene cut.
    scene_cosine = earlier.normalized_scene_descriptor @ later.normalized_scene_descriptor
    scene_penalty = max(config.min_same_scene_cosine - scene_cosine, 0)
    similarity = earlier.normalized_appearance @ later.normalized_appearance - scene_penalty
    gap_seconds = abs(later.first_time - earlier.last_time)
    distance = math.dist(later.first_centroid.tolist(), earlier.last_centroid.tolist())
    bonus = weights.proximity_bonus_cosine * math.exp(-distance / weights.proximity_scale) / (1 + gap_seconds)
    color_distance = math.dist(earlier.color.tolist(), later.color.tolist())
    penalty = weights.jump_cosine_per_distance * max(distance - weights.max_free_jump, 0)
    return float(similarity - weights.color_cosine_per_distance * color_distance + bonus - penalty)


def reidentify_tracks(
    tracks: dict[int, SlotTrack],
    tracklet_ids: np.ndarray,
    query_ids: list[int],
    gallery_ids: list[int],
    min_similarity: float,
    max_gap_seconds: float,
    config: SlotTrackerConfig,
) -> None:
    """Merge each query tracklet into a similar gallery track that does not overlap it in time.

    Matches greedily by descending similarity. Modifies `tracks` and `tracklet_ids` [keyframes, K] in place.
    """
    candidates = [
        (compute_track_similarity(tracks[gallery_id], tracks[query_id], config), gallery_id, query_id)
        for query_id in query_ids
        for gallery_id in gallery_ids
        if gallery_id != query_id
        and tracks[query_id].first_time - tracks[gallery_id].last_time <= max_gap_seconds
    ]
    merged_into: dict[int, int] = {}
    for similarity, earlier, later in sorted(candidates, reverse=True):
        if similarity <= min_similarity:
            break
        if later in merged_into or (earlier in query_ids and earlier > later):
            continue
        while earlier in merged_into:
            earlier = merged_into[earlier]
        overlap_count = ((tracklet_ids == earlier).any(1) & (tracklet_ids == later).any(1)).sum()
        may_overlap = tracks[later].observation_count > config.reidentification.overlap_observation_count
        distance = math.dist(tracks[later].first_centroid.tolist(), tracks[earlier].last_centroid.tolist())
        may_overlap &= distance < config.reidentification.proximity_scale
        if overlap_count <= (1 if may_overlap else 0):
            tracklet_ids[tracklet_ids == later] = earlier
            merged_into[later] = earlier
            tracks[earlier] = tracks[earlier].merge(tracks.pop(later))
