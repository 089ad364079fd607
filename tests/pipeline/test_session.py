"""Streams and sessions on the real backbone."""

import shutil
import subprocess
import sys
from itertools import count, cycle

import av
import cv2
import numpy as np
import pytest

import vslot
from vslot import VslotError
from vslot.video import open_clip

pytestmark = pytest.mark.usefixtures("shared_networks")

DEMO = "assets/demo.mp4"
SMALL = {"size": 168, "device": "cpu"}
# The blobs of a stream differ, since it has another background and no offline refinement.
WITHOUT_BLOBS = SMALL | {"all_slots": True}


@pytest.fixture(scope="module")
def frames():
    return [
        cv2.resize(frame.rgb, (192, 108), interpolation=cv2.INTER_AREA) for frame in open_clip(DEMO).frames()
    ]


def summarize_results(results):
    return [(r.index, r.time, r.scores, r.mask.tobytes()) for r in results]


@pytest.mark.parametrize("options", [{}, {"crop": (10, 4, 170, 100), "start": 0.3, "end": 2.5, "fps": 7}])
def test_a_stream_gives_the_masks_of_segment(frames, options):
    expected = vslot.segment(frames, **WITHOUT_BLOBS | options)
    results = list(vslot.stream(iter(frames), **WITHOUT_BLOBS | options))
    assert expected.masks.any()
    assert np.array_equal([result.mask for result in results], expected.masks)
    assert [(r.index, r.time, r.scores) for r in results] == list(
        zip(expected.indices, expected.times, expected.scores, strict=True)
    )


def test_a_stream_of_a_file_gives_the_results_of_its_run(tmp_path):
    run = vslot.segment(DEMO, tmp_path / "run", end=1, overlay=False, **WITHOUT_BLOBS)
    assert run.tracks
    assert summarize_results(vslot.stream(DEMO, end=1, **WITHOUT_BLOBS)) == summarize_results(run.masks())


def test_a_stream_of_a_truncated_file_logs_the_warnings_of_segment(frames, tmp_path, caplog):
    path = tmp_path / "truncated.avi"
    with av.open(path, "w") as container:
        video = container.add_stream("mjpeg", 24, width=192, height=108, pix_fmt="yuvj420p")
        for rgb in frames[:24]:
            container.mux(video.encode(av.VideoFrame.from_ndarray(rgb)))
        container.mux(video.encode())
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    options = SMALL | {"seed": 1, "objects": 50}
    expected = vslot.segment(path, **options).warnings
    assert [text in " ".join(expected) for text in ("--seed", "truncated.avi", "of the 50")] == [True] * 3
    assert not caplog.messages
    assert len(list(vslot.stream(path, **options))) < 24
    assert caplog.messages == expected


def test_a_stream_of_frames_logs_the_warnings_of_segment(frames, caplog):
    options = SMALL | {"seed": 1, "objects": 50, "fps": 30}
    list(vslot.stream(iter(frames[:6]), **options))
    assert len(caplog.messages) == 3
    assert caplog.messages == vslot.segment(frames[:6], **options).warnings


def test_a_camera_may_reuse_its_buffer(frames):
    def iter_camera_frames(buffer):
        for frame in frames[:12]:
            buffer[:] = frame
            yield buffer

    assert summarize_results(
        vslot.stream(iter_camera_frames(frames[0].copy()), **SMALL)
    ) == summarize_results(vslot.stream(frames[:12], **SMALL))


@pytest.mark.parametrize("rate", [1, 24, 240])
@pytest.mark.parametrize("is_static", [False, True])
def test_an_infinite_stream_yields_before_200_frames_are_read(frames, rate, is_static):
    read_count = count()
    infinite_frames = (
        frame for frame, _ in zip(cycle(frames[:1] if is_static else frames), read_count, strict=False)
    )
    assert next(vslot.stream(infinite_frames, source_fps=rate, size=56, device="cpu")).index == 0
    assert next(read_count) < 200


def test_an_infinite_stream_stops_at_end(frames):
    assert [r.index for r in vslot.stream(cycle(frames), end=0.25, size=56, device="cpu")] == list(range(6))


@pytest.mark.parametrize("is_static", [False, True])
def test_latency_does_not_exceed_delay(frames, is_static):
    with vslot.Session(delay=1, **SMALL) as session:
        result_count = 0
        for number, frame in enumerate(frames[:1] * 72 if is_static else frames):
            result_count += len(session.push(frame))
            assert number - result_count < 24
        assert result_count + len(session.flush()) == 72


@pytest.mark.parametrize("options", [{"delay": 1}, {"delay": 1, "fps": 7, "init": "dtst"}])
def test_session_resumes_from_saved_state(frames, options):
    with vslot.Session(**SMALL | options) as first:
        before = [result for frame in frames[:50] for result in first.push(frame)]
        state = first.state()
    second = vslot.Session(state=state, **SMALL | options)
    assert second.first_frame == before[-1].index
    with pytest.raises(VslotError, match=r"is \[100, 192, 3\], but the first is \[108, 192, 3\]"):
        second.push(frames[second.first_frame][:100])
    after = [
        result for frame in frames[second.first_frame :] for result in second.push(frame)
    ] + second.flush()
    assert summarize_results(before + after) == summarize_results(vslot.stream(frames, **SMALL | options))
    with pytest.raises(VslotError, match="different settings: size"):
        vslot.Session(state=state, **SMALL | options | {"size": 56})
    with pytest.raises(VslotError, match="corrupt"):
        vslot.Session(state=state[:-9], **SMALL | options)


def test_invalid_frames_and_times_are_rejected(frames):
    session = vslot.Session(size=56, device="cpu")
    session.push(frames[0], 5.0)
    for frame, time, cause in [
        (frames[1][:9], 6, "the first is"),
        (frames[1] / 2, 6, "not uint8"),
        (frames[1], 5, "not after"),
    ]:
        with pytest.raises(VslotError, match=cause):
            session.push(frame, time)
    assert [result.time for result in session.flush()] == [5.0]
    with pytest.raises(VslotError, match="has ended"):
        session.push(frames[1], 7)
    assert list(vslot.stream([], **SMALL)) == []


@pytest.mark.parametrize("shape", [(2, 8193, 3), (70_000, 2, 3)])
def test_a_session_rejects_frames_over_the_size_limit(shape):
    with pytest.raises(VslotError, match=f"{shape[1]}x{shape[0]} exceeds the limit of 8192"):
        vslot.Session(**SMALL).push(np.zeros(shape, np.uint8))


GLOBAL_STATE_SCRIPT = """
import gc, sys, threading, numpy, torch, vslot

def get_global_state():
    counts = []
    thread = threading.Thread(target=lambda: counts.append(torch.get_num_threads()))
    thread.start(), thread.join()
    collector = gc.get_freeze_count(), gc.get_threshold()
    return torch.get_rng_state().tolist(), torch.get_num_threads(), counts, collector

def compute_masks():
    cases = [{}, {"init": "dtst", "all_slots": True}, {"preset": "paper", "init": "gaussian"}]
    cases += [{"preset": "fast"}, {"model": sys.argv[1], "preset": "paper", "masks_from": "decoder"}]
    return [vslot.segment("assets/demo.mp4", end=0.1, size=112, cache=False, **case).masks for case in cases]

torch.set_num_threads(3)
before, expected = get_global_state(), compute_masks()
torch.set_default_dtype(torch.float64)
assert numpy.array_equal(compute_masks(), expected) and expected[2].any()
assert get_global_state() == before and torch.get_default_dtype() == torch.float64
"""


def test_global_state_is_preserved_and_default_dtype_does_not_change_masks(tmp_path):
    shutil.unpack_archive("tests/released/format-1-model.zip", tmp_path)
    process = subprocess.run(
        [sys.executable, "-c", GLOBAL_STATE_SCRIPT, tmp_path / "model"], capture_output=True, text=True
    )
    assert process.returncode == 0
    assert process.stderr == ""
