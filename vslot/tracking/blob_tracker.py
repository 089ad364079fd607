"""Gives tracklet ids to blobs. Slots link consecutive frames; this resolves contacts, gaps and divisions."""

from dataclasses import dataclass, field

import numpy as np

from vslot.tracking.assignment import find_nearest_pairs, solve_sparse_assignment
from vslot.tracking.blob_tracks import VELOCITY_FRAMES, BlobTracks
from vslot.tracking.config import BlobTrackerConfig
from vslot.tracking.motion import Endpoints, MotionModel
from vslot.tracking.reidentification import Reidentifier
from vslot.types import MIN_FRAME_RATE, BlobDetections


def measure_starts(frames: list[BlobDetections], step: int) -> Endpoints:
    """Return the state of each blob of the first frame, from the later frames in which its slot continues."""
    first, count = frames[0], len(frames[0].centroids)
    origins, is_separate, velocities = np.arange(count), np.ones(count, bool), np.zeros((count, 2))
    durations, counts, weights = np.zeros(count, int), np.zeros(count, int), np.full(count, 1e-9)
    sums = 1e-9 * first.descriptors.astype(float)
    for offset, blobs in enumerate(frames):
        if offset:
            origins = np.append(origins, -1)[blobs.previous]
            is_separate = np.append(is_separate, False)[blobs.previous]
        rows = origins[origins >= 0]
        durations[rows] += 1
        if 0 < offset <= VELOCITY_FRAMES:
            velocities[rows] = (blobs.positions[origins >= 0] - first.positions[rows]) / offset
        is_separate = is_separate & ~blobs.is_touching
        is_clear = is_separate & ~blobs.is_at_border
        # An object that emerges from cover is seen in part at first, so larger views weigh more.
        weight = blobs.sizes[is_clear].astype(float) ** 4
        counts[origins[is_clear]] += 1
        weights[origins[is_clear]] += weight
        sums[origins[is_clear]] += weight[:, None] * blobs.descriptors[is_clear]
    motion = first.positions, velocities, np.hypot(*velocities.T), first.is_at_border
    return Endpoints(
        np.full(count, step), *motion, sums / weights[:, None], counts, first.confidences, durations
    )


@dataclass
class BlobTracker:
    memory_seconds: float
    config: BlobTrackerConfig = field(default_factory=BlobTrackerConfig)
    tracks: BlobTracks = field(default_factory=lambda: BlobTracks.create(np.empty(0, int)))
    reidentifier: Reidentifier = field(init=False)
    last_ids: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # of the previous frame's blobs
    was_touching: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    parents: dict[int, int] = field(default_factory=dict)  # of the daughter cells among `tracks`
    step: int = 0
    last_tracklet_id: int = 0

    def __post_init__(self) -> None:
        self.reidentifier = Reidentifier(self.config)

    def update(
        self, window: list[BlobDetections | None], lookahead: list[BlobDetections | None], frame_rate: float
    ) -> list[np.ndarray]:
        """Return the tracklet id of each blob, or 0, for the frames of `window` that have detections."""
        frames, results = [blobs for blobs in (*window, *lookahead) if blobs], list[np.ndarray]()
        self._discard_lost_tracks(frame_rate, prune_parents=True)
        for blobs in window:
            self.step += 1
            if blobs:
                results.append(
                    self._track_frame(frames[len(results) :][: 1 + self.config.lookahead_frames], frame_rate)
                )
        return results

    def _track_frame(self, frames: list[BlobDetections], frame_rate: float) -> np.ndarray:
        blobs = frames[0]
        if blobs.is_cut:
            self.tracks, self.reidentifier = self.tracks[:0], Reidentifier(self.config)
        ids = np.append(self.last_ids, 0)[blobs.previous]
        is_uncertain = (ids == 0) | np.append(self.was_touching, False)[blobs.previous]
        if (is_uncertain & ((ids == 0) | ~blobs.is_touching)).any():
            self._discard_lost_tracks(frame_rate)
            starts = measure_starts(frames, self.step)
            # A slot that lasts to the end of the lookahead may last for any time.
            durations = np.where(starts.observation_counts == len(frames), np.inf, starts.observation_counts)
            motion = MotionModel(self.config.motion, frame_rate, blobs.mask.width * blobs.mask.height)
            ids = self._reidentify(starts, durations, ids, np.flatnonzero(is_uncertain), motion)
            self._start_tracklets(blobs, durations, ids, can_divide=len(frames) > 1)
        self.reidentifier.add_frame(self.tracks.update(blobs, ids, self.step))
        self.last_ids, self.was_touching = ids, blobs.is_touching
        return ids

    def _reidentify(
        self,
        starts: Endpoints,
        durations: np.ndarray,
        slot_ids: np.ndarray,
        uncertain: np.ndarray,
        motion: MotionModel,
    ) -> np.ndarray:
        """Assign the `uncertain` blobs to the tracklets that no other blob continues."""
        ids = slot_ids.copy()
        ids[uncertain] = 0
        free = self.tracks[~np.isin(self.tracks.ids, ids)]
        if not len(free.ids):
            return ids
        predicted = motion.predict_positions(free, self.step)
        blob, row = find_nearest_pairs(starts.positions[uncertain], predicted)
        continued = uncertain[slot_ids[uncertain] > 0]
        pairs = (
            np.append(uncertain[blob], continued),
            np.append(row, free.ids.searchsorted(slot_ids[continued])),
        )
        blob, row = np.unique(pairs, axis=1)
        ends, has_id = free[row], slot_ids[blob] > 0
        is_same = slot_ids[blob] == ends.ids
        log_odds = self.reidentifier.compute_log_odds(ends, starts[blob], has_id, self.tracks, motion)
        log_odds += self.config.same_slot_log_odds * is_same
        costs = self.config.new_tracklet_log_odds - log_odds
        costs[(durations[blob] < self.config.min_tracklet_frames) & (ends.steps < self.step - 1)] = np.inf
        distances = np.hypot(*(starts.positions[blob] - predicted[row]).T)
        costs[has_id & ~is_same & (distances > self.config.max_contact_distance_sizes * ends.sizes)] = np.inf
        matches = solve_sparse_assignment(blob, row, costs, 0)
        ids[blob[matches]] = ends.ids[matches]
        return ids

    def _start_tracklets(
        self, blobs: BlobDetections, durations: np.ndarray, ids: np.ndarray, can_divide: bool
    ) -> None:
        """Give new tracklet ids, in place, to lasting blobs without one and to daughter cells."""
        born = np.flatnonzero((ids == 0) & (durations >= self.config.min_tracklet_frames))
        daughters, siblings = self._find_divisions(
            blobs, durations if can_divide else np.zeros(len(ids)), ids, born
        )
        parent_ids = ids[siblings]
        if self.reidentifier.frame_count >= self.config.min_tracklet_frames:
            self.reidentifier.add_births(blobs.is_at_border[born], durations[born], blobs.confidences[born])
        born = np.append(born, siblings)
        ids[born] = self.last_tracklet_id + 1 + np.arange(len(born))
        self.last_tracklet_id += len(born)
        self.tracks = BlobTracks.concatenate(
            self.tracks[~np.isin(self.tracks.ids, parent_ids)], BlobTracks.create(ids[born])
        )
        for cells in (daughters, siblings):
            self.parents |= zip(ids[cells].tolist(), parent_ids.tolist(), strict=True)

    def _find_divisions(
        self, blobs: BlobDetections, durations: np.ndarray, ids: np.ndarray, born: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return new cells, and for each the tracked cell that shares the position of its parent with it."""
        is_candidate = (blobs.cell_probabilities > 0.5) & (durations >= self.config.min_daughter_frames)
        born, tracked = born[is_candidate[born]], np.flatnonzero(is_candidate & (ids > 0))
        first, second = find_nearest_pairs(blobs.positions[born], blobs.positions[tracked])
        first, second = born[first], tracked[second]
        parents = self.tracks[self.tracks.ids.searchsorted(ids[second])]
        smaller, larger = np.sort([blobs.sizes[first], blobs.sizes[second]], axis=0)
        midpoints = (blobs.positions[first] + blobs.positions[second]) / 2
        errors = np.hypot(*(midpoints - parents.positions).T)
        is_division = (errors < 0.5 * parents.last_sizes) & (
            errors < np.hypot(*(blobs.positions[second] - parents.positions).T)
        )
        is_division &= (larger < self.config.max_daughter_size_ratio * smaller) & (
            smaller < 0.95 * parents.last_sizes
        )
        is_division &= (parents.observation_counts >= self.config.min_tracklet_frames) & (
            parents.steps >= self.step - 2
        )
        first, second = first[is_division], second[is_division]
        matches = solve_sparse_assignment(first, second, (errors / parents.last_sizes)[is_division], 1.0)
        return first[matches], second[matches]

    def _discard_lost_tracks(self, frame_rate: float, prune_parents: bool = False) -> None:
        tracks = self.tracks
        is_established = self.reidentifier.is_established(tracks.observation_counts, tracks.confidences)
        timeouts = np.where(
            is_established,
            self.memory_seconds,
            min(self.config.tentative_timeout_seconds, self.memory_seconds),
        )
        gaps, is_visible = self.step - 1 - tracks.steps, np.isin(tracks.ids, self.last_ids)
        max_gap = np.sort(gaps[~is_visible])[: self.config.max_lost_track_count].max(initial=0)
        self.tracks = tracks[is_visible | (gaps <= np.minimum(timeouts * frame_rate, max_gap))]
        if prune_parents:
            self.parents = {
                cell: self.parents[cell] for cell in self.tracks.ids.tolist() if cell in self.parents
            }


def follow_slots(ids: np.ndarray, frames: list[BlobDetections]) -> list[np.ndarray]:
    """Return the `ids` of the frame before `frames`, passed along the slots to each of them."""
    return [ids := np.append(ids, 0)[blobs.previous] for blobs in frames]


def estimate_frame_rate(times: list[float]) -> float:
    return max(1 / float(np.median(np.diff(times))), MIN_FRAME_RATE) if len(times) > 1 else MIN_FRAME_RATE
