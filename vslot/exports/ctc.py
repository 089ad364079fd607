"""Cell Tracking Challenge results: a 16-bit TIFF per frame, and res_track.txt with the lineage."""

from pathlib import Path

import numpy as np
import tifffile

from vslot.errors import VslotError
from vslot.exports import ID_TABLE_SUFFIX
from vslot.exports.clips import ExportClip
from vslot.exports.lineage import LineageBuilder, compute_edited_parents
from vslot.exports.streams import open_text

MAX_CTC_LABEL = 2**16 - 1


def write(clip: ExportClip, path: Path) -> None:
    run = clip.edited.run
    lineage = LineageBuilder(compute_edited_parents(run), max(clip.edited.ids.values(), default=0))
    digit_count, label_table = max(len(str(run.frames - 1)), 3), np.zeros(2**16, np.uint16)
    path.mkdir(exist_ok=True)
    for position, result in enumerate(clip.edited.masks()):
        track_ids = sorted(result.scores)
        labels = lineage.add_frame(position, track_ids)
        if max(labels, default=0) > MAX_CTC_LABEL:
            raise VslotError(f"{run.path}: needs more than {MAX_CTC_LABEL} ctc labels; use --keep or --drop")
        label_table[track_ids] = labels
        mask = result.runs.relabel(label_table).decode()
        tifffile.imwrite(path / f"mask{position:0{digit_count}d}.tif", mask, compression="zlib")
    if any(position != index for position, index in enumerate(run.iter_frame_indices())):
        clip.warn("ctc numbers the run's frames from 0, so they differ from the source's frame numbers")
    tracklets = sorted(lineage.tracklets, key=lambda tracklet: tracklet.label)
    with open_text(path / "res_track.txt") as file:
        file.writelines(f"{item.label} {item.first} {item.last} {item.parent_label}\n" for item in tracklets)
    with open_text(path.with_name(path.name + ID_TABLE_SUFFIX)) as file:
        file.write("ctc_id,run_id\n")
        file.writelines(f"{item.label},{item.track_id}\n" for item in tracklets)
