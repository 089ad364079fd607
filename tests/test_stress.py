"""Unusual options, unusual clips and corrupt runs through the CLI: each succeeds or reports its cause."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import vslot
from tests.fakes import FakeFactory, write_fake_run
from vslot import Run
from vslot.video import open_clip

pytestmark = pytest.mark.usefixtures("fake_session", "shared_networks")

ASSETS = Path(__file__).parents[1] / "assets"
VALUES = (
    ("fast", "balanced", "best", "paper"),
    ("grounded", "dtst", "previous", "gaussian"),
    ("merger", "hungarian", "none"),
    ("", "correspondence", "dtst"),
)
WINDOW = "store/000001.safetensors"


def iter_pairwise_cases(values):
    """Yield a small pairwise covering set: each value of an option occurs with each value of every other."""
    pairs = {case: set(combinations(enumerate(case), 2)) for case in product(*values)}
    uncovered = set().union(*pairs.values())
    while uncovered:
        yield (case := max(pairs, key=lambda case: len(pairs[case] & uncovered)))
        uncovered -= pairs[case]


def write_frames(directory, frames):
    Path(directory).mkdir(parents=True)
    for t, frame in enumerate(frames):
        Image.fromarray(frame).save(f"{directory}/{t}.png")


def read_masks(run):
    return np.array([stored.mask for stored in Run.open(run).masks()])


def get_error_line(result):
    assert result.status == 1
    assert result.err.startswith("Error: ")
    assert result.err.count("\n") == 1
    return result.err


@pytest.fixture(scope="module")
def frames():
    return [frame.rgb for frame in open_clip(ASSETS / "demo.mp4", end=0.12).frames()]


@pytest.fixture(scope="module")
def shared_directory(tmp_path_factory, frames):
    """Return a directory with the demo's first frames, a model of each recipe, and a shared feature cache."""
    shared_directory = tmp_path_factory.mktemp("stress")
    write_frames(shared_directory / "clips/demo", frames)
    for recipe in VALUES[-1][1:]:
        vslot.train(
            shared_directory / "clips",
            shared_directory / recipe,
            recipe=recipe,
            steps=2,
            size=112,
            key_rate=0,
            cache=False,
        )
    return shared_directory


@pytest.fixture
def segment(command, shared_directory, monkeypatch):
    monkeypatch.setenv("VSLOT_CACHE", str(shared_directory / "cache"))

    def run(source, options, model=""):
        model_option = model and f"--model {shared_directory / model}"
        result = command(f"segment {source} -o run --no-overlay {options} {model_option}")
        assert result.status == 0, result.err
        return read_masks("run"), result.err

    return run


@pytest.mark.parametrize(("preset", "init", "tracker", "model"), list(iter_pairwise_cases(VALUES)))
def test_every_pair_of_options(segment, shared_directory, preset, init, tracker, model):
    options = f"--size 224 --preset {preset} --init {init} --tracker {tracker}"
    predicted, warnings = segment(shared_directory / "clips/demo", options, model)
    if preset == "paper":
        assert predicted.all()
        assert max(len(np.unique(mask)) for mask in predicted) <= 7
        assert len(np.unique(predicted)) > 2 or "nearly identical" in warnings
    else:
        objects = np.load(ASSETS / "demo-masks.npz")["masks"][: len(predicted)] > 0
        assert (objects & (predicted > 0)).sum() > 0.5 * (objects | (predicted > 0)).sum()
        assert ("objects are oversegmented" in warnings) == (tracker != "merger")


@pytest.mark.parametrize(("options", "model"), [("--init dtst", ""), ("--preset paper", "dtst")])
@pytest.mark.parametrize("kind", ["tiny", "wide", "single", "flat", "crowded"])
def test_extreme_clips(segment, frames, kind, options, model):
    clip = {
        "tiny": [cv2.resize(frame, (16, 16)) for frame in frames],
        "wide": [cv2.resize(frame, (2000, 16)) for frame in frames],
        "single": frames[:1],
        "flat": [np.full((64, 96, 3), 110, np.uint8)] * 3,
        "crowded": frames,
    }[kind]
    write_frames("clip", clip)
    size = "--size 28 --slots 128" if kind == "crowded" else "--size 168"
    predicted, warnings = segment("clip", f"{size} {options}", model)
    assert predicted.shape == (len(clip), *clip[0].shape[:2])
    assert all(0 <= track.score <= 1 for track in Run.open("run").tracks)
    assert ("a strip that shrinks to 1 pixels" in warnings) == (kind == "wide")
    assert ("no object was detected" in warnings) == (not predicted.any())
    if model:
        assert predicted.all()
        assert predicted.max() <= (2 if kind == "crowded" else 7)
    elif kind in ("single", "flat"):
        assert predicted.any() == (kind == "single")


def test_objects_without_the_merger_gives_a_warning(segment, shared_directory):
    predicted, warnings = segment(shared_directory / "clips/demo", "--size 224 --preset paper --objects 2")
    assert np.unique(predicted).tolist() == [0, 1, 2]
    assert "only the first 2 of 7" in warnings


def test_track_needs_neither_the_runs_device_nor_its_model(segment, command, shared_directory):
    predicted, _ = segment(shared_directory / "clips/demo", "--size 224", "dtst")
    run = Run.open("run")
    Path("run/run.json").write_bytes(replace(run, settings=replace(run.settings, device="cuda:99")).to_json())
    locations_file = Path("run/.vslot/places.json")
    locations_file.write_text(locations_file.read_text().replace("dtst", "gone"))
    run = Run.open("run")
    assert not Path(run.settings.model).exists()
    assert command("track run -o new --no-overlay").status == 0
    assert predicted.any()
    assert np.array_equal(read_masks("new"), predicted)
    assert Run.open("new").settings == run.settings
    assert Run.open("new").model_digest == run.model_digest


@pytest.fixture
def batch(command, square_video, monkeypatch):
    """Create runs/a and runs/b, with four windows each."""
    monkeypatch.setattr("vslot.api.batch.PipelineFactory", lambda *_, **__: FakeFactory())
    Path("in").mkdir()
    for name in "ab":
        shutil.copy(square_video, f"in/{name}.mp4")
    assert command("batch in -o runs").status == 0


@pytest.mark.parametrize(
    "name", ["run.json", WINDOW, "tracks.csv", "report.html", "overlay.mp4", "masks/00004.png"]
)
def test_a_run_with_a_file_missing(command, batch, contents, name):
    original = contents("runs/b", skip=(".vslot", "run.json", "report.html", "overlay.mp4"))
    command("export runs/b --format csv -o whole.csv")
    Path("runs/b", name).unlink()
    for line in ("render runs/b -o b.gif", "export runs/b --format csv -o b.csv", "eval runs/b runs/a/masks"):
        as_plain_masks = name == "run.json" and line.startswith("eval")
        if name in ("run.json", WINDOW) and not as_plain_masks:
            assert name in get_error_line(command(line))
            assert not list(Path().glob("b.*"))
        else:
            assert command(line).status == 0
    assert name in ("run.json", WINDOW) or Path("b.csv").read_bytes() == Path("whole.csv").read_bytes()
    assert "--overwrite" in get_error_line(command("segment in/b.mp4 -o runs/b"))

    repeated = command("batch in -o runs")
    assert "0 done, 1 skipped, 1 failed" in repeated.out
    assert name.replace("masks/00004.png", "1 of its masks") in repeated.err
    assert "1 done, 1 skipped" in command("batch in -o runs --overwrite").out
    assert original.items() <= contents("runs/b").items()
    assert Path("runs/b", name).exists()


@pytest.mark.parametrize("name", ["run.json", "store/000000.safetensors"])
def test_track_with_a_file_missing(segment, command, shared_directory, name):
    segment(shared_directory / "clips/demo", "--size 224")
    Path("run", name).unlink()
    assert name in get_error_line(command("track run -o new"))
    assert not Path("new").exists()


def test_a_run_without_run_json_is_skipped_with_a_warning(command, batch):
    Path("runs/b/run.json").unlink()
    result = command("export runs --format csv -o all.csv")
    assert "Exported 10 frames" in result.out
    assert "b: skipped: it has no run.json" in result.err


def test_a_source_that_has_moved(command, square_video, contents):
    write_fake_run(square_video, "run")
    command("render run -o before")
    square_video.rename("moved.mp4")
    for line in ("render run -o out", "export run --format cutout -o out", "track run -o out"):
        assert "pass its new path with --source" in get_error_line(command(line))
        assert "the content is not what" in get_error_line(command(f"{line} --source run/overlay.mp4"))
        assert not Path("out").exists()
    assert command("export run --format mot -o out.txt").status == 0
    assert command("render run -o after --source moved.mp4").status == 0
    assert contents("after", skip=".vslot") == contents("before", skip=".vslot") != {}


def test_a_read_only_output(batch, contents):
    lines = [
        "segment in/a.mp4 -o readonly",
        "batch in -o readonly",
        "saliency in/a.mp4 -o readonly/maps",
        "track runs/a -o readonly/new",
        "render runs/a -o readonly/a.mp4",
        "export runs --format csv -o readonly/all.csv",
    ]
    script = """import sys, vslot.cli
for line in sys.argv[1:]:
    try: vslot.cli.main(line.split())
    except SystemExit as stop: print(stop.code)"""
    # Root ignores permissions unless it drops this capability.
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if as_user and (not shutil.which("setpriv") or subprocess.run([*as_user, "true"]).returncode):
        pytest.skip("root cannot give up its right to write")
    Path("readonly").mkdir(0o555)
    process = subprocess.run([*as_user, sys.executable, "-c", script, *lines], capture_output=True, text=True)
    errors = process.stderr.splitlines()
    assert process.stdout.split() == ["1"] * len(errors) == ["1"] * len(lines)
    assert not contents("readonly")
    assert all(
        error.startswith("Error: readonly") and error.endswith("Permission denied") for error in errors
    )
