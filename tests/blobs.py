"""Synthetic blob detections, and the IDF1 of a result, for the tests of static-camera tracking."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from vslot.rle import RunLengthMask
from vslot.types import BlobDetections

SIDE = 240


@dataclass(frozen=True)
class Blob:
    """A square. Blobs of consecutive frames with the same `slot` are linked."""

    slot: str
    x: float
    y: float
    size: int = 10
    gray: float = 60
    confidence: float = 0.9
    change: float = 90
    cell: float = 0.0
    is_touching: bool = False


def draw_squares(squares):
    """Return the label map of (x, y, size) squares, numbered from 1."""
    label_map = np.zeros((SIDE, SIDE), np.uint16)
    for label, (x, y, size) in enumerate(squares, 1):
        left, top = round(x - size / 2), round(y - size / 2)
        label_map[max(top, 0) : top + size, max(left, 0) : left + size] = label
    return label_map


def create_detections(frames, cuts=(), edge_density=0.03):
    rng, detections, previous_slots = np.random.default_rng(0), [], []
    for index, blobs in enumerate(frames):

        def get_column(name, dtype=np.float32, blobs=blobs):
            return np.array([getattr(blob, name) for blob in blobs], dtype)

        sizes, grays = get_column("size"), get_column("gray") + 32
        descriptors = np.log(np.column_stack([sizes, sizes / 3.5, sizes / 3.5, *[grays] * 9]))
        previous = [previous_slots.index(x.slot) if x.slot in previous_slots else -1 for x in blobs]
        detections.append(
            BlobDetections(
                frame_index=index,
                mask=RunLengthMask.encode(draw_squares((blob.x, blob.y, blob.size) for blob in blobs)),
                camera_offset=np.zeros(2, np.float32),
                is_cut=index in cuts,
                edge_density=edge_density,
                centroids=np.column_stack([get_column("x"), get_column("y")]),
                descriptors=(descriptors + rng.normal(0, 0.02, descriptors.shape)).astype(np.float32),
                confidences=get_column("confidence"),
                changes=get_column("change"),
                cell_probabilities=get_column("cell"),
                is_touching=get_column("is_touching", bool),
                previous=np.array(previous, np.int32),
            )
        )
        previous_slots = [blob.slot for blob in blobs]
    return detections


def group_ids_by_slot(frames, frame_ids):
    """Return the ids that each slot had, in order of first occurrence."""
    ids = {}
    for blobs, row in zip(frames, frame_ids, strict=True):
        for blob, track_id in zip(blobs, row.tolist(), strict=True):
            ids.setdefault(blob.slot, {})[track_id] = None
    return {slot: list(own) for slot, own in ids.items()}


def compute_idf1(shots, masks):
    """`shots` are those of `tools.swarms`."""
    matches, total = Counter(), 0
    for shot, mask in zip(shots, masks, strict=True):
        regions = RunLengthMask.encode(mask).regions
        total += len(shot.ids) + len(regions.ids)
        neighbors = KDTree(regions.centroids).query_ball_point(shot.centres, 8)
        for expected, rows in zip(shot.ids, neighbors, strict=True):
            matches.update((expected, predicted) for predicted in regions.ids[rows])
    table = np.zeros(np.max([(0, 0), *matches], axis=0) + 1)
    for pair, count in matches.items():
        table[pair] = count
    return 200 * table[linear_sum_assignment(-table)].sum() / total
