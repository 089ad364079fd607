"""Loss functions. Slots are [clips, frames, K, width]; index k is the same slot in every frame."""

import torch
import torch.nn.functional as F
from torch import Tensor

CONTRAST_TEMPERATURE = 0.1
ANCHOR_COUNT = 32  # patches per segment at which the pseudo-label loss is evaluated


def compute_reconstruction_loss(predicted: Tensor, features: Tensor) -> Tensor:
    return F.mse_loss(predicted, features)


def compute_contrast_loss(slots: Tensor) -> Tensor:
    """InfoNCE between each slot and its next state, with the batch's other slots as negatives."""
    normalized = F.normalize(slots, dim=-1).transpose(0, 1).flatten(1, 2)
    logits = normalized[:-1] @ normalized[1:].mT / CONTRAST_TEMPERATURE
    return -logits.log_softmax(-1).diagonal(dim1=1, dim2=2).mean()


def compute_pseudo_label_loss(masks: Tensor, keys: Tensor, ids: Tensor, coverage: Tensor) -> Tensor:
    """Train each pseudo-labeled object to occupy one slot and to have consistent keys.

    The background is unconstrained. A segment's patches are flattened: `masks` [clips, K, patches], `keys`
    [clips, patches, width], and the pseudo-label `ids` and `coverage` [clips, patches].
    """
    weight = coverage * (ids > 0)
    area = torch.zeros(len(ids), int(ids.max()) + 1, device=ids.device).scatter_add_(1, ids, weight)
    # Oversample small objects relative to their area.
    anchors = torch.multinomial(
        weight**2 / (area.gather(1, ids) + 1).sqrt() + 1e-8, ANCHOR_COUNT, replacement=True
    )
    target = coverage[:, None] * (ids.gather(1, anchors)[..., None] == ids[:, None])

    affinity = masks.mT.take_along_dim(anchors[..., None], 1) @ masks
    intersection = (affinity * target).sum(-1)
    iou = intersection / ((affinity + target).sum(-1) - intersection + 1e-3)

    normalized = F.normalize(keys, dim=-1)
    cosines = normalized.take_along_dim(anchors[..., None], 1) @ normalized.mT
    errors = F.binary_cross_entropy_with_logits(8 * (cosines - 0.5), target, reduction="none")
    balanced = sum((errors * side).sum(-1) / (side.sum(-1) + 1e-3) for side in (target, 1 - target))
    return ((1 - iou + balanced) * weight.gather(1, anchors)).mean()
