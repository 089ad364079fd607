"""Soft patch matching, and the slot affinity between consecutive keyframes that it gives."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from vslot.detection.slot.config import AffinityConfig


@dataclass(frozen=True)
class MatchingInputs:
    """The matching inputs of one keyframe."""

    tokens: Tensor  # [frames, patches, width], L2-normalized
    membership: Tensor  # [frames, K, patches]: the fraction of each patch in each slot
    flow: Tensor  # [frames, patches, 2]: to the other keyframe, in patches


def match_patches(
    tokens: Tensor,
    predicted: Tensor,
    candidates: Tensor,
    positions: Tensor,
    values: Tensor,
    config: AffinityConfig,
) -> Tensor:
    """Return [frames, patches, V]: the mean of `values` [frames, candidates, V] over each patch's matches.

    `predicted` [frames, patches, 2] are the flow's targets, and `positions` those of the first candidates,
    both in units of the flow tolerance. "No match" is one more candidate, with a value of 0.
    """
    # One plus the squared distance, then an in-place softmax in which "no match" has weight 1.
    distances = torch.baddbmm(predicted.square().sum(2, keepdim=True) + 1, predicted, positions.mT, alpha=-2)
    distances += positions.square().sum(2)[:, None]
    scores = (tokens @ candidates.mT).float()
    scores[..., : positions.shape[1]].sub_(distances.log_(), alpha=config.distance_penalty_cosine)
    if config.max_match_count:
        scores, indices = scores.topk(min(config.max_match_count, scores.shape[2]), sorted=False)
        values = values.take_along_dim(indices.flatten(1)[..., None], 1).unflatten(1, indices.shape[1:])
    weights = scores.sub_(config.no_match_cosine).mul_(config.inverse_temperature / math.log(2)).exp2_()
    sums = (weights[..., None] * values).sum(2) if config.max_match_count else weights @ values
    return sums / (weights.sum(2, keepdim=True) + 1)


def _match_slots(
    source: MatchingInputs, target: MatchingInputs, points: Tensor, tolerance: Tensor, config: AffinityConfig
) -> Tensor:
    """Return [frames, K, K]: the area of each source slot that matches each target slot."""
    tokens, membership, predicted = source.tokens, source.membership.mT, (points + source.flow) / tolerance
    if tokens.is_cpu:  # skip the background patches; on a GPU, counting them would cost more
        is_foreground = membership.sum(2) > 0
        count = 64 * (int(is_foreground.sum(1).max()) // 64 + 1)  # kernels are compiled and cached per shape
        rows = is_foreground.byte().argsort(dim=1, descending=True, stable=True)[:, :count, None]
        tokens, membership, predicted = (
            values.take_along_dim(rows, 1) for values in (tokens, membership, predicted)
        )
    return membership.mT @ match_patches(
        tokens, predicted, target.tokens, points / tolerance, target.membership.mT, config
    )


def compute_slot_affinity(
    previous: MatchingInputs, current: MatchingInputs, points: Tensor, seconds: Tensor, config: AffinityConfig
) -> Tensor:
    """Return the affinity [frames, current K, previous K]. `points` [patches, 2] are patch positions."""
    tolerance = (
        config.flow_tolerance_patches
        + config.flow_tolerance_patches_per_second_squared * seconds[:, None, None] ** 2
    )
    return (
        _match_slots(current, previous, points, tolerance, config)
        + _match_slots(previous, current, points, tolerance, config).mT
    ) / 2
