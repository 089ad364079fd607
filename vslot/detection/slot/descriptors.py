"""Computes each slot's position, appearance and motion, and its affinity to the previous keyframe."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vslot.detection.slot.affinity import MatchingInputs, compute_slot_affinity
from vslot.detection.slot.config import AffinityConfig
from vslot.detection.slot.encoders import MAX_OBJECTNESS_LOGIT, Objectness
from vslot.detection.slot.label_maps import average_over_pixels, compute_patch_membership, create_patch_grid
from vslot.resizing import resize_image
from vslot.slots.attention import weighted_mean
from vslot.types import Detections, Features, Slots


def describe_slots(
    features: Features,
    objectness: Objectness,
    slots: Slots,
    previous: tuple[Features, Detections] | None,
    dtype: torch.dtype,
    config: AffinityConfig,
) -> Detections:
    """`previous` is the previous keyframe, if any. Patch matching runs in `dtype`."""
    rows, columns, _ = features.tokens.shape
    slot_count, device, cues = len(slots.vectors), slots.label_map.device, features.motion

    def flatten_patches(values: np.ndarray | Tensor) -> Tensor:
        return torch.as_tensor(values, device=device).float().reshape(1, rows * columns, -1)

    color = resize_image(features.frame.rgb, (columns, rows)) / np.float32(255)
    color *= 0.55 / (color.mean() + 0.1)  # exposure normalization
    earlier_flow, later_flow, colors, motion = flatten_patches(
        np.dstack([cues.forward_flow, cues.backward_flow, color, cues.object_motion])
    ).split([2, 2, 3, 1], -1)
    membership = compute_patch_membership(slots.label_map[None], slot_count)
    points = create_patch_grid(rows, columns, device)
    tokens = F.normalize(flatten_patches(features.tokens), dim=-1)

    affinity = tokens.new_zeros(1, slot_count, slot_count)
    if previous:
        earlier = MatchingInputs(
            F.normalize(flatten_patches(previous[0].tokens), dim=-1).to(dtype),
            compute_patch_membership(torch.tensor(previous[1].label_map, device=device)[None], slot_count),
            earlier_flow,
        )
        later = MatchingInputs(tokens.to(dtype), membership, later_flow)
        affinity = compute_slot_affinity(
            earlier, later, points, points.new_full([1], cues.interval_seconds), config
        )

    logits, background = (
        objectness.pixels.clamp(max=MAX_OBJECTNESS_LOGIT),
        flatten_patches(-objectness.patches).sigmoid(),
    )
    arrays = _copy_to_host(
        slots=slots.vectors,
        unrefined_slots=slots.unrefined_slots,
        area=membership[0].sum(-1),
        centroid=weighted_mean(membership, (points + 0.5) / max(rows, columns))[0],
        appearance=weighted_mean(membership, tokens)[0],
        color=weighted_mean(membership, colors)[0],
        objectness=average_over_pixels(logits, slots.label_map[None], slot_count)[0],
        attention=weighted_mean(membership, flatten_patches(objectness.attention))[0, :, 0],
        motion=weighted_mean(membership, motion)[0, :, 0],
        affinity=affinity[0],
        scene_descriptor=F.normalize((background.mT @ tokens)[0, 0], dim=-1),
    )
    arrays |= {name: arrays[name].astype(np.float16) for name in ("slots", "appearance")}
    return Detections(features.frame.index, features.frame.time, slots.label_map.cpu().numpy(), **arrays)


def _copy_to_host(**tensors: Tensor) -> dict[str, np.ndarray]:
    """Copy all in one transfer, because each transfer waits for the device."""
    flat = torch.cat([tensor.flatten() for tensor in tensors.values()]).cpu()
    parts = flat.split([tensor.numel() for tensor in tensors.values()])
    return {
        name: part.numpy().reshape(tensors[name].shape).copy()
        for name, part in zip(tensors, parts, strict=True)
    }
