"""COCO's compressed column-major RLE, also used by YouTube-VIS and MOTS."""

from typing import Any

import cv2
import numpy as np
from pycocotools.mask import frPyObjects

from vslot.rle import RunLengthMask


def encode_objects(runs: RunLengthMask) -> dict[int, dict[str, Any]]:
    """Return each id's {"size", "counts"} in ascending id order, in one pass over the frame."""
    if not runs.values.any():
        return {}
    columns = cv2.transpose(runs.decode())
    (width, height), flat = columns.shape, columns.ravel()
    edges = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [flat.size]])
    values, encoded = flat[edges[:-1]], {}
    for track_id in runs.regions.ids.tolist():
        run_indices = np.flatnonzero(values == track_id)
        counts = np.diff(
            np.column_stack([edges[run_indices], edges[run_indices + 1]]).ravel(), prepend=0, append=flat.size
        )
        rle = {"size": [height, width], "counts": np.trim_zeros(counts, "b")}
        encoded[track_id] = rle | {"counts": frPyObjects(rle, height, width)["counts"].decode()}
    return encoded
