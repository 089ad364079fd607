import errno
import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save

from tests.fakes import FakeFactory, create_fault, write_fake_run
from vslot import Run, VslotError
from vslot.checkpoint_schema import CHECKPOINT_VERSION
from vslot.io.output_directory import OutputDirectory
from vslot.storage import store

pytestmark = pytest.mark.usefixtures("fake_session")


@pytest.fixture
def assert_equals_uninterrupted(square_video, tmp_path, contents):
    expected = write_fake_run(square_video, tmp_path / "whole")

    def check(run):
        assert replace(run, path=expected.path, timings=expected.timings) == expected
        excluded = ("run.json", ".vslot")
        assert contents(run.path, excluded) == contents(expected.path, excluded)

    return check


@pytest.fixture
def interrupted(square_video, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        write_fake_run(square_video, tmp_path / "run", FakeFactory(create_fault(KeyboardInterrupt()), at=7))
    return tmp_path / "run"


@pytest.mark.parametrize("overwrite", [False, True])
def test_resumes_after_keyboard_interrupt(square_video, interrupted, assert_equals_uninterrupted, overwrite):
    with pytest.raises(VslotError, match="did not finish"):
        Run.open(interrupted)
    assert not (interrupted / "overlay.mp4").exists()
    assert not (interrupted / "tracks.csv").exists()
    factory = FakeFactory()
    assert_equals_uninterrupted(write_fake_run(square_video, interrupted, factory, overwrite=overwrite))
    assert factory.seen == [6, 7, 8, 9]


def test_resumes_after_a_full_disk_at_any_write(
    square_video, tmp_path, assert_equals_uninterrupted, monkeypatch
):
    commit_file, remaining_writes = OutputDirectory.commit_file, 0

    def commit_until_disk_is_full(directory, name, *rest):
        nonlocal remaining_writes
        remaining_writes -= 1
        if remaining_writes == -1:  # later writes would succeed, so none may be tried
            raise OSError(errno.ENOSPC, "No space left on device")
        commit_file(directory, name, *rest)

    monkeypatch.setattr(OutputDirectory, "commit_file", commit_until_disk_is_full)
    for writes in itertools.count():
        remaining_writes, out = writes, tmp_path / f"run{writes}"
        try:
            write_fake_run(square_video, out)
            break
        except VslotError as error:
            assert str(error) == f"{out}: No space left on device"
        with pytest.raises(VslotError):
            Run.open(out)
        assert_equals_uninterrupted(write_fake_run(square_video, out))
    assert writes > 20


def test_other_settings_or_source_do_not_resume(square_video, square_frames, interrupted):
    with pytest.raises(VslotError, match="unfinished run with seed=0; use --overwrite"):
        write_fake_run(square_video, interrupted, options={"seed": 1})
    with pytest.raises(VslotError, match="unfinished run of another source"):
        write_fake_run(square_frames, interrupted)
    factory = FakeFactory()
    write_fake_run(square_frames[:2], interrupted, factory, overwrite=True)
    assert factory.seen == [0, 1]
    assert len(list((interrupted / "masks").iterdir())) == 2


@pytest.mark.parametrize("name", ["store/state-0.safetensors", "store/000000.safetensors", "run.json"])
def test_a_corrupt_unfinished_run_restarts_with_overwrite(
    square_video, interrupted, assert_equals_uninterrupted, name
):
    (interrupted / name).write_bytes(b"junk")
    with pytest.raises(VslotError, match=r"corrupt.*--overwrite"):
        write_fake_run(square_video, interrupted)
    assert_equals_uninterrupted(write_fake_run(square_video, interrupted, overwrite=True))


def write_checkpoint(file, key, data):
    file.write_bytes(store.serialize_groups(state={key: np.frombuffer(data, np.uint8)}))


CHECKPOINT_FILES = [("state-0.safetensors", "session"), ("state-r.safetensors", "revision")]


@pytest.mark.parametrize(("name", "key"), CHECKPOINT_FILES)
def test_overwrite_replaces_a_checkpoint_that_fails_to_load(
    square_video, interrupted, assert_equals_uninterrupted, name, key
):
    write_checkpoint(interrupted / "store" / name, key, b"junk")
    with open(interrupted / ".vslot/written", "ab") as manifest:
        manifest.write(f"\0store/{name}".encode())
    with pytest.raises(VslotError, match=f"{name}: the checkpoint is corrupt; use --overwrite"):
        write_fake_run(square_video, interrupted)
    assert_equals_uninterrupted(write_fake_run(square_video, interrupted, overwrite=True))


@pytest.mark.parametrize("vslot_version", [None, "0.1.9"])
def test_a_checkpoint_of_another_version_restarts_the_run(square_video, interrupted, vslot_version):
    version_1 = save({"outline": np.frombuffer(b"[]", np.uint8)})
    write_checkpoint(interrupted / "store/state-0.safetensors", "session", version_1)
    record = json.loads((interrupted / "run.json").read_text())
    (interrupted / "run.json").write_text(json.dumps(record | {"vslot": vslot_version or record["vslot"]}))
    factory = FakeFactory()
    run = write_fake_run(square_video, interrupted, factory)
    assert factory.seen == list(range(10))
    assert run.frames == 10
    assert run.warnings == [
        f"state: checkpoint version 1 is not supported (expected {CHECKPOINT_VERSION}); "
        "the run restarted from its first frame"
    ]


def test_the_first_pass_writes_only_the_store(interrupted):
    assert {file.name for file in interrupted.iterdir()} == {".vslot", "run.json", "store"}


def test_png_and_overlay_outputs_match_the_last_command(square_video, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            "vslot.pipeline.run_outputs.write_tracks_csv", lambda *_: create_fault(KeyboardInterrupt())()
        )
        write_fake_run(square_video, tmp_path / "run")
    assert (tmp_path / "run/masks").exists()
    assert (tmp_path / "run/overlay.mp4").exists()
    write_fake_run(square_video, tmp_path / "run", masks=False, overlay=False)
    assert not (tmp_path / "run/masks").exists()
    assert not (tmp_path / "run/overlay.mp4").exists()
