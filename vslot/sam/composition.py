"""Turns the logits of SAM 2 in keyframes into id masks for every frame."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import cv2
import numpy as np
from scipy.special import expit

from vslot.masks.instances import InstanceMask
from vslot.masks.interpolation import interpolate_masks
from vslot.masks.refinement import compose_id_mask
from vslot.motion.flow import IntervalFlows
from vslot.motion.keyframes import KeyframeInterval
from vslot.resizing import Size
from vslot.rle import RunLengthMask
from vslot.sam.propagation import SegmentLogits
from vslot.types import Result
from vslot.video.region import Region

type Instances = dict[int, InstanceMask]  # by track id


def find_duplicates(keyframes: Iterable[SegmentLogits], max_covered_fraction: float) -> set[int]:
    """Return the segments that are mostly covered by those with a lower index."""
    areas, covered_areas = Counter[int](), Counter[int]()
    for logits in keyframes:
        is_covered = np.False_
        for index, values in logits.items():
            mask = values > 0
            areas[index] += np.count_nonzero(mask)
            covered_areas[index] += np.count_nonzero(mask & is_covered)
            is_covered = is_covered | mask
    return {index for index, area in areas.items() if covered_areas[index] > max_covered_fraction * area}


def create_instances(logits: dict[int, np.ndarray], size: Size, allows_nesting: bool) -> Instances:
    """Return soft masks of `size`, given `logits` by track id.

    An overlap goes to the highest logit. With `allows_nesting` it goes to the smaller mask, so that a
    prompted bag is not lost in the mask of the person who carries it.
    """
    resized = {track_id: cv2.resize(values, size) for track_id, values in logits.items()}
    max_logits = np.max([*resized.values()], axis=0) if resized else 0
    instances, remainder = {}, np.full(size[::-1], 255, np.float32)
    for track_id in sorted(logits, key=lambda track_id: np.count_nonzero(logits[track_id] > 0)):
        values = resized[track_id]
        limit = remainder if allows_nesting else 255 * (values == max_logits)
        mask = np.uint8(np.minimum(255 * expit(2 * values), limit))
        remainder -= mask
        left, top, width, height = cv2.boundingRect(np.uint8(mask > 127))
        if width:
            instances[track_id] = InstanceMask(mask, (left, top, left + width, top + height))
    return instances


def interpolate_id_masks(
    interval: KeyframeInterval, previous_instances: Instances, next_instances: Instances, region: Region
) -> Iterator[np.ndarray]:
    """Yield the full-frame id mask of each frame after the previous keyframe."""
    flows = IntervalFlows(interval.frames)
    for frame, soft_masks in interpolate_masks(flows, previous_instances, next_instances):
        yield region.uncrop_mask(compose_id_mask(soft_masks, frame, (region.height, region.width), True))


def replace_tracks(
    result: Result, mask: np.ndarray, redrawn_ids: Collection[int], scores: dict[int, float]
) -> Result:
    """Take `redrawn_ids` from `mask`. The other tracks keep their pixels. `scores` has the latest by id."""
    kept = result.runs.select_ids(tuple(result.scores.keys() - redrawn_ids)).decode()
    runs = RunLengthMask.encode(np.where(kept > 0, kept, mask))
    return replace(
        result, runs=runs, scores={track_id: scores[track_id] for track_id in runs.regions.ids.tolist()}
    )
