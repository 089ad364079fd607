import cv2
import numpy as np
import pytest

from vslot.config.settings import Settings
from vslot.motion.flow import compute_chained_flows, estimate_object_motion
from vslot.motion.keyframes import KeyframeSplitter
from vslot.pipeline.factory import PipelineFactory
from vslot.types import Frame


def make_texture(seed, height, width):
    noise = np.random.default_rng(seed).integers(0, 256, (height // 8, width // 8, 3), np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


def make_frames(images, rate=25):
    return [Frame(i, i / rate, str(i), image) for i, image in enumerate(images)]


def make_pan(count, step=4):
    background = make_texture(0, 224, 800)
    return [background[:, step * t : step * t + 336].copy() for t in range(count)]


def make_noisy_pan(count):
    """Return a pan that contains a square of noise, which flow cannot predict."""
    images = make_pan(count)
    for t, image in enumerate(images):
        image[80:140, 100:160] = 255 * (make_texture(t + 1, 64, 64)[:60, :60, :1] > 127)
    return images


def split_intervals(frames, rate):
    splitter = KeyframeSplitter(
        PipelineFactory(Settings(key_rate=rate)).create_keyframe_selector(), (336, 224)
    )
    return [interval for frame in frames for interval in splitter.push(frame)] + splitter.flush()


def select_keyframes(frames, rate=5):
    return [interval.keyframe.index for interval in split_intervals(frames, rate)]


def test_keyframes_match_rate_and_include_first_and_last_frame():
    assert select_keyframes(make_frames(make_noisy_pan(13))) == [0, 5, 10, 12]
    assert (
        select_keyframes(make_frames(make_pan(4)), 0)
        == select_keyframes(make_frames(make_noisy_pan(4), rate=1))
        == [0, 1, 2, 3]
    )
    assert select_keyframes(make_frames(make_pan(1))) == [0]


def test_every_second_keyframe_is_skipped_at_low_warp_error():
    assert select_keyframes(make_frames(make_pan(23, step=2))) == [0, 10, 20, 22]
    assert select_keyframes(make_frames(make_pan(5, step=2), rate=1)) == [0, 2, 4]


def test_no_keyframe_is_skipped_above_default_rate():
    assert select_keyframes(make_frames(make_pan(14, step=2)), 6) == [0, 4, 8, 12, 13]


def test_static_scene_has_sparse_keyframes_until_an_object_enters():
    images = make_pan(70, step=0)
    for image in images[61:]:
        image[100:124, :24] = 255
    assert select_keyframes(make_frames(images)) == [0, 48, 61, 69]


def test_both_sides_of_a_scene_cut_are_keyframes():
    assert select_keyframes(make_frames(make_noisy_pan(8) + [image // 4 for image in make_pan(3)])) == [
        0,
        5,
        7,
        8,
        10,
    ]


@pytest.mark.parametrize("seed", range(3))
def test_restart_at_keyframe_reproduces_later_keyframes(seed):
    dim = np.random.default_rng(seed).random(40) < 0.15
    frames = make_frames(
        [image // (1 + 3 * int(dark)) for image, dark in zip(make_pan(40), dim, strict=True)]
    )
    expected = select_keyframes(frames)
    assert all(select_keyframes(frames[start:]) == expected[i:] for i, start in enumerate(expected))


def test_flows_reach_both_keyframes_and_camera_motion_is_compensated():
    images = make_pan(6)
    for t, image in enumerate(images):
        image[40 + 6 * t : 120 + 6 * t, 120:200] = make_texture(1, 80, 80)
    interval = list(split_intervals(make_frames(images), 5))[1]
    backward, forward = compute_chained_flows(interval.frames)
    assert [np.median(flow[..., 0]) for flow in backward] == pytest.approx([1, 2, 3, 4, 5], abs=0.1)
    assert [np.median(flow[..., 0]) for flow in forward] == pytest.approx([-5, -4, -3, -2, -1], abs=0.1)
    motion = estimate_object_motion(interval, backward[-1])
    assert motion[22:33, 34:46].mean() > 0.8
    assert motion[:, 2:18].mean() < 0.05
