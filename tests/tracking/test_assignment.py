import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from vslot.tracking.assignment import find_nearest_pairs, solve_sparse_assignment


@pytest.mark.parametrize("seed", range(20))
def test_sparse_assignment_cost_equals_dense_cost(seed):
    random = np.random.default_rng(seed)
    costs = random.integers(-4, 10, random.integers(1, 9, 2)) / 2
    rows, columns = np.indices(costs.shape).reshape(2, -1)
    chosen = solve_sparse_assignment(rows, columns, costs.ravel(), 2)
    savings = (2 - costs).clip(0)
    assert savings.ravel()[chosen].sum() == savings[linear_sum_assignment(-savings)].sum()
    assert len(set(rows[chosen])) == len(set(columns[chosen])) == len(chosen)


def test_find_nearest_pairs_returns_nearest_neighbors():
    line = np.column_stack([np.arange(20.0), np.zeros(20)])
    rows, columns = find_nearest_pairs(np.array([[-1.0, 0], [30, 0]]), line)
    assert columns[rows == 0].tolist() == list(range(8))
    assert columns[rows == 1].tolist() == list(range(19, 11, -1))
