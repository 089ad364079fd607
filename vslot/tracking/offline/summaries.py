"""Summarizes each track of a stored first pass, reading one window at a time."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from vslot.slots.merger import l2_normalize
from vslot.tracking.offline.linking import Relabeling
from vslot.tracking.offline.selection import TrackSummaries
from vslot.tracking.statistics import BlobStatistics
from vslot.types import Window


@dataclass
class _Sums:
    first: int
    start: complex
    last: int = 0
    end: complex = 0j
    frame_count: int = 0
    area: float = 0.0
    score: float = 0.0
    travel: float = 0.0  # the largest distance from `start`
    # Of its slot detections, weighted by their areas in patches.
    patch_count: float = 0.0
    motion: float = 0.0
    appearance: np.ndarray | float = 0.0


def summarize_tracks(
    windows: Iterable[Window], relabeling: Relabeling
) -> tuple[TrackSummaries, BlobStatistics]:
    """Both are by corrected id. The summaries are in order of first appearance."""
    tracks, statistics, position = dict[int, _Sums](), BlobStatistics(), 0
    for window in windows:
        blob_ids = [
            np.array([relabeling.get_id(track_id, blobs.frame_index) for track_id in ids.tolist()], int)
            for blobs, ids in zip(window.blobs, window.blob_ids, strict=True)
        ]
        statistics = statistics.add_frames(window.blobs, blob_ids)
        for result in window.results:
            regions = result.runs.regions
            columns = regions.ids.tolist(), (regions.centroids @ (1, 1j)).tolist(), regions.areas.tolist()
            for original_id, centroid, area in zip(*columns, strict=True):
                track_id = relabeling.get_id(original_id, result.index)
                track = tracks.get(track_id) or tracks.setdefault(track_id, _Sums(position, centroid))
                track.last, track.end, track.travel = (
                    position,
                    centroid,
                    max(track.travel, abs(centroid - track.start)),
                )
                track.frame_count += 1
                track.area += area
                track.score += result.scores[original_id]
            position += 1
        for keyframe, ids in zip(window.detections, window.ids, strict=True):
            for track_id in tracks.keys() & set(ids.tolist()):
                track, areas = tracks[track_id], keyframe.area * (ids == track_id)
                track.patch_count += float(areas.sum())
                track.motion += float(areas @ keyframe.motion)
                track.appearance += areas @ keyframe.appearance.astype(np.float32)

    def get_column(name: str) -> np.ndarray:
        return np.array([getattr(track, name) for track in tracks.values()])

    width = max((np.size(track.appearance) for track in tracks.values()), default=1)
    appearances = np.reshape(
        [np.broadcast_to(track.appearance, width) for track in tracks.values()], (-1, width)
    )
    sizes, patch_counts = np.sqrt(get_column("area") / get_column("frame_count")), get_column("patch_count")
    # The motion of a slot excludes that of the camera, and blobs are detected under a static one.
    slot_mobilities = 2 * get_column("motion") / np.maximum(patch_counts, 1e-6)
    mobilities = np.where(patch_counts > 0, slot_mobilities, get_column("travel") / sizes / 2).clip(0, 1)
    starts, ends = (get_column(name).astype(complex).view(float).reshape(-1, 2) for name in ("start", "end"))
    summaries = TrackSummaries(
        np.array(list(tracks), int),
        get_column("first"),
        get_column("last"),
        starts,
        ends,
        sizes,
        get_column("frame_count"),
        get_column("score"),
        mobilities,
        l2_normalize(appearances),
    )
    return summaries, statistics
