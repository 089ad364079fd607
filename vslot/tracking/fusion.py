"""Joins the slot tracks and the blob tracks into one set of ids, choosing a detector for each object.

In this module a tracklet id is positive for a blob tracklet and negative for a slot track.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from vslot.tracking.blob_tracker import BlobTracker, estimate_frame_rate, follow_slots
from vslot.tracking.detector_selection import DetectorSelector
from vslot.tracking.ids import IdAllocator
from vslot.tracking.overlap import Overlap, measure_overlaps
from vslot.tracking.scoring import SceneContext, TrackScorer
from vslot.tracking.statistics import BlobStatistics
from vslot.tracking.trackers import TrackIds
from vslot.types import BlobDetections, Detections

HYSTERESIS = 0.5  # factor on the score threshold, for a track that has an id
MIN_REPLACING_SCORE = 0.7  # of a blob track that may replace a slot track, so that refinement will keep it
MIN_SAME_OBJECT_IOU = 0.25


@dataclass(frozen=True)
class FusedIds:
    ids: np.ndarray  # [keyframes, K]: the track id of each slot detection, or 0
    blob_ids: list[np.ndarray]  # for each frame that has blob detections
    scores: dict[int, float]  # by track id
    parents: dict[int, int] = field(default_factory=dict)  # of daughter cells, by track id


@dataclass
class TrackFusion:
    blob_tracker: BlobTracker
    allocator: IdAllocator
    min_score: float
    min_blob_score: float  # lower than `min_score` if offline refinement scores the blob tracks again
    blob_statistics: BlobStatistics = field(default_factory=BlobStatistics)
    selector: DetectorSelector = field(default_factory=DetectorSelector)

    def update(
        self,
        keyframes: list[Detections],
        tracked: TrackIds,
        window: list[BlobDetections | None],
        lookahead: list[BlobDetections | None],
        times: list[float],
    ) -> FusedIds:
        """`window` has one item per frame, and `times` also covers `lookahead`."""
        frames, is_static = [blobs for blobs in window if blobs], np.zeros(len(keyframes), bool)
        blob_ids = self.blob_tracker.update(window, lookahead, estimate_frame_rate(times))
        scores = {-track_id: score for track_id, score in tracked.scores.items()}
        suppressed: set[int] = set()
        if frames:
            statistics = self._update_blob_statistics(
                frames, blob_ids, [blobs for blobs in lookahead if blobs]
            )
            scores |= zip(
                statistics.ids.tolist(), self.scorer.score_blob_tracks(statistics).tolist(), strict=True
            )
            blobs_by_frame = {
                blobs.frame_index: (blobs, ids) for blobs, ids in zip(frames, blob_ids, strict=True)
            }
            is_static = np.array([keyframe.frame in blobs_by_frame for keyframe in keyframes])
            suppressed = self._find_suppressed(keyframes, tracked, blobs_by_frame, statistics, scores)

        slot_ids = np.where(np.isin(-tracked.ids, list(suppressed)) & is_static[:, None], 0, -tracked.ids)
        blob_ids = [ids * ~np.isin(ids, list(suppressed)) for ids in blob_ids]
        flat_ids = np.concatenate([slot_ids.ravel(), *blob_ids])
        track_ids = self._assign_ids(keyframes, frames, flat_ids)
        track_by_tracklet = dict(
            zip(flat_ids[track_ids > 0].tolist(), track_ids[track_ids > 0].tolist(), strict=True)
        )
        public_ids = self.allocator.track_ids
        parents = {
            public_ids[cell]: public_ids[parent]
            for cell, parent in self.blob_tracker.parents.items()
            if cell in public_ids and parent in public_ids
        }
        slot_part, *blob_parts, _ = np.split(track_ids, np.cumsum([slot_ids.size, *map(len, blob_ids)]))
        track_scores = {track_id: scores[n] for n, track_id in track_by_tracklet.items() if n in scores}
        return FusedIds(slot_part.reshape(slot_ids.shape), blob_parts, track_scores, parents)

    @property
    def scorer(self) -> TrackScorer:
        return TrackScorer.load_pretrained()

    def _update_blob_statistics(
        self, frames: list[BlobDetections], blob_ids: list[np.ndarray], lookahead: list[BlobDetections]
    ) -> BlobStatistics:
        """Add the window to the stored statistics, and return them with the lookahead added as well."""
        statistics = self.blob_statistics.add_frames(frames, blob_ids)
        self.blob_statistics = statistics.select(self.blob_tracker.tracks.ids)
        return statistics.add_frames(lookahead, follow_slots(blob_ids[-1], lookahead))

    def _find_suppressed(
        self,
        keyframes: list[Detections],
        tracked: TrackIds,
        blobs_by_frame: dict[int, tuple[BlobDetections, np.ndarray]],
        statistics: BlobStatistics,
        scores: dict[int, float],
    ) -> set[int]:
        """Return the tracklets that are no objects, or whose object the other detector outlines better.

        Updates the `scores` of slot tracks.
        """
        selector, (last_blobs, _) = self.selector, blobs_by_frame[max(blobs_by_frame)]
        long_side = max(last_blobs.mask.width, last_blobs.mask.height)
        sizes = dict(zip(statistics.ids.tolist(), (statistics.sizes / long_side).tolist(), strict=True))
        confirmed = {
            n: size for n, size in sizes.items() if scores[n] >= max(self.min_score, MIN_REPLACING_SCORE)
        }
        overlaps, keyframe_counts = list[Overlap](), Counter[int]()
        for keyframe, row in zip(keyframes, tracked.ids, strict=True):
            if keyframe.frame in blobs_by_frame:
                overlaps += measure_overlaps(keyframe, row, *blobs_by_frame[keyframe.frame], list(confirmed))
                keyframe_counts.update(blobs_by_frame[keyframe.frame][1].tolist())
        selector.add_overlaps(overlaps, set(tracked.scores))

        visible_ids = {overlap.track_id for overlap in overlaps}
        selected_ids = sorted(visible_ids - selector.covered_ids)
        if selector.has_blob_objects(overlaps, confirmed):
            selected_ids = [
                n for n in selected_ids if not selector.defers_to_blobs(n, n not in tracked.ids[-1])
            ]
            slot_scores = self.scorer.score_slot_tracks(
                [selector.statistics[n] for n in selected_ids],
                np.array([tracked.own_scores.get(n, scores[-n]) for n in selected_ids]),
                SceneContext(selector.blob_appearance, last_blobs.edge_density),
            )
            scores |= zip([-n for n in selected_ids], slot_scores.tolist(), strict=True)
            selected_ids = [n for n in selected_ids if scores[-n] >= self.min_score]
        suppressed = {-n for n in visible_ids.difference(selected_ids)}
        suppressed |= {
            n
            for n in sizes
            if scores[n] < self.min_blob_score * (HYSTERESIS if n in self.allocator.track_ids else 1)
        }
        selected = [overlap for overlap in overlaps if -overlap.track_id not in suppressed]
        suppressed |= selector.find_parts(selected, sizes, scores, keyframe_counts)
        # An object keeps its id when it passes from one detector to the other.
        for overlap in overlaps:
            source, target = sorted(
                (-overlap.track_id, overlap.best_blob_id), key=lambda n: n not in suppressed
            )
            if overlap.best_iou > MIN_SAME_OBJECT_IOU and source in suppressed and target not in suppressed:
                self.allocator.transfer_id(source, target)
        return suppressed

    def _assign_ids(
        self, keyframes: list[Detections], frames: list[BlobDetections], tracklet_ids: np.ndarray
    ) -> np.ndarray:
        """Return the track ids of all slot detections, followed by those of all blobs."""
        frame_indices = np.concatenate([
            *(np.full(len(keyframe.area), keyframe.frame) for keyframe in keyframes),
            *(np.full(len(blobs.centroids), blobs.frame_index) for blobs in frames),
        ])  # fmt: skip
        positions = np.concatenate([
            *(keyframe.centroid for keyframe in keyframes),
            *(blobs.centroids / max(blobs.mask.width, blobs.mask.height) for blobs in frames),
        ])  # fmt: skip
        order = np.argsort(frame_indices, kind="stable")
        track_ids = np.empty(len(order), int)
        track_ids[order] = self.allocator.assign_ids(
            tracklet_ids[order], frame_indices[order], positions[order]
        )
        return track_ids
