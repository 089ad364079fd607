"""Warnings about a result that is unlikely to be what the user expects."""

from dataclasses import dataclass

import numpy as np

from vslot.config.settings import Settings
from vslot.tracking.offline.selection import TrackSummaries
from vslot.tracking.statistics import BlobStatistics

MIN_IMPLAUSIBLE_COUNT = 100  # of short or of motionless tracks, if they are also the majority
MAX_SHORT_FRAMES = 12


@dataclass(frozen=True)
class TrackCounts:
    total: int = 0
    short: int = 0
    motionless: int = 0  # without cells, which often stay in place


def count_tracks(
    tracks: TrackSummaries, statistics: BlobStatistics, total: int, frame_count: int
) -> TrackCounts:
    is_short = tracks.frame_counts < min(MAX_SHORT_FRAMES, frame_count / 3)
    is_motionless = (statistics.extents < 0.3) & (statistics.get_mean("cell") < 0.5)
    return TrackCounts(
        total, int(is_short.sum()), int(np.isin(tracks.ids, statistics.ids[is_motionless]).sum())
    )


def find_result_warnings(settings: Settings, counts: TrackCounts, has_large_motion: bool) -> list[str]:
    if settings.has_prompts:
        return []
    advice = "try a lower --min-score, --crop around the objects, a larger --size, or --preset best"
    if counts.total == 0 and has_large_motion:
        return [f"no object was found, although much of the image moves; {advice}"]
    if settings.objects:
        message = (
            f"found only {counts.total} of the {settings.objects} objects that --objects specifies; {advice}"
        )
        return [message] if counts.total < settings.objects else []
    return [
        f"{count} of the {counts.total} tracks {description}, so they may be no objects; "
        "try a higher --min-score, --objects, or an --ignore-mask over them"
        for count, description in (
            (counts.short, f"last fewer than {MAX_SHORT_FRAMES} frames"),
            (counts.motionless, "never move"),
        )
        if count >= max(MIN_IMPLAUSIBLE_COUNT, counts.total / 2)
    ]
