"""IDF1, recall, precision and id switches of predicted points or boxes."""

from collections import Counter
from collections.abc import Collection
from itertools import chain

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from vslot.evaluation.clear import MIN_SIMILARITY, ClearMatcher
from vslot.evaluation.ground_truth_tracks import GroundTruthTracks, TrackPoints
from vslot.evaluation.scores import Scores

UNMATCHED_ID = -1
NO_ROWS = np.empty(0, int)


def score_tracks(
    predicted: TrackPoints, truth: GroundTruthTracks, frames: Collection[int], radius: float | None
) -> Scores:
    """Score the given `frames`. Points match within `radius`; if it is None, boxes match by IoU."""
    ground_truth, true_rows, predicted_rows = (
        truth.points,
        truth.points.group_by_frame(),
        predicted.group_by_frame(),
    )
    last_id = np.full(len(truth.names), UNMATCHED_ID)
    # frame count per matchable (ground-truth, predicted) id pair
    pair_counts: Counter[tuple[int, int]] = Counter()
    true_count = predicted_count = match_count = 0
    matcher, switches = ClearMatcher(), []
    for frame in sorted(frames):
        true_indices, predicted_indices = true_rows[frame], predicted_rows.get(frame, NO_ROWS)
        true_count += len(true_indices)
        predicted_count += len(predicted_indices)
        if not len(predicted_indices):
            continue
        rows, columns, similarity = _find_candidate_pairs(
            ground_truth, true_indices, predicted, predicted_indices, radius
        )
        true_ids, ids = ground_truth.ids[rows], predicted.ids[columns]
        pair_counts.update(zip(true_ids.tolist(), ids.tolist(), strict=True))

        matches = matcher.match_pairs(true_ids, ids, similarity)
        true_ids, ids = true_ids[matches], ids[matches]
        match_count += len(true_ids)
        is_switch = (last_id[true_ids] != UNMATCHED_ID) & (last_id[true_ids] != ids)
        for true_id, new_id in zip(true_ids[is_switch].tolist(), ids[is_switch].tolist(), strict=True):
            switches.append(
                {"frame": frame, "object": truth.names[true_id], "from": int(last_id[true_id]), "to": new_id}
            )
        last_id[true_ids] = ids
    return {
        "frames": len(frames),
        "objects": len(truth.names),
        "proposals": len(np.unique(predicted.ids)),
        "IDF1": 200 * _count_identity_matches(pair_counts) / (true_count + predicted_count),
        "recall": 100 * match_count / true_count,
        "precision": 100 * match_count / max(predicted_count, 1),
        "id switches": len(switches),
        "switches": switches,
    }


def _find_candidate_pairs(
    ground_truth: TrackPoints,
    true_indices: np.ndarray,
    predicted: TrackPoints,
    predicted_indices: np.ndarray,
    radius: float | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the ground-truth rows, predicted rows and similarity of the matchable pairs."""
    # Only neighbors are compared: at an IoU of 0.5, each box contains the other's center.
    gating_distance = radius or _get_sizes(ground_truth)[true_indices].max(1) / 2
    candidates = KDTree(predicted.centers[predicted_indices]).query_ball_point(
        ground_truth.centers[true_indices], gating_distance + 1, p=np.inf
    )
    rows = true_indices.repeat([len(neighbors) for neighbors in candidates])
    columns = predicted_indices[np.fromiter(chain.from_iterable(candidates), int)]
    if radius:
        similarity = 1 - np.hypot(*(ground_truth.centers[rows] - predicted.centers[columns]).T) / (2 * radius)
    else:
        similarity = _compute_box_iou(
            _compute_corners(ground_truth, rows), _compute_corners(predicted, columns)
        )
    is_match = similarity >= MIN_SIMILARITY
    return rows[is_match], columns[is_match], similarity[is_match]


def _get_sizes(boxes: TrackPoints) -> np.ndarray:
    assert boxes.sizes is not None, "points need a radius"
    return boxes.sizes


def _compute_corners(boxes: TrackPoints, rows: np.ndarray) -> np.ndarray:
    """Return [2, rows, 2]: the top left and bottom right corners."""
    centers, halves = boxes.centers[rows], _get_sizes(boxes)[rows] / 2
    return np.stack([centers - halves, centers + halves])


def _compute_box_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    intersection = (np.minimum(a[1], b[1]) - np.maximum(a[0], b[0])).clip(0).prod(1)
    return intersection / ((a[1] - a[0]).prod(1) + (b[1] - b[0]).prod(1) - intersection)


def _count_identity_matches(pair_counts: Counter[tuple[int, int]]) -> int:
    """Return the identity true positives under the optimal one-to-one id assignment."""
    if not pair_counts:
        return 0
    rows, columns = (np.unique(side, return_inverse=True)[1] for side in np.array(list(pair_counts)).T)
    # The solver must match every row, so each gets a dummy column. A weight of 0 would mean no edge.
    dummies = np.arange(rows.max() + 1)
    weights = np.append(list(pair_counts.values()), np.zeros(len(dummies))) + 1
    graph = coo_array(
        (weights, (np.append(rows, dummies), np.append(columns, columns.max() + 1 + dummies)))
    ).tocsr()
    return int(graph[min_weight_full_bipartite_matching(graph, maximize=True)].sum()) - len(dummies)
