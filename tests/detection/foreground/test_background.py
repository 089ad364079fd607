"""Alignment, sampling, background models and tiles, without the network."""

import cv2
import numpy as np
import pytest

from vslot.config.settings import Settings
from vslot.detection.foreground.alignment import Aligner, make_thumbnail
from vslot.detection.foreground.background import AlignedSample, NetworkInput, compute_median
from vslot.detection.foreground.sampling import FrameSource, extend_sample, get_sample_count, sample_file
from vslot.detection.foreground.tiles import TiledPredictor, predict_frame, select_tiles
from vslot.types import Frame
from vslot.video import open_clip
from vslot.video.region import Region


def create_scene(seed, x=0.0, y=0.0, angle=0.0):
    noise = np.random.default_rng(seed).uniform(0, 255, (60, 80, 3)).astype(np.uint8)
    transform = cv2.getRotationMatrix2D((320, 240), angle, 1) + np.array([[0, 0, x - 160], [0, 0, y - 120]])
    return cv2.warpAffine(cv2.resize(noise, (640, 480), interpolation=cv2.INTER_CUBIC), transform, (320, 240))


def align(frame, reference):
    return Aligner(make_thumbnail(reference)).align(make_thumbnail(frame))


def sample_frames(frames):
    clip = open_clip(frames, source_fps=10)
    return sample_file(FrameSource(clip, Region(320, 240, Settings())), next(clip.frames()))


@pytest.mark.parametrize("shift", [(0, 0), (1.5, -0.5), (-7, 4)])
def test_a_shift_is_measured(shift):
    assert 320 * align(create_scene(0, *shift), create_scene(0)).shift == pytest.approx(shift, abs=0.15)


def test_flicker_is_compensated():
    scene = create_scene(0)
    dimmed = (0.9 * scene).astype(np.uint8)
    assert cv2.absdiff(align(dimmed, scene).apply(scene), dimmed).mean() < 1.5


def test_a_rotation_is_camera_motion():
    assert align(create_scene(0, angle=2), create_scene(0)).camera_moved


def test_another_scene_does_not_fit():
    assert not align(create_scene(1), create_scene(0)).is_valid


def test_one_object_on_a_blank_floor_is_no_camera_motion():
    frames = np.full((2, 240, 320, 3), 200, np.uint8)
    frames[0, 100:130, 100:130] = frames[1, 100:130, 104:134] = 30
    alignment = align(*frames)
    assert alignment.is_valid
    assert not alignment.shift.any()


@pytest.mark.parametrize("count", [1, 4, 7, 15])
def test_the_median_is_numpys(count):
    images = np.random.default_rng(count).integers(0, 256, (count, 5, 6, 3), np.uint8)
    assert np.array_equal(compute_median(list(images)), np.sort(images, axis=0)[(count - 1) // 2])


def test_shake_causes_no_activity():
    shifts = np.random.default_rng(0).uniform(-3, 3, (7, 2))
    activity = AlignedSample([create_scene(0, *shift) for shift in shifts]).build_background(1).activity
    assert activity[10:-10, 10:-10].mean() / 4 < 1.5


def test_a_sample_ends_before_a_cut():
    indices = [frame.index for frame in sample_frames([create_scene(0)] * 25 + [create_scene(1)] * 75).frames]
    assert len(indices) > 7
    assert 15 < max(indices) < 25


def test_a_flash_does_not_end_a_sample():
    frames = [create_scene(0)] * 15
    frames[5] = np.full_like(frames[5], 255)
    assert [frame.index for frame in sample_frames(frames).frames] == [n for n in range(15) if n != 5]


def test_a_panning_camera_has_no_sample():
    assert sample_frames([create_scene(0, 2 * t) for t in range(60)]).frames == []


def test_frames_larger_than_4k_give_a_smaller_sample():
    assert [get_sample_count(shape) for shape in [(1080, 1920), (3712, 3712), (8192, 8192)]] == [15, 9, 7]


def test_the_sample_of_a_stream_stays_bounded_and_recent():
    frames = [Frame(0, 0.0, "", np.zeros((2, 2, 3), np.uint8))]
    for index in range(1, 5000):
        frames = extend_sample(frames, Frame(index, index / 5, "", frames[0].rgb))
    assert len(frames) == 15
    assert frames[0].time > 700


def test_a_tile_covers_a_change_and_only_the_static_objects_that_touch_it():
    changed, static = np.zeros((2, 50, 80), np.uint8)
    changed[10, 10] = static[10, 11:20] = static[40, 40] = 1
    assert select_tiles(changed, static).tolist() == [[36, 36, 48, 12]]


@pytest.mark.parametrize("corners", [[], [(0, 0), (100, 200), (290, 490)], [(50, 50), (62, 62), (200, 300)]])
def test_tiles_give_the_output_of_the_whole_frame_from_a_fraction_of_its_pixels(corners):
    pixel_counts = []

    def subtract_background(frame, background, _):
        pixel_counts.append(frame[..., 0].size)
        return (frame.astype(np.float32) - background)[None, ::2, ::2, 0]

    def make_input(corners):
        frame = background.copy()
        for top, left in corners:
            frame[top : top + 10, left : left + 10] = 200
        return NetworkInput(frame, background, background[..., 0])

    background = np.full((300, 500, 3), 50, np.uint8)
    expected = predict_frame(subtract_background, make_input(corners))
    predictor = TiledPredictor(subtract_background, make_input([(20, 400)]))
    predictor.predict(make_input([(150, 150)]), is_shifted=False)
    pixel_counts.clear()
    assert np.array_equal(predictor.predict(make_input(corners), is_shifted=False), expected)
    assert sum(pixel_counts) < 0.15 * 300 * 500
