import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tests.video.samples import create_image, create_images, encode
from vslot.errors import VslotError
from vslot.video import open_clip

BLANK = np.zeros((240, 2, 4, 3), np.uint8)


def list_frame_indices(clip, first=0):
    return [frame.index for frame in clip.frames(first)]


def test_the_end_is_excluded_despite_rounded_timestamps(tmp_path):
    path = encode(tmp_path / "a.mkv")
    for number in range(20):
        assert list_frame_indices(open_clip(path, number / 12, (number + 2) / 12)) == [number, number + 1]
    assert list_frame_indices(open_clip(path, fps=12)) == list(range(24))
    assert list_frame_indices(open_clip(path, fps=3)) == list(range(0, 24, 4))


def test_sampling_is_even_and_does_not_depend_on_first():
    rng = np.random.default_rng(0)
    for _ in range(100):
        rate, fps, start = rng.uniform(10, 60), rng.uniform(0.5, 40), rng.uniform(0, 2)
        clip = open_clip(BLANK, start, fps=fps, source_fps=rate)
        selected, first = list_frame_indices(clip), rng.integers(250)
        assert clip.count == len(selected)
        assert clip.rate == min(fps, rate)
        assert abs(selected[0] - start * rate) < 1
        assert (
            np.abs(np.subtract(selected, selected[0]) - np.arange(len(selected)) * rate / clip.rate).max() < 1
        )
        assert list_frame_indices(clip, first) == [number for number in selected if number >= first]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start": 10}, r"no frames from 10 s on; its last frame is at 9\.958"),
        ({"start": 0.01, "end": 0.02}, "no frames"),
        ({"fps": 0}, "--fps"),
        ({"source_fps": float("nan")}, "--source-fps"),
    ],
)
def test_invalid_selection(options, cause):
    with pytest.raises(VslotError, match=cause):
        open_clip(BLANK, **options)


def test_arrays_are_passed_through_read_only():
    images = create_images(3)
    clip = open_clip(images)
    frames = list(clip.frames())
    assert clip.path is None
    assert clip.rate == 24
    assert frames[2].time == 2 / 24
    assert np.array_equal([frame.rgb for frame in frames], images)
    assert images[0].flags.writeable
    assert not frames[0].rgb.flags.writeable
    small = next(clip.frames(size=(24, 16))).rgb
    assert small == pytest.approx(images[0].reshape(16, 4, 24, 4, 3).mean((1, 3)), abs=0.51)
    assert open_clip(images[0]).count == 1


@pytest.mark.parametrize(
    "frames",
    [[], BLANK / 255, BLANK[..., 0], BLANK[:, :0], [BLANK[0], create_image(0)], iter(BLANK), None],
)
def test_invalid_arrays(frames):
    with pytest.raises(VslotError, match=r"^frames: "):
        open_clip(frames)


def test_digest_depends_only_on_content(tmp_path):
    path = encode(tmp_path / "a.mp4")
    copy = shutil.copy(path, tmp_path / "b.mp4")
    assert open_clip(path).digest == open_clip(copy, 1, fps=2).digest
    assert open_clip(path).digest != open_clip(encode(copy, create_images(23))).digest

    assert open_clip(BLANK).digest == open_clip(list(BLANK)).digest
    assert open_clip(BLANK).digest != open_clip(BLANK.reshape(240, 4, 2, 3)).digest

    digests = set()
    for last in (1, 2):
        Image.fromarray(create_image(0)).save(tmp_path / "0.png")
        Image.fromarray(create_image(last)).save(tmp_path / "1.png")
        digests.add(open_clip(tmp_path).digest)
    assert len(digests) == 2


def test_a_missing_path_is_reported_without_heavy_imports(tmp_path):
    code = """
import sys
from vslot.video import validate_input_path
from vslot.threads import prefetch
try:
    validate_input_path("gone.mp4")
except Exception as error:
    print(error, {"av", "cv2", "numpy", "torch"} & set(sys.modules))
"""
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "gone.mp4: not found set()\n"
