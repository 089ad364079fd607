"""Recovers an object after a short occlusion, by appearance and a constant-velocity motion model.

Transitions connect only consecutive keyframes, so they assign an occluded object to the nearest slot,
which in a crossing belongs to the occluder.
"""

from itertools import pairwise

import numpy as np
from scipy.spatial.distance import cdist

from vslot.slots.merger import cosine_similarity
from vslot.tracking.config import OcclusionConfig
from vslot.tracking.transitions import TransitionGraph


class OcclusionRecovery:
    def __init__(self, graph: TransitionGraph, config: OcclusionConfig) -> None:
        self._graph, self._config = graph, config
        self._velocities = _estimate_velocities(graph, config.velocity_decay)

    def correct_assignment(self, t: int, soft_assignment: np.ndarray, membership: np.ndarray) -> np.ndarray:
        """Correct the `soft_assignment` [K, N] of slots to tracklets that was propagated to keyframe `t`.

        `membership` [t, K, N] is the hard assignment in the earlier keyframes. Only partly occluded objects
        gain probability, because the transitions are more accurate for fully visible ones.
        """
        config, graph = self._config, self._graph
        history = range(t - 1, max(t - config.history_keyframes, 0) - 1, -1)
        estimates, transition = [], np.eye(len(soft_assignment))
        for s in history:
            transition = transition @ graph.forward[s]
            estimates.append(self._compute_match_probabilities(t, s, transition) @ membership[s])
        estimate = np.average(estimates, 0, config.history_decay ** np.arange(len(history)))
        # Sharpen each row by squaring, and preserve its sum.
        squared_sum = np.square(estimate).sum(1, keepdims=True) + 1e-9
        estimate *= estimate * estimate.sum(1, keepdims=True) / squared_sum
        areas = np.array([graph.keyframes[s].area @ membership[s] for s in history])
        occlusion = np.minimum((1 - areas[0] / (areas.max(0) + 1e-6)) / config.occluded_area_fraction, 1)
        weight = np.maximum(estimate - soft_assignment, 0) @ occlusion
        return soft_assignment + weight[:, None] * (estimate - soft_assignment)

    def _compute_match_probabilities(self, t: int, s: int, transition: np.ndarray) -> np.ndarray:
        """Return the probability [K, K] that a slot of keyframe `t` matches one of the earlier `s`."""
        config, current, earlier = self._config, self._graph.keyframes[t], self._graph.keyframes[s]
        seconds = current.time - earlier.time
        velocity, earlier_velocity = self._velocities[t], self._velocities[s]
        # Extrapolate both slots to the midpoint in time.
        position_error = cdist(
            current.centroid - velocity * seconds / 2, earlier.centroid + earlier_velocity * seconds / 2
        )
        position_tolerance = config.position_tolerance + config.position_tolerance_per_second * seconds
        cosines = cosine_similarity(current.appearance, earlier.appearance)
        logits = (
            config.prior_logit
            + config.appearance_logits_per_cosine * (cosines - config.neutral_appearance_cosine)
            - config.color_logits_per_distance * cdist(current.color, earlier.color)
            + config.transition_weight * np.log(transition + config.min_transition_probability)
            - np.log1p((position_error / position_tolerance) ** 2)
            - np.log1p((cdist(velocity, earlier_velocity) / config.velocity_tolerance_per_second) ** 2)
        )
        odds = np.exp(logits) * self._graph.is_same_scene(current, earlier)
        return odds / (odds.sum(1, keepdims=True) + 1)


def _estimate_velocities(graph: TransitionGraph, decay: float) -> np.ndarray:
    """Return each slot's displacement per second [keyframes, K, 2], pooled along its transitions."""
    keyframes = graph.keyframes
    weighted = np.zeros((len(keyframes), len(keyframes[0].area), 3))  # velocity times weight, and weight
    for row, transition, (previous, current) in zip(
        weighted[1:], graph.forward, pairwise(keyframes), strict=True
    ):
        row[:, 2:] = matched_fraction = transition.sum(1, keepdims=True)
        displacement = matched_fraction * current.centroid - transition @ previous.centroid
        row[:, :2] = displacement / max(current.time - previous.time, 1e-3)
    pooled = graph.pool_values(weighted, decay)
    return pooled[..., :2] / (pooled[..., 2:] + 0.05)
