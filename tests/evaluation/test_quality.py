import json

import imageio.v3 as iio
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from benchmarks import quality
from vslot.config.resolution import resolve_settings
from vslot.config.settings import Settings
from vslot.rle import RunLengthMask
from vslot.types import Result


@pytest.fixture
def data(tmp_path, save_masks):
    """Return a data set of two clips of a white square, which is dark gray in every second frame."""
    ids = np.zeros((8, 36, 64), np.uint8)
    ids[:, 9:27, 16:48] = 1
    for name in ("a", "b"):
        save_masks(tmp_path / "data/Annotations/480p" / name, ids)
        save_masks(tmp_path / "data/JPEGImages/480p" / name, ids * np.uint8([255, 60] * 4)[:, None, None])
    return tmp_path / "data"


def segment_white_pixels(clip):
    for frame in clip.frames():
        yield Result(
            frame.index, frame.time, frame.name, RunLengthMask.encode(frame.rgb[..., 0] > 128), {1: 1.0}
        )


@pytest.mark.parametrize(
    ("fps", "score_fps", "frames", "j"), [(None, None, 8, 50), (None, 12, 4, 100), (12, None, 4, 100)]
)
def test_scores_the_selected_frames_and_draws_them(data, tmp_path, fps, score_fps, frames, j):
    out = tmp_path / "out"
    quality.evaluate_clips(
        segment_white_pixels, quality.find_clips(data), Settings.resolve(fps=fps), out, score_fps
    )
    overall = json.loads((out / "scores.json").read_text())["overall"]
    assert overall["frames"] == 2 * frames
    assert overall["J"] == j
    for sheet, inside in (("clips/b.png", (160, 140)), ("overview.png", (85, 70))):
        red, green, _ = Image.open(out / sheet).getpixel(inside)
        assert red > green + 40  # id 1 tints the square red


def test_scores_a_video_file_against_its_masks_directory(tmp_path, save_masks):
    ids = np.zeros((4, 36, 64), np.uint8)
    for index in range(4):
        ids[index, 8:28, 16 * index : 16 * index + 16] = 1
    save_masks(tmp_path / "data/a/masks", ids)
    iio.imwrite(tmp_path / "data/a/video.mp4", np.stack([255 * ids] * 3, -1), plugin="pyav", codec="libx264")
    results = quality.evaluate_clips(
        segment_white_pixels, quality.find_clips(tmp_path / "data"), Settings.resolve(), tmp_path / "out"
    )
    assert results["clips"]["a"]["mBO-V"] == 100


def test_settings_are_typed():
    parsed = quality.parse_settings(["preset=paper", "merge-threshold=0.7", "all_slots=False", "size=448"])
    assert parsed == resolve_settings(preset="paper", merge_threshold=0.7, all_slots=False, size=448)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--clips", "a,z"], "no clip named z"), (["size"], "name=value"), (["color=red"], "unknown option")],
)
def test_invalid_arguments_give_one_line(data, arguments, message):
    result = CliRunner().invoke(quality.main, [str(data), *arguments])
    assert result.exit_code == 1
    assert message in result.output
    assert result.output.count("\n") == 1
