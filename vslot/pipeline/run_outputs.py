"""The second pass of a run: the outputs that are derived from the complete store.

It is idempotent. Existing PNG masks are kept, and the other outputs are rewritten.
"""

from collections.abc import Generator, Iterable
from contextlib import closing

import numpy as np

from vslot.editing.review import open_review
from vslot.io.mask_png import encode_mask_png
from vslot.io.output_directory import OutputDirectory
from vslot.progress import create_progress_bar
from vslot.storage.corrections import MASK_PATTERN, get_mask_name
from vslot.storage.run import OVERLAY_FILE, REVIEW_FILE, TRACKS_FILE, Run
from vslot.storage.source import zip_with_frames
from vslot.storage.tracks import TrackSummary, summarise_track_rows, write_tracks_csv
from vslot.threads import map_in_threads
from vslot.types import Result
from vslot.video import SourceClip
from vslot.visualization.overlay_writer import open_overlay_writer
from vslot.visualization.report import Report


def write_outputs(
    directory: OutputDirectory, run: Run, clip: SourceClip | None, masks: bool, progress: bool = False
) -> list[TrackSummary]:
    """Write the PNG masks, overlay, tables and report, and return the track summaries.

    If `clip` is None, there is no overlay, and no output contains source pixels.
    """
    tracks = summarise_track_rows(run.read_stored_rows())
    report = Report(run, tracks, run.read_stored_rows)
    if not masks:
        directory.remove([MASK_PATTERN])
    results = _write_missing_pngs(directory, run.read_stored_masks()) if masks else run.read_stored_masks()
    with open_review(run.source.width, run.source.height) as review:
        with closing(results), create_progress_bar("Writing", run.frames, progress) as bar:

            def record_frame(result: Result, rgb: np.ndarray | None) -> None:
                report.add(result, rgb)
                review.add(result)
                bar.update()

            if clip is None:
                directory.remove([OVERLAY_FILE])
                for result in results:
                    record_frame(result, None)
            else:
                overlay_path = directory.scratch / OVERLAY_FILE
                with (
                    open_overlay_writer(overlay_path, clip) as write_frame,
                    closing(zip_with_frames(run, clip, results)) as pairs,
                ):
                    for frame, result in pairs:
                        record_frame(result, frame.rgb)
                        write_frame(frame, result)
                directory.commit_file(OVERLAY_FILE, overlay_path)
        write_tracks_csv(directory.scratch / TRACKS_FILE, run.read_stored_rows())
        directory.commit_file(TRACKS_FILE, directory.scratch / TRACKS_FILE)
        review.finish()
        review.write_csv(directory.scratch / REVIEW_FILE)
        directory.commit_file(REVIEW_FILE, directory.scratch / REVIEW_FILE)
        report.write(directory, review)
    return tracks


def _write_missing_pngs(directory: OutputDirectory, results: Iterable[Result]) -> Generator[Result]:
    """Yield `results` unchanged, while worker threads encode the missing PNGs."""

    def encode(result: Result) -> tuple[Result, str, bytes | None]:
        name = get_mask_name(result.name)
        return result, name, None if (directory.path / name).exists() else encode_mask_png(result.runs)

    with closing(map_in_threads(encode, results)) as encoded:
        for result, name, png in encoded:
            if png is not None:
                directory.write(name, png)
            yield result
