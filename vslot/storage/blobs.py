"""A window's blob detections as the arrays that a run stores. Those of all frames are concatenated."""

import numpy as np

from vslot.rle import RunLengthMask
from vslot.types import BlobDetections, Window

# The keys are part of the run format. A renamed field changes only its side of these tables.
FRAME_FIELDS_BY_KEY = {
    "blob_frame": "frame_index",
    "blob_camera_offset": "camera_offset",
    "blob_cut": "is_cut",
    "blob_edge_density": "edge_density",
}
BLOB_FIELDS_BY_KEY = {
    "blob_centroid": "centroids",
    "blob_descriptor": "descriptors",
    "blob_confidence": "confidences",
    "blob_change": "changes",
    "blob_cell": "cell_probabilities",
    "blob_touching": "is_touching",
    "blob_previous": "previous",
}


def pack_blobs(window: Window) -> dict[str, np.ndarray]:
    frames, masks = window.blobs, [blobs.mask.pack() for blobs in window.blobs]
    return {
        **{
            key: np.array([getattr(each, name) for each in frames])
            for key, name in FRAME_FIELDS_BY_KEY.items()
        },
        **{
            key: np.concatenate([getattr(each, name) for each in frames])
            for key, name in BLOB_FIELDS_BY_KEY.items()
        },
        "blob_ids": np.concatenate(window.blob_ids),
        "blob_ends": np.cumsum([len(ids) for ids in window.blob_ids]),
        "blob_masks": np.concatenate(masks),
        "blob_mask_ends": np.cumsum([len(mask) for mask in masks]),
        "blob_width": np.array(frames[0].mask.width),
        "blob_parents": np.array(list(window.parents.items()), int).reshape(-1, 2),
    }


def unpack_blobs(
    arrays: dict[str, np.ndarray],
) -> tuple[list[BlobDetections], list[np.ndarray], dict[int, int]]:
    """Return the fields `blobs`, `blob_ids` and `parents` of a `Window`."""
    if "small_frame" in arrays:
        arrays = _migrate_format_2(arrays)
    if "blob_frame" not in arrays:
        return [], [], {}
    boundaries, width = arrays["blob_ends"][:-1], int(arrays["blob_width"])
    columns = {name: np.split(arrays[key], boundaries) for key, name in BLOB_FIELDS_BY_KEY.items()}
    for key, name in FRAME_FIELDS_BY_KEY.items():
        columns[name] = arrays[key].tolist() if arrays[key].ndim == 1 else arrays[key]
    packed_masks = np.split(arrays["blob_masks"], arrays["blob_mask_ends"][:-1])
    frames = [
        BlobDetections(
            mask=RunLengthMask.unpack(packed, width), **{name: x[index] for name, x in columns.items()}
        )
        for index, packed in enumerate(packed_masks)
    ]
    return frames, np.split(arrays["blob_ids"], boundaries), dict(arrays["blob_parents"].tolist())


def _migrate_format_2(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Format 2 has no alignment, cuts or cell probabilities, and its descriptors include the change."""
    descriptors, frames, ends = arrays["small_looks"], arrays["small_frame"], arrays["small_ends"]
    renamed = {"centroid": "centres", "confidence": "scores"}
    unchanged = ("frame", "touching", "previous", "ids", "ends", "masks", "mask_ends", "width")
    return {
        f"blob_{new}": arrays[f"small_{old}"]
        for new, old in (renamed | {key: key for key in unchanged}).items()
    } | {
        "blob_descriptor": np.delete(descriptors, (3, 4), axis=1),
        "blob_change": np.expm1(descriptors[:, 3]),
        # Its cells were recognized by their glow, which gave them an objectness of exactly 1.
        "blob_cell": (arrays["small_verdicts"] == 1).astype(np.float32),
        "blob_camera_offset": np.zeros((len(frames), 2), np.float32),
        "blob_cut": np.zeros(len(ends), bool),
        "blob_edge_density": np.where(arrays["small_plain"], 0.08, 0.35),
        "blob_parents": np.empty((0, 2), int),
    }
