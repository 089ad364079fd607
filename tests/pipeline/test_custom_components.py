"""A session with a user's detector and tracker, which need no backbone."""

from dataclasses import dataclass, field

import numpy as np
import pytest

import vslot
from vslot import VslotError
from vslot.detection.frame_detector import StoredFrameDetector
from vslot.pipeline.factory import PipelineFactory
from vslot.tracking.trackers import TrackIds
from vslot.types import Detections


class BlobDetector:
    """Detects a green and a blue blob, in an order that alternates between frames."""

    thread_count = batch_size = 1

    def extract_features(self, intervals, flows):
        return [interval.frames[-1] for interval in intervals]

    def detect_objects(self, frame):
        first = frame.index % 2
        label_map = (frame.rgb[..., 1] > 180) * (1 + first) + (frame.rgb[..., 2] > 180) * (2 - first)
        return [Detections.from_label_map(frame.index, frame.time, label_map.astype(np.uint8), count=2)]

    def flush(self):
        return []

    def state_dict(self):
        return {}

    def load_state_dict(self, state, frame):
        pass


@dataclass
class NearestTracker:
    centroids: dict = field(default_factory=dict)

    def update(self, history, window, lookahead):
        ids = [[self.match_track(centroid) for centroid in keyframe.centroid] for keyframe in window]
        return TrackIds(np.array(ids), dict.fromkeys(self.centroids, 1.0))

    def match_track(self, centroid):
        candidates = (
            track_id for track_id, last in self.centroids.items() if np.hypot(*(last - centroid)) < 0.2
        )
        track_id = next(candidates, len(self.centroids) + 1)
        self.centroids[track_id] = centroid
        return track_id


class BlobFactory(PipelineFactory):
    def create_detector(self, clip):
        return BlobDetector()

    def create_foreground_detector(self, clip, region, state):
        return StoredFrameDetector()

    def create_tracker(self, max_track_count):
        return NearestTracker()


def create_blob_session(**arguments):
    return vslot.Session(factory=BlobFactory(vslot.Settings(size=112, delay=0.3)), **arguments)


def test_custom_tracker_resumes_from_saved_state():
    frames = np.full((30, 120, 160, 3), 110, np.uint8)
    for t, frame in enumerate(frames):
        frame[10:40, 10 + 2 * t : 40 + 2 * t] = (20, 230, 20)
        frame[70:100, 120 - 2 * t : 150 - 2 * t] = (20, 20, 230)
    with create_blob_session() as first:
        results = [result for frame in frames[:20] for result in first.push(frame)]
        second = create_blob_session(state=first.state())
    assert second.first_frame > 0
    results += [result for frame in frames[second.first_frame :] for result in second.push(frame)]
    results += second.flush()
    ids = [(each.mask[25, 25 + 2 * t], each.mask[85, 135 - 2 * t]) for t, each in enumerate(results)]
    assert ids == [(1, 2)] * 30

    with pytest.raises(VslotError, match="state"):  # without this factory, its classes are not loaded
        vslot.Session(state=second.state(), size=112, delay=0.3)


def test_options_with_a_factory_are_rejected():
    with pytest.raises(VslotError, match="objects"):
        create_blob_session(objects=1)
