"""Applies `--objects` to a file: keeps the best tracks of the whole clip, and chains their fragments."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

STATIC_WEIGHT = 0.15  # of a track that never moves, against 1 for one that moves freely
MAX_ANCHOR_COUNT = 30  # tracks that are tried as the pattern which the others should resemble
MIN_FILLER_SIMILARITY = 0.5  # to that pattern, for a track that fills a gap which the best ones leave
MIN_SEGMENT_FRAMES = 3
MAX_HANDOVER_FRAMES = 32
MAX_CHAIN_COST = 4.0  # in object sizes; within it, a track continues a chain although an id is still unused


@dataclass(frozen=True)
class TrackSummaries:
    """One row per track. Frames are positions in the clip, from 0, and lengths are in pixels."""

    ids: np.ndarray
    firsts: np.ndarray
    lasts: np.ndarray
    starts: np.ndarray  # [N, 2]: the first centroid
    ends: np.ndarray
    sizes: np.ndarray
    frame_counts: np.ndarray
    score_sums: np.ndarray  # over its frames
    mobilities: np.ndarray  # from 0 to 1
    appearances: np.ndarray  # [N, width]: the unit DINOv2 feature of a slot track, or zeros

    def __getitem__(self, index: np.ndarray) -> TrackSummaries:
        return TrackSummaries(*(column[index] for column in vars(self).values()))

    def compute_similarities(self, row: int, others: np.ndarray | slice = np.s_[:]) -> np.ndarray:
        size_ratios = np.exp(-np.abs(np.log(self.sizes[others] / self.sizes[row])) / 2)
        own, appearances = self.appearances[row], self.appearances[others]
        is_slot_track = appearances.any(1)
        unlike_kinds = np.where(is_slot_track == own.any(), 1, MIN_FILLER_SIMILARITY)
        return size_ratios * np.where(
            is_slot_track & own.any(), (appearances @ own).clip(0) ** 2, unlike_kinds
        )


@dataclass(frozen=True)
class TrackInterval:
    track_id: int
    first: int
    last: int


def select_top_tracks(tracks: TrackSummaries, count: int) -> list[list[TrackInterval]]:
    """Return at most `count` objects, each as segments of tracks that follow one another."""
    values = tracks.score_sums * (STATIC_WEIGHT + (1 - STATIC_WEIGHT) * tracks.mobilities)
    candidates = [
        tracks.compute_similarities(row) for row in np.argsort(-values, kind="stable")[:MAX_ANCHOR_COUNT]
    ]
    similarities = max(candidates, key=lambda each: np.sort(values * (0.2 + each))[-count:].sum())
    order = np.argsort(-values * (0.2 + similarities), kind="stable")
    best, rest = order[:count], order[count:]
    is_filler = (similarities[rest] > MIN_FILLER_SIMILARITY) | _find_continuations(tracks[rest], tracks[best])
    return _chain_segments(tracks, _admit_segments(tracks, np.append(best, rest[is_filler]), count), count)


def _find_continuations(tracks: TrackSummaries, best: TrackSummaries) -> np.ndarray:
    """Return which of `tracks` begin where and when one of `best` ends, or the converse."""
    is_continuation = np.zeros(len(tracks.ids), bool)
    units = np.append(np.full(2, 2 * np.median(best.sizes)), (MAX_HANDOVER_FRAMES, np.log(2)))
    for own, other in (
        ((tracks.starts, tracks.firsts), (best.ends, best.lasts)),
        ((tracks.ends, tracks.lasts), (best.starts, best.firsts)),
    ):
        tree = KDTree(np.column_stack([*other, np.log(best.sizes)]) / units)
        is_continuation |= tree.query(np.column_stack([*own, np.log(tracks.sizes)]) / units, p=np.inf)[0] <= 1
    return is_continuation


def _admit_segments(tracks: TrackSummaries, rows: np.ndarray, count: int) -> list[tuple[int, int, int]]:
    """Give each row in turn the intervals in which fewer than `count` are present: (first, last, row)."""
    occupancy, segments = np.zeros(tracks.lasts.max() + 1, int), []
    for row in rows.tolist():
        first, stop = int(tracks.firsts[row]), int(tracks.lasts[row]) + 1
        is_free = np.concatenate([[False], occupancy[first:stop] < count, [False]])
        for begin, end in (first + np.flatnonzero(np.diff(is_free)).reshape(-1, 2)).tolist():
            if end - begin >= min(MIN_SEGMENT_FRAMES, stop - first):
                occupancy[begin:end] += 1
                segments.append((begin, end - 1, row))
    return segments


def _chain_segments(
    tracks: TrackSummaries, segments: list[tuple[int, int, int]], count: int
) -> list[list[TrackInterval]]:
    chains: list[list[TrackInterval]] = []
    last_frames, last_rows, chain_by_row = np.zeros(count, int), np.zeros(count, int), dict[int, int]()
    for first, last, row in sorted(segments, key=lambda segment: segment[0]):
        chain = chain_by_row.get(row, -1)
        if chain < 0 or last_frames[chain] >= first:
            free = np.flatnonzero(last_frames[: len(chains)] < first)
            distances = np.abs(tracks.ends[last_rows[free]] @ (1, 1j) - complex(*tracks.starts[row]))
            nearest = (
                np.argpartition(distances, min(MAX_ANCHOR_COUNT, len(free)) - 1)[:MAX_ANCHOR_COUNT]
                if len(free)
                else free
            )
            similarities = tracks.compute_similarities(row, last_rows[free[nearest]])
            costs = distances[nearest] / tracks.sizes[row] / np.maximum(similarities, 0.01)
            if len(free) and (len(chains) == count or costs.min() < MAX_CHAIN_COST):
                chain = int(free[nearest[costs.argmin()]])
            else:
                chain = len(chains)
                chains.append([])
        chains[chain].append(TrackInterval(int(tracks.ids[row]), first, last))
        last_frames[chain], last_rows[chain], chain_by_row[row] = last, row, chain
    return chains
