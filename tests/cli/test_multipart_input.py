"""A recording in several files, through the commands."""

from pathlib import Path

import numpy as np
import pytest
import tifffile

import vslot
from tests.fakes import write_fake_run
from tests.video.samples import encode
from vslot.errors import VslotError
from vslot.video import open_clip

pytestmark = pytest.mark.usefixtures("fake_session")

DEMO = Path(__file__).parents[2] / "assets/demo.mp4"


def test_parts_form_one_run_that_reopens_them(command, tmp_path):
    frames = [frame.rgb for frame in open_clip(DEMO).select_frames(slice(6)).frames(size=(224, 126))]
    names, half = ["b.tif", "a.tif"], len(frames) // 2
    for name, part in zip(names, (frames[:half], frames[half:]), strict=True):
        tifffile.imwrite(tmp_path / name, np.array(part), photometric="rgb")
    assert command("segment b.tif a.tif -o run --size 224").status == 0
    expected = vslot.segment(frames, size=224)
    assert expected.masks.any()
    assert np.array_equal([result.mask for result in vslot.Run.open("run").masks()], expected.masks)

    streamed = vslot.stream(names, size=224)
    assert np.array_equal([result.mask for result in streamed], expected.masks)

    assert command("render run -o all.mp4").status == 0
    assert open_clip("all.mp4").count == len(frames)
    (tmp_path / "a.tif").rename(tmp_path / "c.tif")
    assert "a.tif: the run's source is missing" in command("track run -o again").err
    assert "content is not what" in command("track run -o again --source c.tif --source b.tif").err
    assert command("track run -o again --source b.tif --source c.tif").status == 0
    assert command("export again --format cutout -o cut").status == 0
    assert len(list((tmp_path / "cut").rglob("*.png"))) == len(frames)


def test_audio_of_several_parts_is_rejected(tmp_path):
    parts = [encode(tmp_path / name, sound=("aac", np.zeros(16000))) for name in ("a.mp4", "b.mp4")]
    run = write_fake_run(parts, tmp_path / "run", overlay=False)
    with pytest.raises(VslotError, match="audio cannot be joined"):
        vslot.render(run, tmp_path / "with.mp4", audio=True)
