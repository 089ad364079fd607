"""Runs the backbone on a magnified crop of the foreground, to refine edges and instance boundaries."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.special import expit

from vslot.backbone.head import EMBEDDING_WIDTH, PATCH_MAP_SIZE
from vslot.detection.slot.config import ZoomConfig
from vslot.detection.slot.scoring import compute_foreground_logit
from vslot.resizing import Size, resize_image
from vslot.slots.merger import l2_normalize
from vslot.types import PATCH_SIZE, Features, HeadMaps

type Box = tuple[int, ...]  # left, top, right, bottom, in patches of the full frame


def refine_with_zoom(
    batch: list[Features],
    guides: list[np.ndarray],
    run_head: Callable[[list[np.ndarray]], list[HeadMaps]],
    config: ZoomConfig,
) -> list[Features]:
    """Fuse the output of `run_head` on a crop into each keyframe. `guides` are the full-size gray frames."""
    selections_by_grid, refined = defaultdict[Size, list[tuple[int, HeadMaps, Box]]](list), list(batch)
    for row, features in enumerate(batch):
        if features.head and (selection := select_crop(features.head, features.motion.object_motion, config)):
            selections_by_grid[selection[1]].append((row, features.head, selection[0]))
    for grid, selections in selections_by_grid.items():
        crops = [_extract_crop(batch[row].frame.rgb, guides[row], box, grid) for row, _, box in selections]
        for (row, head, box), crop_maps in zip(selections, run_head(crops), strict=True):
            refined[row] = replace(batch[row], head=fuse_head_maps(head, crop_maps, box, config))
    return refined


def select_crop(head: HeadMaps, motion: np.ndarray, config: ZoomConfig) -> tuple[Box, Size] | None:
    """Return the crop's box and its patch grid (columns, rows), or None if no crop would add detail."""
    frame_grid = np.array(motion.shape[::-1])
    budget, attention = config.patch_budget_fraction * motion.size, head.attention.astype(np.float32)
    logit = compute_foreground_logit(head.objectness.astype(np.float32), attention, motion)
    is_foreground = (logit >= min(config.min_foreground_logit, logit.max())) & (head.objectness > 0)
    if budget < config.min_patch_count or not is_foreground.any():
        return None
    _, components = cv2.connectedComponents(
        cv2.dilate(is_foreground.view(np.uint8), np.ones((3, 3), np.uint8))
    )
    weights = np.bincount(components.ravel(), (is_foreground * attention).ravel())
    bounds = np.array(
        cv2.boundingRect((weights > config.min_attention_fraction * weights.max())[components].view(np.uint8))
    )
    center, min_size = bounds[:2] + bounds[2:] / 2, np.minimum(bounds[2:] + 2, frame_grid)

    grids = np.rint(
        [((budget * aspect) ** 0.5, (budget / aspect) ** 0.5) for aspect in config.aspect_ratios]
    ).astype(int)
    magnifications = (grids / min_size).min(1)
    if magnifications.max() < config.min_magnification:
        return None
    grid = grids[magnifications.argmax()]
    size = np.minimum(np.rint(grid / min(magnifications.max(), config.max_magnification)), frame_grid).astype(
        int
    )
    corner = np.clip(np.rint(center - size / 2), 0, frame_grid - size).astype(int)
    return tuple([*corner.tolist(), *(corner + size).tolist()]), tuple(grid.tolist())


def fuse_head_maps(full_maps: HeadMaps, crop_maps: HeadMaps, box: Box, config: ZoomConfig) -> HeadMaps:
    """Blend the head maps of the crop into those of the full frame, within `box`."""
    objectness, pixel_objectness, embeddings = (
        maps.astype(np.float32)
        for maps in (full_maps.objectness, full_maps.pixel_objectness, full_maps.embeddings)
    )
    box_objectness, box_embeddings = _slice_box(objectness, box), _slice_box(embeddings, box)
    box_logits = _slice_box(pixel_objectness, box, PATCH_MAP_SIZE)
    blend_weight = config.crop_weight * _compute_feather_weights(
        box, objectness.shape, 1, config.feather_patches
    )

    # Without context, the crop misestimates its foreground fraction, so calibrate it to the full frame.
    crop_logits = _resize_like(crop_maps.pixel_objectness, box_logits)
    shift = config.crop_bias_logits - np.quantile(crop_logits, (box_logits <= 0).mean())
    box_logits += (
        config.crop_weight
        * _compute_feather_weights(box, objectness.shape, PATCH_MAP_SIZE, config.feather_patches)
        * (crop_logits + shift - box_logits)
    )
    box_objectness += blend_weight * (
        _resize_like(crop_maps.objectness, box_objectness) + shift - box_objectness
    )

    # Embeddings are defined up to a rotation, so align those of the crop with those of the full frame.
    weight = expit(crop_maps.objectness.astype(np.float32))[..., None]
    crop_embeddings = l2_normalize(_resize_like(crop_maps.embeddings * weight, box_embeddings))
    weighted = crop_embeddings * expit(box_objectness)[..., None]
    rotation, _ = orthogonal_procrustes(
        weighted.reshape(-1, EMBEDDING_WIDTH), box_embeddings.reshape(-1, EMBEDDING_WIDTH)
    )
    box_embeddings += blend_weight[..., None] * (crop_embeddings @ rotation - box_embeddings)
    return replace(full_maps, objectness=objectness, pixel_objectness=pixel_objectness, embeddings=embeddings)


def _extract_crop(rgb: np.ndarray, guide: np.ndarray, box: Box, grid: Size) -> np.ndarray:
    """Return the crop, with chroma from the backbone input and luma from the higher-resolution `guide`."""
    size = PATCH_SIZE * grid[0], PATCH_SIZE * grid[1]
    crop = cv2.cvtColor(resize_image(_slice_box(rgb, box, PATCH_SIZE), size), cv2.COLOR_RGB2YCrCb)
    pixels_per_patch = PATCH_SIZE * np.divide(guide.shape[::-1], rgb.shape[1::-1])
    if pixels_per_patch.min() > PATCH_SIZE:
        crop[..., 0] = resize_image(_slice_box(guide, box, pixels_per_patch), size)
    return cv2.cvtColor(crop, cv2.COLOR_YCrCb2RGB)


def _slice_box(image: np.ndarray, box: Box, pixels_per_patch: int | np.ndarray = 1) -> np.ndarray:
    """Return a view of `box` in an image with `pixels_per_patch` values per patch side."""
    (left, top), (right, bottom) = np.rint(np.reshape(box, (2, 2)) * pixels_per_patch).astype(int)
    return image[top:bottom, left:right]


def _resize_like(maps: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Resize each channel separately, because OpenCV's area interpolation supports at most four."""
    channels = np.atleast_3d(maps).astype(np.float32).transpose(2, 0, 1)
    size = reference.shape[1], reference.shape[0]
    return np.dstack(
        [cv2.resize(channel, size, interpolation=cv2.INTER_AREA) for channel in channels]
    ).reshape(reference.shape)


def _compute_feather_weights(
    box: Box, frame_grid: tuple[int, ...], pixels_per_patch: int, feather_patches: float
) -> np.ndarray:
    """Return weights that are 1 inside `box`, and fall to 0 at each edge that is not a frame edge."""

    def compute_ramp(start: int, stop: int, length: int) -> np.ndarray:
        ramp = (np.arange((stop - start) * pixels_per_patch) + 0.5) / pixels_per_patch / feather_patches
        return np.minimum(ramp + (start == 0), ramp[::-1] + (stop == length)).clip(max=1)

    return np.outer(compute_ramp(box[1], box[3], frame_grid[0]), compute_ramp(box[0], box[2], frame_grid[1]))
