"""MOTChallenge: a line `frame,id,left,top,width,height,conf,-1,-1,-1` for each box, all counted from 1."""

from pathlib import Path

import numpy as np

from vslot.exports.clips import ExportClip
from vslot.exports.streams import open_text


def write(clip: ExportClip, path: Path) -> None:
    with open_text(path) as file:
        for rows in clip.edited.rows():
            box = rows["left"] + 1, rows["top"] + 1, rows["width"], rows["height"]
            table = np.column_stack([rows["frame"] + 1, rows["id"], *box, rows["score"]])
            np.savetxt(file, table, "%d,%d,%d,%d,%d,%d,%.4f,-1,-1,-1")
