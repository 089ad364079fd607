import numpy as np
import pytest

from tests.blobs import Blob, create_detections, group_ids_by_slot
from vslot.tracking.blob_tracker import BlobTracker

FRAME_RATE = 10


def track_blobs(frames, memory_seconds=60, cuts=(), window_length=None):
    tracker, detections, frame_ids = BlobTracker(memory_seconds), create_detections(frames, cuts), []
    window_length = window_length or len(frames)
    for start in range(0, len(frames), window_length):
        stop = start + window_length
        frame_ids += tracker.update(detections[start:stop], detections[stop:], FRAME_RATE)
    return group_ids_by_slot(frames, frame_ids), tracker


def create_hiding_animal(hidden_frame_count):
    before = [[Blob("before", 40 + 2 * t, 100)] for t in range(30)]
    after = [[Blob("after", 140 + 2 * t, 110)] for t in range(30)]
    return [*before, *[[]] * hidden_frame_count, *after]


@pytest.mark.parametrize(("memory_seconds", "expected"), [(60, [1]), (9, [1]), (7, [2]), (0, [2])])
def test_an_animal_that_hides_for_8_seconds_keeps_its_id_within_the_memory(memory_seconds, expected):
    ids, _ = track_blobs(create_hiding_animal(80), memory_seconds)
    assert ids["after"] == expected


def test_ids_do_not_depend_on_the_windows():
    frames = create_hiding_animal(25)
    assert track_blobs(frames, window_length=7)[0] == track_blobs(frames)[0]


def test_an_object_that_enters_is_not_one_that_left_at_another_border():
    leaving = [[Blob("leaving", 120 + 4 * t, 100)] for t in range(30)]
    entering = [[Blob("entering", 3 + 4 * t, 100)] for t in range(30)]
    assert track_blobs([*leaving, *[[]] * 20, *entering])[0] == {"leaving": [1], "entering": [2]}


@pytest.mark.parametrize(("visitor_count", "is_same_id"), [(0, True), (6, False)])
def test_a_look_alike_at_the_exit_is_a_return_unless_many_objects_enter(visitor_count, is_same_id):
    frames = [[Blob("leaving", 5 + 4 * (57 - t), 100)] for t in range(58)] + [[] for _ in range(20)]
    frames += [[Blob("entering", 5 + 4 * t, 100)] for t in range(30)]
    for visitor in range(visitor_count):
        for t, blobs in enumerate(frames[5 + 3 * visitor :]):
            blobs.append(Blob(f"visitor {visitor}", 60 + 25 * visitor, 235 - min(4 * t, 60)))
    ids, _ = track_blobs(frames)
    assert (ids["entering"] == ids["leaving"]) == is_same_id


def test_look_alikes_that_cross_behind_an_occluder_keep_their_directions():
    frames = [
        [Blob(f"right {t > 30}", 30 + 3 * t, 100), Blob(f"left {t > 30}", 210 - 3 * t, 103)]
        * (abs(t - 30) > 4)
        for t in range(60)
    ]
    assert track_blobs(frames)[0] == {
        "right False": [1],
        "left False": [2],
        "right True": [1],
        "left True": [2],
    }


def test_a_cut_ends_every_tracklet():
    ids, _ = track_blobs(create_hiding_animal(0), cuts=[30])
    assert ids == {"before": [1], "after": [2]}


def test_a_blob_that_lasts_two_frames_gets_no_tracklet():
    frames = [[Blob("animal", 40 + t, 40), *[Blob("flicker", 200, 200)] * (t in (5, 6))] for t in range(20)]
    assert track_blobs(frames)[0] == {"animal": [1], "flicker": [0]}


def test_appearance_corrects_slots_that_were_switched_in_a_contact():
    frames = []
    for t in range(60):
        distance = 2 * abs(30 - t) + 4
        grays = (40, 160) if t < 30 else (160, 40)
        positions = 120 - distance, 120 + distance
        frames.append(
            [
                Blob(s, x, 100, gray=g, is_touching=distance < 9)
                for s, x, g in zip("ab", positions, grays, strict=True)
            ]
        )
    assert track_blobs(frames)[0] == {"a": [1, 2], "b": [2, 1]}


@pytest.mark.parametrize(("cell", "expected"), [(1.0, {2: 1, 3: 1}), (0.0, {})])
def test_only_a_cell_divides(cell, expected):
    frames = [[Blob("a", 100, 100, 14, cell=cell)] for _ in range(10)]
    frames += [
        [Blob("a", 94 - t / 2, 100, cell=cell), Blob("b", 106 + t / 2, 100, cell=cell)] for t in range(10)
    ]
    assert track_blobs(frames)[1].parents == expected


@pytest.mark.parametrize("seed", range(5))
def test_no_two_blobs_of_a_frame_share_an_id(seed):
    rng, frames = np.random.default_rng(seed), []
    positions, generations = rng.uniform(20, 220, (12, 2)), np.zeros(12, int)
    for _ in range(50):
        positions, generations = positions + rng.normal(0, 3, (12, 2)), generations + (rng.random(12) < 0.05)
        visible = np.flatnonzero(rng.random(12) < 0.9)
        frames.append(
            [
                Blob(
                    f"{n}/{generations[n]}",
                    *positions[n].clip(9, 230),
                    cell=1,
                    is_touching=rng.random() < 0.3,
                )
                for n in visible
            ]
        )
    for ids in BlobTracker(60).update(create_detections(frames), [], FRAME_RATE):
        assert len(set(ids[ids > 0])) == np.count_nonzero(ids)
