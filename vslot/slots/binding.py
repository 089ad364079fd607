"""Slot initialization (`--init`) followed by Slot Attention. Shared by inference and training."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from vslot.config.settings import Settings
from vslot.slots.attention import get_active_mask, mask_inactive_scores
from vslot.slots.dtst import Dtst
from vslot.slots.merger import build_merge_matrix, cluster_slots, cosine_similarity
from vslot.slots.patches import PatchSet
from vslot.slots.seeds import select_seeds, suppress_saliency


def init_grounded_slots(patches: PatchSet, saliency: Tensor, count: int) -> Tensor:
    return patches.keys.take_along_dim(select_seeds(saliency, patches.keys, count)[..., None], 1)


def init_gaussian_slots(patches: PatchSet, times: np.ndarray, seed: int) -> Tensor:
    # Seed with the frame's timestamp, so that a checkpoint needs no random state.
    generators = (np.random.default_rng([seed, round(time * 1e6)]) for time in times.flat)
    noise = np.stack(
        [generator.normal(size=(patches.count, patches.keys.shape[-1])) for generator in generators]
    )
    return torch.from_numpy(noise.astype(np.float32)).to(patches.keys.device)


def merge_slots(slots: Tensor, threshold: float) -> Tensor:
    """Merge `slots` [frames, K, width]. A group's first slot gets its mean; the others become inactive."""
    matrices = []
    for frame_slots in slots.detach().cpu().numpy():
        weight = frame_slots.any(-1).astype(np.float32)
        groups = cluster_slots(cosine_similarity(frame_slots, frame_slots), weight, threshold)
        matrices.append(build_merge_matrix(groups, weight)[0])
    return torch.from_numpy(np.stack(matrices)).to(slots) @ F.normalize(slots, dim=-1)


def reseed_slots(patches: PatchSet, predicted: Tensor, threshold: float) -> Tensor:
    """Merge the predicted slots. An inactive slot is reactivated only for a seed that no slot explains."""
    slots = merge_slots(predicted, threshold)
    is_active = get_active_mask(slots)
    if is_active.all():
        return slots

    def compute_scores(keys: Tensor) -> Tensor:
        return mask_inactive_scores(patches.attention.compute_scores(slots, keys).detach(), slots)

    is_free = (~is_active[..., 0]).cpu().numpy()
    saliency = suppress_saliency(patches.saliency, compute_scores(patches.keys))
    seeds = init_grounded_slots(patches, saliency, int(is_free.sum(1).max()))
    # Assign each seed to the most similar freed slot, which keeps each slot's history consistent.
    similarities = patches.attention.compute_scores(predicted, seeds).detach().cpu().numpy()
    seed_indices = np.zeros(is_free.shape, int)
    for clip, free in enumerate(is_free):
        seed_indices[clip, free] = linear_sum_assignment(
            similarities[clip, free, : free.sum()], maximize=True
        )[1]
    seeds = seeds.take_along_dim(torch.from_numpy(seed_indices).to(seeds.device)[..., None], 1)
    # The cosine of twice the merger's angle, because a single patch is noisier than a slot.
    is_unexplained = compute_scores(seeds).amax(1) < 2 * threshold**2 - 1
    return torch.where(is_active, slots, seeds * is_unexplained[..., None])


def bind_slots(
    patches: PatchSet, history: Tensor | None, times: np.ndarray, settings: Settings, dtst: Dtst | None
) -> Tensor:
    """Return slots [clips, frames, K, width] for `patches`, whose frames are ordered by clip.

    `history` holds the slots of the preceding frames, or None at the start. `times` [clips, frames] covers
    both.
    """
    clip_count, history_length = len(times), 0 if history is None else history.shape[1]
    frame_count = times.shape[1] - history_length

    def iterate(slots: Tensor, subset: PatchSet, iterations: int = settings.iterations) -> Tensor:
        return patches.attention.iterate(slots, subset.keys, iterations, subset.weight[:, None])

    def get_frame_patches(t: int) -> PatchSet:
        return patches.select_frames(np.s_[t::frame_count])

    if not settings.propagates_slots:
        slots = (
            init_gaussian_slots(patches, times[:, history_length:], settings.seed)
            if settings.init == "gaussian"
            else init_grounded_slots(patches, patches.saliency, patches.count)
        )
        if history is None:
            slots = slots.slice_scatter(
                iterate(slots[::frame_count], get_frame_patches(0), 1), step=frame_count
            )
        return iterate(slots, patches).unflatten(0, (clip_count, frame_count))
    for t in range(frame_count):
        current = get_frame_patches(t)
        if history is None:
            history = iterate(
                init_grounded_slots(current, current.saliency, current.count),
                current,
                settings.iterations + 1,
            )[:, None]
            continue
        initial_slots = history[:, -1]
        if dtst and settings.init == "dtst":
            predicted = dtst.predict(history, times[:, : history_length + t + 1])
            initial_slots = reseed_slots(
                current, predicted * get_active_mask(initial_slots), settings.reseed_threshold
            )
        history = torch.cat([history, iterate(initial_slots, current)[:, None]], dim=1)
    assert history is not None
    return history[:, history_length:]
