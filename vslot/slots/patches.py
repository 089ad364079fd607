"""The patch sets that slots partition, and the assignment of pixels to slots."""

from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from vslot.backbone.head import PATCH_MAP_SIZE
from vslot.config.settings import Settings
from vslot.slots.attention import CosineAttention, SlotAttention, mask_inactive_scores, weighted_mean
from vslot.slots.dtst import Dtst
from vslot.slots.model import SlotModel
from vslot.slots.saliency import compute_saliency

BACKGROUND_CENTERING_WEIGHT = 0.8  # higher splits the background into more parts


@dataclass(frozen=True)
class PatchSet:
    """The foreground, the background or all patches of an image, for parameter-free Slot Attention."""

    keys: Tensor  # [frames, patches, width]: the attention keys
    weight: Tensor  # [frames, patches]: the probability that a patch belongs to the set
    saliency: Tensor  # [frames, patches]
    pixels: Tensor | bool  # [frames, height, width]: the pixels to assign, or True for all
    count: int  # of slots

    @property
    def attention(self) -> SlotAttention:
        return CosineAttention()

    @property
    def trained_dtst(self) -> Dtst | None:
        """The DTST that was trained on these keys, if any."""
        return None

    def select_frames(self, selection: slice) -> Self:
        """Slice the fields that Slot Attention reads. `pixels` is unchanged."""
        return replace(
            self, keys=self.keys[selection], weight=self.weight[selection], saliency=self.saliency[selection]
        )

    def to_background(self, weight: Tensor, is_lit: Tensor) -> Self:
        """Return the set with keys for the background, which `weight` [frames, rows, columns] selects.

        Background features are noisy and similar, so they are smoothed and centered. Patches outside `is_lit`
        get one constant key, because a black border would otherwise dominate the variance.
        """
        weight = weight * is_lit
        grid = self.keys.mT.unflatten(2, weight.shape[1:]) * (weight[:, None] ** 4 + 1e-6)
        smooth = F.avg_pool2d(F.avg_pool2d(grid, 3, 1, 1), 3, 1, 1)
        keys = F.normalize(smooth.flatten(2).mT, dim=-1)
        mean_key = weighted_mean(weight.flatten(1)[:, None], keys)
        keys = torch.where(is_lit.flatten(1)[..., None] > 0, keys - BACKGROUND_CENTERING_WEIGHT * mean_key, 1)
        return replace(self, keys=F.normalize(keys, dim=-1))

    def compute_mask_scores(self, slots: Tensor, rows: int, columns: int) -> Tensor:
        """Return scores [frames, K, patches]. A patch belongs to the slot with the highest score."""
        return self.attention.compute_scores(slots, self.keys)


@dataclass(frozen=True)
class LearnedPatchSet(PatchSet):
    """Patches that a trained model has projected, and that its learned Slot Attention partitions."""

    model: SlotModel
    uses_decoder_masks: bool

    @property
    def attention(self) -> SlotAttention:
        return self.model.attention

    @property
    def trained_dtst(self) -> Dtst | None:
        return self.model.dtst

    def to_background(self, weight: Tensor, is_lit: Tensor) -> Self:
        return self  # trained keys need no centering

    def compute_mask_scores(self, slots: Tensor, rows: int, columns: int) -> Tensor:
        scores = self.attention.compute_scores(slots, self.model.smooth_background(self.keys, rows, columns))
        if self.uses_decoder_masks:
            # Decode one slot at a time, because the hidden state is much larger than the output.
            for k in range(slots.shape[1]):
                scores[:, [k]] = self.model.decode(slots[:, [k]], scores[:, [k]], rows, columns)[0]
        return scores


def build_full_patch_set(tokens: Tensor, settings: Settings) -> PatchSet:
    """Return the set of all patches of `tokens` [frames, rows, columns, width], as in the papers."""
    patch_saliency = compute_saliency(
        tokens.detach(), settings.saliency, settings.alpha, settings.radius
    ).flatten(1)
    keys = F.normalize(tokens.flatten(1, 2), dim=-1)
    return PatchSet(
        keys,
        patch_saliency.new_ones(patch_saliency.shape),
        patch_saliency,
        True,
        min(settings.slots, keys.shape[1]),
    )


def build_learned_patch_set(projected: Tensor, settings: Settings, model: SlotModel) -> LearnedPatchSet:
    """Return the set of all patches of `model.project`'s output. Saliency precedes the layer norm."""
    plain = replace(build_full_patch_set(projected, settings), keys=model.norm(projected).flatten(1, 2))
    return LearnedPatchSet(**vars(plain), model=model, uses_decoder_masks=settings.masks_from == "decoder")


def assign_pixels_to_slots(scores: Tensor) -> Tensor:
    """Return each pixel's highest-scoring slot, given `scores` [frames, rows, columns, K]."""
    upsampled = F.interpolate(scores.permute(0, 3, 1, 2), scale_factor=PATCH_MAP_SIZE, mode="bilinear")
    return upsampled.permute(0, 2, 3, 1).max(-1).indices


def compute_label_map(patch_sets: list[PatchSet], slots: list[Tensor], rows: int, columns: int) -> Tensor:
    """Return uint8 [frames, height, width]: slot index + 1, numbered across the sets, or 0."""
    label_map, first_label = (
        slots[0].new_zeros(len(slots[0]), rows * PATCH_MAP_SIZE, columns * PATCH_MAP_SIZE).byte(),
        1,
    )
    for patches, set_slots in zip(patch_sets, slots, strict=True):
        scores = mask_inactive_scores(patches.compute_mask_scores(set_slots, rows, columns), set_slots)
        scores = scores.mT.unflatten(1, (rows, columns)).contiguous()
        label_map += patches.pixels * (assign_pixels_to_slots(scores) + first_label).byte()
        first_label += patches.count
    return label_map
