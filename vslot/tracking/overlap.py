"""Measures how the slot tracks and the blob tracks of a keyframe overlap."""

from dataclasses import dataclass

import cv2
import numpy as np

from vslot.slots.merger import l2_normalize
from vslot.tracking.statistics import SlotStatistics
from vslot.types import BlobDetections, Detections

MIN_MOVING_CHANGE = 15  # gray levels from the background
# A large blob of low confidence is often a part of an object. A blob covers nothing below a confidence
# that rises with its size, as a fraction of the long side, and covers fully at CONFIDENCE_RAMP above that.
BLOB_SIZES, MIN_CONFIDENCES, CONFIDENCE_RAMP = (1 / 30, 1 / 20), (0.2, 0.55), 0.2


@dataclass(frozen=True)
class Overlap:
    """One slot track in one keyframe."""

    track_id: int
    statistics: SlotStatistics
    contained_blob_ids: list[int]  # the tracklets of the blobs whose centroid lies on it
    best_blob_id: int  # that of the confirmed blob with the highest IoU
    best_iou: float


def measure_overlaps(
    keyframe: Detections,
    track_ids: np.ndarray,
    blobs: BlobDetections,
    blob_ids: np.ndarray,
    confirmed_ids: list[int],
) -> list[Overlap]:
    """`track_ids` has one item per detection, and `blob_ids` one per blob."""
    is_confirmed = np.isin(blob_ids, confirmed_ids)
    height, width = keyframe.label_map.shape
    track_map = np.append(0, track_ids)[keyframe.label_map]
    blob_map = cv2.resize(blobs.mask.decode(), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    blob_areas = np.bincount(blob_map.ravel(), minlength=len(is_confirmed) + 1)[1:]
    x, y = ((blobs.centroids + 0.5) * (width / blobs.mask.width, height / blobs.mask.height)).astype(int).T
    track_under_blob = track_map[y.clip(0, height - 1), x.clip(0, width - 1)]
    is_moving_object = is_confirmed & (blobs.changes > MIN_MOVING_CHANGE)
    min_confidences = np.interp(
        blobs.sizes / max(blobs.mask.width, blobs.mask.height), BLOB_SIZES, MIN_CONFIDENCES
    )
    reliabilities = ((blobs.confidences - min_confidences) / CONFIDENCE_RAMP).clip(0, 1)
    overlaps = []
    for track_id in np.unique(track_map[track_map > 0]).tolist():
        counts = np.bincount(blob_map[track_map == track_id], minlength=len(is_confirmed) + 1)
        area, intersections = counts.sum(), counts[1:] * is_confirmed
        ious = np.append(intersections / (area + blob_areas - intersections), 0)
        weights, contained = (
            keyframe.area * (track_ids == track_id),
            np.flatnonzero(track_under_blob == track_id),
        )
        statistics = SlotStatistics(
            size=float(np.sqrt(area) / max(height, width)),
            motion=float(weights @ keyframe.motion / max(weights.sum(), 1e-6)),
            blob_coverage=float(intersections @ reliabilities / area),
            foreground_coverage=float(1 - counts[0] / area),
            blob_count=float(is_moving_object[contained].sum()),
            appearance=l2_normalize(weights @ keyframe.appearance.astype(np.float32)),
        )
        contained_ids, best_id = blob_ids[contained], np.append(blob_ids, 0)[ious.argmax()]
        overlaps.append(
            Overlap(
                track_id,
                statistics,
                contained_ids[contained_ids > 0].tolist(),
                int(best_id),
                float(ious.max()),
            )
        )
    return overlaps
