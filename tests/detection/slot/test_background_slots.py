import cv2
import numpy as np

from vslot.config.settings import Settings
from vslot.pipeline.factory import PipelineFactory
from vslot.slots.merger import cosine_similarity
from vslot.types import Features, Frame, HeadMaps, MotionCues

GRID = (12, 18)


def make_endoscope_features(index):
    """Return the features of a thin tool over two similar tissues, with a black border on the left."""
    rng = np.random.default_rng(index)
    regions = np.digitize(np.arange(18), [4, 11])[None].repeat(12, 0)
    tokens = 3 * np.eye(32)[31] + np.eye(32)[regions] + 0.05 * rng.normal(size=(*GRID, 32))
    rgb = cv2.resize(np.dstack([150 * (regions > 0)] * 3).astype(np.uint8), (252, 168), None, 0, 0, 0)
    pixels = np.full((84, 126), -6, np.float16)
    pixels[:60, 50:53] = 6
    objectness = pixels.reshape(12, 7, 18, 7).max((1, 3))
    head = HeadMaps(objectness, pixels, np.ones((*GRID, 64), np.float16), np.ones(GRID, np.float16))
    zero_flow = np.zeros((*GRID, 2), np.float32)
    motion = MotionCues(0.2, zero_flow[..., 0], zero_flow, zero_flow)
    return Features(Frame(index, index / 5, "", rgb), tokens.astype(np.float16), head, motion)


def test_all_slots_partitions_uniform_background_without_affinity_to_objects():
    detector = PipelineFactory(
        Settings.resolve(all_slots=True, slots=4, device="cpu"), use_cache=False
    ).create_detector(None)
    detector.detect_objects(make_endoscope_features(0))
    (detections,) = detector.detect_objects(make_endoscope_features(1))
    assert detections.affinity[:4, :4].any()
    assert not detections.affinity[:4, 4:].any()
    assert not detections.affinity[4:, :4].any()
    slots = detections.slots[detections.label_map[75, [7, 45, 110]] - 1]
    assert (cosine_similarity(slots, slots) - np.eye(3)).max() < Settings.merge_threshold
