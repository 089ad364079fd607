"""report.html: a summary of a run, whose size is independent of the video's length."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from vslot.editing.review import Review
from vslot.io.output_directory import OutputDirectory
from vslot.storage.locations import serialize_settings
from vslot.storage.run import OVERLAY_FILE, POSTER_FILE, REPORT_FILE, REVIEW_FILE, TRACKS_FILE, Run
from vslot.storage.tracks import TrackSummary
from vslot.types import Result
from vslot.visualization.frame_clock import FrameClock
from vslot.visualization.pages import render_template
from vslot.visualization.palette import get_palette
from vslot.visualization.thumbnails import BACKGROUND_THUMBNAIL_ID, SCENE_THUMBNAIL_ID, Thumbnails
from vslot.visualization.trajectories import build_svg_paths

MAX_REPORT_WARNING_COUNT, MAX_REPORT_EVENT_COUNT = 20, 200
TIMELINE_BIN_COUNT = 600

type RowWindows = Iterable[dict[str, np.ndarray]]  # track rows by window


class Report:
    """Call `add` for every frame, then `write`. Each call of `rows` restarts the track table."""

    def __init__(self, run: Run, tracks: Sequence[TrackSummary], rows: Callable[[], RowWindows]) -> None:
        self._run, self._track_count, self._rows = run, len(tracks), rows
        self._thumbnails = Thumbnails(tracks, rows(), run.source.pixel_aspect)
        self._clock = FrameClock()

    def add(self, result: Result, rgb: np.ndarray | None) -> None:
        """If `rgb` is None, the report contains no source pixels."""
        self._thumbnails.add(result, rgb)
        self._clock.add(result.time, result.index)

    def write(self, directory: OutputDirectory, review: Review) -> None:
        run, tracks, thumbnails = self._run, self._thumbnails.tracks, self._thumbnails.jpegs
        ids = [track.id for track in tracks]
        start, end = run.get_time_range()
        page = render_template(
            "report.html",
            name=", ".join(run.source.names) or "Frames in memory",
            run=run,
            track_count=self._track_count,
            settings=serialize_settings(run.settings),
            warnings=run.warnings[:MAX_REPORT_WARNING_COUNT],
            overlay=OVERLAY_FILE,
            table=TRACKS_FILE,
            review=REVIEW_FILE,
            events=list(review.read_events(MAX_REPORT_EVENT_COUNT)),
            event_count=review.count,
            poster=thumbnails[SCENE_THUMBNAIL_ID],
            background=thumbnails[BACKGROUND_THUMBNAIL_ID],
            scene_frame=self._thumbnails.scene_frame,
            knots=[(round(time - start, 6), frame_index) for time, frame_index in self._clock.knots],
            start=start,
            end=end,
            bins=TIMELINE_BIN_COUNT,
            tracks=tracks,
            get_label=run.id_mapping.get_label,
            thumbnails=thumbnails,
            colour=lambda track: "#" + get_palette()[track].tobytes().hex(),
            timelines=dict(zip(ids, _compute_timelines(run, self._rows(), ids, start, end), strict=True)),
            paths=build_svg_paths(tracks, self._rows(), run.source.rate),
        )
        directory.write(POSTER_FILE, thumbnails[SCENE_THUMBNAIL_ID])
        directory.write(REPORT_FILE, page)


def _compute_timelines(
    run: Run, windows: RowWindows, ids: list[int], start: float, end: float
) -> list[list[list[int]]]:
    """Return the [start bin, end bin) of each visible interval, for each of the ascending `ids`."""
    deltas = np.zeros((len(ids), TIMELINE_BIN_COUNT + 1), int)
    for rows in windows:
        is_selected = np.isin(rows["id"], ids)
        row, time = np.searchsorted(ids, rows["id"][is_selected]), rows["time"][is_selected]
        start_bins, end_bins = (
            np.round((seconds - start) / (end - start) * TIMELINE_BIN_COUNT, 6)
            for seconds in (time, time + 1 / run.source.rate)
        )
        np.add.at(deltas, (row, np.floor(start_bins).astype(int)), 1)
        np.add.at(deltas, (row, np.ceil(end_bins).astype(int).clip(max=TIMELINE_BIN_COUNT)), -1)
    changes = np.diff(deltas.cumsum(1) > 0, prepend=False)
    return [np.flatnonzero(line).reshape(-1, 2).tolist() for line in changes]
