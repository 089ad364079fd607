"""Decides for each object whether its slot track or its blob tracks outline it."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from vslot.detection.frame_detector import MAX_BLOB_SIZE
from vslot.slots.merger import l2_normalize
from vslot.tracking.overlap import Overlap
from vslot.tracking.statistics import SlotStatistics


@dataclass(frozen=True)
class DetectorSelectionConfig:
    """Sizes are square roots of areas, as fractions of the frame's long side."""

    # The object head outlines an object better the more patches it spans. Blobs replace a slot track if they
    # cover a fraction of it that is interpolated from the size per blob.
    coverage_sizes: tuple[float, ...] = (1 / 25, 1 / 15, 1 / 13, 1 / 12)
    min_coverages: tuple[float, ...] = (0.15, 0.45, 0.55, 1.3)
    coverage_hysteresis: float = 0.8  # factor on that fraction, for a track that is already replaced
    max_part_count: float = 2.5  # more blobs on a slot track are a crowd
    min_matched_coverage: float = 0.7  # with it, both detectors agree on an object, whichever outlines it
    max_container_activity: float = 0.12  # both its motion and the fraction of it that is foreground
    max_deferred_size: float = 0.075
    min_motion: float = 0.3
    min_part_size: float = 0.12  # of a slot track's size; a smaller blob on it is a part if it scores lower


@dataclass
class DetectorSelector:
    """Keys are the slot tracker's ids."""

    config: DetectorSelectionConfig = field(default_factory=DetectorSelectionConfig)
    statistics: dict[int, SlotStatistics] = field(default_factory=dict)
    covered_ids: set[int] = field(default_factory=set)
    appearance_sum: np.ndarray | None = None  # of the DINOv2 features of slot tracks that blobs match

    @property
    def blob_appearance(self) -> np.ndarray | None:
        return None if self.appearance_sum is None else l2_normalize(self.appearance_sum)

    def add_overlaps(self, overlaps: list[Overlap], live_ids: set[int]) -> None:
        """Accumulate a window's `overlaps`, and forget the slot tracks that are not in `live_ids`."""
        self.statistics = {n: each for n, each in self.statistics.items() if n in live_ids}
        for overlap in overlaps:
            previous = self.statistics.get(overlap.track_id)
            self.statistics[overlap.track_id] = (
                previous.add(overlap.statistics) if previous else overlap.statistics
            )
        visible_ids = {overlap.track_id for overlap in overlaps}
        self.covered_ids = (self.covered_ids & live_ids) - visible_ids | set(
            filter(self._is_covered, visible_ids)
        )
        for track_id in filter(self._is_matched, sorted(visible_ids)):
            appearance = self.statistics[track_id].appearance
            self.appearance_sum = (
                appearance if self.appearance_sum is None else self.appearance_sum + appearance
            )

    def has_blob_objects(self, overlaps: list[Overlap], confirmed_sizes: dict[int, float]) -> bool:
        """Return whether any confirmed blob track is small, and no part of a large moving object."""
        config = self.config
        part_ids = {
            blob_id
            for overlap in overlaps
            if not self._is_matched(overlap.track_id)
            and overlap.statistics.motion > config.min_motion
            and overlap.statistics.size > config.max_deferred_size
            for blob_id in overlap.contained_blob_ids
        }
        return any(size < MAX_BLOB_SIZE and n not in part_ids for n, size in confirmed_sizes.items())

    def defers_to_blobs(self, track_id: int, has_ended: bool) -> bool:
        """In a scene with blob objects, return whether the foreground network decides on this region.

        It has seen any small moving region. A motionless one in which blobs move is their container.
        """
        config, track = self.config, self.statistics[track_id]
        # The first keyframe has no flow, and a detection that moves after it is not held.
        is_moving = track.motion > config.min_motion or (has_ended and track.keyframe_count == 1)
        is_small_and_moving = track.size < config.max_deferred_size and is_moving
        activity = max(track.motion, track.foreground_coverage)
        return is_small_and_moving or (track.blob_count > 0.5 and activity < config.max_container_activity)

    def find_parts(
        self, overlaps: list[Overlap], sizes: dict[int, float], scores: dict[int, float], counts: Counter[int]
    ) -> set[int]:
        """Return the blob tracks that lie on a slot track of `overlaps` in most of their `counts` keyframes.

        `scores` has the slot tracks under their negated ids.
        """
        part_counts = Counter(
            blob_id
            for overlap in overlaps
            for blob_id in overlap.contained_blob_ids
            if sizes[blob_id] > self.config.min_part_size * overlap.statistics.size
            or scores[blob_id] < scores[-overlap.track_id]
        )
        return {blob_id for blob_id, count in part_counts.items() if 2 * count > counts[blob_id]}

    def _is_matched(self, track_id: int) -> bool:
        coverage = self.statistics[track_id].blob_coverage
        return track_id in self.covered_ids or coverage > self.config.min_matched_coverage

    def _is_covered(self, track_id: int) -> bool:
        config, track = self.config, self.statistics[track_id]
        size = track.size / np.sqrt(max(track.blob_count - config.max_part_count + 1, 1))
        min_coverage = np.interp(size, config.coverage_sizes, config.min_coverages)
        factor = config.coverage_hysteresis if track_id in self.covered_ids else 1
        return bool(track.blob_coverage > factor * min_coverage)
