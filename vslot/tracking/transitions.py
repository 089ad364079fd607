"""Transition matrices between the slots of consecutive keyframes, and temporal pooling along them."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from vslot.slots.merger import cosine_similarity
from vslot.types import Detections


class TransitionGraph:
    """`forward[t]` maps per-slot values from keyframe t to t + 1, and `backward[t]` maps them back.

    A row sums to the fraction of its slot that has a match.
    """

    def __init__(self, keyframes: list[Detections], min_same_scene_cosine: float) -> None:
        self.keyframes, self._min_same_scene_cosine = keyframes, min_same_scene_cosine
        self.forward: list[np.ndarray] = []
        self.backward: list[np.ndarray] = []
        for previous, current in pairwise(keyframes):
            affinity = current.affinity * self.is_same_scene(previous, current)
            self.forward.append(affinity / np.maximum(affinity.sum(1), current.area + 1e-6)[:, None])
            self.backward.append(affinity.T / np.maximum(affinity.sum(0), previous.area + 1e-6)[:, None])

    def is_same_scene(self, first: Detections, second: Detections) -> bool:
        return first.scene_descriptor @ second.scene_descriptor > self._min_same_scene_cosine

    def pool_values(self, values: np.ndarray, decay: float) -> np.ndarray:
        """Sum `values` [keyframes, K, n] over each slot's past and future, with `decay` per keyframe."""
        return self._pool(values, lambda transition, value: decay * transition @ value)

    def pool_similarity(self, decay: float) -> np.ndarray:
        """Return the mean cosine [keyframes, K, K] of each slot pair over its past and future.

        Pooling prevents a split or a merge that only one keyframe supports.
        """
        cosines = np.stack([cosine_similarity(keyframe.slots, keyframe.slots) for keyframe in self.keyframes])
        weighted = np.stack([cosines, np.ones_like(cosines)], axis=1)
        pooled = self._pool(weighted, lambda transition, value: decay * transition @ value @ transition.T)
        return pooled[:, 0] / pooled[:, 1]

    def _pool(
        self, values: np.ndarray, propagate: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        past, future = values.copy(), values.copy()
        for t, transition in enumerate(self.forward):
            past[t + 1] += propagate(transition, past[t])
        for t, transition in reversed(list(enumerate(self.backward))):
            future[t] += propagate(transition, future[t + 1])
        return past + future - values
