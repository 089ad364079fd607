"""Converts one frame's prompts to a label map. Each point or box initializes a slot."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vslot.backbone.head import PATCH_MAP_SIZE
from vslot.prompts.propagation.config import SeedConfig
from vslot.prompts.propagation.frame_embedding import FrameEmbedding, average_to_patches
from vslot.prompts.resolution import FramePrompts, Seed
from vslot.slots.attention import softmax_over_slots


def apply_prompts(embedding: FrameEmbedding, prompts: FramePrompts, propagated: np.ndarray) -> np.ndarray:
    """Return the label map after applying `prompts` to the `propagated` label map."""
    label_map = propagated
    if prompts.mask:
        mask_labels = _downscale_labels(prompts.mask.decode().astype(np.uint8), propagated.shape)
        label_map = np.where(np.isin(propagated, mask_labels) | (mask_labels > 0), mask_labels, propagated)
    return _apply_seeds(embedding, prompts, label_map) if prompts.seeds else label_map


def _downscale_labels(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Downscale a label map, and keep at least one pixel of every label."""
    downscaled = cv2.resize(labels, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    for label in np.setdiff1d(labels, downscaled):
        positions = np.argwhere(labels == label)
        downscaled[tuple(positions[len(positions) // 2] * shape // labels.shape)] = label
    return downscaled


def _apply_seeds(embedding: FrameEmbedding, prompts: FramePrompts, propagated: np.ndarray) -> np.ndarray:
    """Add each seed's pixels to its label, and remove the label's components that do not touch them."""
    seeds, contact_gap = prompts.seeds, embedding.config.seeds.max_contact_gap_pixels
    boxes = [_get_seed_slices(seed, prompts.size, propagated.shape) for seed in seeds]
    (seed_map, is_confident), label_map = _assign_pixels_to_seeds(embedding, seeds, boxes), propagated.copy()
    is_prompted = np.zeros(propagated.shape, bool)
    for seed_label, (seed, box) in enumerate(zip(seeds, boxes, strict=True), 1):
        seed_mask = np.zeros(propagated.shape, bool)
        seed_mask[box] = True
        mask = seed_map == seed_label
        if seed.is_point:
            # A point takes pixels only from the background and from the object under it.
            mask = (mask | seed_mask) & np.isin(propagated, [0, *propagated[box].flat])
            mask = select_touching_components(mask, seed_mask, embedding.config.max_component_gap_pixels)
            mask = select_touching_components(mask, seed_mask | (mask & is_confident), contact_gap)
        else:
            label_map[(label_map == seed.label) & ~seed_mask & ~is_prompted] = 0
            mask = mask if mask.any() else seed_mask
        label_map[mask] = seed.label
        is_prompted |= mask
    for label in {seed.label for seed in seeds} - {0}:
        label_mask = label_map == label
        label_map[
            label_mask & ~select_touching_components(label_mask, label_mask & is_prompted, contact_gap)
        ] = 0
    return label_map


def select_touching_components(mask: np.ndarray, other: np.ndarray, gap: int) -> np.ndarray:
    """Return the components of `mask` that overlap `other`, bridging gaps below `gap` pixels."""
    components = cv2.connectedComponents(cv2.dilate(mask.view(np.uint8), np.ones((gap, gap), np.uint8)))[1]
    return mask & np.isin(components, np.unique(components[other]))


def _get_seed_slices(seed: Seed, size: tuple[int, int], shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Return the row and column slices of `seed` in a map of `shape`."""
    start, stop = np.reshape(seed.box, (2, 2)) * shape[::-1] / size
    (left, top), (right, bottom) = start.astype(int), np.ceil(stop).astype(int)
    return np.s_[top:bottom, left:right]


def _assign_pixels_to_seeds(
    embedding: FrameEmbedding, seeds: tuple[Seed, ...], boxes: list[tuple[slice, slice]]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's seed index + 1, or 0, and whether it is highly similar to that seed's slot."""
    logits, config = embedding.objectness.pixels[0], embedding.config.seeds
    levels = torch.stack([logits[box].quantile(0.75) for box in boxes])[:, None]
    allowed = torch.stack([_compute_objectness_gate(logits, float(level), config) for level in levels])
    starts = torch.zeros_like(allowed)
    for seed, box, label_mask, start in zip(seeds, boxes, allowed, starts, strict=True):
        start[box] = 1
        if not seed.is_point:
            label_mask *= start
            start[box] = label_mask[box] * torch.outer(
                *(_create_center_weights(side).to(label_mask) for side in start[box].shape)
            )
    on_object = (levels / 2 + 0.5).sigmoid()

    def interpolate(background_value: float, foreground_value: float) -> Tensor:
        return background_value + on_object * (foreground_value - background_value)

    is_point = torch.tensor([[seed.is_point] for seed in seeds], device=levels.device)
    min_cosine = torch.where(
        is_point,
        interpolate(config.min_background_point_cosine, config.min_point_cosine),
        config.min_box_cosine,
    )

    tokens = F.normalize(embedding.tokens - embedding.tokens.mean(0), dim=-1)
    head = embedding.features.head
    embeddings = torch.tensor(head.embeddings).flatten(0, 1).to(tokens) if head else tokens
    embedding_weight = interpolate(config.background_embedding_weight, config.foreground_embedding_weight)

    def compute_similarity(weights: Tensor) -> Tensor:
        """Return the cosines [seeds, patches] to the slots that are the `weights`-weighted patch means."""
        embedding_cosines, token_cosines = (
            F.normalize(weights @ part, dim=-1) @ part.T for part in (embeddings, tokens)
        )
        return torch.lerp(token_cosines, embedding_cosines, embedding_weight)

    start = F.normalize(
        average_to_patches(F.avg_pool2d(starts, PATCH_MAP_SIZE, 1, PATCH_MAP_SIZE // 2)), p=1, dim=-1
    )
    similarities, allowed_patches = compute_similarity(start), average_to_patches(allowed)
    for _ in range(config.iteration_count):
        weights = (
            softmax_over_slots(similarities - (allowed_patches == 0).float())
            * (similarities > min_cosine + config.update_margin_cosine)
            * allowed_patches
        )
        similarities = compute_similarity(config.seed_weight * start + F.normalize(weights, p=1, dim=-1))

    # Morphological closing removes the outlier tokens that DINOv2 produces on uniform backgrounds.
    closed = -F.max_pool2d(-F.max_pool2d(similarities.view(-1, *embedding.grid), 3, 1, 1), 3, 1, 1)
    similarities = embedding.to_pixels(torch.lerp(closed.flatten(1), similarities, on_object))
    acceptance = allowed * ((similarities - min_cosine[..., None]) / config.threshold_temperature).sigmoid()
    probabilities = acceptance.amax(0) * (
        similarities / config.threshold_temperature + (acceptance + 1e-20).log()
    ).softmax(0)
    probabilities = torch.cat([1 - probabilities.sum(0, keepdim=True), probabilities]).clamp(min=0)
    histograms = embedding.compute_color_histograms(probabilities)
    seed_map = embedding.apply_color_likelihood(probabilities, histograms, config.color_weight).max(0).indices
    is_confident = (similarities > config.min_detached_cosine).gather(0, (seed_map - 1).clamp(min=0)[None])[0]
    return seed_map.cpu().numpy(), is_confident.cpu().numpy()


def _compute_objectness_gate(logits: Tensor, level: float, config: SeedConfig) -> Tensor:
    """Return a soft mask of the pixels whose objectness is compatible with a seed's logit `level`."""
    boundary, tolerance = config.boundary_logit, config.objectness_tolerance_logits
    min_logit = min(boundary, level - tolerance) if level > boundary else -torch.inf
    max_logit = torch.inf if level > -tolerance else tolerance / 2
    return (2 * (logits - min_logit)).sigmoid() * (2 * (max_logit - logits)).sigmoid()


def _create_center_weights(length: int) -> Tensor:
    """Return weights that peak at the center, because the corners of a box are often background."""
    return torch.hann_window(length + 2, periodic=False)[1:-1]
