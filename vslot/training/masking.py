"""DTST's objective: restore a window of slots of which some are masked or perturbed."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vslot.slots.dtst import Dtst

MASK_RATIO = 0.15
RESTORATION_WEIGHT = 0.2  # relative to the prediction loss
# of another slot mixed into a perturbed one, as when it captures a neighbor's patches
MAX_MIX_FRACTION = 0.4


def mask_slots(slots: Tensor) -> Tensor:
    """Zero random slots of [clips, frames, K, width]. A single frame has no context, so it is unchanged."""
    return slots * (torch.rand_like(slots[..., :1]) >= MASK_RATIO * (slots.shape[1] > 1))


def compute_slot_error(predicted: Tensor, target: Tensor) -> Tensor:
    """Return the cosine distance of each slot, or 0 where the target is inactive."""
    return (1 - F.cosine_similarity(predicted, target, dim=-1)) * target.any(-1)


def compute_restoration_loss(dtst: Dtst, slots: Tensor, times: np.ndarray) -> Tensor:
    slots = F.normalize(slots, dim=-1)
    mix = MAX_MIX_FRACTION * torch.rand_like(slots[..., :1]) ** 2
    perturbed = slots.lerp(slots[:, :, torch.randperm(slots.shape[2])], mix)
    change = compute_slot_error(slots[:, 1:], slots[:, :-1]).mean((1, 2), keepdim=True)
    return (
        RESTORATION_WEIGHT
        * (compute_slot_error(dtst(mask_slots(perturbed), times), slots) / (change + 0.01)).mean()
    )


def compute_prediction_loss(dtst: Dtst, slots: Tensor, times: np.ndarray) -> Tensor:
    """Error on the last frame relative to copying, which normalizes for motion and downweights jumps."""
    copy_error = compute_slot_error(slots[:, -2], slots[:, -1])
    scale = 0.15 * copy_error + 0.85 * copy_error.mean(1, keepdim=True) + 3e-4
    return (compute_slot_error(dtst.predict(slots[:, :-1], times), slots[:, -1]) / scale).mean()
