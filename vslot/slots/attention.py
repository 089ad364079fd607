"""Parameter-free and learned Slot Attention. Slots are [.., K, width], and keys [.., patches, width]."""

from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor, nn

ATTENTION_TEMPERATURE = 0.1  # lower gives sharper slot boundaries; higher lets slots collapse
INACTIVE_SLOT_SCORE = -1e3


def get_active_mask(slots: Tensor) -> Tensor:
    """Return [.., K, 1]. A slot that the merger has removed is all zeros."""
    return slots.any(-1, keepdim=True)


def mask_inactive_scores(scores: Tensor, slots: Tensor) -> Tensor:
    """Exclude the inactive `slots` from the competition for patches."""
    return scores.masked_fill(~get_active_mask(slots), INACTIVE_SLOT_SCORE)


def softmax_over_slots(scores: Tensor) -> Tensor:
    """Return the softmax over the slots of `scores` [.., K, patches]."""
    return (scores / ATTENTION_TEMPERATURE).softmax(-2)


def weighted_mean(weights: Tensor, values: Tensor) -> Tensor:
    """Return the mean of `values` [.., patches, width] under each row of `weights` [.., K, patches]."""
    return weights @ values / weights.sum(-1, keepdim=True).clamp(min=1e-8)


class SlotAttention(ABC):
    @abstractmethod
    def compute_scores(self, slots: Tensor, keys: Tensor) -> Tensor:
        """Return the slot-patch similarity [.., K, patches], on the scale of a cosine."""

    @abstractmethod
    def update(self, slots: Tensor, mean: Tensor) -> Tensor:
        """Return the updated slots, given the attention-weighted `mean` of the keys."""

    def iterate(self, slots: Tensor, keys: Tensor, iterations: int, weight: Tensor | float = 1.0) -> Tensor:
        """Run Slot Attention. `weight` [.., 1, patches] scales each patch's contribution."""
        for _ in range(iterations):
            scores = mask_inactive_scores(self.compute_scores(slots, keys), slots)
            mean = weighted_mean(softmax_over_slots(scores) * weight, keys)
            slots = self.update(slots, mean) * get_active_mask(slots)
        return slots


class CosineAttention(SlotAttention):
    """Parameter-free attention for L2-normalized keys."""

    def compute_scores(self, slots: Tensor, keys: Tensor) -> Tensor:
        return F.normalize(slots, dim=-1) @ keys.mT

    def update(self, slots: Tensor, mean: Tensor) -> Tensor:
        return mean


class LearnedAttention(nn.Module, SlotAttention):
    """Locatello et al. 2020, for layer-normalized keys. Initialized to approximate `CosineAttention`.

    `k` and `v` are linear, so they are applied to the slots instead of the far more numerous patches.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.q, self.k, self.v = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.gru = nn.GRUCell(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
        )
        with torch.no_grad():
            for linear in (self.q, self.k, self.v):
                nn.init.eye_(linear.weight)
            for weights in (*self.gru.parameters(), *self.mlp[-1].parameters()):
                weights.zero_()
            self.gru.weight_ih[2 * width :] = 0.4 * self.v.weight  # small, so that tanh is nearly linear
            self.gru.bias_ih[width : 2 * width] = -4  # the update gate discards the old state

    def compute_scores(self, slots: Tensor, keys: Tensor) -> Tensor:
        return self.q(self.norm(slots)) @ self.k.weight @ keys.mT / keys.shape[-1]

    def update(self, slots: Tensor, mean: Tensor) -> Tensor:
        slots = self.gru(self.v(mean).flatten(0, -2), self.norm(slots).flatten(0, -2)).view_as(mean)
        return slots + self.mlp(slots)
