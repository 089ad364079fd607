"""Saliency measures of Grounded Correspondence (sections 5.1 and 6.3).

Features are [frames, rows, columns, width]; every measure is [frames, rows, columns].
"""

import torch
import torch.nn.functional as F
from torch import Tensor

PCA_COMPONENTS = 3


def compute_local_consistency(features: Tensor, radius: int) -> Tensor:
    """L: the mean cosine to the square neighborhood of a patch, itself included, with zero padding."""
    normalized = F.normalize(features, dim=-1)
    neighborhood_mean = F.avg_pool2d(
        F.pad(normalized.permute(0, 3, 1, 2), [radius] * 4), 2 * radius + 1, stride=1
    )
    return torch.linalg.vecdot(normalized, neighborhood_mean.permute(0, 2, 3, 1))


def compute_global_similarity(features: Tensor) -> Tensor:
    """G: the cosine to the frame's mean feature."""
    mean = features.mean((1, 2), keepdim=True)
    return torch.linalg.vecdot(F.normalize(features, dim=-1), F.normalize(mean, dim=-1))


def compute_grounded_saliency(features: Tensor, alpha: float, radius: int) -> Tensor:
    """S = L - alpha * G."""
    return compute_local_consistency(features, radius) - alpha * compute_global_similarity(features)


def compute_pca_saliency(features: Tensor) -> Tensor:
    """The length of the projection on the top eigenvectors of the frame's feature covariance."""
    centered = (features - features.mean((1, 2), keepdim=True)).flatten(1, 2)
    # On the CPU, because MPS has no eigh.
    axes = torch.linalg.eigh((centered.mT @ centered).cpu()).eigenvectors[..., -PCA_COMPONENTS:]
    return (centered @ axes.to(features.device)).norm(dim=-1).view(features.shape[:3])


def compute_saliency(features: Tensor, measure: str, alpha: float, radius: int) -> Tensor:
    if measure == "norm":
        return features.norm(dim=-1)
    return (
        compute_pca_saliency(features)
        if measure == "pca"
        else compute_grounded_saliency(features, alpha, radius)
    )
