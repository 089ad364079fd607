"""`train` on the real backbone, at a small size."""

import json
import os
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import vslot
from vslot import VslotError
from vslot.slots.model import SlotModel
from vslot.training.config import resolve_training
from vslot.training.data import TrainingSet
from vslot.training.model_directory import MODEL_OUTPUT_FILES, ModelDirectory
from vslot.training.process_group import ProcessGroup
from vslot.training.trainer import Trainer
from vslot.video import VideoWriter

pytestmark = pytest.mark.usefixtures("shared_cache", "shared_networks")
SMALL = {"size": 84, "device": "cpu", "steps": 4, "batch": 2}


@pytest.fixture
def train(tmp_path, clips):
    directory = clips("a.mp4")
    return lambda name="model", **options: vslot.train(directory, tmp_path / name, **SMALL | options)


@pytest.fixture
def train_until_interrupted(train, monkeypatch):
    """Train until a KeyboardInterrupt after some steps, each with a checkpoint."""

    def run(step_count, **options):
        step = Trainer.step

        def interrupted(self, progress):
            if len(self.losses) == step_count:
                raise KeyboardInterrupt
            step(self, progress)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Trainer, "step", interrupted)
            patch.setattr("vslot.training.job.CHECKPOINT_INTERVAL_SECONDS", -1)
            train(**options)

    return run


@pytest.fixture
def clock(monkeypatch):
    """A fake clock that advances 4 seconds per excerpt and 2 per step."""
    clock = SimpleNamespace(now=0.0)
    for module in ("api.train", "training.job", "training.excerpts"):
        monkeypatch.setattr(f"vslot.{module}.time", SimpleNamespace(monotonic=lambda: clock.now))

    def add_duration(function, seconds):
        def run(*args):
            clock.now += seconds
            return function(*args)

        return run

    monkeypatch.setattr(Trainer, "step", add_duration(Trainer.step, 2))
    monkeypatch.setattr(
        "vslot.training.excerpts.extract_excerpt_arrays",
        add_duration(vslot.training.excerpts.extract_excerpt_arrays, 4),
    )
    return clock


def write_clip(path, frames):
    with VideoWriter(path, *frames.shape[2:0:-1], 10) as video:
        for t, frame in enumerate(frames):
            video.write(frame, t / 10)


def read_weights(model):
    return (model.path / "model.safetensors").read_bytes()


def test_the_command_writes_a_model_with_its_losses_and_samples(command, clips, contents, tmp_path):
    clips("a.mp4", "more/b.mp4")
    completed = command("train in -o in/model --steps 3 --samples --size 84 --key-rate 0 --device cpu")
    assert completed.status == 0
    assert completed.out.startswith("Trained 3 steps on 20 keyframes")
    assert not completed.err
    files = contents(tmp_path / "in/model", ".vslot")
    assert set(files) == set(MODEL_OUTPUT_FILES)
    assert not (tmp_path / "in/model/unfinished").exists()
    card, table = (
        json.loads(files["model.json"]),
        np.genfromtxt(files["losses.csv"].splitlines(), delimiter=",", names=True),
    )
    assert card["format"] == 1
    assert card["settings"] == {"backbone": "small", "size": 84}
    assert card["training"]["losses"]["reconstruction"] == pytest.approx(
        table["reconstruction"].mean(), abs=1e-3
    )
    assert table["step"].tolist() == [1, 2, 3]
    assert np.isnan(table["dtst"]).all()
    assert all(cv2.imread(f"in/model/{name}.png").std() > 10 for name in ("losses", "samples"))
    # The model's two images must not be discovered as a clip.
    completed = command("train in -o other --steps 0 --size 84 --key-rate 0 --device cpu")
    assert "on 20 keyframes" in completed.out
    assert not completed.err


def test_a_model_directory_contains_no_footage_and_no_path(
    train, train_until_interrupted, contents, tmp_path
):
    (tmp_path / "in/bad.mp4").write_text("no video")
    cv2.imwrite(str(tmp_path / "mask.png"), 255 * np.eye(64, 96, dtype=np.uint8))
    options = {"ignore_mask": tmp_path / "mask.png"}
    train_until_interrupted(1, **options)
    (excerpt,) = (tmp_path / "model/unfinished").glob("excerpt-*")
    assert set(load_file(excerpt)) == {"features", "ids", "cover", "times"}
    unfinished = contents(tmp_path / "model")
    finished = contents(train(**options).path, ".vslot")
    assert set(finished) == set(MODEL_OUTPUT_FILES) - {"samples.png"}
    assert [name for name, data in (unfinished | finished).items() if os.fsencode(tmp_path) in data] == []

    assert (train(overwrite=True, samples=True).path / "samples.png").exists()
    assert not (train(overwrite=True).path / "samples.png").exists()


def test_training_is_isolated_from_global_torch_state(train, request, monkeypatch):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    request.addfinalizer(partial(torch.set_default_dtype, torch.float32))
    monkeypatch.setattr("torch.cuda.manual_seed_all", lambda _: pytest.fail("a GPU was seeded"))
    torch.set_num_threads(3)
    expected = train("expected")
    torch.set_default_dtype(torch.float64)
    torch.rand(1)
    state = torch.get_rng_state()
    with torch.no_grad():
        assert read_weights(train(cache=False)) == read_weights(expected)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == 3
    assert torch.get_default_dtype() == torch.float64


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's mappings from /proc")
def test_a_resumed_training_replaces_and_deletes_no_mapped_file(
    train, train_until_interrupted, monkeypatch, tmp_path
):
    train_until_interrupted(2)
    mapped = []

    def record_mappings(method):
        def run(*args):
            mapped.extend(line for line in Path("/proc/self/maps").read_text().split() if model_path in line)
            return method(*args)

        return run

    model_path = str(tmp_path / "model")
    monkeypatch.setattr("vslot.training.job.CHECKPOINT_INTERVAL_SECONDS", -1)
    for name in ("write", "remove_training_state"):
        monkeypatch.setattr(ModelDirectory, name, record_mappings(getattr(ModelDirectory, name)))
    assert train().steps == 4
    assert mapped == []


def test_out_of_memory_gives_a_one_line_error(train, monkeypatch):
    def step(*_):
        raise RuntimeError("MPS backend out of memory")

    monkeypatch.setattr(Trainer, "step", step)
    with pytest.raises(VslotError, match="cpu: out of memory; try a smaller --batch"):
        train()


def test_zero_steps_give_seeded_initial_weights(train):
    start = train("start", steps=0)
    assert start.steps == 0
    assert start.losses == {}
    assert not (start.path / "losses.csv").exists()
    assert torch.equal(SlotModel.open(start.path).attention.q.weight, torch.eye(64))
    assert (
        read_weights(start)
        == read_weights(train("again", steps=0))
        != read_weights(train("other", steps=0, seed=1))
    )


def test_time_budget_includes_extraction_which_is_limited_to_a_third(train, clips, clock):
    clips("b.mp4", "c.mp4", "d.mp4")
    trained = train(steps=None, minutes=0.3, key_rate=0)
    assert trained.frames == 20
    assert trained.steps == 5
    assert trained.seconds == 18
    assert clock.now == 18


def test_a_resumed_training_uses_only_the_remaining_time(train, clock, train_until_interrupted):
    train_until_interrupted(3, steps=None, minutes=0.3)
    clock.now = 1000
    trained = train(steps=None, minutes=0.3)
    assert trained.steps == 7
    assert trained.seconds == 18
    assert clock.now == 1008


@pytest.mark.parametrize("recipe", ["correspondence", "dtst"])
def test_resumed_and_uninterrupted_training_give_equal_weights(
    train, train_until_interrupted, contents, recipe
):
    for step_count in (1, 3):
        train_until_interrupted(step_count, recipe=recipe)
    assert contents(train(recipe=recipe).path, (".", "model.json")) == contents(
        train("uninterrupted", recipe=recipe).path, (".", "model.json")
    )


def test_only_the_budget_may_change_on_resume(train, train_until_interrupted, clips, contents, tmp_path):
    train_until_interrupted(2)
    before = contents(tmp_path / "model")
    with pytest.raises(VslotError, match="unfinished training with other slots, batch; use --overwrite"):
        train(slots=3, batch=1)
    added = clips("b.mp4") / "b.mp4"
    with pytest.raises(VslotError, match="with other clips"):
        train()
    added.unlink()
    assert contents(tmp_path / "model") == before
    assert train(steps=1).steps == 2


@pytest.mark.parametrize("name", ["plan.json", "checkpoint.safetensors", "excerpt-00000-000000.safetensors"])
def test_corrupt_training_state_requires_overwrite(train, train_until_interrupted, tmp_path, name):
    train_until_interrupted(1)
    file = tmp_path / "model/unfinished" / name
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(VslotError, match="unfinished: is corrupt; use --overwrite"):
        train()
    assert train(overwrite=True, steps=0).steps == 0


def test_overwriting_keeps_the_old_model_until_the_new_one_is_done(train, train_until_interrupted, contents):
    old = train(steps=1)
    before = contents(old.path, ".")
    with pytest.raises(VslotError, match="holds a trained model; use --overwrite"):
        train()
    train_until_interrupted(2, overwrite=True)
    assert contents(old.path, (".", "unfinished")) == before
    assert read_weights(train(overwrite=True)) != before["model.safetensors"]


def test_a_users_file_is_never_replaced(train, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/losses.csv").write_text("mine")
    with pytest.raises(VslotError, match="vslot did not write this"):
        train(overwrite=True)


def test_a_corrupt_clip_warns_and_all_corrupt_clips_fail(train, train_until_interrupted, tmp_path):
    (tmp_path / "in/bad.mp4").write_text("no video")
    train_until_interrupted(1)
    (warning,) = train().warnings
    assert warning.startswith("bad.mp4: ")
    assert warning.endswith("; skipped")
    assert warning.count("bad.mp4") == 1
    (tmp_path / "in/a.mp4").unlink()
    with pytest.raises(VslotError, match=r"none of its clips can be read: .*bad\.mp4"):
        train("none")
    assert not any((tmp_path / "none").glob("[!.]*"))


def test_a_clip_warning_survives_the_extraction_deadline(train, square_frames, tmp_path, clock):
    (tmp_path / "in/a.mp4").unlink()
    for t in range(3):
        cv2.imwrite(str(tmp_path / f"in/{t}.png"), square_frames[t])
    (tmp_path / "in/3.png").write_text("no image")
    assert any("3.png is corrupt" in warning for warning in train(minutes=0.1, source_fps=10).warnings)


@pytest.mark.parametrize("recipe", ["correspondence", "dtst"])
def test_clips_of_different_shapes_train_together(train, square_frames, tmp_path, recipe):
    frames_by_name = {
        "tiny": square_frames[:3, 16:32, :16],
        "thin": square_frames[:3, 16:24],
        "short": square_frames[:2].swapaxes(1, 2),
        "flat": np.zeros((3, 48, 96, 3), np.uint8),
    }
    for name, frames in frames_by_name.items():
        write_clip(tmp_path / f"in/{name}.mp4", np.ascontiguousarray(frames))
    trained = train(recipe=recipe, steps=16, key_rate=0)
    assert trained.frames == 21
    assert trained.warnings == []
    assert len(trained.losses) == 4
    assert all(value.isfinite().all() for value in SlotModel.open(trained.path).state_dict().values())


def test_excerpts_of_a_long_clip_respect_the_disk_limit(
    train, train_until_interrupted, tmp_path, monkeypatch
):
    monkeypatch.setattr("vslot.training.excerpts.EXCERPT_KEYFRAME_COUNT", 2)
    train_until_interrupted(0, key_rate=0)
    files = sorted((tmp_path / "model/unfinished").glob("excerpt-*"))
    starts = [round(10 * load_file(file)["times"][0].item()) for file in files]
    assert starts[0] == 0
    assert starts != sorted(starts) == [0, 2, 4, 6, 8]
    monkeypatch.setattr("vslot.training.excerpts.EXCERPT_KEYFRAME_COUNT", 3)
    bounded = {"name": "bounded", "key_rate": 0, "size": 224, "disk": 1e-3}
    train_until_interrupted(0, **bounded)
    sizes = [file.stat().st_size for file in (tmp_path / "bounded/unfinished").glob("excerpt-*")]
    assert sum(sizes) <= 1e6 < sum(sizes) + sizes[0]
    assert train(steps=0, **bounded).warnings == ["--disk: 0.001 GB is full, so some footage is unused"]


def test_a_named_configuration_takes_a_step(train):
    trained = train(config="ytvis", backbone="small", steps=1)
    assert set(trained.losses) == {"reconstruction", "contrast"}
    assert SlotModel.open(trained.path).decoder.hidden[3].weight.shape == (1024, 1024)


def test_two_processes_average_their_gradients_into_one_model(
    train, train_until_interrupted, clips, tmp_path, request
):
    # Match the workers' thread count: other rounding would break ties between seeds differently.
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)
    options = SMALL | {"steps": 1, "precision": "float32", "clipping": 1e6, "warm_up": 1}
    (clips("b.mp4") / "bad.mp4").write_text("no video")
    train_until_interrupted(0, name="alone", **options)
    with socket.socket() as free_socket:
        free_socket.bind(("127.0.0.1", 0))
        port = free_socket.getsockname()[1]
    line = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} -m vslot train in -o model"
    line += "".join(f" --{name.replace('_', '-')} {value}" for name, value in options.items())
    completed = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *line.split()],
        cwd=tmp_path,
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert completed.returncode == 0, completed.stderr
    assert completed.stdout.count("Trained 1 step") == completed.stderr.count("skipped") == 1

    config, settings, _ = resolve_training(**options)
    data, gradients = TrainingSet(sorted((tmp_path / "alone/unfinished").glob("excerpt-*"))), []
    for rank in range(2):
        trainer = Trainer(data, config, settings, ProcessGroup())
        start, trainer.group = trainer.model.decoder.features.weight.detach().clone(), ProcessGroup(rank, 2)
        trainer.step(0)
        gradients.append(trainer.model.decoder.features.weight.grad)
    # Adam's first step is opposite to the gradient's sign.
    moved = start.half() - SlotModel.open(tmp_path / "model").decoder.features.weight
    is_moved = moved != 0  # the step of a tiny gradient is lost in the float16 file
    first, second, both = (
        (g.sign() == moved.sign())[is_moved].float().mean() for g in (*gradients, sum(gradients))
    )
    assert both > 0.999
    assert max(first, second) < 0.97
