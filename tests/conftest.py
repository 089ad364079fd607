import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from vslot.cli import main


@pytest.fixture(autouse=True)
def cache_directory(tmp_path_factory, monkeypatch):
    """Give each test its own empty feature cache."""
    directory = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("VSLOT_CACHE", str(directory))
    monkeypatch.delenv("VSLOT_CACHE_GB", raising=False)
    return directory


@pytest.fixture(scope="module")
def shared_cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("shared-cache")


@pytest.fixture
def shared_cache(cache_directory, shared_cache_directory, monkeypatch):
    """Share features between the tests of a module. Not for tests that count cache entries."""
    monkeypatch.setenv("VSLOT_CACHE", str(shared_cache_directory))


@pytest.fixture
def square_frames():
    """Return ten 96x64 frames in which a red square crosses a gray background at 4 pixels per frame."""
    frames = np.full((10, 64, 96, 3), 110, np.uint8)
    for t, frame in enumerate(frames):
        frame[20:44, 8 + 4 * t : 32 + 4 * t] = (230, 30, 30)
    return frames


@pytest.fixture
def square_video(tmp_path, square_frames):
    """Return the path of a one-second video of `square_frames`."""
    from vslot.video import VideoWriter

    path = tmp_path / "square.mp4"
    with VideoWriter(path, 96, 64, 10) as video:
        for t, frame in enumerate(square_frames):
            video.write(frame, t / 10)
    return path


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Return a function that runs a vslot command line in this process, inside tmp_path."""
    monkeypatch.chdir(tmp_path)

    def run_command(line):
        status = 0
        try:
            main(shlex.split(line))
        except SystemExit as exit_error:
            status = exit_error.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run_command


@pytest.fixture
def contents():
    """Return a function that reads a directory as {name: bytes}, except names that start with `skip`."""

    def read_files(directory, skip=()):
        files = {p.relative_to(directory).as_posix(): p for p in Path(directory).rglob("*") if p.is_file()}
        return {name: file.read_bytes() for name, file in files.items() if not name.startswith(skip)}

    return read_files


@pytest.fixture
def clips(tmp_path, square_video):
    """Return a function that copies the square video to the given names in the directory `in`."""

    def copy_clips(*names):
        for name in names:
            (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(square_video, tmp_path / "in" / name)
        return tmp_path / "in"

    return copy_clips


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("no Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        # Chromium would resolve its vendor's hosts.
        yield playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )


@pytest.fixture(scope="module")
def fake_session():
    """Makes the runner use `FakeSession` when its factory is a `FakeFactory`."""
    from tests.fakes import create_session

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("vslot.pipeline.runner.Session", create_session)
        yield


@pytest.fixture(scope="module")
def shared_networks():
    """Reuses the loaded backbone, and the networks' outputs for equal inputs, across tests."""
    from tests.shared_networks import patch_networks

    with pytest.MonkeyPatch.context() as patch:
        patch_networks(patch)
        yield
