"""Decides which tracks SAM 2 redraws, over which keyframes, and where it is prompted."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from vslot.prompts.resolution import ResolvedPrompts
from vslot.sam.config import SamConfig
from vslot.types import Window

type TrackAreas = dict[int, int]  # by keyframe position


@dataclass(frozen=True)
class Segment:
    """A part of a track that is propagated from one prompt. Positions are indices into the keyframes."""

    track_id: int
    positions: range
    observed_positions: range  # beyond these, propagation ends when the object disappears
    candidate_positions: list[int]


@dataclass(frozen=True)
class Plan:
    keyframes: list[int]  # source frame indices
    segments: list[Segment]  # in descending order of their tracks' total area
    skipped_ids: list[int]  # of the tracks that are too small or too many
    first_scores: dict[int, float]  # by id, for the frames before a track's first one


def plan_segments(
    windows: Iterable[Window],
    keyframes: list[int],
    long_side: int,
    prompts: ResolvedPrompts | None,
    config: SamConfig,
) -> Plan:
    """With `prompts`, only their ids are redrawn. `long_side` is that of the region, in pixels."""
    areas, small_counts, scores = _measure_tracks(windows, keyframes, long_side, config)
    track_ids = prompts.ids if prompts else sorted({*areas, *small_counts})
    segments, skipped_ids, track_counts = list[Segment](), list[int](), np.zeros(len(keyframes), int)
    for track_id in sorted(track_ids, key=lambda track_id: -sum(areas[track_id].values())):
        if small_counts[track_id] > len(areas[track_id]):
            skipped_ids.append(track_id)
            continue
        parts = (
            _split_at_prompts(track_id, keyframes, prompts)
            if prompts
            else _split_track(track_id, areas[track_id], len(keyframes), config)
        )
        positions = [position for part in parts for position in part.positions]
        if track_counts[positions].max(initial=0) < config.max_concurrent_track_count:
            track_counts[positions] += 1
            segments += parts
        else:
            skipped_ids.append(track_id)
    return Plan(keyframes, segments, skipped_ids, dict.fromkeys(track_ids, 1.0) | scores)


def _measure_tracks(
    windows: Iterable[Window], keyframes: list[int], long_side: int, config: SamConfig
) -> tuple[defaultdict[int, TrackAreas], Counter[int], dict[int, float]]:
    """Return each track's areas where it is large enough, its count of other keyframes, and its score."""
    areas, small_counts, scores = defaultdict[int, TrackAreas](dict), Counter[int](), dict[int, float]()
    positions = {frame_index: position for position, frame_index in enumerate(keyframes)}
    for window in windows:
        blob_areas = {blobs.frame_index: blobs.mask.regions.areas for blobs in window.blobs}
        for result in (result for result in window.results if result.index in positions):
            regions = result.runs.regions
            is_blob = np.isin(regions.areas, blob_areas.get(result.index, ()))
            is_small = (
                regions.areas < (long_side * np.where(is_blob, config.min_blob_size, config.min_size)) ** 2
            )
            small_counts.update(regions.ids[is_small].tolist())
            for track_id, area in np.column_stack([regions.ids, regions.areas])[~is_small].tolist():
                areas[track_id][positions[result.index]] = area
                scores.setdefault(track_id, result.scores[track_id])
    return areas, small_counts, scores


def _split_track(track_id: int, areas: TrackAreas, keyframe_count: int, config: SamConfig) -> list[Segment]:
    """Split a track where it is long or has a long gap. Its ends are extended, up to the next segment."""
    groups: list[list[int]] = []
    for position in areas:
        if not groups or position - groups[-1][0] >= config.max_segment_keyframes:
            groups.append([])
        groups[-1].append(position)
    limits = [0, *((earlier[-1] + later[0] + 1) // 2 for earlier, later in pairwise(groups)), keyframe_count]
    segments = []
    for group, (start, stop) in zip(groups, pairwise(limits), strict=True):
        median_area = np.median([areas[position] for position in group])
        large = [position for position in group if areas[position] >= median_area]
        indices = np.linspace(0, len(large) - 1, min(config.candidate_count, len(large))).round().astype(int)
        observed, margin = range(group[0], group[-1] + 1), config.extension_keyframes
        positions = range(max(observed.start - margin, start), min(observed.stop + margin, stop))
        segments.append(Segment(track_id, positions, observed, [large[index] for index in indices]))
    return segments


def _split_at_prompts(track_id: int, keyframes: list[int], prompts: ResolvedPrompts) -> list[Segment]:
    """A later prompt for the id or for background starts a new segment, so it corrects from there on."""
    label, starts = prompts.ids.index(track_id) + 1, list[int]()
    for frame_index, frame_prompts in sorted(prompts.frames.items()):
        if label in frame_prompts.labels or (starts and any(not seed.label for seed in frame_prompts.seeds)):
            starts.append(bisect_left(keyframes, frame_index))
    ranges = [range(*limits) for limits in pairwise([0, *starts[1:], len(keyframes)])]
    return [Segment(track_id, part, part, [start]) for part, start in zip(ranges, starts, strict=True)]
