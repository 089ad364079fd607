"""Command lines from end to end, on the real backbone."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.fakes import FakeFactory, create_fault
from vslot import Run

pytestmark = pytest.mark.usefixtures("fake_session")

SMALL = "--preset paper --size 112"


def test_segment_then_track_render_and_eval(command, square_video, tmp_path):
    result = command(f"segment square.mp4 -o run {SMALL} --model none --slots 3 --start 0:00.2")
    assert result.status == 0
    assert result.err == ""
    assert result.out.startswith("Found 3 tracks in 8 frames")
    assert result.out.endswith(
        "Wrote masks, overlay.mp4, tracks.csv, review.csv, run.json, report.html in run\n"
    )
    assert Run.open("run").source.path == str(square_video)

    assert (
        "Wrote tracks.csv, review.csv, run.json, report.html in new"
        in command("track run -o new --no-masks --no-overlay").out
    )
    scores = json.loads(command("eval new run/masks --json").out)["overall"]
    assert scores["frames"] == 8
    assert scores["J&F"] == pytest.approx(100)
    assert "J&F" in command("eval new run/masks").out

    command("track run -o unlinked --tracker none")
    settings = Run.open("unlinked").settings
    assert settings.tracker == "none"
    assert settings.slots == 3
    assert settings.start == 0.2

    assert (
        command("render new -o frames --side-by-side --ids 2 --no-labels").out == "Wrote 8 frames to frames\n"
    )
    plain, drawn = np.hsplit(np.array(Image.open("frames/00005.png")), 2)
    assert np.array_equal((plain != drawn).any(-1), np.array(Image.open("run/masks/00005.png")) == 2)


def test_extract_saliency_and_cache(command, square_video, cache_directory):
    assert (
        f"3 keyframes to the cache, {cache_directory}" in command(f"extract square.mp4 {SMALL} --end 0.3").out
    )
    assert "10 keyframes in maps" in command(f"saliency square.mp4 -o maps {SMALL} --no-cache").out
    assert command("cache").out.startswith(f"{cache_directory}: 3 frames")
    assert command("cache --clear").out.startswith("Removed 3 frames")
    assert "0 frames, 0.0 MB (the cap is 10 GB)" in command("cache").out


@pytest.mark.parametrize("name", ["segment", "extract", "saliency"])
def test_unavailable_device_leaves_no_output(command, square_video, tmp_path, name):
    result = command(f"{name} square.mp4 -o out/run --device cuda:99")
    assert result.status == 1
    assert result.err.count("\n") == 1
    assert "cuda:99" in result.err
    assert not (tmp_path / "out").exists()


def test_keyboard_interrupt_exits_with_status_130(command, square_video, monkeypatch):
    factory = FakeFactory(create_fault(KeyboardInterrupt()), at=4)
    monkeypatch.setattr("vslot.api.segment.PipelineFactory", lambda *_: factory)
    result = command("segment square.mp4 -o run")
    assert result.status == 130
    assert result.err.strip() == "Error: interrupted"
    assert "repeat its command" in command("render run").err


def test_warnings_are_printed_and_stored(command, square_frames, tmp_path):
    (tmp_path / "frames").mkdir()
    Image.fromarray(square_frames[0]).save("frames/a.png")
    (tmp_path / "frames" / "b.png").write_text("junk")
    result = command(f"segment frames -o run {SMALL}")
    assert result.status == 0
    assert "b.png" in result.err
    assert result.err == f"Warning: {Run.open('run').warnings[0]}\n"
