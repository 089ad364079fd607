"""The slot merger (Future Slot Prediction, section 2.4)."""

import numpy as np


def l2_normalize(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-8)


def cosine_similarity(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the cosine of every row of `a` with every row of `b` (equation 4)."""
    return l2_normalize(a) @ l2_normalize(b).T


def cluster_slots(similarities: np.ndarray, weight: np.ndarray, threshold: float) -> np.ndarray:
    """Return the index of the first slot in each slot's group. Slots with weight 0 are not merged.

    Uses average linkage, because with single linkage one boundary slot could connect two objects.
    """
    groups, weight = np.arange(len(similarities)), weight.astype(np.float64)
    similarities = np.where(np.outer(weight, weight) > 0, similarities, -np.inf)
    np.fill_diagonal(similarities, -np.inf)
    while similarities.max() > threshold:
        target, source = sorted(np.unravel_index(similarities.argmax(), similarities.shape))
        total = weight[target] + weight[source]
        similarities[target] = similarities[:, target] = (
            similarities[target] * weight[target] + similarities[source] * weight[source]
        ) / total
        similarities[source] = similarities[:, source] = -np.inf
        weight[target], groups[groups == source] = total, target
    return groups


def build_merge_matrix(groups: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix [K, K] that averages each group into its first slot, and the validity mask [K]."""
    members = (groups == np.arange(len(groups))[:, None]) * weight
    total = members.sum(1)
    return members / np.maximum(total, 1e-8)[:, None], total > 0
