"""Outputs are published atomically, and never replace a user's file."""

import errno
from pathlib import Path

import av
import pytest

import vslot
from tests.fakes import write_fake_run
from vslot import VslotError
from vslot.io import staging
from vslot.video import VideoWriter

pytestmark = pytest.mark.usefixtures("fake_session")


@pytest.fixture
def run(square_video, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_fake_run(square_video, "run")


@pytest.mark.parametrize("had_overlay", [False, True])
def test_the_users_overlay_is_not_replaced(square_video, tmp_path, had_overlay):
    run = write_fake_run(square_video, tmp_path / "run", overlay=had_overlay)
    (run.path / "overlay.mp4").write_text("mine")
    for job in (lambda: vslot.render(run), lambda: write_fake_run(square_video, run.path, overwrite=True)):
        with pytest.raises(VslotError, match=r"overlay\.mp4: vslot did not write this"):
            job()
    assert (run.path / "overlay.mp4").read_text() == "mine"
    vslot.render(run, overwrite=True)
    assert b"ftyp" in (run.path / "overlay.mp4").read_bytes()


@pytest.mark.parametrize("overwrite", [False, True])
def test_concurrent_renders_to_one_path_leave_one_intact_file(run, monkeypatch, overwrite):
    write = VideoWriter.write

    def start_second_render(video, *image):
        monkeypatch.setattr(VideoWriter, "write", write)
        write(video, *image)
        vslot.render(run, "out/a.mp4", side_by_side=True)

    monkeypatch.setattr(VideoWriter, "write", start_second_render)
    if overwrite:
        vslot.render(run, "out/a.mp4", overwrite=True)
    else:
        with pytest.raises(VslotError, match="exists; use --overwrite"):
            vslot.render(run, "out/a.mp4")
    with av.open("out/a.mp4") as video:
        assert [frame.width for frame in video.decode(video=0)] == [96 if overwrite else 192] * 10
    assert list(Path("out").iterdir()) == [Path("out/a.mp4")]


def test_an_interrupted_publish_is_marked_and_repeatable(run, monkeypatch, contents):
    def move_one(source, target):
        (source / "square").replace(target / "square")
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch, pytest.raises(VslotError, match="Input/output"):
        patch.setattr(staging, "_move_into", move_one)
        vslot.export(run, "out", "davis")
    assert len(list(Path("out").glob("INCOMPLETE-*.txt"))) == 1
    vslot.export(run, "out", "davis")
    vslot.export(run, "whole", "davis")
    assert contents("out", ".vslot") == contents("whole", ".vslot")


@pytest.mark.parametrize("name", ["cut.mkv", "cut.WEBM", "cut.h5", "cut.tiff", "cut.tar.gz", "cut.parquet"])
@pytest.mark.parametrize("line", ["export run --format cutout", "segment square.mp4", "saliency square.mp4"])
def test_a_directory_with_a_file_suffix_is_rejected(run, command, line, name):
    result = command(f"{line} -o {name}")
    assert result.status == 1
    assert "directory" in result.err
    assert not Path(name).exists()


@pytest.mark.parametrize("name", ["exp.2", "results.v2", "day.control", "made.mov"])
def test_a_directory_may_have_a_dot_in_its_name(run, name):
    Path("made.mov").mkdir()
    vslot.export(run, name, "cutout")
    assert len(list(Path(name).glob("square/*.png"))) == 10


def test_a_file_system_without_locks_gives_a_warning(square_video, tmp_path, monkeypatch):
    def fail_to_lock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", fail_to_lock)
    run = write_fake_run(square_video, tmp_path / "run")
    for result in (run, vslot.render(run), vslot.export(run, tmp_path / "out", "davis")):
        assert result.frames == 10
        assert ["has no locks" in warning for warning in result.warnings] == [True]
