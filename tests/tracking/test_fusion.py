"""Fusion with the pretrained track score, on synthetic detections."""

from dataclasses import replace

import numpy as np
import pytest

from tests.blobs import Blob, create_detections, draw_squares, group_ids_by_slot
from vslot.errors import VslotError
from vslot.tracking.blob_tracker import BlobTracker
from vslot.tracking.fusion import TrackFusion
from vslot.tracking.ids import MAX_TRACK_ID, IdAllocator
from vslot.tracking.trackers import TrackIds
from vslot.types import Detections

FRAME_COUNT, WINDOW_LENGTH = 60, 20


def fuse(get_blobs, get_squares=lambda t: [], min_score=0.5, max_count=None, cuts=(), motion=0.0):
    """Return the ids of each blob slot, and the sets of ids of each square that the slot detector finds."""
    frames = [get_blobs(t) for t in range(FRAME_COUNT)]
    detections, slot_count = create_detections(frames, cuts), max(len(get_squares(0)), 1)
    fusion = TrackFusion(BlobTracker(60), IdAllocator(max_count), min_score, min_score)
    blob_ids, slot_ids = [], []
    for start in range(0, FRAME_COUNT, WINDOW_LENGTH):
        stop, keyframes = start + WINDOW_LENGTH, []
        for t in range(start, stop, 5):
            keyframe = Detections.from_label_map(
                t, t / 10, draw_squares(get_squares(t)).astype(np.uint8), slot_count
            )
            keyframes.append(replace(keyframe, motion=keyframe.motion + motion))
        ids = np.array([(np.arange(slot_count) + 1) * (keyframe.area > 0) for keyframe in keyframes])
        tracked = TrackIds(ids, dict.fromkeys(range(1, slot_count + 1), 0.95))
        fused = fusion.update(keyframes, tracked, detections[start:stop], detections[stop:], [0, 0.1])
        blob_ids += fused.blob_ids
        slot_ids += fused.ids.tolist()
    return group_ids_by_slot(frames, blob_ids), [set(column) for column in zip(*slot_ids, strict=True)]


def create_walkers(t):
    return [Blob("first", 60 + 2 * t, 90), Blob("second", 180 - 2 * t, 140)]


def create_speck(t):
    return Blob("speck", 20 + 3 * t, 220, size=3, gray=230, confidence=0.4, change=15)


def test_a_small_object_that_both_detectors_find_gets_one_id():
    blob_ids, slot_ids = fuse(create_walkers, lambda t: [(60 + 2 * t, 90, 14)])
    assert blob_ids == {"first": [1], "second": [2]}
    assert slot_ids == [{0}]


@pytest.mark.parametrize(("min_score", "expected"), [(0.5, [0]), (0, [3])])
def test_a_speck_among_animals_gets_an_id_only_without_a_threshold(min_score, expected):
    blob_ids, _ = fuse(lambda t: [*create_walkers(t), create_speck(t)], min_score=min_score)
    assert blob_ids["speck"] == expected


@pytest.mark.parametrize(("size", "gray", "expected"), [(10, 60, [3]), (4, 170, [0])])
def test_a_motionless_blob_is_an_object_if_it_resembles_those_that_move(size, gray, expected):
    motionless = Blob("motionless", 30, 30, size, gray, confidence=0.7, change=1)
    assert fuse(lambda t: [*create_walkers(t), motionless])[0]["motionless"] == expected


def test_motionless_specks_on_an_empty_floor_are_no_objects():
    def get_blobs(t):
        return [Blob(str(n), 20 * n, 50, size=5, confidence=0.8, change=6, cell=0.9) for n in range(1, 9)]

    assert {track_id for ids in fuse(get_blobs)[0].values() for track_id in ids} == {0}


def test_a_dish_is_no_object():
    blob_ids, slot_ids = fuse(create_walkers, lambda t: [(120, 120, 170)])
    assert blob_ids == {"first": [1], "second": [2]}
    assert slot_ids == [{0}]


def test_a_part_of_a_large_moving_object_is_no_object():
    def get_blobs(t):
        return [Blob("hand", 60 + 2 * t, 100, size=28, confidence=0.6)]

    blob_ids, slot_ids = fuse(get_blobs, lambda t: [(60 + 2 * t, 110, 70)], motion=0.9)
    assert blob_ids == {"hand": [0]}
    assert slot_ids == [{1}]


def test_an_animal_that_starts_to_move_keeps_its_id():
    def get_blobs(t):
        return [Blob("animal", 50 + 3 * (t - 20), 50, size=12)] if t >= 20 else []

    blob_ids, slot_ids = fuse(get_blobs, lambda t: [(50 + 3 * max(t - 20, 0), 50, 14)])
    assert blob_ids == {"animal": [1]}
    assert slot_ids == [{1, 0}]


@pytest.mark.parametrize(("max_count", "expected"), [(None, {3, 4}), (2, {1, 2})])
def test_after_a_cut_ids_are_new_unless_their_count_is_limited(max_count, expected):
    def get_blobs(t):
        return (
            create_walkers(t)
            if t < 30
            else [replace(x, slot=f"new {x.slot}", y=x.y + 20) for x in create_walkers(t)]
        )

    blob_ids, _ = fuse(get_blobs, max_count=max_count, cuts=[30])
    assert {*blob_ids["new first"], *blob_ids["new second"]} == expected


def test_the_void_id_is_skipped():
    allocator = IdAllocator(last_id=253)
    assert [allocator.allocate_id() for _ in range(2)] == [254, 256]


def test_more_ids_than_a_mask_file_holds_are_refused():
    with pytest.raises(VslotError, match="more than 65535 objects"):
        IdAllocator(last_id=MAX_TRACK_ID).allocate_id()
