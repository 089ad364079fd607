"""The forward pass of one step, for either recipe."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vslot.config.settings import Settings
from vslot.slots.attention import get_active_mask, mask_inactive_scores, softmax_over_slots
from vslot.slots.binding import bind_slots, merge_slots
from vslot.slots.dtst import DTST_WINDOW_KEYFRAMES, Dtst
from vslot.slots.model import SlotModel
from vslot.slots.patches import PatchSet, build_learned_patch_set
from vslot.tracking.assignment import match_slots
from vslot.training import losses
from vslot.training.config import TrainingConfig
from vslot.training.data import Segments
from vslot.training.masking import compute_prediction_loss, compute_restoration_loss, mask_slots

LOSS_NAMES = ("reconstruction", "contrast", "guide", "objectness", "dtst")
STAGE_TWO_START_FRACTION = 0.5  # of the budget, after which DTST is trained
BYPASS_PROBABILITY, DROP_PATH_PROBABILITY = 0.5, 0.5  # of skipping DTST, and the merger, before the decoder
DTST_LOSS_WEIGHT = 0.1  # small, so that DTST's objective does not dominate the clipped gradient


def align_slots(slots: Tensor) -> Tensor:
    """Reorder slots [clips, frames, K, width] by Hungarian matching to the previous frame."""
    values = slots.detach().cpu().numpy()
    order = np.broadcast_to(np.arange(slots.shape[2]), slots.shape[:3]).copy()
    for clip, t in np.ndindex(len(slots), slots.shape[1] - 1):
        order[clip, t + 1] = match_slots(values[clip, t, order[clip, t]], values[clip, t + 1])
    return slots.take_along_dim(torch.from_numpy(order).to(slots.device)[..., None], 2)


def _compute_dtst_loss(dtst: Dtst, slots: Tensor, times: np.ndarray) -> Tensor:
    """Prediction from a history of random length, plus restoration of the first window."""
    slots, times = slots[:, :DTST_WINDOW_KEYFRAMES], times[:, :DTST_WINDOW_KEYFRAMES]
    history_length = int(torch.randint(2, slots.shape[1] + 1, ()))
    return compute_prediction_loss(
        dtst, slots[:, :history_length], times[:, :history_length]
    ) + compute_restoration_loss(dtst, slots, times)


class Objective(nn.Module):
    def __init__(
        self, model: SlotModel, config: TrainingConfig, settings: Settings, mixed_precision: bool
    ) -> None:
        super().__init__()
        self.model, self.config, self.mixed_precision = model, config, mixed_precision
        self.settings = replace(settings, radius=-(-settings.radius // config.stride))

    def forward(self, batch: Segments, progress: float) -> dict[str, Tensor]:
        """Return the applicable weighted losses, keyed by `LOSS_NAMES`."""
        model, config, terms = self.model, self.config, {}
        dtst = model.dtst if progress >= STAGE_TWO_START_FRACTION else None
        features = F.layer_norm(batch.features, batch.features.shape[-1:])
        with self._autocast(features):
            projected = model.project(self._augment_features(features).flatten(0, 1))
        patches = build_learned_patch_set(projected, self.settings, model)
        slots = self._bind_slots(patches, batch.times, dtst)
        if config.contrast:
            terms["contrast"] = config.contrast * losses.compute_contrast_loss(slots)
        if dtst:
            terms["dtst"] = DTST_LOSS_WEIGHT * _compute_dtst_loss(dtst, slots.detach(), batch.times)
        slots = self._prepare_decoder_slots(slots, batch.times, dtst)
        reconstruction, masks = self._decode_slots(slots, patches, features)
        terms["reconstruction"] = losses.compute_reconstruction_loss(
            reconstruction, features.view_as(reconstruction)
        )
        if config.guide:
            terms |= {
                name: config.guide * loss
                for name, loss in self._compute_pseudo_label_losses(masks, patches.keys, batch).items()
            }
        return terms

    def _autocast(self, reference: Tensor) -> torch.autocast:
        return torch.autocast(reference.device.type, torch.bfloat16, enabled=self.mixed_precision)

    def _bind_slots(self, patches: PatchSet, times: np.ndarray, dtst: Dtst | None) -> Tensor:
        """Return slots [clips, frames, K, width], where index k is the same slot in every frame."""
        init = "dtst" if dtst else "previous" if self.model.dtst else "grounded"
        slots = bind_slots(patches, None, times, replace(self.settings, init=init), dtst)
        return align_slots(slots) if init == "grounded" else slots

    def _prepare_decoder_slots(self, slots: Tensor, times: np.ndarray, dtst: Dtst | None) -> Tensor:
        """Return each frame's slots. In stage two, DTST and the merger apply at random."""
        if dtst and torch.rand(()) >= BYPASS_PROBABILITY:
            windows = [
                np.s_[:, t : t + DTST_WINDOW_KEYFRAMES]
                for t in range(0, slots.shape[1], DTST_WINDOW_KEYFRAMES)
            ]
            refined = torch.cat([dtst(mask_slots(slots[window]), times[window]) for window in windows], dim=1)
            slots = refined * get_active_mask(slots)
        slots = slots.flatten(0, 1)
        if dtst and torch.rand(()) >= DROP_PATH_PROBABILITY:
            return merge_slots(slots, self.settings.reseed_threshold)
        return slots

    def _decode_slots(self, slots: Tensor, patches: PatchSet, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the reconstruction, and the mean of the attention and decoder masks [frames, K, patches]."""
        rows, columns = features.shape[2:4]
        scores = mask_inactive_scores(self.model.attention.compute_scores(slots, patches.keys), slots)
        with self._autocast(features):
            decoded, state = self.model.decode(slots, scores, rows, columns)
            masks = softmax_over_slots(mask_inactive_scores(decoded, slots))
            reconstruction = self.model.decoder.reconstruct(masks, state)
        return reconstruction, (softmax_over_slots(scores) + masks) / 2

    def _compute_pseudo_label_losses(self, masks: Tensor, keys: Tensor, batch: Segments) -> dict[str, Tensor]:
        """Return the pseudo-label losses, with each segment's patches flattened."""
        clip_count = len(batch.ids)
        masks = masks.unflatten(0, (clip_count, -1)).transpose(1, 2).flatten(2)
        keys, coverage = keys.reshape(clip_count, -1, keys.shape[-1]), batch.coverage.flatten(1)
        return {
            "guide": losses.compute_pseudo_label_loss(masks, keys, batch.ids.flatten(1), coverage),
            "objectness": self._compute_objectness_loss(self.model.predict_objectness(keys), coverage),
        }

    def _augment_features(self, features: Tensor) -> Tensor:
        """Apply channel dropout and a random offset per segment."""
        reference = features[:, :1, :1, :1]
        keep_mask = torch.rand_like(reference) >= self.config.noise / 3
        return torch.addcmul(self.config.noise * torch.randn_like(reference), features, keep_mask)

    def _compute_objectness_loss(self, logits: Tensor, coverage: Tensor) -> Tensor:
        probabilities = logits.detach().sigmoid()
        self.model.agreement.lerp_(
            2 * (probabilities * coverage).sum() / ((probabilities + coverage).sum() + 1e-6), 0.01
        )
        return F.binary_cross_entropy_with_logits(logits, coverage)
