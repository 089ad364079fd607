"""Composes the results of a window from the interpolated slot masks and the blob masks."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from vslot.masks.instances import InstanceMask, extract_instances
from vslot.masks.interpolation import SoftMask, convert_to_soft_masks, interpolate_masks
from vslot.masks.refinement import compose_id_mask
from vslot.motion.flow import IntervalFlows
from vslot.motion.keyframes import DownscaledFrame
from vslot.rle import RunLengthMask
from vslot.threads import map_in_threads
from vslot.types import BlobDetections, Detections, Result, Window
from vslot.video.region import Region


def compose_results(
    window: Window,
    intervals: list[IntervalFlows],
    previous: tuple[Detections, np.ndarray] | None,
    scores: dict[int, float],
    region: Region,
    has_background: bool,
) -> Iterator[Result]:
    """`previous` is the keyframe before the window with its track ids, if any."""
    blobs_by_frame = {
        frame_blobs.frame_index: (frame_blobs, ids)
        for frame_blobs, ids in zip(window.blobs, window.blob_ids, strict=True)
    }

    def compose_slot_mask(downscaled: DownscaledFrame, soft_masks: Iterable[SoftMask]) -> np.ndarray:
        return compose_id_mask(soft_masks, downscaled, (region.height, region.width), has_background)

    def iter_slot_masks() -> Iterator[tuple[DownscaledFrame, Callable[[], np.ndarray] | None]]:
        """Yield each frame with a function that returns its slot mask, or with None if that is empty."""
        earlier = extract_instances(previous[0].label_map, previous[1], has_background) if previous else {}
        for interval, keyframe, ids in zip(intervals, window.detections, window.ids, strict=True):
            later = extract_instances(keyframe.label_map, ids, has_background)
            if _are_identical(earlier, later):  # nothing has moved, so one mask serves the whole interval
                mask = compose_slot_mask(interval.frames[-1], convert_to_soft_masks(later))
                yield from ((frame, mask.copy if later else None) for frame in interval.output_frames)
            else:
                for frame, soft_masks in interpolate_masks(interval, earlier, later):
                    yield frame, partial(compose_slot_mask, frame, soft_masks)
            earlier = later

    def compose_result(frame: tuple[DownscaledFrame, Callable[[], np.ndarray] | None]) -> Result:
        downscaled, get_slot_mask = frame
        blobs = blobs_by_frame.get(downscaled.index)
        if blobs and get_slot_mask is None and region.is_full_frame:
            runs = blobs[0].mask.relabel(np.append(0, blobs[1]))  # avoids decoding the mask
        else:
            mask = get_slot_mask() if get_slot_mask else compose_slot_mask(downscaled, ())
            runs = RunLengthMask.encode(
                region.uncrop_mask(_add_blobs(mask, *blobs, scores) if blobs else mask)
            )
        frame_scores = {track_id: scores[track_id] for track_id in runs.regions.ids.tolist()}
        return Result(downscaled.index, downscaled.time, downscaled.name, runs, frame_scores)

    return map_in_threads(compose_result, iter_slot_masks())


def _are_identical(first: dict[int, InstanceMask], second: dict[int, InstanceMask]) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(first[n].mask, second[n].mask) for n in first)


def _add_blobs(
    mask: np.ndarray, blobs: BlobDetections, ids: np.ndarray, scores: dict[int, float]
) -> np.ndarray:
    """Draw the blobs into `mask`, except those whose centroid lies on a slot track with a higher score."""
    x, y = blobs.centroids.round().clip(0, np.subtract(mask.shape[::-1], 1)).astype(int).T
    ids, slot_ids = ids.copy(), mask[y, x]
    for blob in np.flatnonzero((slot_ids > 0) & (ids > 0)):
        ids[blob] *= scores[ids[blob]] >= scores[slot_ids[blob]]
    for track_id, (left, top, width, height), blob_mask in blobs.mask.relabel(np.append(0, ids)).iter_crops():
        mask[top : top + height, left : left + width][blob_mask] = track_id
    return mask
