"""The trackers on synthetic slots with known ids."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from vslot.checkpoint import decode_checkpoint, encode_checkpoint
from vslot.config.settings import Settings
from vslot.pipeline.factory import PipelineFactory
from vslot.tracking.config import OcclusionConfig, SlotTrackerConfig
from vslot.types import Detections

K, AXES = 6, np.eye(32, dtype=np.float32)


@dataclass(frozen=True)
class Part:
    name: str  # a part has affinity to the part with the same name in the previous keyframe
    embedding: int  # parts with the same embedding index belong to one object
    appearance: int
    x: float = 0.5
    objectness: float = 5
    motion: float = 0
    dog_cosine: float = 0


DOG, CAT = Part("dog", 0, 0, 0.2), Part("cat", 1, 1, 0.8)


def make_keyframes(sequence, scenes=None, rate=5):
    """Return keyframes with the parts in random slots, and each keyframe's slot indices by name."""
    rng, keyframes, slot_indices = np.random.default_rng(0), [], []
    for t, parts in enumerate(sequence):
        indices = dict(zip((part.name for part in parts), rng.permutation(K), strict=False))
        slots, area, affinity = (
            np.zeros((K, 32), np.float16),
            np.zeros(K, np.float32),
            np.zeros((K, K), np.float32),
        )
        appearances, centroids, (objectness, motion) = (
            slots.copy(),
            np.zeros((K, 2), np.float32),
            np.zeros((2, K)),
        )
        for part in parts:
            k = indices[part.name]
            slots[k], appearances[k], area[k], centroids[k] = (
                AXES[part.embedding],
                AXES[part.appearance],
                20,
                part.x,
            )
            slots[k] = part.dog_cosine * AXES[0] + (1 - part.dog_cosine**2) ** 0.5 * slots[k]
            objectness[k], motion[k] = part.objectness, part.motion
            if slot_indices and part.name in slot_indices[-1]:
                affinity[k, slot_indices[-1][part.name]] = 20
        keyframes.append(
            Detections(
                unrefined_slots=np.zeros(0),
                slots=slots,
                label_map=np.zeros((7, 7), np.uint8),
                area=area,
                centroid=centroids,
                appearance=appearances,
                color=np.zeros((K, 3), np.float32),
                objectness=objectness,
                attention=np.ones(K),
                motion=motion,
                affinity=affinity,
                scene_descriptor=AXES[scenes[t] if scenes else 0],
                frame=t,
                time=t / rate,
            )
        )
        slot_indices.append(indices)
    return keyframes, slot_indices


def track_parts(sequence, scenes=None, window=8, rate=5, config=None, **options):
    """Return each part's id in every frame that contains it. Serializes the tracker between windows."""
    (keyframes, slot_indices), ids = make_keyframes(sequence, scenes, rate), {}
    tracker = PipelineFactory(Settings.resolve(**options), tracker_config=config).create_tracker(
        options.get("objects")
    )
    for start in range(0, len(keyframes), window):
        stop = start + window
        tracked = tracker.update(
            keyframes[max(start - 6, 0) : start], keyframes[start:stop], keyframes[stop : stop + 6]
        )
        tracker = decode_checkpoint(encode_checkpoint(tracker))
        for row, indices in zip(tracked.ids, slot_indices[start:stop], strict=True):
            for name, k in indices.items():
                ids.setdefault(name, []).append(int(row[k]))
                assert row[k] == 0 or 0 <= tracked.scores[row[k]] <= 1
    return ids


def get_id_sets(*args, **options):
    return {name: set(ids) for name, ids in track_parts(*args, **options).items()}


@pytest.mark.parametrize("tracker", ["merger", "hungarian"])
def test_ids_persist_across_windows_for_any_slot_order(tracker):
    ids = get_id_sets([[DOG, CAT]] * 30, tracker=tracker)
    assert len(ids["dog"]) == len(ids["cat"]) == 1
    assert len(ids["dog"] | ids["cat"] | {0}) == 3


def test_no_tracker_numbers_slots_by_their_seeds():
    sequence = [[DOG, CAT]] * 10
    assert track_parts(sequence, tracker="none")["dog"] == [
        indices["dog"] + 1 for indices in make_keyframes(sequence)[1]
    ]


def test_single_frame_split_is_ignored():
    tail = Part("tail", 0, 2)
    sequence = [[DOG, tail]] * 7 + [[DOG, replace(tail, embedding=3)]] + [[DOG, tail]] * 7
    assert get_id_sets(sequence) == {"dog": {1}, "tail": {1}}


def test_brief_contact_does_not_merge_identical_objects():
    twin = Part("twin", 1, 0)
    ids = get_id_sets([[DOG, twin]] * 7 + [[DOG, replace(twin, embedding=0)]] * 2 + [[DOG, twin]] * 7)
    assert sorted(map(tuple, ids.values())) == [(1,), (2,)]


@pytest.mark.parametrize("window", [3, 8, 100])
def test_cannot_link_evidence_survives_long_contact(window):
    touching = [DOG, replace(CAT, dog_cosine=0.75)]
    assert get_id_sets([touching] * 60, window=window) == {"dog": {1}, "cat": {1}}
    ids = get_id_sets([[DOG, CAT]] * 6 + [touching] * 60, window=window)
    assert sorted(map(tuple, ids.values())) == [(1,), (2,)]


def test_later_separation_applies_from_first_frame():
    ids = get_id_sets([[DOG, replace(CAT, dog_cosine=0.75)]] * 12 + [[DOG, CAT]] * 6, window=12)
    assert sorted(map(tuple, ids.values())) == [(1,), (2,)]


def test_false_split_is_undone():
    ids = track_parts([[DOG, CAT]] * 8 + [[DOG, replace(CAT, dog_cosine=0.97)]] * 30)
    assert ids["dog"][0] != ids["cat"][0]
    assert ids["dog"][-15:] == ids["cat"][-15:]


@pytest.mark.parametrize("window", [3, 8, 100])
def test_lost_object_is_reidentified_and_distractor_gets_new_id(window):
    distractor = replace(CAT, x=DOG.x)
    sequence = [[DOG]] * 5 + [[]] * 2 + [[distractor]] * 20 + [[distractor, DOG]] * 5
    ids = get_id_sets(sequence, window=window)
    assert sorted(map(tuple, ids.values())) == [(1,), (2,)]


def test_identical_objects_are_reidentified_by_position():
    twin = Part("twin", 1, 0, 0.8)
    ids = get_id_sets([[DOG, twin]] * 5 + [[]] * 10 + [[twin, DOG]] * 5)
    assert sorted(map(tuple, ids.values())) == [(1,), (2,)]


@pytest.mark.parametrize("window", [3, 8, 100])
def test_motion_model_preserves_ids_in_occluded_crossing(window):
    twin = Part("twin", 1, 0)
    sequence = [[replace(DOG, x=0.2 + 0.04 * t), replace(twin, x=0.8 - 0.04 * t)] for t in range(16)]
    sequence[7:9] = [], []
    assert sorted(map(tuple, get_id_sets(sequence, window=window).values())) == [(1,), (2,)]
    # Without the motion model, the ids switch.
    config = SlotTrackerConfig(occlusion=OcclusionConfig(occluded_area_fraction=np.inf))
    assert get_id_sets(sequence, window=window, config=config) == {"dog": {1, 2}, "twin": {1, 2}}


def test_occluder_does_not_take_occluded_id():
    twin = Part("twin", 1, 0, DOG.x + 0.02)
    ids = get_id_sets([[DOG, twin]] * 6 + [[DOG]] * 4 + [[DOG, twin]] * 6)
    assert sorted(map(tuple, ids.values())) == [(1,), (2,)]


def test_memory_counts_in_seconds():
    assert get_id_sets([[DOG]] * 5 + [[]] * 25 + [[DOG]] * 5, memory=6) == {"dog": {1}}
    assert get_id_sets([[DOG]] * 5 + [[]] * 35 + [[DOG]] * 5, memory=6) == {"dog": {1, 2}}


def test_no_id_crosses_a_cut():
    assert track_parts([[DOG]] * 10, scenes=[0] * 5 + [1] * 5) == {"dog": [1] * 5 + [2] * 5}


def test_low_objectness_track_is_confirmed_only_with_motion():
    faint = replace(CAT, objectness=2)
    assert get_id_sets([[DOG, faint]] * 9) == {"dog": {1}, "cat": {0}}
    assert get_id_sets([[DOG, replace(faint, motion=0.9)]] * 9) == {"dog": {1}, "cat": {2}}
    assert get_id_sets([[DOG, faint]] * 9, all_slots=True) == {"dog": {1}, "cat": {2}}
    assert get_id_sets([[DOG]] * 4 + [[DOG, CAT]] + [[DOG]] * 4)["cat"] == {0}


def test_one_observation_confirms_with_sparse_keyframes():
    for rate in (1, 0.01):
        assert get_id_sets([[DOG]] * 4 + [[DOG, CAT]] + [[DOG]] * 20, rate=rate) == {"dog": {1}, "cat": {2}}


def test_confirmed_track_keeps_id_when_stationary():
    faint = replace(CAT, objectness=2)
    assert get_id_sets([[replace(faint, motion=0.9)]] * 14 + [[faint]] * 400) == {"cat": {1}}


def test_max_track_count_limits_and_reuses_ids():
    changed = Part("changed", 2, 2)
    ids = get_id_sets(
        [[DOG, replace(CAT, objectness=4)]] * 20 + [[DOG]] * 3 + [[DOG, changed]] * 9, objects=2
    )
    assert ids == {"dog": {1}, "cat": {2}, "changed": {2}}
    assert get_id_sets([[DOG, replace(CAT, objectness=4)]] * 9, objects=1) == {"dog": {1}, "cat": {0}}


def test_max_track_count_does_not_transfer_id_to_neighbor():
    both = [DOG, replace(CAT, objectness=4)]
    assert get_id_sets([both] * 28 + [both[1:]] * 32 + [both] * 9, objects=1) == {"dog": {1}, "cat": {0}}


@pytest.mark.parametrize("window", [8, 100])
@pytest.mark.parametrize(("memory", "ids"), [(1.9, {1, 2}), (2.1, {1})])
def test_memory_is_the_max_reidentification_gap(window, memory, ids):
    assert get_id_sets([[DOG]] * 5 + [[]] * 9 + [[DOG]] * 5, window=window, memory=memory) == {"dog": ids}
