import numpy as np
import pytest

from tests.video.samples import corrupt_bytes, create_images, encode, get_packet_positions
from vslot.video import decoder, open_clip


def create_x264_options(params):
    return {"options": {"x264-params": f"keyint=8:scenecut=0:b-adapt=0:{params}"}}


SKIPPABLE = {
    "closed.mp4": create_x264_options("bframes=3"),
    "open.mkv": create_x264_options("bframes=3:open-gop=1"),
    "open.ts": create_x264_options("bframes=2:open-gop=1"),
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "keyint=8:log-level=none:pools=none"}},
    "vp8.webm": {"codec": "libvpx", "gop_size": 8},
    "mpeg2.mpg": {"codec": "mpeg2video", "rate": 25, "gop_size": 9, "max_b_frames": 2},
    "mpeg4.mp4": {"codec": "mpeg4", "gop_size": 9, "max_b_frames": 2},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
}
OTHERS = {
    "refresh.mp4": create_x264_options("bframes=0:intra-refresh=1"),
    "bframes.avi": create_x264_options("bframes=3"),
    "raw.h264": create_x264_options("bframes=3"),
    "moving.gif": {"codec": "gif", "pix_fmt": "rgb8"},
}


def assert_selections_match_sequential_decode(path):
    all_frames = {frame.index: frame for frame in open_clip(path).frames()}
    assert len(all_frames) >= 30
    rng = np.random.default_rng(0)
    for first in range(0, 48, 3):
        clip = open_clip(path, start=rng.uniform(0, 0.5), fps=rng.choice([None, 0.7, 2, 5]))
        frames = list(clip.frames(first))
        assert [frame.index for frame in frames] == [f.index for f in clip.frames() if f.index >= first]
        for frame in frames:
            assert frame.time == all_frames[frame.index].time
            assert np.array_equal(frame.rgb, all_frames[frame.index].rgb)


@pytest.mark.parametrize("name", SKIPPABLE | OTHERS)
def test_any_selection_matches_a_sequential_decode(tmp_path, name):
    path = encode(tmp_path / name, create_images(48), **(SKIPPABLE | OTHERS)[name])
    assert_selections_match_sequential_decode(path)
    clip = open_clip(path, fps=1)
    assert len(list(clip.frames())) == clip.count
    assert len(clip.warnings) == (name == "raw.h264")


@pytest.mark.parametrize(("packet", "offset"), [(16, 0), (16, 60), (17, 0), (17, 12)])
def test_any_selection_matches_a_sequential_decode_after_corruption(tmp_path, packet, offset):
    path = encode(tmp_path / "bad.mp4", create_images(48), **create_x264_options("bframes=3"))
    corrupt_bytes(path, get_packet_positions(path)[packet] + offset, b"\xff" * 8)
    assert_selections_match_sequential_decode(path)


@pytest.mark.parametrize("name", SKIPPABLE)
def test_a_late_start_decodes_little(tmp_path, monkeypatch, name):
    clip = open_clip(encode(tmp_path / name, create_images(48), **SKIPPABLE[name]))
    decoded, decode = [], decoder._decode_packets
    monkeypatch.setattr(
        decoder, "_decode_packets", lambda *arguments: (decoded.append(f) or f for f in decode(*arguments))
    )
    assert [frame.index for frame in clip.frames(42)] == list(range(42, 48))
    assert len(decoded) <= 18


def test_two_concurrent_readers(tmp_path):
    clip = open_clip(encode(tmp_path / "a.mp4"))
    sequential = list(clip.frames())
    for small, full, expected in zip(clip.frames(size=(31, 17)), clip.frames(), sequential, strict=True):
        assert small.index == expected.index
        assert small.rgb.shape == (17, 31, 3)
        assert np.array_equal(full.rgb, expected.rgb)
