"""Track trajectories as SVG paths for the report, with a bounded point count."""

from collections.abc import Iterable, Sequence

import numpy as np

from vslot.storage.tracks import TrackSummary

MAX_TOTAL_POINT_COUNT = 30_000  # over all trajectories
MAX_TRACK_POINT_COUNT = 3_000
TRAJECTORY_GAP_SECONDS = 0.5  # a longer absence splits a trajectory


def build_svg_paths(
    tracks: Sequence[TrackSummary], windows: Iterable[dict[str, np.ndarray]], rate: float
) -> dict[int, str]:
    """Return SVG path data by track id, in mask coordinates."""
    max_points = min(MAX_TRACK_POINT_COUNT, MAX_TOTAL_POINT_COUNT // max(len(tracks), 1))
    strides = {track.id: -(-track.frames // max_points) for track in tracks}
    points: dict[int, list[str]] = {track: [] for track in strides}
    counts, last_times, interrupted = dict.fromkeys(strides, 0), dict.fromkeys(strides, -np.inf), set()
    for rows in windows:
        is_selected = np.isin(rows["id"], list(strides))
        for track, time, x, y in zip(
            *(rows[name][is_selected].tolist() for name in ("id", "time", "x", "y")), strict=True
        ):
            if time - last_times[track] > TRAJECTORY_GAP_SECONDS + 1 / rate:
                interrupted.add(track)
            if counts[track] % strides[track] == 0:
                # A zero-length segment renders as a dot, so a stationary object is visible.
                points[track].append(f"M{x:.0f} {y:.0f}h0" if track in interrupted else f"L{x:.0f} {y:.0f}")
                interrupted.discard(track)
            counts[track] += 1
            last_times[track] = time
    return {track: "".join(path) for track, path in points.items()}
