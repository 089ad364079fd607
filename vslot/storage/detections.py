"""A window's detections as the arrays that a run stores."""

import zlib

import numpy as np

from vslot.storage.blobs import pack_blobs, unpack_blobs
from vslot.types import Detections, Result, Window

# The keys are part of the run format. A renamed field changes only its side of these tables.
DETECTION_FIELDS_BY_KEY = {
    "frame": "frame",
    "time": "time",
    "owner": "label_map",
    "slots": "slots",
    "carried": "unrefined_slots",
    "area": "area",
    "centre": "centroid",
    "appearance": "appearance",
    "colour": "color",
    "objectness": "objectness",
    "attention": "attention",
    "motion": "motion",
    "link": "affinity",
    "scene": "scene_descriptor",
}
SPARSE_KEYS = ("appearance", "link")  # all-zero rows are omitted, which in an empty scene is every row


def pack_detections(window: Window) -> dict[str, np.ndarray]:
    if not window.detections:
        return {}
    arrays = {
        key: np.stack([getattr(keyframe, field) for keyframe in window.detections])
        for key, field in DETECTION_FIELDS_BY_KEY.items()
    }
    label_maps = arrays["owner"]
    arrays["owner"], arrays["owner_shape"] = (
        np.frombuffer(zlib.compress(label_maps.data, 1), np.uint8),
        np.array(label_maps.shape),
    )
    for name in SPARSE_KEYS:
        rows = arrays[f"{name}_rows"] = arrays[name].any(-1)
        arrays[name] = arrays[name][rows]
    arrays["ids"] = np.stack(window.ids)
    if window.blobs:
        arrays |= pack_blobs(window)
    return arrays


def unpack_detections(arrays: dict[str, np.ndarray], results: list[Result]) -> Window:
    """Format 1 has neither ids nor blobs."""
    if "owner" not in arrays:
        return Window(results, [])
    label_maps = np.frombuffer(zlib.decompress(arrays["owner"].data), np.uint8).reshape(arrays["owner_shape"])
    columns = arrays | {
        "owner": label_maps,
        "frame": arrays["frame"].tolist(),
        "time": arrays["time"].tolist(),
    }
    for name in SPARSE_KEYS:
        if (rows := arrays.get(f"{name}_rows")) is not None:
            columns[name] = np.zeros((*rows.shape, arrays[name].shape[-1]), arrays[name].dtype)
            columns[name][rows] = arrays[name]
    keyframes = [
        Detections(**{field: columns[key][i] for key, field in DETECTION_FIELDS_BY_KEY.items()})
        for i in range(len(label_maps))
    ]
    ids = list(arrays.get("ids", ()))
    return Window(results, keyframes, ids, *unpack_blobs(arrays))
