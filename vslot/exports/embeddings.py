"""A feature vector and a slot vector for each object in each keyframe."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from zipfile import ZipFile

import cv2
import numpy as np
from numpy.lib.format import write_array_header_1_0

from vslot.exports.clips import ExportClip
from vslot.types import Detections
from vslot.video.region import Region

DTYPES = {"ids": "<i8", "frames": "<i8", "times": "<f8", "features": "<f4", "slots": "<f4"}


def write(clip: ExportClip, path: Path) -> None:
    """Rows are buffered in temporary files, because a header needs their count."""
    row_count, row_shapes = 0, {"features": (0,), "slots": (0,)}
    with ExitStack() as stack, ZipFile(path, "w") as archive:
        buffers = {name: stack.enter_context(TemporaryFile(dir=path.parent)) for name in DTYPES}
        for row in _iter_rows(clip):
            row_count, row_shapes = row_count + 1, {name: np.shape(value) for name, value in row.items()}
            for name, value in row.items():
                buffers[name].write(np.asarray(value, DTYPES[name]).tobytes())
        for name, buffer in buffers.items():
            shape = row_count, *row_shapes.get(name, ())
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                write_array_header_1_0(file, {"descr": DTYPES[name], "fortran_order": False, "shape": shape})
                buffer.seek(0)
                shutil.copyfileobj(buffer, file)


def _iter_rows(clip: ExportClip) -> Iterator[dict[str, np.ndarray | float]]:
    run, has_slots = clip.edited.run, clip.edited.run.has_automatic_slots
    region, open_backbone = (
        Region(run.source.width, run.source.height, run.settings),
        cache(clip.open_backbone),
    )
    keyframes = (keyframe for window in run.read_stored_windows() for keyframe in window.detections)
    keyframe = next(keyframes, None)
    for frame, result in clip.read_frames():
        if keyframe is None or keyframe.frame != frame.index:
            continue
        if result.scores:
            tokens, mask = open_backbone()(region.crop_frame(frame)), region.crop_mask(result.mask)
            for track_id in np.unique(mask[mask > 0]).tolist():
                object_mask = (mask == track_id).astype(np.float32)
                coverage = _resize_coverage(object_mask, tokens)
                slot = _average_slots(keyframe, object_mask)
                yield {
                    "ids": track_id,
                    "frames": frame.index,
                    "times": frame.time,
                    "features": np.tensordot(coverage, tokens) / coverage.sum(),
                    "slots": slot if has_slots else slot * np.nan,
                }
        keyframe = next(keyframes, None)


def _resize_coverage(mask: np.ndarray, target: np.ndarray) -> np.ndarray:
    return cv2.resize(mask, target.shape[1::-1], interpolation=cv2.INTER_AREA)


def _average_slots(keyframe: Detections, mask: np.ndarray) -> np.ndarray:
    """Return the area-weighted mean of the slots that lie mostly in `mask`, or NaN without one."""
    labels, slot_count = keyframe.label_map.ravel(), len(keyframe.slots)
    overlaps = np.bincount(labels, _resize_coverage(mask, keyframe.label_map).ravel(), slot_count + 1)[1:]
    weights = overlaps * (overlaps > np.bincount(labels, minlength=slot_count + 1)[1:] / 2)
    return weights @ keyframe.slots / (weights.sum() or np.nan)
