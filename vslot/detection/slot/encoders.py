"""Encoders convert a keyframe's features to Slot Attention inputs, and compute its objectness."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vslot.backbone.border import MAX_BLACK_LEVEL
from vslot.backbone.head import PATCH_MAP_SIZE
from vslot.config.settings import Settings
from vslot.errors import VslotError
from vslot.resizing import resize_image
from vslot.slots.attention import softmax_over_slots
from vslot.slots.binding import bind_slots
from vslot.slots.model import SlotModel
from vslot.slots.patches import PatchSet, build_full_patch_set, build_learned_patch_set
from vslot.slots.seeds import select_seeds
from vslot.types import Features

BACKGROUND_SLOT_COUNT = 12  # with --all-slots
MAX_OBJECTNESS_LOGIT = 6.0  # clamp, so that a confident center cannot outweigh an uncertain remainder
PIXEL_BIAS_LOGITS = 0.5  # on real footage, the head is less sure of an object's pixels than in training
MIN_MODEL_LOGIT = -2.0  # clamp, because a trained model classifies every unfamiliar object as background


@dataclass(frozen=True)
class Objectness:
    """The objectness maps of one keyframe."""

    patches: Tensor  # [1, rows, columns], in logits
    pixels: Tensor  # the same at half the backbone input size
    attention: Tensor  # [1, rows, columns]: DINOv2's class token attention, divided by its mean


@dataclass(frozen=True)
class Encoding:
    patch_sets: list[PatchSet]  # each set has its own slots, which never merge with those of another set
    objectness: Objectness


@dataclass(frozen=True)
class Encoder(ABC):
    settings: Settings
    device: torch.device

    def encode(self, features: Features) -> Encoding:
        full_frame, objectness = (
            build_full_patch_set(self.to_batch(features.tokens), self.settings),
            self.compute_objectness(features),
        )
        return Encoding(self.build_patch_sets(features, full_frame, objectness), objectness)

    @abstractmethod
    def compute_objectness(self, features: Features) -> Objectness: ...

    @abstractmethod
    def build_patch_sets(
        self, features: Features, full_frame: PatchSet, objectness: Objectness
    ) -> list[PatchSet]:
        """Return the patch sets to partition. `full_frame` holds every patch, with the papers' saliency."""

    def compute_saliency_and_seeds(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """Return the foreground saliency [rows, columns], and the seeds [K, 2] as (row, column)."""
        patches, grid = self.encode(features).patch_sets[0], features.tokens.shape[:2]
        seeds = select_seeds(patches.saliency, patches.keys, patches.count)[0].cpu().numpy()
        return patches.saliency.view(grid).cpu().numpy(), np.column_stack(np.unravel_index(seeds, grid))

    def compute_slot_attention(self, features: Features) -> np.ndarray:
        """Return the attention [K, rows, columns] of slots that are initialized from this frame's seeds.

        The sum over the slots is the patch's foreground probability.
        """
        patches = self.encode(features).patch_sets[0]
        slots = bind_slots(patches, None, np.array([[features.frame.time]]), self.settings, None)[0]
        attention = softmax_over_slots(patches.attention.compute_scores(slots, patches.keys)) * patches.weight
        return attention.view(-1, *features.tokens.shape[:2]).cpu().numpy()

    def to_batch(self, array: np.ndarray) -> Tensor:
        """Return `array` as a float batch of size 1 on the device."""
        return torch.from_numpy(array).to(self.device).float()[None]


class PlainEncoder(Encoder):
    """As in the papers: every patch is foreground, and the slots partition the DINOv2 features."""

    def compute_objectness(self, features: Features) -> Objectness:
        ones = self.to_batch(np.ones(features.tokens.shape[:2], np.float32))
        return Objectness(MAX_OBJECTNESS_LOGIT * ones, _upsample_to_pixels(MAX_OBJECTNESS_LOGIT * ones), ones)

    def build_patch_sets(
        self, features: Features, full_frame: PatchSet, objectness: Objectness
    ) -> list[PatchSet]:
        return [full_frame]


class HeadEncoder(Encoder):
    """The object head selects the foreground, and the slots partition it by instance embedding."""

    def compute_objectness(self, features: Features) -> Objectness:
        head = features.head
        assert head
        return Objectness(
            self.to_batch(head.objectness),
            self.to_batch(head.pixel_objectness) + PIXEL_BIAS_LOGITS,
            self.to_batch(head.attention),
        )

    def build_patch_sets(
        self, features: Features, full_frame: PatchSet, objectness: Objectness
    ) -> list[PatchSet]:
        assert features.head
        keys = F.normalize(self.to_batch(features.head.embeddings).flatten(1, 2), dim=-1)
        # Rescale to [1, 2], so that objectness determines the seed positions and saliency their order.
        low, high = full_frame.saliency.aminmax(dim=1, keepdim=True)
        saliency = 1 + (full_frame.saliency - low) / (high - low + 1e-6)
        weight, foreground_mask = objectness.patches.sigmoid().flatten(1), objectness.pixels > 0
        foreground = PatchSet(keys, weight, saliency * weight, foreground_mask, full_frame.count)
        if not self.settings.all_slots:
            return [foreground]
        background_weight, count = 1 - weight, min(BACKGROUND_SLOT_COUNT, full_frame.count)
        is_lit = self.to_batch(
            resize_image(features.frame.rgb, features.tokens.shape[1::-1]).max(-1) > MAX_BLACK_LEVEL
        )
        background = full_frame.to_background(background_weight.view_as(is_lit), is_lit)
        return [
            foreground,
            replace(
                background,
                weight=background_weight,
                saliency=saliency * background_weight,
                pixels=~foreground_mask,
                count=count,
            ),
        ]


@dataclass(frozen=True)
class TrainedEncoder(Encoder):
    """Wraps another encoder. A trained model projects the tokens, and adjusts the objectness."""

    base_encoder: Encoder
    model: SlotModel

    def encode(self, features: Features) -> Encoding:
        full_frame = build_learned_patch_set(self._project_tokens(features), self.settings, self.model)
        objectness = self.compute_objectness(features)
        return Encoding(self.build_patch_sets(features, full_frame, objectness), objectness)

    def compute_objectness(self, features: Features) -> Objectness:
        base, learned = (
            self.base_encoder.compute_objectness(features),
            self.model.predict_objectness(self.model.norm(self._project_tokens(features))),
        )
        shift = self.model.objectness_weight * (
            learned.clamp(MIN_MODEL_LOGIT, MAX_OBJECTNESS_LOGIT)
            - base.patches.clamp(MIN_MODEL_LOGIT, MAX_OBJECTNESS_LOGIT)
        )
        return replace(base, patches=base.patches + shift, pixels=base.pixels + _upsample_to_pixels(shift))

    def build_patch_sets(
        self, features: Features, full_frame: PatchSet, objectness: Objectness
    ) -> list[PatchSet]:
        return self.base_encoder.build_patch_sets(features, full_frame, objectness)

    def _project_tokens(self, features: Features) -> Tensor:
        if features.tokens.shape[-1] != self.model.shape.feature_width:
            raise VslotError(
                f"{self.settings.model}: the weights do not match the backbone {self.settings.backbone}"
            )
        return self.model.project(self.to_batch(features.tokens))


def _upsample_to_pixels(patches: Tensor) -> Tensor:
    return F.interpolate(patches[:, None], scale_factor=PATCH_MAP_SIZE, mode="bilinear")[:, 0]
