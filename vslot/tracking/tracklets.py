"""Merges each keyframe's slots into objects, and associates the objects across keyframes."""

import numpy as np

from vslot.slots.merger import build_merge_matrix, cluster_slots
from vslot.tracking.assignment import solve_dense_assignment
from vslot.tracking.cannot_link import CannotLinkEvidence
from vslot.tracking.config import SlotTrackerConfig
from vslot.tracking.occlusion import OcclusionRecovery
from vslot.tracking.transitions import TransitionGraph
from vslot.types import Detections


def build_tracklets(
    graph: TransitionGraph,
    history_ids: np.ndarray,
    cannot_link: CannotLinkEvidence,
    first_unused_id: int,
    merge_threshold: float,
    config: SlotTrackerConfig,
) -> np.ndarray:
    """Return each slot's tracklet id [keyframes, K], or -1 for an empty slot.

    `history_ids` fixes the ids of the first keyframes, and `cannot_link` is the evidence up to the last of
    them. New ids count from `first_unused_id`.
    """
    keyframes, similarities = graph.keyframes, graph.pool_similarity(config.association.similarity_decay)
    # Run backward first, so that objects which separate later are distinct from the start.
    _, backward_biases = _associate_keyframes(
        keyframes[::-1],
        graph.backward[::-1],
        similarities[::-1],
        history_ids[:0],
        CannotLinkEvidence(),
        0,
        merge_threshold,
        config,
    )
    similarities = similarities + np.minimum(backward_biases[::-1], 0)
    recovery = OcclusionRecovery(graph, config.occlusion)
    tracklet_ids, _ = _associate_keyframes(
        keyframes,
        graph.forward,
        similarities,
        history_ids,
        cannot_link,
        first_unused_id,
        merge_threshold,
        config,
        recovery,
    )
    unique_ids = np.unique(tracklet_ids[tracklet_ids >= 0])
    if len(unique_ids):
        votes = graph.pool_values(
            (tracklet_ids[..., None] == unique_ids).astype(np.float32), config.association.vote_decay
        )
        tracklet_ids[len(history_ids) :] = np.where(tracklet_ids < 0, -1, unique_ids[votes.argmax(-1)])[
            len(history_ids) :
        ]
    return tracklet_ids


def _associate_keyframes(
    keyframes: list[Detections],
    transitions: list[np.ndarray],
    similarities: np.ndarray,
    history_ids: np.ndarray,
    cannot_link: CannotLinkEvidence,
    first_unused_id: int,
    merge_threshold: float,
    config: SlotTrackerConfig,
    recovery: OcclusionRecovery | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Make one pass over `keyframes`. Return the tracklet ids and the cannot-link similarity biases."""
    tracklet_ids, biases = np.full(similarities.shape[:2], -1), np.zeros_like(similarities)
    tracklet_ids[: len(history_ids)] = history_ids
    cannot_link = cannot_link.reindex(np.unique(history_ids[history_ids >= 0]))
    # [K, tracklets].
    soft_assignment = np.zeros((tracklet_ids.shape[1], len(cannot_link.tracklet_ids)), np.float32)
    for t, keyframe in enumerate(keyframes):
        previous_areas = keyframes[t - 1].area @ soft_assignment
        if t:
            soft_assignment = transitions[t - 1] @ soft_assignment
        if t and recovery:
            soft_assignment = recovery.correct_assignment(
                t, soft_assignment, tracklet_ids[:t, :, None] == cannot_link.tracklet_ids
            )
        if t >= len(history_ids):
            biases[t] = cannot_link.compute_similarity_bias(keyframe, soft_assignment, config.cannot_link)
            groups = cluster_slots(similarities[t] + biases[t], keyframe.area, merge_threshold)
            columns = _match_groups(
                groups, keyframe.area, soft_assignment, previous_areas, config.association.min_iou
            )
            new_count = max(columns.max() + 1 - len(cannot_link.tracklet_ids), 0)
            active_ids = np.append(cannot_link.tracklet_ids, first_unused_id + np.arange(new_count))
            first_unused_id += new_count
            tracklet_ids[t, columns >= 0] = active_ids[columns[columns >= 0]]
            cannot_link = cannot_link.reindex(active_ids).add_keyframe(
                keyframe, tracklet_ids[t], config.cannot_link
            )
            soft_assignment = np.pad(soft_assignment, ((0, 0), (0, new_count)))
        soft_assignment *= config.association.assignment_decay
        soft_assignment += (1 - soft_assignment.sum(1, keepdims=True)) * (
            tracklet_ids[t][:, None] == cannot_link.tracklet_ids
        )
    return tracklet_ids, biases


def _match_groups(
    groups: np.ndarray,
    areas: np.ndarray,
    soft_assignment: np.ndarray,
    previous_areas: np.ndarray,
    min_iou: float,
) -> np.ndarray:
    """Return each slot's column of `soft_assignment`: a new column if unmatched, and -1 if empty."""
    averaging_matrix, is_valid = build_merge_matrix(groups, areas)
    group_areas = np.bincount(groups, areas, len(groups))[is_valid, None]
    intersection = group_areas * (averaging_matrix[is_valid] @ soft_assignment)
    columns_by_row = dict(
        solve_dense_assignment(intersection / (group_areas + previous_areas - intersection), min_iou)
    )
    columns, column_count = np.full(len(groups), -1), soft_assignment.shape[1]
    for row, group in enumerate(np.flatnonzero(is_valid)):
        if row not in columns_by_row:
            columns_by_row[row] = column_count
            column_count += 1
        columns[(groups == group) & (areas > 0)] = columns_by_row[row]
    return columns
