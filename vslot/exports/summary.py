"""One table for all clips, with a row per track: time seen, distance, mean speed, and use of each zone."""

import csv
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from vslot.exports.clips import ExportClip
from vslot.exports.streams import escape_formula, open_text
from vslot.exports.track_statistics import TrackStatistics

TRACK_SUMMARY_COLUMNS = ("clip", "id", "label", "seconds", "distance", "mean_speed")


def write(clips: Sequence[ExportClip], path: Path) -> None:
    zone_columns = [f"{name}_{suffix}" for name in clips[0].zones for suffix in ("seconds", "entries")]
    with open_text(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(escape_formula, [*TRACK_SUMMARY_COLUMNS, *zone_columns]))
        for clip in clips:
            writer.writerows(_generate_rows(clip))


def _generate_rows(clip: ExportClip) -> Iterator[list[object]]:
    source = clip.edited.run.source
    for name, polygon in clip.zones.items():
        if (polygon.max(0) <= 0).any() or (polygon.min(0) >= (source.width, source.height)).any():
            clip.warn(f"the zone {name!r} is outside the frames, which are {source.width}x{source.height}")
    totals = _compute_statistics(clip)
    for track_id in np.flatnonzero(totals.seconds).tolist():
        distance, travel_seconds = (
            totals.distances[track_id] / clip.pixels_per_unit,
            totals.travel_seconds[track_id],
        )
        row = [escape_formula(clip.name), track_id, escape_formula(clip.edited.labels.get(track_id, ""))]
        row += [f"{totals.seconds[track_id]:.4f}", f"{distance:.7g}"]
        row.append(f"{distance / travel_seconds:.7g}" if travel_seconds else "")
        for seconds, entry_counts in zip(totals.zone_seconds, totals.zone_entry_counts, strict=True):
            row += [f"{seconds[track_id]:.4f}", entry_counts[track_id]]
        yield row


def _compute_statistics(clip: ExportClip) -> TrackStatistics:
    run = clip.edited.run
    totals = TrackStatistics(
        max(clip.edited.ids, default=0), list(clip.zones.values()), run.source.pixel_aspect
    )
    # A frame lasts until the next one, since the frame rate may vary.
    times = chain(run.iter_frame_times(), [run.get_time_range()[1]])
    frames = zip(run.iter_frame_indices(), pairwise(times), strict=True)
    for rows in clip.edited.rows():
        for frame_index, (start_time, end_time) in frames if len(rows["frame"]) else ():
            start, stop = np.searchsorted(rows["frame"], [frame_index, frame_index + 1])
            totals.add_frame(
                {name: column[start:stop] for name, column in rows.items()}, end_time - start_time
            )
            if stop == len(rows["frame"]):
                break
    return totals
