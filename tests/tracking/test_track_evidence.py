from dataclasses import replace

import numpy as np
import pytest

from tests.blobs import Blob, create_detections
from vslot.tracking.config import PeerConfig, SlotTrackerConfig
from vslot.tracking.slot_reidentification import compute_track_similarity
from vslot.tracking.slot_track import SlotTrack, compute_track_scores
from vslot.tracking.statistics import BlobStatistics
from vslot.types import Detections


def create_track(objectness=6.0, appearance=(1, 0), area=10.0, x=0.0):
    keyframe = Detections.from_label_map(0, 0.0, np.ones((7, 7), np.uint8), 1)
    return replace(
        SlotTrack.from_observation(keyframe, np.array([True])),
        objectness=objectness,
        appearance=np.array(appearance),
        total_area=area,
        first_centroid=np.array([x, 0]),
        last_centroid=np.array([x, 0]),
    )


@pytest.mark.parametrize(
    ("peer_objectness", "appearance", "area", "expected"),
    [(6, (1, 0), 10, True), (6, (0, 1), 10, False), (6, (1, 0), 0.5, False), (2.2, (1, 0), 10, False)],
    ids=["similar", "different", "sliver", "unconfirmed peer"],
)
def test_a_weak_track_passes_if_it_resembles_a_confirmed_one(peer_objectness, appearance, area, expected):
    tracks = {1: create_track(peer_objectness), 2: create_track(2.2, appearance, area)}
    assert (compute_track_scores(tracks, PeerConfig())[2] > 0.5) == expected


@pytest.mark.parametrize(("x", "expected"), [(0.3, True), (0.7, False)])
def test_a_look_alike_across_the_frame_is_another_object(x, expected):
    config = SlotTrackerConfig()
    similarity = compute_track_similarity(create_track(), create_track(x=x), config)
    assert (similarity > config.reidentification.min_similarity) == expected


@pytest.mark.parametrize(("second_slot", "expected_pixels"), [("first", 100), ("second", 0)])
def test_only_continuous_steps_count_as_travel(second_slot, expected_pixels):
    frames = create_detections([[Blob("first", 50, 50)]] * 2 + [[Blob(second_slot, 150, 50)]] * 2)
    statistics = BlobStatistics().add_frames(frames, [np.array([1])] * 4)
    assert statistics.extents * statistics.sizes == pytest.approx([expected_pixels])
