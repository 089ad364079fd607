"""The foreground detector with the pretrained network, on rendered videos that it was not trained on."""

from functools import cache

import cv2
import numpy as np
import pytest
import torch

from tests.blobs import compute_idf1
from tools.swarms import cells, swarm
from vslot.checkpoint import decode_checkpoint, encode_checkpoint
from vslot.config.settings import Settings
from vslot.detection.foreground.detector import ForegroundDetector
from vslot.detection.foreground.network import ForegroundNetwork
from vslot.detection.foreground.sampling import FrameSource
from vslot.detection.frame_detector import detect_all_frames
from vslot.tracking.blob_tracker import BlobTracker
from vslot.video import open_clip
from vslot.video.region import Region

load_network = cache(ForegroundNetwork.load_pretrained)


@torch.inference_mode()
def run_network(*images):
    return load_network().predict_channels(*(torch.from_numpy(image)[None] for image in images))[0].numpy()


def detect(frames, is_file=True, state=None, first_frame=0, max_latency_seconds=np.inf):
    clip = open_clip(frames, source_fps=25)
    region = Region(clip.width, clip.height, Settings())
    source = FrameSource(clip, region) if is_file else None
    detector = ForegroundDetector(run_network, region, source, max_latency_seconds, state)
    return list(detect_all_frames(detector, clip.frames(first_frame)))


def track(outputs):
    frames = [output.blobs for output in outputs]
    frame_ids = BlobTracker(60).update(frames, [], 25)
    return [
        blobs.mask.relabel(np.append(0, ids)).decode() for blobs, ids in zip(frames, frame_ids, strict=True)
    ]


def draw_arena(*discs, shape=(160, 200)):
    image = np.full((*shape, 3), 190, np.uint8)
    for x, y, radius in discs:
        cv2.circle(image, (round(x), round(y)), radius, (50, 50, 50), cv2.FILLED)
    return image


def count_blobs(outputs):
    return [int((output.blobs.confidences > 0.5).sum()) for output in outputs]


def test_swimmers_keep_their_ids_through_crossings():
    shots = list(swarm(12, 60, room=60))
    assert compute_idf1(shots, track(detect([shot.rgb for shot in shots]))) > 90


def test_a_thousand_objects_are_found():
    shots = list(swarm(1000, 6, room=36))
    assert compute_idf1(shots, track(detect([shot.rgb for shot in shots]))) > 85


def test_cells_are_told_from_animals():
    cell_blobs, animal_blobs = (
        detect([shot.rgb for shot in render(9, 12)])[-1].blobs for render in (cells, swarm)
    )
    assert np.median(animal_blobs.cell_probabilities) < 0.5 < np.median(cell_blobs.cell_probabilities)


@pytest.mark.parametrize("radius", [5, 14, 40])
def test_an_object_of_any_size_is_outlined_at_the_sources_resolution(radius):
    frames = [draw_arena((100 + 40 * t, 200, radius), shape=(420, 640)) for t in range(10)]
    mask, expected = detect(frames)[5].blobs.mask.decode() > 0, frames[5][..., 0] < 100
    assert (mask & expected).sum() / (mask | expected).sum() > 0.82


def test_objects_of_two_sizes_are_found_in_one_clip():
    frames = [draw_arena((70 + 25 * t, 80, 24), (400 - 20 * t, 220, 5), shape=(300, 480)) for t in range(12)]
    assert [len(output.blobs.centroids) for output in detect(frames)] == [2] * 12


def test_an_animal_that_rests_through_most_of_the_clip_is_found():
    frames = [draw_arena((40 + 12 * min(t, 6), 80, 8)) for t in range(30)]
    assert [len(output.blobs.centroids) for output in detect(frames)] == [1] * 30


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (90, 120)])
def test_an_empty_clip_of_any_size_is_empty(shape):
    assert count_blobs(detect([draw_arena(shape=shape)] * 8)) == [0] * 8


@pytest.mark.parametrize(("new_seed", "expected"), [(0, []), (1, [15])])
def test_a_change_of_light_is_a_cut_only_if_the_objects_change_too(new_seed, expected):
    first, second = ([shot.rgb for shot in swarm(6, 30, seed)] for seed in (0, new_seed))
    outputs = detect([*first[:15], *(rgb // 2 for rgb in second[15:])])
    assert [output.frame.index for output in outputs if output.blobs.is_cut] == expected


def test_a_jump_of_the_stage_keeps_the_slots():
    frames = [np.roll(shot.rgb, 14 * (t >= 5), axis=1) for t, shot in enumerate(cells(16, 10))]
    assert detect(frames)[-1].blobs.camera_offset == pytest.approx((14, 0), abs=2)


@pytest.mark.parametrize(("is_file", "last_frame"), [(True, 9), (False, 2), (False, 13)])
def test_a_restored_state_gives_the_same_detections(is_file, last_frame):
    frames = [shot.rgb for shot in swarm(3, 24)]
    expected = detect(frames, is_file, max_latency_seconds=0.2)
    state = decode_checkpoint(encode_checkpoint(expected[last_frame].state))
    resumed = detect(frames, is_file, state, last_frame + 1, max_latency_seconds=0.2)
    for actual, original in zip(resumed, expected[last_frame + 1 :], strict=True):
        assert np.array_equal(actual.blobs.mask.decode(), original.blobs.mask.decode())
        assert np.array_equal(actual.blobs.previous, original.blobs.previous)


def test_the_state_of_a_file_holds_no_image():
    frames = [shot.rgb for shot in swarm(3, 12)]
    assert len(encode_checkpoint(detect(frames)[-1].state)) < 5000
