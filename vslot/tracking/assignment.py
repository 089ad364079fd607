"""Linear assignment. The sparse form considers only nearest neighbors, so it scales linearly."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from vslot.slots.merger import cosine_similarity

NEIGHBOR_COUNT = 8  # candidates per point; more is better in dense, fast crowds, and slower


def find_nearest_pairs(
    points: np.ndarray, candidates: np.ndarray, count: int = NEIGHBOR_COUNT
) -> tuple[np.ndarray, np.ndarray]:
    """Return (indices into `points`, indices into `candidates`) for each point's nearest neighbors."""
    neighbor_count = min(count, len(candidates))
    if not neighbor_count or not len(points):
        return np.empty(0, int), np.empty(0, int)
    nearest = KDTree(candidates).query(points, list(range(1, neighbor_count + 1)))[1]
    return np.arange(len(points)).repeat(neighbor_count), nearest.ravel()


def solve_sparse_assignment(
    rows: np.ndarray, columns: np.ndarray, costs: np.ndarray, max_cost: float
) -> np.ndarray:
    """Return the indices of the minimum-cost one-to-one pairs. An unmatched row costs `max_cost`."""
    allowed = np.flatnonzero(costs < max_cost)
    if not len(allowed):
        return allowed
    rows, columns, costs = rows[allowed], columns[allowed], costs[allowed]
    all_rows, column_count = np.arange(rows.max() + 1), columns.max() + 1
    # The solver treats 0 as a missing edge, and can stall on costs that differ only by rounding.
    weights = np.rint((np.append(costs, np.full(len(all_rows), max_cost)) - costs.min()) * 1000) + 1
    graph = coo_array((weights, (np.append(rows, all_rows), np.append(columns, column_count + all_rows))))
    matched_columns = min_weight_full_bipartite_matching(graph.tocsr())[1]
    return allowed[matched_columns[rows] == columns]


def solve_dense_assignment(scores: np.ndarray, min_score: float) -> list[tuple[int, int]]:
    """Return the one-to-one (row, column) pairs with the highest total score above `min_score`."""
    rows, columns = linear_sum_assignment(np.maximum(scores - min_score, 0), maximize=True)
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return [pair for pair in pairs if scores[pair] > min_score]


def match_slots(previous: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Return the permutation of `current` with the minimum total cosine distance to `previous`.

    This is the Hungarian correspondence of Grounded Correspondence, section 5.3.
    """
    return linear_sum_assignment(1 - cosine_similarity(previous, current))[1]


def compute_match_margins(
    rows: np.ndarray, columns: np.ndarray, scores: np.ndarray, matches: np.ndarray
) -> np.ndarray:
    """Return the total score that is lost if a match is dropped, or if it exchanges partners with another."""
    unmatched = max(rows.max(), columns.max()) + 1
    partner_columns, partner_rows = np.full((2, unmatched), unmatched)
    partner_columns[rows[matches]], partner_rows[columns[matches]] = columns[matches], rows[matches]
    table = csr_array((scores, (rows, columns)), (unmatched + 1, unmatched + 1))
    other_rows, other_columns = partner_rows[columns], partner_columns[rows]
    losses = (
        table[rows, other_columns] + table[other_rows, columns] - scores - table[other_rows, other_columns]
    )
    losses[matches] = scores[matches]
    row_margins, column_margins = np.full((2, unmatched), np.inf)
    np.minimum.at(row_margins, rows, losses)
    np.minimum.at(column_margins, columns, losses)
    return np.minimum(row_margins[rows[matches]], column_margins[columns[matches]]).clip(0)
