"""Interpolates masks between two keyframes, by warping both with optical flow."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from vslot.masks.instances import Box, InstanceMask
from vslot.motion.flow import IntervalFlows, get_pixel_grid, sample_image
from vslot.motion.keyframes import DownscaledFrame

BOX_MARGIN_PIXELS = 6  # padding in which edge refinement may move the boundary
PHOTOMETRIC_ERROR_FLOOR = 3.0  # gray levels; a smaller photometric error is noise


@dataclass(frozen=True)
class SoftMask:
    id: int
    box: Box
    mask: np.ndarray  # float32 over the box, 0 to 1


@dataclass(frozen=True)
class WarpSource:
    """A keyframe as the warp source for an intermediate frame."""

    rgb: np.ndarray
    instances: dict[int, InstanceMask]
    flow: np.ndarray  # from the intermediate frame to this keyframe, at half the size of `rgb`
    temporal_weight: float  # 1 at this keyframe, 0 at the other


def _pad_union_box(boxes: list[Box], height: int, width: int, margin: int = BOX_MARGIN_PIXELS) -> Box:
    left, top, right, bottom = zip(*boxes, strict=True)
    return (
        max(min(left) - margin, 0), max(min(top) - margin, 0),
        min(max(right) + margin, width), min(max(bottom) + margin, height),
    )  # fmt: skip


def crop_to_box(image: np.ndarray, box: Box) -> np.ndarray:
    return image[box[1] : box[3], box[0] : box[2]]


def convert_to_soft_masks(instances: dict[int, InstanceMask]) -> Iterator[SoftMask]:
    for track_id, instance in instances.items():
        box = _pad_union_box([instance.box], *instance.mask.shape)
        yield SoftMask(track_id, box, crop_to_box(instance.mask, box) / np.float32(255))


def _blend_keyframes(rgb: np.ndarray, sources: tuple[WarpSource, WarpSource]) -> Iterator[SoftMask]:
    """Blend both warped keyframes, weighted per pixel by temporal distance and photometric error."""
    height, width = rgb.shape[:2]
    coordinate_maps = [_compute_coordinate_map(source.flow, height, width) for source in sources]
    warped_boxes: dict[int, list[Box]] = defaultdict(list)
    for source, coordinate_map in zip(sources, coordinate_maps, strict=True):
        coarse_map = np.ascontiguousarray(coordinate_map[::4, ::4])
        for track_id, instance in source.instances.items():
            if warped_box := _warp_box(instance.box, coarse_map):
                warped_boxes[track_id].append(warped_box)
    if not warped_boxes:
        return
    boxes = {
        track_id: _pad_union_box(warped_boxes[track_id], height, width) for track_id in sorted(warped_boxes)
    }
    union_box = _pad_union_box(list(boxes.values()), height, width, margin=1)
    previous_weight, next_weight = (
        _compute_blend_weight(rgb, source, coordinate_map, union_box)
        for source, coordinate_map in zip(sources, coordinate_maps, strict=True)
    )
    weights, total = np.empty((2, height, width), np.float32), (previous_weight + next_weight) * 255
    for weight, raw_weight in zip(weights, (previous_weight, next_weight), strict=True):
        np.divide(raw_weight, total, out=crop_to_box(weight, union_box))
    for track_id, box in boxes.items():
        warped_masks = [
            sample_image(source.instances[track_id].mask, crop_to_box(coordinate_map, box))
            * crop_to_box(weight, box)
            for source, coordinate_map, weight in zip(sources, coordinate_maps, weights, strict=True)
            if track_id in source.instances
        ]
        yield SoftMask(track_id, box, sum(warped_masks[1:], warped_masks[0]))


def interpolate_masks(
    flows: IntervalFlows,
    previous_instances: dict[int, InstanceMask],
    next_instances: dict[int, InstanceMask],
) -> Iterator[tuple[DownscaledFrame, Iterator[SoftMask]]]:
    """Yield each frame after the previous keyframe with its masks, given both keyframes' instances."""
    frames = flows.frames
    first, last = frames[0], frames[-1]
    for i, downscaled in enumerate(frames[1:-1], 1):
        position = i / (len(frames) - 1)
        sources = (
            WarpSource(first.rgb, previous_instances, flows.get_backward_flow(i), 1 - position),
            WarpSource(last.rgb, next_instances, flows.get_forward_flow(i), position),
        )
        yield downscaled, _blend_keyframes(downscaled.rgb, sources)
    yield last, convert_to_soft_masks(next_instances)


def _compute_coordinate_map(flow: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return each pixel's coordinates in the keyframe."""
    return cv2.scaleAdd(cv2.resize(flow, (width, height)), 2, get_pixel_grid(height, width))


def _compute_blend_weight(
    rgb: np.ndarray, source: WarpSource, coordinate_map: np.ndarray, box: Box
) -> np.ndarray:
    """Return the keyframe's unnormalized blend weight for each pixel of `box`."""
    warped = sample_image(source.rgb, crop_to_box(coordinate_map, box))
    difference = cv2.cvtColor(cv2.absdiff(warped, crop_to_box(rgb, box)), cv2.COLOR_RGB2GRAY)
    return (
        source.temporal_weight
        / (cv2.boxFilter(difference, cv2.CV_32F, (3, 3)) + PHOTOMETRIC_ERROR_FLOOR) ** 2
    )


def _warp_box(box: Box, coarse_map: np.ndarray) -> Box | None:
    """Return the bounding box of the pixels that map into `box`. `coarse_map` has a stride of 4."""
    inside = cv2.inRange(coarse_map, (box[0] - 2, box[1] - 2), (box[2] + 2, box[3] + 2))  # type: ignore[call-overload]
    x, y, width, height = cv2.boundingRect(inside)
    return (4 * x - 2, 4 * y - 2, 4 * (x + width), 4 * (y + height)) if width else None
