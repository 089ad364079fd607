"""Warnings about options that have no effect."""

import pytest

import vslot
from tests.fakes import FakeFactory, write_fake_run
from vslot.config.settings import PRESETS, Settings
from vslot.config.warnings import find_unused_settings

pytestmark = pytest.mark.usefixtures("fake_session")


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_alone_gives_no_warning(preset):
    assert find_unused_settings(Settings.resolve(preset=preset)) == []
    assert find_unused_settings(Settings.resolve(preset=preset, tracker="none", init="gaussian")) == []


@pytest.mark.parametrize(
    ("option", "unused_with", "used_with"),
    [
        ({"alpha": 1}, {"saliency": "norm"}, {}),
        ({"radius": 3}, {"saliency": "pca"}, {}),
        ({"saliency": "pca"}, {"init": "gaussian"}, {"init": "dtst"}),
        ({"seed": 3}, {}, {"init": "gaussian"}),
        ({"reseed_threshold": 0.5}, {"init": "previous"}, {"init": "dtst"}),
        ({"merge_threshold": 0.7}, {"preset": "paper"}, {}),
        ({"memory": 3}, {"objects": 2}, {}),
        ({"all_slots": True}, {"keys": "features"}, {}),
    ],
)
def test_unused_settings_warn(option, unused_with, used_with):
    (warning,) = find_unused_settings(Settings.resolve(**option | unused_with))
    assert warning.startswith(f"--{next(iter(option)).replace('_', '-')} has no effect with")
    assert find_unused_settings(Settings.resolve(**option | used_with)) == []


def test_runs_and_batches_record_warnings(square_video, tmp_path, monkeypatch, command):
    run = write_fake_run(square_video, tmp_path / "run", options={"fps": 30, "seed": 1})
    assert run.warnings == [
        "--fps has no effect, as the source has only 10 frames per second",
        "--seed has no effect without --init gaussian",
    ]
    monkeypatch.setattr("vslot.api.batch.PipelineFactory", lambda *_, **__: FakeFactory())
    (tmp_path / "in").mkdir()
    square_video.rename(tmp_path / "in/a.mp4")
    assert "--seed has no effect" in command("batch in -o out --seed 1").err


def test_export_render_and_eval_warn_about_unused_options(square_video, tmp_path):
    run = write_fake_run(square_video, tmp_path / "run")
    assert vslot.export(run, tmp_path / "a", "mot", soft=True, label="x", source=square_video).warnings == [
        f"--{name} has no effect with --format mot" for name in ("label", "source", "soft")
    ]
    assert vslot.export(run, tmp_path / "b", "csv", keep=[1], drop=[2], label={3: "x"}).warnings == [
        "--drop has no effect with --keep, which leaves out all other tracks",
        "--label has no effect on track 3, which is left out",
    ]
    assert vslot.render(run, fill=False, opacity=0.2, labels=False, label="x").warnings == [
        "--opacity has no effect with --no-fill",
        "--label has no effect with --no-labels",
    ]
    assert vslot.evaluate(run, run.path / "masks", label="x")["warnings"] == [
        "--label has no effect on scores"
    ]
