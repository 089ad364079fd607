"""Each equation of the papers against a naive reference implementation."""

from itertools import permutations, product

import numpy as np
import pytest
import torch

from vslot.slots.attention import CosineAttention
from vslot.slots.merger import build_merge_matrix, cluster_slots, cosine_similarity
from vslot.slots.saliency import compute_global_similarity, compute_local_consistency, compute_saliency
from vslot.slots.seeds import select_seeds
from vslot.tracking.assignment import match_slots, solve_dense_assignment

seeds = pytest.mark.parametrize("seed", range(4))


def compute_cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def create_random_features(seed):
    return np.random.default_rng(seed).normal(0.3, 1, (2, 4, 5, 6))


@pytest.mark.parametrize("radius", [0, 1, 2, 7])
def test_grounded_saliency(radius):
    f = create_random_features(radius)
    local, common = np.zeros((2, 2, 4, 5))
    for t, y, x in np.ndindex(2, 4, 5):
        neighborhood = [(v, u) for v, u in np.ndindex(4, 5) if max(abs(v - y), abs(u - x)) <= radius]
        local[t, y, x] = (
            sum(compute_cosine(f[t, y, x], f[t, v, u]) for v, u in neighborhood) / (2 * radius + 1) ** 2
        )
        common[t, y, x] = compute_cosine(f[t, y, x], f[t].mean((0, 1)))
    features = torch.tensor(f)
    np.testing.assert_allclose(compute_local_consistency(features, radius), local, atol=1e-9)
    np.testing.assert_allclose(compute_global_similarity(features), common, atol=1e-9)
    np.testing.assert_allclose(
        compute_saliency(features, "grounded", 0.7, radius), local - 0.7 * common, atol=1e-9
    )


def test_norm_and_pca_saliency():
    from sklearn.decomposition import PCA

    f = create_random_features(0)
    np.testing.assert_allclose(compute_saliency(torch.tensor(f), "norm", 0, 0), np.sqrt((f**2).sum(-1)))
    for frame, actual in zip(f, compute_saliency(torch.tensor(f), "pca", 0, 0), strict=True):
        np.testing.assert_allclose(
            actual.flatten(), np.linalg.norm(PCA(3).fit_transform(frame.reshape(20, 6)), axis=1)
        )


@seeds
def test_seeds_follow_the_papers_suppression(seed):
    f, s = create_random_features(seed).reshape(2, 20, 6), np.random.default_rng(seed).random((2, 20))
    actual = select_seeds(torch.tensor(s), torch.tensor(f), 6)
    for t, k in product(range(2), range(6)):
        best = s[t].argmax()
        assert actual[t, k] == best
        s[t] *= [1 - np.clip(compute_cosine(f[t, best], other), 0, 1) for other in f[t]]


@pytest.mark.parametrize("level", [-1.0, 0.0, 1.0])
def test_seeds_are_distinct_on_uniform_image(level):
    selected = select_seeds(torch.full((1, 9), level), torch.ones(1, 9, 4), 9)
    assert sorted(selected[0].tolist()) == list(range(9))


def test_negative_saliency_does_not_favor_copies_of_a_seed():
    features = torch.tensor([[[1.0, 0], [1, 0], [0, 1]]])
    assert select_seeds(torch.tensor([[-0.2, -0.25, -0.3]]), features, 2).tolist() == [[0, 2]]


@seeds
def test_slot_attention(seed):
    f = create_random_features(seed)[0].reshape(20, 6)
    f /= np.linalg.norm(f, axis=1, keepdims=True)
    slots, weight = f[:3].copy(), np.random.default_rng(seed).random(20)
    actual = CosineAttention().iterate(torch.tensor(slots), torch.tensor(f), 2, torch.tensor(weight)[None])
    flipped = CosineAttention().iterate(
        torch.tensor(slots).flip(0), torch.tensor(f), 2, torch.tensor(weight)[None]
    )
    for _ in range(2):
        a = np.array([[np.exp(compute_cosine(slot, patch) / 0.1) for patch in f] for slot in slots])
        slots = np.array([np.average(f, axis=0, weights=row * weight) for row in a / a.sum(0)])
    np.testing.assert_allclose(actual, slots, atol=1e-9)
    np.testing.assert_allclose(flipped.flip(0), slots, atol=1e-9)


@seeds
def test_match_slots_minimizes_total_cost(seed):
    a, b = np.random.default_rng(seed).normal(size=(2, 5, 4))
    best = min(permutations(range(5)), key=lambda p: sum(1 - compute_cosine(a[i], b[p[i]]) for i in range(5)))
    assert tuple(match_slots(a, b)) == best


def test_low_score_pair_does_not_displace_high_score_pair():
    assert solve_dense_assignment(np.array([[0.6, 0.55], [0.09, 0.0]]), 0.1) == [(0, 0)]


def test_merger_averages_similar_slots_and_invalidates_the_rest():
    slots = np.array([[1, 0, 0], [0, 1, 0], [1, 0.2, 0], [0, 0, 1], [1, 0, 0]])
    weight = np.array([1, 1, 1, 1, 0])
    assert cosine_similarity(slots, slots)[0, 2] == pytest.approx(compute_cosine(slots[0], slots[2]))
    groups = cluster_slots(cosine_similarity(slots, slots), weight, 0.9)
    average, valid = build_merge_matrix(groups, weight)
    assert groups.tolist() == [0, 1, 0, 3, 4]
    assert valid.tolist() == [True, True, False, True, False]
    np.testing.assert_allclose((average @ slots)[valid], [[1, 0.1, 0], [0, 1, 0], [0, 0, 1]])


@seeds
def test_merger_equals_average_linkage(seed):
    from scipy.cluster.hierarchy import fcluster, linkage

    slots = np.random.default_rng(seed).normal(size=(20, 3))
    expected = fcluster(linkage(slots, "average", "cosine"), 0.3, "distance")
    groups = cluster_slots(cosine_similarity(slots, slots), np.ones(20), 0.7)
    assert np.array_equal(groups[:, None] == groups, expected[:, None] == expected)
