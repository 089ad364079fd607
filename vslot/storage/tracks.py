"""The track table: its rows, tracks.csv, and per-track summaries."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vslot.types import Result

TRACK_COLUMN_FORMATS = {
    "frame": "%d",
    "time": "%.6f",
    "id": "%d",
    "x": "%.2f",
    "y": "%.2f",
    "left": "%d",
    "top": "%d",
    "width": "%d",
    "height": "%d",
    "area": "%d",
    "score": "%.4f",
    "axis": "%.1f",
    "length": "%.1f",
}


@dataclass(frozen=True)
class TrackSummary:
    id: int
    first: int  # source frame indices
    last: int
    frames: int  # number of frames in which it is visible
    area: float  # means over those frames
    score: float


def compute_frame_rows(result: Result) -> np.ndarray:
    """Return float64 [objects, columns]."""
    if not result.runs.values.any():
        return np.empty((0, len(TRACK_COLUMN_FORMATS)))
    regions = result.runs.regions
    timing = np.tile([result.index, result.time], (len(regions.ids), 1))
    scores = [result.scores[i] for i in regions.ids.tolist()]
    geometry = regions.centroids, regions.boxes, regions.areas
    return np.column_stack([timing, regions.ids, *geometry, scores, result.runs.compute_major_axes()])


def to_columns(rows: list[np.ndarray]) -> dict[str, np.ndarray]:
    table = np.vstack([np.empty((0, len(TRACK_COLUMN_FORMATS))), *rows])
    return {
        name: column.astype(np.int32) if cell_format == "%d" else column
        for (name, cell_format), column in zip(TRACK_COLUMN_FORMATS.items(), table.T, strict=True)
    }


def write_tracks_csv(path: Path, windows: Iterable[dict[str, np.ndarray]]) -> None:
    row_format = ",".join(TRACK_COLUMN_FORMATS.values()) + "\n"
    with path.open("w", newline="") as file:
        file.write(",".join(TRACK_COLUMN_FORMATS) + "\n")
        for columns in windows:
            file.writelines(row_format % row for row in _iter_rows(columns, TRACK_COLUMN_FORMATS))


def summarise_track_rows(windows: Iterable[dict[str, np.ndarray]]) -> list[TrackSummary]:
    first_frames: dict[int, int] = {}
    last_frames: dict[int, int] = {}
    sums: dict[int, list[float]] = defaultdict(lambda: [0, 0, 0])
    for columns in windows:
        for track_id, frame, area, score in _iter_rows(columns, ("id", "frame", "area", "score")):
            first_frames.setdefault(track_id, frame)
            last_frames[track_id] = frame
            frame_count, area_sum, scores = sums[track_id]
            sums[track_id] = [frame_count + 1, area_sum + area, scores + score]
    return [
        TrackSummary(
            track_id,
            first_frames[track_id],
            last_frames[track_id],
            int(frame_count),
            round(area_sum / frame_count, 1),
            round(scores / frame_count, 4),
        )
        for track_id, (frame_count, area_sum, scores) in sorted(sums.items())
    ]


def _iter_rows(columns: dict[str, np.ndarray], names: Iterable[str]) -> Iterable[tuple]:
    return zip(*(columns[name].tolist() for name in names), strict=True)
