"""Links the segments of blob tracks again, with the evidence of the whole clip.

Each round solves one assignment between all free ends and starts, and fixes the links that are clear. A chain
pools its descriptors, so ambiguous links are decided last, when the most is known about each object.
"""

from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.sparse import csr_array

from vslot.tracking.assignment import compute_match_margins, find_nearest_pairs, solve_sparse_assignment
from vslot.tracking.blob_tracks import BlobTracks
from vslot.tracking.motion import MotionModel
from vslot.tracking.offline.segments import SegmentCollector, SegmentStarts
from vslot.tracking.reidentification import Reidentifier

CANDIDATE_COUNT = 14  # ends per start, of which about half are later and so impossible
PAIR_BATCH_SIZE = 50_000


@dataclass
class Relabeling:
    """For each id that changes, in order: the source frame number of each change, and the new id."""

    changes: dict[int, list[tuple[int, int]]] = field(default_factory=dict)

    def get_id(self, track_id: int, frame_index: int) -> int:
        changes = self.changes.get(track_id, [])
        count = bisect_right(changes, frame_index, key=lambda change: change[0])
        return changes[count - 1][1] if count else track_id


def relink_tracks(
    collector: SegmentCollector,
    frame_rate: float,
    memory_seconds: float,
    parents: dict[int, int],
    fixed_ids: Collection[int],
) -> Relabeling:
    """The tracks `fixed_ids` stay as they are. A parent cell ends, and a daughter starts, at its division."""
    relabeling, reidentifier = Relabeling(), collector.reidentifier
    if not collector.segment_count:
        return relabeling
    starts, ends = collector.get_segments()
    next_id = max([starts.track_ids.max(), *fixed_ids]) + 1
    is_free = ~np.isin(starts.track_ids, list(fixed_ids))
    if not is_free.any():
        return relabeling
    starts, ends = starts[is_free], ends[is_free]
    previous = _find_previous_rows(starts.track_ids)
    is_born = (previous < 0) & (starts.steps >= reidentifier.config.min_tracklet_frames)
    born = _pool_segments(ends, _find_roots(previous))[is_born]
    reidentifier.add_births(starts.is_at_border[is_born], born.observation_counts, born.confidences)

    can_start = ~(np.isin(starts.track_ids, list(parents)) & (previous < 0))
    can_end = ~np.isin(starts.track_ids, list(parents.values())) | np.isin(np.arange(len(previous)), previous)
    motion = MotionModel(reidentifier.config.motion, frame_rate, collector.frame_area)
    links = np.full(len(previous), -1)  # the row that each segment continues
    for min_margin in reidentifier.config.link_margins:
        chains = _pool_segments(ends, roots := _find_roots(links))
        free_starts, free_ends = (
            np.flatnonzero(can_start & (links < 0)),
            np.setdiff1d(np.flatnonzero(can_end), links),
        )
        later, earlier = _find_candidates(
            starts, ends, previous, free_starts, free_ends, memory_seconds * frame_rate
        )
        if not len(later):
            break
        batches = np.array_split(np.array([later, earlier]), len(later) // PAIR_BATCH_SIZE + 1, axis=1)
        log_odds = np.concatenate(
            [_score_links(reidentifier, motion, starts, chains, previous, *x) for x in batches]
        )
        matches = solve_sparse_assignment(later, earlier, -log_odds, 0)
        if not len(matches):
            break
        margins = compute_match_margins(later, earlier, log_odds.clip(0), matches)
        later, earlier, best_margins = later[matches], earlier[matches], np.zeros(len(links))
        # Each chain gains only its clearer link, so that the other is decided with the pooled descriptors.
        joined = np.array([later, roots[earlier]])
        np.maximum.at(best_margins, joined.ravel(), np.tile(margins, 2))
        is_fixed = (margins >= best_margins[joined].max(0).clip(min_margin)) | (min_margin == 0)
        links[later[is_fixed]] = earlier[is_fixed]

    # A chain keeps the id of the track that it starts. One that starts within a track gets an unused id.
    new_ids = np.where(previous < 0, starts.track_ids, next_id + np.arange(len(links)))[_find_roots(links)]
    for row in np.flatnonzero(new_ids != np.where(previous < 0, starts.track_ids, new_ids[previous])):
        change = int(starts.frame_indices[row]), int(new_ids[row])
        relabeling.changes.setdefault(int(starts.track_ids[row]), []).append(change)
    return relabeling


def _find_candidates(
    starts: SegmentStarts,
    ends: BlobTracks,
    previous: np.ndarray,
    later: np.ndarray,
    earlier: np.ndarray,
    memory_frames: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs of `later` and `earlier` rows: neighbors in space and time, and first pass links."""
    speed = np.average(ends.speeds, weights=ends.observation_counts) + 1e-3
    start_points, end_points = (
        np.column_stack([each.positions, speed * each.steps]) for each in (starts, ends)
    )
    first, second = find_nearest_pairs(start_points[later], end_points[earlier], CANDIDATE_COUNT)
    continued = later[np.isin(previous[later], earlier)]
    later, earlier = np.unique(
        [np.append(later[first], continued), np.append(earlier[second], previous[continued])], axis=1
    )
    gaps = starts.steps[later] - ends.steps[earlier]
    is_possible = (gaps > 0) & (gaps <= memory_frames + 1) & (starts.scenes[later] == starts.scenes[earlier])
    return later[is_possible], earlier[is_possible]


def _score_links(
    reidentifier: Reidentifier,
    motion: MotionModel,
    starts: SegmentStarts,
    chains: BlobTracks,
    previous: np.ndarray,
    later: np.ndarray,
    earlier: np.ndarray,
) -> np.ndarray:
    first, is_first_pass = starts[later], previous[later] == earlier
    chain_starts = replace(
        chains[later],
        steps=first.steps,
        positions=first.positions,
        velocities=chains.first_velocities[later],
        is_at_border=first.is_at_border,
    )
    log_odds = reidentifier.compute_log_odds(
        chains[earlier],
        chain_starts,
        first.has_slot,
        chains[np.unique(earlier)],
        motion,
    )
    return log_odds + reidentifier.config.first_pass_log_odds * is_first_pass


def _find_previous_rows(track_ids: np.ndarray) -> np.ndarray:
    """Return, for each row, the nearest earlier row with the same id, or -1."""
    order, previous = np.argsort(track_ids, kind="stable"), np.full(len(track_ids), -1)
    is_same = np.diff(track_ids[order]) == 0
    previous[order[1:][is_same]] = order[:-1][is_same]
    return previous


def _find_roots(links: np.ndarray) -> np.ndarray:
    roots = np.where(links < 0, np.arange(len(links)), links)
    while (roots != roots[roots]).any():
        roots = roots[roots]
    return roots


def _pool_segments(ends: BlobTracks, roots: np.ndarray) -> BlobTracks:
    """Give each segment the counts and means of its whole chain."""
    counts, membership = (
        ends.observation_counts,
        csr_array((np.ones(len(roots)), (roots, np.arange(len(roots))))),
    )

    def compute_means(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return ((membership @ (values.T * weights).T)[roots].T / (membership @ weights)[roots]).T

    return replace(
        ends,
        descriptors=compute_means(ends.descriptors, ends.descriptor_counts + 1e-3 * counts),
        descriptor_counts=(membership @ ends.descriptor_counts)[roots],
        speeds=compute_means(ends.speeds, counts - 0.99),  # a single observation has no step
        confidences=compute_means(ends.confidences, counts),
        observation_counts=(membership @ counts)[roots],
    )
