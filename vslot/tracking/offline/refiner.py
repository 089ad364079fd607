"""With the whole clip known, links tracks again, scores them again and selects them."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from vslot.tracking.blob_tracker import estimate_frame_rate
from vslot.tracking.config import BlobTrackerConfig
from vslot.tracking.ids import IdAllocator
from vslot.tracking.offline.linking import Relabeling, relink_tracks
from vslot.tracking.offline.segments import SegmentCollector
from vslot.tracking.offline.selection import TrackInterval, select_top_tracks
from vslot.tracking.offline.summaries import summarize_tracks
from vslot.tracking.plausibility import TrackCounts, count_tracks
from vslot.tracking.scoring import TrackScorer
from vslot.types import Result, Window


@dataclass
class Refinement:
    """Maps the ids of the first pass to the final ones."""

    counts: TrackCounts = field(default_factory=TrackCounts)
    changes_results: bool = False
    frame_indices: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # source frame numbers
    relabeling: Relabeling = field(default_factory=Relabeling)
    final_ids: dict[int, list[tuple[TrackInterval, int]]] = field(default_factory=dict)  # by corrected id
    scores: dict[int, float] = field(default_factory=dict)  # of blob tracks, by corrected id
    parents: dict[int, int] = field(default_factory=dict)  # of daughter cells, by final id

    def get_final_id(self, track_id: int, frame_index: int) -> int:
        position = self.frame_indices.searchsorted(frame_index)
        segments = self.final_ids.get(self.relabeling.get_id(track_id, frame_index), [])
        return next(
            (final_id for segment, final_id in segments if segment.first <= position <= segment.last), 0
        )

    def apply(self, result: Result) -> Result:
        if not self.changes_results:
            return result
        table, scores = np.zeros(max(result.scores, default=0) + 1, int), {}
        for track_id, score in result.scores.items():
            table[track_id] = final_id = self.get_final_id(track_id, result.index)
            if final_id:
                corrected_id = self.relabeling.get_id(track_id, result.index)
                scores[final_id] = (score + self.scores.get(corrected_id, score)) / 2
        return replace(result, runs=result.runs.relabel(table), scores=dict(sorted(scores.items())))


def refine_tracks(
    read_windows: Callable[[], Iterator[Window]],
    min_score: float,
    max_count: int | None,
    memory_seconds: float,
) -> Refinement:
    """`read_windows` reads the first pass from its start."""
    collector, frame_indices, times = SegmentCollector(BlobTrackerConfig()), list[int](), list[float]()
    visible_ids, slot_ids, parents = set[int](), set[int](), dict[int, int]()
    for window in read_windows():
        frame_indices += [result.index for result in window.results]
        times += [result.time for result in window.results]
        visible_ids.update(*(result.scores for result in window.results))
        slot_ids.update(*(ids.tolist() for ids in window.ids))
        parents |= window.parents
        for blobs, ids in zip(window.blobs, window.blob_ids, strict=True):
            collector.add_frame(blobs, ids, bisect_left(frame_indices, blobs.frame_index))
    if not collector.segment_count and len(visible_ids) <= (max_count or len(visible_ids)):
        return Refinement(TrackCounts(len(visible_ids)))

    # A track that the slot detector has had at some time keeps its id, and the score that confirmed it.
    relabeling = relink_tracks(collector, estimate_frame_rate(times), memory_seconds, parents, slot_ids)
    tracks, statistics = summarize_tracks(read_windows(), relabeling)
    blob_scores = zip(
        statistics.ids.tolist(),
        TrackScorer.load_pretrained().score_blob_tracks(statistics).tolist(),
        strict=True,
    )
    scores = {track_id: score for track_id, score in blob_scores if track_id not in slot_ids}
    # The offline score knows the whole clip, but only the online one knew the rejected tracks.
    online_scores = dict(zip(tracks.ids.tolist(), tracks.score_sums / tracks.frame_counts, strict=True))
    offline_scores = np.array([scores.get(track_id, score) for track_id, score in online_scores.items()])
    tracks = replace(tracks, score_sums=(tracks.score_sums + offline_scores * tracks.frame_counts) / 2)
    is_confirmed = tracks.score_sums >= min_score * tracks.frame_counts
    is_confirmed |= np.isin(tracks.ids, list(slot_ids))
    if max_count and is_confirmed.sum() < max_count:  # the known count is evidence for the best of the rest
        is_confirmed[
            np.argsort(-tracks.score_sums * ~is_confirmed, kind="stable")[: max_count - is_confirmed.sum()]
        ] = True
    tracks = tracks[is_confirmed]
    if max_count and len(tracks.ids) > max_count:
        chains = select_top_tracks(tracks, max_count)
    else:
        spans = zip(tracks.ids.tolist(), tracks.firsts.tolist(), tracks.lasts.tolist(), strict=True)
        chains = [[TrackInterval(*span)] for span in spans]

    counts = count_tracks(tracks, statistics, len(chains), len(frame_indices))
    refinement, allocator = (
        Refinement(counts, True, np.array(frame_indices), relabeling, scores=scores),
        IdAllocator(),
    )
    for chain in chains:
        final_id = allocator.allocate_id()
        for segment in chain:
            refinement.final_ids.setdefault(segment.track_id, []).append((segment, final_id))
    for daughter, parent in parents.items():
        # A division is at the start of the daughter's first pass track, and at the end of the parent's.
        firsts = refinement.final_ids.get(daughter)
        lasts = refinement.final_ids.get(relabeling.get_id(parent, frame_indices[-1]))
        if firsts and lasts and firsts[0][1] != lasts[-1][1]:
            refinement.parents[firsts[0][1]] = lasts[-1][1]
    return refinement
