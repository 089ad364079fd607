"""Offline refinement, on synthetic results."""

from collections import Counter, defaultdict

import numpy as np
import pytest

from tests.blobs import Blob, create_detections
from vslot.config.settings import Settings
from vslot.rle import RunLengthMask
from vslot.tracking.config import BlobTrackerConfig
from vslot.tracking.offline.linking import relink_tracks
from vslot.tracking.offline.refiner import refine_tracks
from vslot.tracking.offline.segments import SegmentCollector
from vslot.tracking.offline.selection import TrackSummaries, select_top_tracks
from vslot.tracking.plausibility import TrackCounts, find_result_warnings
from vslot.types import Result, Window

ALL_FRAMES = range(60)


def count_final_ids(tracks, max_count):
    """`tracks` maps an id to (frames, row, speed, side). Return the frame count of each one's final ids."""
    results = []
    for t in ALL_FRAMES:
        mask = np.zeros((200, 200), np.uint16)
        for track_id, (frames, row, speed, side) in tracks.items():
            if t in frames:
                mask[row : row + side, speed * t : speed * t + side] = track_id
        runs = RunLengthMask.encode(mask)
        results.append(Result(3 * t, t / 8, str(t), runs, dict.fromkeys(runs.regions.ids.tolist(), 0.9)))
    refinement, counts = (
        refine_tracks(lambda: iter([Window(results, [])]), 0.5, max_count, 60),
        defaultdict(Counter),
    )
    for before in results:
        after = refinement.apply(before)
        assert sorted(after.scores) == after.runs.regions.ids.tolist()
        final_ids = [int(after.mask[before.mask == track_id][0]) for track_id in before.scores]
        assert len(set(final_ids) - {0}) == np.count_nonzero(final_ids)
        for track_id, final_id in zip(before.scores, final_ids, strict=True):
            counts[track_id][final_id] += 1
    return counts


def test_similar_moving_tracks_are_preferred_to_earlier_ones():
    flowers = {1: (ALL_FRAMES, 0, 0, 40), 2: (ALL_FRAMES, 50, 0, 40)}
    bees = {3: (range(10, 60), 100, 2, 8), 4: (range(20, 60), 120, 2, 9), 5: (range(20, 60), 140, 2, 45)}
    assert count_final_ids(flowers | bees, 2) == {1: {0: 60}, 2: {0: 60}, 3: {1: 50}, 4: {2: 40}, 5: {0: 40}}


def test_fragments_join_the_track_that_they_continue():
    tracks = {
        1: (range(30), 20, 2, 8),
        2: (range(28), 120, 2, 8),
        3: (range(33, 60), 120, 2, 8),
        4: (range(35, 60), 20, 2, 8),
    }
    assert count_final_ids(tracks, 2) == {1: {1: 30}, 2: {2: 28}, 3: {2: 27}, 4: {1: 25}}


@pytest.mark.parametrize("max_count", [None, 2])
def test_tracks_within_the_count_keep_their_ids(max_count):
    tracks = {1: (ALL_FRAMES, 0, 0, 40), 2: (range(5), 100, 2, 8)}
    assert count_final_ids(tracks, max_count) == {1: {1: 60}, 2: {2: 5}}


@pytest.mark.parametrize("seed", range(5))
def test_the_id_count_is_limited(seed):
    rng = np.random.default_rng(seed)
    tracks = {
        n: (range(*sorted(rng.choice(60, 2, replace=False))), 15 * n, int(rng.integers(3)), 9)
        for n in range(1, 12)
    }
    assert set().union(*count_final_ids(tracks, 3).values()) - {0} == {1, 2, 3}


def test_30000_fragments_are_chained_into_their_three_animals():
    rows = np.arange(30_000)
    firsts, positions, ones = (
        10 * (rows // 3),
        np.column_stack([200.0 * (rows % 3), 0 * rows]),
        np.ones(len(rows)),
    )
    tracks = TrackSummaries(
        rows + 1,
        firsts,
        firsts + 8,
        positions,
        positions,
        10 * ones,
        9 * ones,
        8 * ones,
        ones,
        np.zeros((len(rows), 1)),
    )
    chains = select_top_tracks(tracks, 3)
    assert [[segment.track_id for segment in chain] for chain in chains] == [
        list(range(n, 30_001, 3)) for n in (1, 2, 3)
    ]


def relink_frames(frames, first_pass_ids, memory_seconds=60, cuts=(), parents=None, fixed_ids=()):
    """Return the corrected ids of each frame. `first_pass_ids` maps a slot to its id."""
    collector, rows = (
        SegmentCollector(BlobTrackerConfig()),
        [[first_pass_ids[x.slot] for x in f] for f in frames],
    )
    for step, blobs in enumerate(create_detections(frames, cuts)):
        collector.add_frame(blobs, np.array(rows[step], int), step)
    relabeling = relink_tracks(collector, 10, memory_seconds, parents or {}, fixed_ids)
    return [[relabeling.get_id(track_id, step) for track_id in row] for step, row in enumerate(rows)]


@pytest.mark.parametrize(
    ("is_switched", "fixed_ids", "expected"),
    [(True, (), [2, 1]), (False, (), [1, 2]), (True, {1, 2}, [1, 2])],
)
def test_an_id_switch_in_a_contact_is_corrected(is_switched, fixed_ids, expected):
    frames = []
    for t in range(40):
        distance, grays = 2 * abs(20 - t) + 4, (90, 40) if is_switched and t > 20 else (40, 90)
        sides = zip("ab", (-distance, distance), grays, strict=True)
        frames.append(
            [Blob(slot, 120 + x, 100, gray=gray, is_touching=distance < 9) for slot, x, gray in sides]
        )
    assert relink_frames(frames, {"a": 1, "b": 2}, fixed_ids=fixed_ids)[-1] == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, 1), ({"memory_seconds": 1}, 2), ({"cuts": [40]}, 2), ({"parents": {2: 1}}, 2)],
    ids=["gap", "beyond the memory", "cut", "division"],
)
def test_a_gap_is_closed_unless_it_ends_the_track(options, expected):
    frames = [[Blob("a" if t < 30 else "b", 30 + 2 * t, 100)] * (not 30 <= t < 50) for t in range(80)]
    assert relink_frames(frames, {"a": 1, "b": 2}, **options)[-1] == [expected]


def test_a_track_that_jumps_to_a_different_object_is_split():
    frames = [[Blob("a", 30 + t, 40)] for t in range(30)]
    frames += [[Blob("b", 200 - t, 200, size=20, gray=200)] for t in range(30)]
    ids = relink_frames(frames, {"a": 1, "b": 1})
    assert ids[0] != ids[-1]


@pytest.mark.parametrize("seed", range(3))
def test_relinking_never_gives_two_blobs_of_a_frame_one_id(seed):
    rng, frames = np.random.default_rng(seed), []
    for positions in 120 + rng.normal(0, 4, (50, 8, 2)).cumsum(0).clip(-100, 100):
        visible = np.flatnonzero(rng.random(8) < 0.9)
        frames.append([Blob(str(n), *positions[n], is_touching=rng.random() < 0.4) for n in visible])
    ids = relink_frames(frames, {str(n): n + 1 for n in range(8)})
    assert [len(set(row)) for row in ids] == list(map(len, frames))


@pytest.mark.parametrize(
    ("objects", "counts", "has_large_motion", "expected"),
    [
        (None, TrackCounts(0), True, "no object was found"),
        (2, TrackCounts(1), True, "only 1 of the 2 objects"),
        (None, TrackCounts(300, short=200), True, "200 of the 300 tracks last fewer than 12 frames"),
        (None, TrackCounts(300, motionless=290), False, "290 of the 300 tracks never move"),
    ],
)
def test_an_implausible_result_gives_a_warning(objects, counts, has_large_motion, expected):
    (warning,) = find_result_warnings(Settings(objects=objects), counts, has_large_motion)
    assert expected in warning


@pytest.mark.parametrize("counts", [TrackCounts(0), TrackCounts(20, 15, 15), TrackCounts(1000, 150, 150)])
def test_a_plausible_result_gives_no_warning(counts):
    assert find_result_warnings(Settings(), counts, has_large_motion=False) == []
