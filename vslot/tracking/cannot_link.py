"""Cannot-link evidence: objects that were once clearly distinct stay separate while they touch."""

from dataclasses import dataclass, field

import numpy as np

from vslot.slots.merger import l2_normalize
from vslot.tracking.config import CannotLinkConfig
from vslot.types import Detections


@dataclass(frozen=True)
class CannotLinkEvidence:
    """For each pair of N tracklets, the evidence that they are different objects."""

    tracklet_ids: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # [N]
    evidence: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # [N, N]

    def reindex(self, tracklet_ids: np.ndarray) -> CannotLinkEvidence:
        """Return the evidence for `tracklet_ids`. It is zero for new ids."""
        selection = tracklet_ids[:, None] == self.tracklet_ids
        return CannotLinkEvidence(tracklet_ids, selection @ self.evidence @ selection.T)

    def add_keyframe(
        self, keyframe: Detections, tracklet_ids: np.ndarray, config: CannotLinkConfig
    ) -> CannotLinkEvidence:
        """Return the evidence after `keyframe`, whose slots have `tracklet_ids` [K]."""
        slot_areas = (tracklet_ids == self.tracklet_ids[:, None]) * keyframe.area
        areas = slot_areas.sum(1)
        mean_slots = slot_areas @ l2_normalize(keyframe.slots) / (areas[:, None] + 1e-6)
        cosines = mean_slots @ mean_slots.T
        reliability = np.minimum(areas / config.min_reliable_area_patches, 1)
        increase = np.maximum(config.max_distinct_cosine - cosines, 0) * np.outer(reliability, reliability)
        delta = increase - np.maximum(cosines - config.min_same_cosine, 0)
        np.fill_diagonal(delta, 0)
        return CannotLinkEvidence(self.tracklet_ids, np.clip(self.evidence + delta, 0, config.max_evidence))

    def compute_similarity_bias(
        self, keyframe: Detections, soft_assignment: np.ndarray, config: CannotLinkConfig
    ) -> np.ndarray:
        """Return offsets [K, K] for the slot cosines, given the propagated `soft_assignment` [K, N]."""
        probabilities = _refine_assignment(keyframe, soft_assignment, config.inverse_temperature)
        confidence = np.minimum(self.evidence / config.conclusive_evidence, 1) ** 2
        distinct = probabilities @ confidence @ probabilities.T
        # An ambiguous slot must not be repelled by both objects, or it would start a third.
        ambiguity = np.maximum.outer(distinct.diagonal(), distinct.diagonal())
        bonus = config.bonus_cosine * probabilities @ probabilities.T
        return bonus - config.penalty_cosine * np.maximum(distinct - ambiguity, 0)


def _refine_assignment(
    keyframe: Detections, soft_assignment: np.ndarray, inverse_temperature: float
) -> np.ndarray:
    """Sharpen `soft_assignment` [K, N] with two Slot Attention iterations over the slots.

    Propagation alone blurs the boundary between two objects with each keyframe. Their embeddings still
    differ during contact, although by less than the merge threshold, which restores the boundary.
    """
    matched_fraction, slots = soft_assignment.sum(1, keepdims=True), l2_normalize(keyframe.slots)
    prior = (soft_assignment / (matched_fraction + 1e-6)) ** 2 + 1e-5
    probabilities = prior / prior.sum(1, keepdims=True)
    for _ in range(2):
        prototypes = l2_normalize((probabilities * matched_fraction * keyframe.area[:, None]).T @ slots)
        probabilities = prior * np.exp(inverse_temperature * slots @ prototypes.T)
        probabilities /= probabilities.sum(1, keepdims=True)
    return probabilities * np.minimum(2 * matched_fraction, 1)  # an unmatched slot may start a new object
