"""Per-frame matching by the CLEAR MOT rules, as TrackEval implements them."""

import numpy as np
from scipy.optimize import linear_sum_assignment

MIN_SIMILARITY = 0.5 - np.finfo(float).eps
CONTINUITY_BONUS = 1000  # for a pair that was matched in the previous frame


class ClearMatcher:
    """Call `match_pairs` for each frame that has both ground truth and predictions, and for no other."""

    def __init__(self) -> None:
        self._previous_pairs: set[tuple[int, int]] = set()

    def match_pairs(
        self, true_ids: np.ndarray, predicted_ids: np.ndarray, similarity: np.ndarray
    ) -> np.ndarray:
        """Return the indices of the matches among candidate pairs, given as three parallel arrays."""
        pairs = list(zip(true_ids.tolist(), predicted_ids.tolist(), strict=True))
        is_continued = np.array([pair in self._previous_pairs for pair in pairs], bool)
        indices = _solve_assignment(true_ids, predicted_ids, CONTINUITY_BONUS * is_continued + similarity)
        self._previous_pairs = {pairs[index] for index in indices.tolist()}
        return indices


def _solve_assignment(rows: np.ndarray, columns: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the indices of the pairs with the highest total score that share no row and no column."""
    _, rows, row_counts = np.unique(rows, return_inverse=True, return_counts=True)
    _, columns, column_counts = np.unique(columns, return_inverse=True, return_counts=True)
    # Most pairs have no conflict, which keeps the matrix small.
    is_isolated = (row_counts[rows] == 1) & (column_counts[columns] == 1)
    conflicts = np.flatnonzero(~is_isolated)
    unique_rows, rows = np.unique(rows[conflicts], return_inverse=True)
    unique_columns, columns = np.unique(columns[conflicts], return_inverse=True)
    matrix = np.zeros((len(unique_rows), len(unique_columns)))
    matrix[rows, columns] = scores[conflicts]
    assigned_columns = np.full(len(unique_rows), -1)
    best_rows, best_columns = linear_sum_assignment(matrix, maximize=True)
    assigned_columns[best_rows] = best_columns
    return np.union1d(np.flatnonzero(is_isolated), conflicts[assigned_columns[rows] == columns])
