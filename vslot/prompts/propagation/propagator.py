"""Propagates labels between keyframes, in either direction, by top-k patch matching.

A patch takes the labels of its best matches in the previous keyframe and in the memory bank.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vslot.backbone.head import PATCH_MAP_SIZE
from vslot.detection.slot.affinity import match_patches
from vslot.detection.slot.encoders import Encoder
from vslot.detection.slot.label_maps import create_patch_grid
from vslot.motion.flow import warp_image
from vslot.prompts.propagation.config import PropagationConfig
from vslot.prompts.propagation.distractors import (
    find_other_instances,
    suppress_distant_components,
    suppress_distractors,
)
from vslot.prompts.propagation.frame_embedding import FrameEmbedding, average_to_patches, encode_one_hot
from vslot.prompts.propagation.prompt_masks import apply_prompts
from vslot.prompts.resolution import FramePrompts
from vslot.resizing import halve_image
from vslot.types import Features


@dataclass(frozen=True)
class MemoryFrame:
    """The labeled patches of one keyframe."""

    tokens: np.ndarray  # float16 [patches, width]
    # [patches, 2 * labels]: each label's area fraction, then its foreground fraction.
    probabilities: np.ndarray

    def select_patches(self, selection: np.ndarray) -> MemoryFrame:
        return MemoryFrame(self.tokens[selection], self.probabilities[selection])


@dataclass(frozen=True)
class MemoryBank:
    """The state of a propagator, apart from the previous keyframe."""

    mean_token: np.ndarray  # of the first prompted frame; centering increases the contrast between patches
    histograms: np.ndarray  # each label's color histogram at its last prompt
    is_instance: np.ndarray  # [labels]: whether the head separated it as an instance at that prompt
    is_single_instance: np.ndarray  # [labels]: whether all its components were one instance at that prompt
    frames: tuple[tuple[set[int], MemoryFrame], ...] = ()  # with each frame's prompted labels


class MaskPropagator:
    """`label_count` includes the background. Patch matching runs in `dtype`."""

    def __init__(
        self, label_count: int, encoder: Encoder, dtype: torch.dtype, config: PropagationConfig
    ) -> None:
        self._label_count, self._encoder, self._dtype, self._config = label_count, encoder, dtype, config
        self.memory_bank: MemoryBank | None = None  # None until the first prompt
        # The previous keyframe and its label map.
        self.previous_keyframe: tuple[FrameEmbedding, np.ndarray] | None = None

    def embed_keyframe(self, features: Features) -> FrameEmbedding:
        return FrameEmbedding.from_features(features, self._encoder, self._config)

    def propagate(self, embedding: FrameEmbedding, flow: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the label map and its confidence. `flow` points to the previous keyframe, in patches."""
        memory_bank, config, device = self.memory_bank, self._config, embedding.tokens.device
        if not (memory_bank and self.previous_keyframe):
            shape = embedding.objectness.pixels.shape[1:]
            return np.zeros(shape, np.uint8), np.ones(shape)
        previous, previous_labels = self.previous_keyframe
        matched = self._match_patches(memory_bank, embedding, flow)
        matched = _refine_by_embedding(matched, embedding, memory_bank.is_instance)
        probabilities = _apply_objectness_boundary(embedding.to_pixels(matched), embedding)

        warped_labels, flow_confidence = _warp_labels(embedding, previous, previous_labels, flow)
        flow_logits = config.max_flow_logit * probabilities.new_tensor(flow_confidence)
        probabilities *= (flow_logits * encode_one_hot(warped_labels, self._label_count, device)).exp()
        probabilities /= probabilities.sum(0)
        known = previous.compute_color_histograms(encode_one_hot(previous_labels, self._label_count, device))
        known = (known + known.new_tensor(memory_bank.histograms)) / 2
        histograms = embedding.compute_color_histograms(probabilities).lerp(known, config.histogram_momentum)
        best = embedding.apply_color_likelihood(probabilities, histograms, config.color_weight).max(0)
        label_map, confidence = best.indices.byte().cpu().numpy(), best.values.cpu().numpy()

        suppress_distant_components(label_map, warped_labels, config.max_component_gap_pixels)
        suppress_distractors(label_map, previous_labels, embedding, memory_bank.histograms)
        weight = confidence * (1 + flow_confidence * (label_map == warped_labels))
        for label in np.flatnonzero(memory_bank.is_single_instance):
            label_map[find_other_instances(label_map == label, weight, embedding)] = 0
        return label_map, confidence

    def commit_keyframe(
        self, embedding: FrameEmbedding, label_map: np.ndarray, prompts: FramePrompts | None
    ) -> np.ndarray:
        """Apply `prompts` to the propagated `label_map`, and store the result as the previous keyframe."""
        if prompts:
            propagated, label_map = label_map, apply_prompts(embedding, prompts, label_map)
            self.memory_bank = self._update_memory_bank(
                embedding, label_map, prompts.labels, label_map != propagated
            )
        self.previous_keyframe = embedding, label_map
        return label_map

    def _update_memory_bank(
        self, embedding: FrameEmbedding, label_map: np.ndarray, labels: set[int], changed: np.ndarray
    ) -> MemoryBank:
        """Add a prompted frame. Entries that match `changed` pixels are dropped, or they would revert it."""
        probabilities = encode_one_hot(label_map, self._label_count, embedding.tokens.device)
        foreground = average_to_patches(probabilities * embedding.objectness.pixels.sigmoid())
        reproduced = torch.minimum(_vote_by_embedding(foreground, embedding), foreground).sum(1)
        is_instance = (reproduced > self._config.min_instance_recall * foreground.sum(1)).cpu().numpy()
        histograms = embedding.compute_color_histograms(probabilities).cpu().numpy()
        masks, weight = (label_map == label for label in range(self._label_count)), np.ones(label_map.shape)
        is_single_instance = np.array(
            [not find_other_instances(mask, weight, embedding).any() for mask in masks]
        )
        is_instance[0], is_single_instance[0] = True, False
        memory_bank = self.memory_bank or MemoryBank(
            embedding.tokens.mean(0).cpu().numpy(), histograms, is_instance, is_single_instance
        )
        unprompted = sorted(set(range(1, self._label_count)) - labels)
        histograms[unprompted] = memory_bank.histograms[unprompted]
        is_instance[unprompted] = memory_bank.is_instance[unprompted]
        is_single_instance[unprompted] = memory_bank.is_single_instance[unprompted]
        memory_frame = _create_memory_frame(memory_bank, embedding, label_map)
        # The other labels are propagated, not prompted.
        is_confident = memory_frame.probabilities[:, unprompted].sum(1) == 0
        changed_fractions = average_to_patches(torch.tensor(changed[None]).float())[0].numpy()
        is_unchanged, frames = changed_fractions <= self._config.min_corrected_fraction, []
        for prompted_labels, old_frame in memory_bank.frames:
            cosines = old_frame.tokens.astype(np.float32) @ memory_frame.tokens.astype(np.float32).T
            frames.append((prompted_labels, old_frame.select_patches(is_unchanged[cosines.argmax(1)])))
        frames.append((labels, memory_frame.select_patches(is_confident)))
        if len(frames) > self._config.max_memory_frame_count:
            # Evict the oldest frame whose labels all have a later prompt, or else the oldest frame.
            label_sets = [prompted_labels for prompted_labels, _ in frames]
            is_redundant = [old <= {0}.union(*label_sets[i:]) for i, old in enumerate(label_sets[:-1], 1)]
            del frames[np.argmax(is_redundant)]
        return MemoryBank(memory_bank.mean_token, histograms, is_instance, is_single_instance, tuple(frames))

    def _match_patches(self, memory_bank: MemoryBank, embedding: FrameEmbedding, flow: np.ndarray) -> Tensor:
        """Return [2 * labels, patches]: the weighted mean label fractions of each patch's best matches."""
        assert self.previous_keyframe
        device, config = embedding.tokens.device, self._config.matching
        sources = [_create_memory_frame(memory_bank, *self.previous_keyframe)]
        sources += [entry for _, entry in memory_bank.frames]
        points = create_patch_grid(*embedding.grid, device)[None]
        matched = match_patches(
            _center_tokens(memory_bank, embedding).to(self._dtype)[None],
            (points + points.new_tensor(flow).view_as(points)) / config.flow_tolerance_patches,
            torch.from_numpy(np.concatenate([entry.tokens for entry in sources])).to(device, self._dtype)[
                None
            ],
            points / config.flow_tolerance_patches,
            torch.from_numpy(np.concatenate([entry.probabilities for entry in sources])).to(device)[None],
            config,
        )[0].T.contiguous()
        matched[0] = (1 - matched[1 : self._label_count].sum(0)).clamp(min=0)  # includes "no match"
        return matched


def _center_tokens(memory_bank: MemoryBank, embedding: FrameEmbedding) -> Tensor:
    return F.normalize(embedding.tokens - embedding.tokens.new_tensor(memory_bank.mean_token), dim=-1)


def _create_memory_frame(
    memory_bank: MemoryBank, embedding: FrameEmbedding, label_map: np.ndarray
) -> MemoryFrame:
    probabilities = encode_one_hot(label_map, len(memory_bank.histograms), embedding.tokens.device)
    foreground = probabilities * embedding.objectness.pixels.sigmoid()
    both = torch.cat([average_to_patches(probabilities), average_to_patches(foreground)])
    return MemoryFrame(_center_tokens(memory_bank, embedding).half().cpu().numpy(), both.T.cpu().numpy())


def _vote_by_embedding(foreground: Tensor, embedding: FrameEmbedding) -> Tensor:
    """Redistribute each patch's `foreground` [labels, patches] by a vote of similar instance embeddings."""
    if embedding.features.head is None:
        return foreground
    embeddings = torch.tensor(embedding.features.head.embeddings).flatten(0, 1).to(foreground)
    config, weight = embedding.config, foreground.sum(0)
    voters = weight > 0.2  # skip background patches for speed
    similarities = ((embeddings[voters] @ embeddings.T - 1) / config.vote_temperature).exp()
    votes = foreground[:, voters] @ similarities + config.match_prior_weight * foreground
    return votes * weight / votes.sum(0).clamp(min=1e-9)


def _refine_by_embedding(matched: Tensor, embedding: FrameEmbedding, is_instance: np.ndarray) -> Tensor:
    """Refine the boundaries between the labels in `is_instance` with the instance embeddings."""
    foreground = matched.chunk(2)[1] * matched.new_tensor(is_instance)[:, None]
    correction = _vote_by_embedding(foreground, embedding) - foreground
    return matched + embedding.config.vote_weight * correction.repeat(2, 1)


def _apply_objectness_boundary(matched: Tensor, embedding: FrameEmbedding) -> Tensor:
    """Give each pixel the labels of its matches on the same side of the objectness boundary.

    The head thus determines the contour of the objects that it detects, and does not affect other labels.
    """
    total, foreground = matched.chunk(2)
    foreground_probability, prior = embedding.objectness.pixels.sigmoid(), embedding.config.match_prior_weight

    def normalize_side(probabilities: Tensor, weight: Tensor) -> Tensor:
        return (probabilities + prior * total) * (weight / (probabilities.sum(0) + prior))

    return normalize_side(foreground, foreground_probability) + normalize_side(
        (total - foreground).clamp_(min=0), 1 - foreground_probability
    )


def _warp_labels(
    embedding: FrameEmbedding, previous: FrameEmbedding, previous_labels: np.ndarray, flow: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the previous label map warped by `flow`, and its photometric confidence from 0 to 1."""
    flow = PATCH_MAP_SIZE * cv2.resize(flow, previous_labels.shape[::-1])
    y, x = np.indices(flow.shape[:2]) + np.rint(flow).astype(int).transpose(2, 0, 1)[::-1]
    warped_labels = previous_labels[y.clip(0, flow.shape[0] - 1), x.clip(0, flow.shape[1] - 1)]
    difference = cv2.absdiff(
        warp_image(halve_image(previous.features.frame.rgb), flow), halve_image(embedding.features.frame.rgb)
    )
    error = cv2.boxFilter(difference, cv2.CV_32F, (PATCH_MAP_SIZE, PATCH_MAP_SIZE)).sum(2)
    return warped_labels, np.exp(-error / embedding.config.flow_error_scale)
