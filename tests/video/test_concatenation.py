import numpy as np
import pytest
import tifffile

from tests.video.samples import (
    compute_mean_error,
    create_gray_frames,
    create_images,
    encode,
    matches_image,
    read_pixels,
)
from vslot.errors import VslotError
from vslot.video import open_clip


@pytest.fixture
def parts(tmp_path):
    cuts = {"c.mp4": np.s_[:7], "a.mkv": np.s_[7:8], "b.mp4": np.s_[8:]}
    return [encode(tmp_path / name, create_images()[cut]) for name, cut in cuts.items()]


def test_indices_and_times_continue_across_parts(parts):
    clip = open_clip(parts)
    frames = list(clip.frames())
    assert [frame.name for frame in frames] == [f"{number:05d}" for number in range(24)]
    assert all(matches_image(frame.rgb, frame.index) for frame in frames)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(24) / 12, abs=1e-3)
    assert clip.paths == tuple(parts)
    assert clip.rate == 12
    assert clip.warnings == []
    assert clip.digest != open_clip(parts[::-1]).digest
    assert open_clip(parts[:1]).digest == open_clip(parts[0]).digest


@pytest.mark.parametrize("seed", range(8))
def test_a_selection_matches_that_of_the_concatenated_recording(parts, tmp_path, seed):
    rng = np.random.default_rng(seed)
    selection = {"start": rng.integers(10) / 12, "end": rng.integers(12, 30) / 12, "fps": seed + 2}
    first, concatenated = int(rng.integers(12)), encode(tmp_path / "whole.mp4")
    actual, expected = (
        [f.index for f in open_clip(s, **selection).frames(first)] for s in (parts, concatenated)
    )
    assert actual == expected


def test_all_parts_share_one_intensity_range(tmp_path):
    high_depth = np.concatenate([create_gray_frames() * np.uint16(4), create_gray_frames() * np.uint16(16)])
    tifffile.imwrite(tmp_path / "b.tif", high_depth[6:])
    actual = read_pixels([encode(tmp_path / "a.mkv", high_depth[:6], "ffv1", "gray16le"), tmp_path / "b.tif"])
    assert compute_mean_error(actual[..., 0], high_depth // 16) == 0


def test_warnings_name_the_part_and_no_directory(parts, tmp_path):
    raw = encode(tmp_path / "raw.h264")
    (warning,) = open_clip([*parts, raw]).warnings
    assert warning.startswith("raw.h264: no timestamps")


def test_invalid_input(parts, tmp_path):
    small = encode(tmp_path / "small.mp4", [rgb[:32] for rgb in create_images(3)])
    for extra, cause in (
        (small, r"small\.mp4: is 96x32, but .*c\.mp4 is 96x64"),
        (parts[0], "given twice"),
        (tmp_path / "gone.mp4", r"gone\.mp4: not found"),
        (create_images(1)[0], "either paths or frames"),
    ):
        with pytest.raises(VslotError, match=cause):
            open_clip([*parts, extra])
