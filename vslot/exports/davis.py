"""DAVIS: a directory of indexed PNGs per clip, and a table that maps DAVIS ids to track ids."""

from pathlib import Path

from vslot.exports import ID_TABLE_SUFFIX
from vslot.exports.clips import ExportClip
from vslot.exports.streams import open_text
from vslot.io.mask_png import encode_mask_png

MAX_DAVIS_TRACK_COUNT = 20  # the unsupervised evaluator rejects higher ids


def write(clip: ExportClip, path: Path) -> None:
    selected = clip.edited.select_top_tracks(MAX_DAVIS_TRACK_COUNT)
    if (count := len(clip.edited.tracks)) > MAX_DAVIS_TRACK_COUNT:
        clip.warn(f"kept the {MAX_DAVIS_TRACK_COUNT} best of {count} tracks, as DAVIS allows no more")
    path.mkdir(exist_ok=True)
    for result in selected.masks():
        (path / f"{result.name}.png").write_bytes(encode_mask_png(result.runs))
    with open_text(path.with_name(path.name + ID_TABLE_SUFFIX)) as file:
        file.write("davis_id,run_id\n")
        file.writelines(
            f"{selected.ids[run_id]},{run_id}\n"
            for run_id in sorted(selected.ids, key=selected.ids.__getitem__)
        )
