"""MOTS: a line `frame id class height width rle` for each object, with frames from 1."""

from pathlib import Path

from vslot.exports.clips import ExportClip
from vslot.exports.column_rle import encode_objects
from vslot.exports.streams import open_text

MOTS_CLASS_ID = 2  # pedestrian: the only class that TrackEval scores
MAX_MOTS_INSTANCE_ID = 999  # an id is encoded as class * 1000 + instance


def write(clip: ExportClip, path: Path) -> None:
    edited = clip.edited
    if max(edited.ids.values(), default=0) > MAX_MOTS_INSTANCE_ID:
        edited = edited.select_top_tracks(MAX_MOTS_INSTANCE_ID)
        selection = f"{len(edited.tracks)} best of {len(clip.edited.tracks)}"
        clip.warn(f"renumbered the {selection} tracks from 1, as MOTS has no id above {MAX_MOTS_INSTANCE_ID}")
    with open_text(path) as file:
        for result in edited.masks():
            for track_id, rle in encode_objects(result.runs).items():
                print(
                    result.index + 1,
                    MOTS_CLASS_ID * 1000 + track_id,
                    MOTS_CLASS_ID,
                    *rle["size"],
                    rle["counts"],
                    file=file,
                )
