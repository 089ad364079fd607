"""Reductions over a `label_map` [frames, height, width], which holds slot index + 1, or 0."""

import torch
from torch import Tensor

from vslot.backbone.head import PATCH_MAP_SIZE


def create_patch_grid(rows: int, columns: int, device: torch.device) -> Tensor:
    """Return the x and y of each patch, [patches, 2]."""
    return torch.cartesian_prod(*(torch.arange(n, device=device) for n in (rows, columns))).flip(1).float()


def compute_patch_membership(label_map: Tensor, slot_count: int) -> Tensor:
    """Return [frames, slot_count, patches]: the fraction of each patch in each slot."""
    cells = (
        label_map.unfold(1, PATCH_MAP_SIZE, PATCH_MAP_SIZE)
        .unfold(2, PATCH_MAP_SIZE, PATCH_MAP_SIZE)
        .flatten(3)
        .flatten(1, 2)
        .long()
    )
    pixel_counts = torch.zeros(*cells.shape[:2], slot_count + 1, dtype=torch.float32, device=label_map.device)
    return (
        pixel_counts.scatter_add_(2, cells, torch.ones_like(cells, dtype=pixel_counts.dtype))[..., 1:].mT
        / PATCH_MAP_SIZE**2
    )


def average_over_pixels(values: Tensor, label_map: Tensor, slot_count: int) -> Tensor:
    """Return [frames, slot_count]: the mean of `values` over each slot's pixels."""
    zeros = values.new_zeros(len(label_map), slot_count + 1)
    means = zeros.scatter_reduce(
        1, label_map.flatten(1).long(), values.flatten(1), "mean", include_self=False
    )
    return means[:, 1:]
