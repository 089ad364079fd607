"""One table for all clips: the clip name, the columns of tracks.csv, and the label."""

import csv
from collections.abc import Sequence
from pathlib import Path

from vslot.exports.clips import ExportClip
from vslot.exports.streams import escape_formula, open_text
from vslot.storage.tracks import TRACK_COLUMN_FORMATS


def write(clips: Sequence[ExportClip], path: Path) -> None:
    with open_text(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["clip", *TRACK_COLUMN_FORMATS, "label"])
        for clip in clips:
            name, labels = (
                escape_formula(clip.name),
                {i: escape_formula(label) for i, label in clip.edited.labels.items()},
            )
            for rows in clip.edited.rows():
                cells = [
                    [cell_format % value for value in rows[key].tolist()]
                    for key, cell_format in TRACK_COLUMN_FORMATS.items()
                ]
                row_labels = [labels.get(track_id, "") for track_id in rows["id"].tolist()]
                writer.writerows(zip([name] * len(row_labels), *cells, row_labels, strict=True))
