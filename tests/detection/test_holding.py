"""Held detections in a static scene, around a fake detector that records its keyframes."""

import cv2
import numpy as np
import pytest

from vslot.detection.holding import HoldingConfig, HoldingDetector
from vslot.motion.flow import IntervalFlows
from vslot.motion.keyframe_selectors import AdaptiveKeyframeSelector
from vslot.motion.keyframes import KeyframeSplitter
from vslot.types import Detections, Frame

TEXTURE = cv2.resize(np.random.default_rng(0).integers(100, 170, (14, 14, 3), np.uint8), (224, 224))


class DarkAndBrightDetector:
    thread_count = batch_size = 1

    def __init__(self):
        self.frame_indices = []

    def extract_features(self, intervals, flows):
        return [interval.frames[-1] for interval in intervals]

    def detect_objects(self, frame):
        self.frame_indices.append(frame.index)
        labels = (frame.rgb[..., 0] < 40) + 2 * (frame.rgb[..., 0] > 210)
        return [Detections.from_label_map(frame.index, frame.time, labels.astype(np.uint8), 2)]


def render_frame(index, gain=1.0, shift=0, speed=1.0):
    """A dark object rests, and a bright one moves."""
    rgb = TEXTURE.copy()
    rgb[20:60, 20:60], rgb[150:170, round(speed * index) : round(speed * index) + 20] = 0, 255
    return Frame(index, index / 10, str(index), cv2.convertScaleAbs(np.roll(rgb, shift, 1), alpha=gain))


def detect_keyframes(frames, active_frames=(), refresh_frames=750):
    inner, splitter = DarkAndBrightDetector(), KeyframeSplitter(AdaptiveKeyframeSelector(5), (224, 224))
    detector, detections = HoldingDetector(inner, HoldingConfig(refresh_frames)), []
    for frame in frames:
        for interval in splitter.push(frame, frame.index not in active_frames):
            (features,) = detector.extract_features([interval], [IntervalFlows(interval.frames)])
            detections += detector.detect_objects(features)
    return detections, inner.frame_indices


def test_a_resting_object_is_held_and_a_moving_one_is_dropped():
    detections, computed = detect_keyframes(map(render_frame, range(61)))
    assert computed == [0]
    assert [keyframe.frame for keyframe in detections] == [0, 20, 40, 60]
    assert np.array_equal(detections[-1].label_map, detections[0].label_map == 1)
    assert detections[-1].affinity == pytest.approx(np.diag([400 / 49, 0]))


def test_a_slow_object_is_dropped_once_its_steps_add_up():
    detections, _ = detect_keyframes(render_frame(n, speed=0.1) for n in range(81))
    assert [bool(keyframe.area[1]) for keyframe in detections] == [True, True, True, False, False]


def test_flicker_needs_no_further_keyframes():
    detections, computed = detect_keyframes(render_frame(n, gain=(0.9, 1.0, 1.1)[n % 3]) for n in range(61))
    assert computed == [0]
    assert detections[-1].area[0] == pytest.approx(400 / 49)


def test_unexplained_change_and_the_refresh_period_run_the_detector():
    _, computed = detect_keyframes(map(render_frame, range(81)), active_frames={21}, refresh_frames=70)
    assert computed == [0, 40, 80]


def test_a_shifted_camera_runs_the_detector():
    _, computed = detect_keyframes(render_frame(n, shift=4 * (n > 30)) for n in range(61))
    assert computed == [0, 40]
