from dataclasses import replace

import numpy as np

from vslot.storage.detections import pack_detections, unpack_detections
from vslot.types import Detections, Window


def test_unused_slots_are_stored_sparsely_and_load_as_zeros():
    keyframe = Detections.from_label_map(0, 0.0, np.ones((7, 7), np.uint8), count=32)
    appearance, affinity = np.zeros((32, 384), np.float16), np.zeros((32, 32), np.float32)
    empty = replace(keyframe, appearance=appearance.copy(), affinity=affinity.copy())
    appearance[3, 5], affinity[3, 7] = 0.5, 2
    keyframes = [empty, replace(keyframe, appearance=appearance, affinity=affinity)]
    arrays = pack_detections(Window([], keyframes, [np.zeros(32, int)] * 2))
    assert arrays["appearance"].shape == (1, 384)
    assert arrays["link"].shape == (1, 32)
    for stored, expected in zip(unpack_detections(arrays, []).detections, keyframes, strict=True):
        np.testing.assert_array_equal(stored.appearance, expected.appearance, strict=True)
        np.testing.assert_array_equal(stored.affinity, expected.affinity, strict=True)
