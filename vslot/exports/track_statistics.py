"""Per-track totals of time, travel and zone visits, accumulated frame by frame."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from vslot.exports.zones import compute_containment

# When two masks join or separate, the area changes and the centroid jumps, although nothing has traveled.
MAX_AREA_RATIO = 1.75  # between consecutive frames; lower also excludes steps of small, noisy masks
MAX_AREA_RATIO_NEAR_NEIGHBOR = 1.25
NEIGHBOR_RADIUS_FRACTION = 0.75  # of the larger mask's length

type Columns = dict[str, np.ndarray]


class TrackStatistics:
    """Call `add_frame` for every frame in order, including empty ones. The arrays are indexed by track id."""

    def __init__(self, max_id: int, zones: Sequence[np.ndarray], pixel_aspect: float) -> None:
        self._zones, self._pixel_size = zones, np.array([pixel_aspect, 1.0])
        self.seconds, self.distances, self.travel_seconds = np.zeros((3, max_id + 1))
        self.zone_seconds = np.zeros((len(zones), max_id + 1))
        self.zone_entry_counts = np.zeros((len(zones), max_id + 1), int)
        self._was_inside = np.zeros((len(zones), max_id + 1), bool)  # at the last observation
        self._previous: Columns | None = None

    def add_frame(self, rows: Columns, duration_seconds: float) -> None:
        ids, centroids = rows["id"], np.column_stack([rows["x"], rows["y"]])
        self.seconds[ids] += duration_seconds
        for index, polygon in enumerate(self._zones):
            is_inside = compute_containment(polygon, centroids)
            self.zone_seconds[index, ids] += is_inside * duration_seconds
            self.zone_entry_counts[index, ids] += is_inside & ~self._was_inside[index, ids]
            self._was_inside[index, ids] = is_inside
        current = rows | {"centroid": centroids}
        if self._previous is not None:
            self._add_steps(self._previous, current)
        self._previous = current

    def _add_steps(self, previous: Columns, current: Columns) -> None:
        ids, before, after = np.intersect1d(previous["id"], current["id"], True, return_indices=True)
        is_travel = ~(
            _detect_separations(previous, before, current, after)
            | _detect_separations(current, after, previous, before)  # a join, in reverse
        )
        steps = (current["centroid"][after] - previous["centroid"][before]) * self._pixel_size
        self.distances[ids] += is_travel * np.hypot(*steps.T)
        self.travel_seconds[ids] += is_travel * (current["time"][after] - previous["time"][before])


def _detect_separations(
    joined: Columns, joined_rows: np.ndarray, separated: Columns, separated_rows: np.ndarray
) -> np.ndarray:
    """Return for each pair of rows whether the mask in `joined` has lost a part in `separated`."""
    ratios = joined["area"][joined_rows] / separated["area"][separated_rows]
    is_separation = ratios > MAX_AREA_RATIO
    candidates = np.flatnonzero((ratios > MAX_AREA_RATIO_NEAR_NEIGHBOR) & ~is_separation)
    if len(candidates):
        rows = joined_rows[candidates]
        is_separation[candidates] = (
            KDTree(separated["centroid"]).query_ball_point(
                joined["centroid"][rows],
                NEIGHBOR_RADIUS_FRACTION * joined["length"][rows],
                return_length=True,
            )
            > 1
        )
    return is_separation
