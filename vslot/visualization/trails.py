"""Recent trajectories, for `render --trails`."""

from collections import deque

import numpy as np

from vslot.rle import RunLengthMask

TRAIL_SECONDS = 2
MIN_TRAIL_FRAME_COUNT = 10  # so that a sparsely sampled run has trails too


class Trails:
    def __init__(self, rate: float) -> None:
        self._recent: deque[dict[int, list[float]]] = deque(
            maxlen=max(round(TRAIL_SECONDS * rate), MIN_TRAIL_FRAME_COUNT)
        )

    def add(self, runs: RunLengthMask) -> dict[int, np.ndarray]:
        """Add the next frame, and return the recent centroids [N, 2] of each track in it."""
        centroids = dict(zip(runs.regions.ids.tolist(), runs.regions.centroids.tolist(), strict=True))
        self._recent.append(centroids)
        return {
            track_id: np.array([frame[track_id] for frame in self._recent if track_id in frame])
            for track_id in centroids
        }
