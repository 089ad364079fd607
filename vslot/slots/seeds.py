"""Greedy seeds with feature suppression (Grounded Correspondence, section 5.2)."""

import torch
import torch.nn.functional as F
from torch import Tensor


def suppress_saliency(saliency: Tensor, similarity: Tensor) -> Tensor:
    """Suppress `saliency` [frames, patches] by the `similarity` [frames, n, patches] to n slots."""
    # The paper's product would raise a negative score, and so favor copies of a seed.
    return saliency * (1 - saliency.sign()[:, None] * similarity.clamp(0, 1)).prod(1)


def select_seeds(saliency: Tensor, features: Tensor, count: int) -> Tensor:
    """Return distinct patch indices [frames, count], given `saliency` and `features` [.., width]."""
    normalized = F.normalize(features.detach(), dim=-1)
    frames = torch.arange(len(normalized), device=normalized.device)
    seeds = []
    for _ in range(count):
        seed = saliency.argmax(-1)
        saliency = suppress_saliency(saliency, normalized[frames, seed, None] @ normalized.mT)
        saliency = saliency.scatter(1, seed[:, None], -torch.inf)
        seeds.append(seed)
    return torch.stack(seeds, dim=1)
