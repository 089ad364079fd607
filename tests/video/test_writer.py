import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

from tests.video.samples import HEIGHT, WIDTH, compute_mean_error, create_image, encode, matches_image
from vslot.errors import VslotError
from vslot.video import VideoWriter, open_clip


def write_video(path, times, rate=12, **options):
    with VideoWriter(path, WIDTH, HEIGHT, rate, **options) as writer:
        for number, time in enumerate(times):
            writer.write(create_image(number), time)
    return path


def test_mp4_is_tagged_for_browsers_and_keeps_the_timing(tmp_path):
    path = write_video(tmp_path / "a 12:30 %d.mp4", [5, 5.04, 5.5, 5.5, 7], pixel_aspect=4 / 3)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    with av.open(str(path)) as container:
        (stream,) = container.streams
        frames = list(container.decode())
        assert stream.codec_context.name == "h264"
        assert stream.codec_context.pix_fmt == "yuv420p"
        assert frames[0].colorspace == 1
        assert frames[0].color_trc == 1
        assert frames[0].color_primaries == 1
        assert float(stream.sample_aspect_ratio) == pytest.approx(4 / 3)
        assert container.duration / av.time_base == pytest.approx(2 + 1 / 12, abs=1e-3)
    assert [frame.time for frame in frames] == pytest.approx([0, 0.04, 0.5, 0.5, 2], abs=1e-4)
    assert all(matches_image(frame.rgb, frame.index) for frame in open_clip(path).frames())


@pytest.mark.parametrize(("width", "height"), [(1, 1), (95, 63), (16, 63)])
def test_odd_sizes_are_padded(tmp_path, width, height):
    rgb = next(open_clip(create_image(0)[:height, :width]).frames()).rgb
    with VideoWriter(tmp_path / "a.mp4", width, height, 0.01) as writer:
        writer.write(rgb, 0)
    (frame,) = open_clip(tmp_path / "a.mp4").frames()
    assert frame.rgb.shape == (height + height % 2, width + width % 2, 3)
    assert compute_mean_error(frame.rgb[:height, :width], rgb) < 5


def test_gif_has_the_colors_and_delays(tmp_path):
    with Image.open(write_video(tmp_path / "a.GIF", [1, 1.1, 1.4], rate=5)) as gif:
        pages = [
            (np.array(page.convert("RGB")), page.info["duration"]) for page in ImageSequence.Iterator(gif)
        ]
        assert gif.info["loop"] == 0
    assert [delay for _, delay in pages] == [100, 300, 200]
    assert all(matches_image(rgb, number) for number, (rgb, _) in enumerate(pages))


def test_gif_drops_frames_too_short_for_browsers_and_has_square_pixels(tmp_path):
    with Image.open(write_video(tmp_path / "a.gif", np.arange(20) / 100, 100, pixel_aspect=1.5)) as gif:
        assert [page.info["duration"] for page in ImageSequence.Iterator(gif)] == [20] * 10
        assert gif.size == (WIDTH * 1.5, HEIGHT)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.avi", "pcm_mulaw"), ("a.ts", "aac")])
def test_audio_stays_synchronized(tmp_path, name, codec):
    seconds = np.arange(16000) / 8000
    beep = np.sin(seconds * 2 * np.pi * 440) * (seconds >= 1) / 2
    source = encode(tmp_path / name, options={"bf": "0"}, sound=(codec, beep), title="a patient")
    path = write_video(tmp_path / "out.mp4", np.arange(6, 18) / 12, audio_from=(source, 0.45, 1.5))
    with av.open(str(path)) as container:
        assert container.streams.audio[0].codec_context.name == "aac"
        sound = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    assert len(sound) / 48000 == pytest.approx(1, abs=0.05)
    assert np.argmax(abs(sound) > 0.1) / 48000 == pytest.approx(0.5, abs=0.02)
    assert b"patient" not in path.read_bytes()


def test_sources_without_audio_in_the_interval(tmp_path):
    short = encode(tmp_path / "short.mp4", sound=("aac", np.zeros(800)))
    for source in (encode(tmp_path / "silent.mp4"), short, tmp_path):
        assert (
            open_clip(write_video(tmp_path / "out.mp4", [1.5, 1.6], audio_from=(source, 1.5, None))).count
            == 2
        )


@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
def test_a_failure_keeps_the_old_file_and_leaves_nothing_else(tmp_path, name):
    path = tmp_path / name
    path.write_text("old")
    with pytest.raises(ValueError, match="expected uint8"), VideoWriter(path, WIDTH, HEIGHT, 12) as writer:
        writer.write(create_image(0), 0)
        writer.write(create_image(1)[1:], 1)
    with pytest.raises(VslotError, match="no frames"):
        write_video(path, [])
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
def test_a_full_disk_gives_an_error_and_leaves_no_file(tmp_path, name):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(VslotError, match=f"{name}: cannot be written"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            write_video(tmp_path / name, range(24))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("name", "cause"), [("gone/a.mp4", "cannot be written"), ("a.webm", r"\.mp4 or")])
def test_an_invalid_path_is_rejected_before_the_first_frame(tmp_path, name, cause):
    with pytest.raises(VslotError, match=cause):
        VideoWriter(tmp_path / name, WIDTH, HEIGHT, 12).__enter__()
