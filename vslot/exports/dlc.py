"""DeepLabCut's multi-animal table: one row per frame, with each track's centroid as a body part."""

import csv
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from vslot.exports.clips import ExportClip
from vslot.exports.streams import escape_formula, open_text

COORDINATE_NAMES = ("x", "y", "likelihood")


def write(clip: ExportClip, path: Path) -> None:
    run, ids = clip.edited.run, [track.id for track in clip.edited.tracks]
    if run.settings.fps:
        clip.warn(f"has a row for each sampled frame, so tell its reader that fps is {run.source.rate:g}")
    columns = {track: index * len(COORDINATE_NAMES) for index, track in enumerate(ids)}
    column_count = len(ids) * len(COORDINATE_NAMES)
    with open_text(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["scorer", *["vslot"] * column_count])
        writer.writerow(
            [
                "individuals",
                *(escape_formula(f"{clip.get_label(i)}_{i}") for i in ids for _ in COORDINATE_NAMES),
            ]
        )
        writer.writerow(["bodyparts", *["centre"] * column_count])
        writer.writerow(["coords", *COORDINATE_NAMES * len(ids)])
        frame_groups = groupby(_generate_observations(clip), lambda observation: observation[0])
        next_frame, observations = next(frame_groups, (None, iter(())))
        for frame in run.iter_frame_indices():
            cells = [""] * column_count
            if frame == next_frame:
                for _, track, x, y, score in observations:
                    start = columns[track]
                    cells[start : start + len(COORDINATE_NAMES)] = f"{x:.2f}", f"{y:.2f}", f"{score:.4f}"
                next_frame, observations = next(frame_groups, (None, iter(())))
            writer.writerow([frame, *cells])


def _generate_observations(clip: ExportClip) -> Iterator[tuple]:
    for rows in clip.edited.rows():
        yield from zip(*(rows[name].tolist() for name in ("frame", "id", "x", "y", "score")), strict=True)
