import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from tests.video.samples import (
    HEIGHT,
    WIDTH,
    compute_mean_error,
    corrupt_bytes,
    create_image,
    create_images,
    encode,
    get_packet_positions,
    matches_image,
    write_field_coded_h264,
)
from vslot.errors import VslotError
from vslot.video import open_clip

BT709 = {"colorspace": 1, "convert": {"dst_colorspace": "itu709"}}
KINDS = {
    "plain.mp4": {},
    "bframes.avi": {"options": {"x264-params": "bframes=3:b-adapt=0"}},
    "raw.h264": {},
    "offset.ts": {"muxer": {"output_ts_offset": "3600"}},
    "interlaced.ts": {"options": {"flags": "+ildct+ilme"}},
    "live.webm": {"codec": "libvpx", "muxer": {"live": "1"}},
    "fast.mp4": {"rate": Fraction(196263, 1000)},
    "bt709.mp4": BT709,
    "full_range.mp4": {"pix_fmt": "yuvj420p"},
    "10bit.mp4": {"pix_fmt": "yuv420p10le", **BT709},
    "reserved_matrix.mp4": {"colorspace": 3},
    "mp4v.mp4": {"codec": "mpeg4"},
    "old.wmv": {"codec": "wmv2"},
    "old.mpg": {"codec": "mpeg2video", "rate": 25, "max_b_frames": 2},
    "plain.y4m": {"codec": "wrapped_avframe"},
    "sound.mp4": {"sound": ("aac", np.zeros(40000))},
    "mulaw.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p", "sound": ("pcm_mulaw", np.zeros(16000))},
}


def read_clip(path, **options):
    clip = open_clip(path, **options)
    return clip, list(clip.frames())


def assert_frames_match(frames, numbers=range(24)):
    assert [frame.index for frame in frames] == list(numbers)
    assert all(matches_image(frame.rgb, frame.index) for frame in frames)


@pytest.mark.parametrize("name", KINDS)
def test_ordinary_videos(tmp_path, name):
    clip, frames = read_clip(encode(tmp_path / name, **KINDS[name]))
    rate = float(KINDS[name].get("rate", 12))
    assert_frames_match(frames)
    assert clip.width == WIDTH
    assert clip.height == HEIGHT
    assert clip.pixel_aspect == 1
    assert clip.count == 24
    assert clip.rate == pytest.approx(rate, rel=0.01)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(24) / rate, abs=1e-3)
    assert frames[7].name == "00007"
    assert ["--source-fps" in line for line in clip.warnings] == [True] * (name == "raw.h264")


@pytest.mark.parametrize("name", ["мышь 手術 é (1).mp4", "2024-05-01T12:30:00.mp4", "50%d [a].MP4"])
def test_bare_relative_names(tmp_path, monkeypatch, name):
    encode(tmp_path / "plain.mp4").rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    clip = open_clip(name)
    monkeypatch.chdir("/")
    assert_frames_match(list(clip.frames()))


@pytest.mark.parametrize(
    ("matrix", "store"),
    [
        ((0, 1, -1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda rgb: np.rot90(rgb, 2)),
        ((0, -1, 1, 0), lambda rgb: np.rot90(rgb, 3)),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda rgb: rgb.swapaxes(0, 1)),
    ],
)
def test_display_matrix(tmp_path, matrix, store):
    stored = [np.ascontiguousarray(store(rgb)) for rgb in create_images()]
    path = encode(tmp_path / "turned.mp4", stored, sample_aspect_ratio=Fraction(4, 3))
    a, b, c, d = (value << 16 for value in matrix)
    corrupt_bytes(path, path.read_bytes().rindex(b"tkhd") + 44, struct.pack(">5i", a, b, 0, c, d))
    clip, frames = read_clip(path)
    assert_frames_match(frames)
    assert clip.pixel_aspect == pytest.approx(3 / 4 if b else 4 / 3)
    small = next(clip.frames(size=(WIDTH // 2, HEIGHT // 2))).rgb
    assert small.flags.c_contiguous
    assert compute_mean_error(small, create_image(0)[::2, ::2]) < 5


def test_odd_size(tmp_path):
    odd = [np.ascontiguousarray(rgb[:-1, :-1]) for rgb in create_images(2)]
    _, frames = read_clip(encode(tmp_path / "odd.avi", odd, "mjpeg", "yuvj444p"))
    assert compute_mean_error(frames[1].rgb, odd[1]) < 3


def test_downscaling_averages_fine_detail(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (64, 96, 1), np.uint8).repeat(3, axis=2)
    small = next(open_clip(encode(tmp_path / "a.mkv", [noise], "ffv1", "bgr0")).frames(size=(12, 8))).rgb
    assert compute_mean_error(small, noise.reshape(8, 8, 12, 8, 3).mean((1, 3))) < 2


@pytest.mark.parametrize("curve", [16, 18], ids=["pq", "hlg"])
def test_hdr_is_tone_mapped_to_sdr(tmp_path, curve):
    convert = {"dst_colorspace": "bt2020", "dst_color_trc": curve, "dst_color_primaries": 9}
    tags = {"colorspace": 9, "color_trc": curve, "color_primaries": 9}
    path = encode(tmp_path / "hdr.mov", create_images(1), pix_fmt="yuv420p10le", convert=convert, **tags)
    with av.open(str(path)) as container:
        washed_out = next(container.decode()).to_ndarray(format="rgb24")
    assert (
        compute_mean_error(read_clip(path)[1][0].rgb, create_image(0))
        < compute_mean_error(washed_out, create_image(0)) / 2
    )


def test_high_depth_gray_has_one_range_per_clip(tmp_path):
    levels = [np.full((HEIGHT, WIDTH), 160 * (number + 1), np.uint16) for number in range(24)]
    path = encode(tmp_path / "gray.mkv", levels, "ffv1", "gray16le")
    assert [frame.rgb[5, 5, 1] for frame in read_clip(path)[1]] == list(range(10, 250, 10))
    assert (read_clip(path, end=0.05)[1][0].rgb == 10).all()


def test_variable_frame_rate(tmp_path):
    times = [n / 30 for n in range(16)] + [1 + n / 6 for n in range(8)]
    path = encode(tmp_path / "vfr.mp4", times=times)
    clip, frames = read_clip(path)
    assert [frame.time for frame in frames] == pytest.approx(times)
    assert clip.rate == pytest.approx(30)
    assert read_clip(path, source_fps=2)[1][5].time == 2.5


def test_frames_hidden_by_an_edit_list_have_no_index(tmp_path):
    clip, frames = read_clip(encode(tmp_path / "trimmed.mp4", times=(np.arange(24) - 6) / 12))
    assert clip.count == 18
    assert frames[0].time == 0
    assert clip.warnings == []
    assert [frame.index for frame in frames if matches_image(frame.rgb, frame.index + 6)] == list(range(18))


def test_joined_recordings_of_different_size(tmp_path):
    halved = [np.ascontiguousarray(rgb[::2, ::2]) for rgb in create_images()[12:]]
    parts = encode(tmp_path / "1.ts", create_images(12)), encode(tmp_path / "2.ts", halved)
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    clip, frames = read_clip(tmp_path / "joined.ts")
    assert_frames_match(frames)
    assert frames[-1].time == pytest.approx(23 / 12)
    assert ["size changes" in line for line in clip.warnings] == [True]


def test_capture_that_begins_between_keyframes(tmp_path):
    path = encode(tmp_path / "late.ts", options={"x264-params": "keyint=8:scenecut=0"})
    positions, data = get_packet_positions(path), path.read_bytes()
    path.write_bytes(data[: positions[0]] + data[positions[3] :])
    clip, frames = read_clip(path)
    assert clip.count == 16
    assert frames[0].time == 0
    assert [frame.index for frame in frames if matches_image(frame.rgb, frame.index + 8)] == list(range(16))


def test_two_fields_are_one_frame(tmp_path):
    clip, frames = read_clip(write_field_coded_h264(tmp_path / "fields.h264", range(16, 236, 22)))
    assert clip.count == 10
    assert [frame.index for frame in frames] == list(range(10))
    assert [frame.rgb.mean() for frame in frames] == pytest.approx(np.arange(10) * 22 * 255 / 219, abs=2)


@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv"])
@pytest.mark.parametrize("extra", [0, 100])
def test_truncated_file_gives_its_frames_and_a_warning(tmp_path, name, extra):
    path = encode(tmp_path / name, options={"g": "1"}, muxer={"movflags": "+faststart"})
    path.write_bytes(path.read_bytes()[: get_packet_positions(path)[12] + extra])
    clip, frames = read_clip(path)
    assert_frames_match(frames, range(12))
    assert ["truncated" in line for line in clip.warnings] == [True]


def test_lost_frames_leave_gaps_and_one_warning(tmp_path):
    path = encode(tmp_path / "bad.mp4", options={"g": "1"})
    for position in get_packet_positions(path)[12:14]:
        corrupt_bytes(path, position, bytes(16))
    clip, frames = read_clip(path)
    assert_frames_match(frames, [*range(12), *range(14, 24)])
    assert ["corrupt" in line for line in clip.warnings] == [True]
    with pytest.raises(VslotError, match="none of the selected frames"):
        read_clip(path, start=1, end=1.1)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.mp4", b"", "is empty"),
        ("pointer.mp4", b"version https://git-lfs.github.com/spec/v1\nsize 1234\n", "LFS"),
        ("notes.txt", b"Some words.\n" * 500, "not a video"),
        ("notes.mp4", b"Some words.\n" * 500, "not a video"),
        ("header.gif", b"GIF89a", "corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_non_video_files_are_rejected(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(VslotError, match=f"{name}: .*{cause}"):
        open_clip(tmp_path / name)


def test_unfinalized_recording_is_rejected(tmp_path):
    path = encode(tmp_path / "cut.mp4")
    path.write_bytes(path.read_bytes()[: get_packet_positions(path)[12]])
    with pytest.raises(VslotError, match="incomplete"):
        open_clip(path)


def test_audio_with_cover_art_is_rejected(tmp_path):
    cover = {"codec": "mjpeg", "pix_fmt": "yuvj420p", "sound": ("flac", np.zeros(8000))}
    with pytest.raises(VslotError, match="no video"):
        open_clip(encode(tmp_path / "song.flac", create_images(1), cover=True, **cover))


def test_size_limit(tmp_path):
    path = encode(tmp_path / "wide.mkv", [np.zeros((16, 8194, 3), np.uint8)], "ffv1")
    with pytest.raises(VslotError, match=r"8194x16 .* 8192"):
        open_clip(path)


def test_a_title_that_is_not_utf8(tmp_path):
    path = encode(tmp_path / "a.avi", codec="mpeg4", title="vid?o")
    path.write_bytes(path.read_bytes().replace(b"vid?o", "vidéo".encode("latin-1")))
    assert_frames_match(read_clip(path)[1])


@pytest.mark.parametrize("name", ["norpix.seq", "camera.mjpg"])
@pytest.mark.parametrize("header", [b"", b"\xed\xfe\0\0" + "Norpix seq".encode("utf-16-le") + bytes(1000)])
def test_synthesized_timestamps_warn(tmp_path, name, header):
    jpegs = encode(tmp_path / "a.mjpeg", codec="mjpeg", pix_fmt="yuvj420p").read_bytes()
    (tmp_path / name).write_bytes(header + jpegs)
    clip, frames = read_clip(tmp_path / name)
    assert_frames_match(frames)
    assert clip.warnings == [f"{name}: no timestamps; assuming 25 fps; set --source-fps to override"]
    assert open_clip(tmp_path / name, source_fps=100).warnings == []
