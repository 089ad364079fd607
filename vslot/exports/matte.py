"""A directory of binary PNGs per track, for every frame from its first to its last."""

from pathlib import Path

import cv2
import numpy as np

from vslot.exports.clips import ExportClip
from vslot.exports.feathering import feather_edges


def write(clip: ExportClip, path: Path) -> None:
    tracks = clip.edited.tracks
    path.mkdir(exist_ok=True)
    for track in tracks:
        (path / str(track.id)).mkdir(exist_ok=True)
    for result in clip.edited.masks():
        for track in tracks:
            if track.first <= result.index <= track.last:
                matte = result.runs.expand_values((result.runs.values == track.id) * np.uint8(255))
                if clip.soft:
                    matte = feather_edges(matte)
                (path / str(track.id) / f"{result.name}.png").write_bytes(cv2.imencode(".png", matte)[1].data)
