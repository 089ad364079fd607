"""NumPy archive, written frame by frame because `np.savez` needs every mask in memory."""

from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from numpy.lib.format import write_array, write_array_header_1_0

from vslot.exports.clips import ExportClip


def write(clip: ExportClip, path: Path) -> None:
    run, tracks = clip.edited.run, clip.edited.tracks
    shape = run.frames, run.source.height, run.source.width
    arrays = {
        "frames": np.empty(run.frames, np.int64),
        "times": np.empty(run.frames),
        "ids": np.array([track.id for track in tracks], np.int64),
        "scores": np.array([track.score for track in tracks]),
        "labels": np.array([clip.get_label(track.id) for track in tracks], str),
    }
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("masks.npy", "w", force_zip64=True) as file:
            write_array_header_1_0(file, {"descr": "<u2", "fortran_order": False, "shape": shape})
            for index, result in enumerate(clip.edited.masks()):
                file.write(result.mask.astype("<u2", copy=False).tobytes())
                arrays["frames"][index], arrays["times"][index] = result.index, result.time
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as file:
                write_array(file, array, allow_pickle=False)
