"""Validation of a model directory, and the precedence of its settings. Needs no backbone."""

import hashlib
import json
from dataclasses import asdict

import pytest
from safetensors.torch import save

from tests.fakes import FakeFactory, create_fault, write_fake_run
from vslot import VslotError
from vslot.config.resolution import resolve_settings
from vslot.slots.model import SlotModel
from vslot.storage.model_card import (
    MODEL_CARD_FILE,
    MODEL_WEIGHTS_FILE,
    Architecture,
    ModelCard,
    get_model_directory,
)
from vslot.training.config import resolve_training

pytestmark = pytest.mark.usefixtures("fake_session", "shared_networks")


@pytest.fixture
def model(tmp_path):
    """Return a function that writes a model with random weights and the given settings."""

    def write(name="model", dtst=False, width=384, **settings):
        directory, shape = tmp_path / name, Architecture(width, 8, 8, 1, 2, True, dtst)
        weights = save(SlotModel(shape).state_dict())
        card = ModelCard(
            "0", {"backbone": "small"} | settings, shape, hashlib.sha256(weights).hexdigest(), {}
        )
        directory.mkdir(exist_ok=True)
        (directory / MODEL_WEIGHTS_FILE).write_bytes(weights)
        (directory / MODEL_CARD_FILE).write_bytes(card.to_json())
        return directory

    return write


def create_edit(old, new):
    return lambda data: data.replace(old.encode(), new.encode())


def assert_one_line_error(completed, message):
    assert completed.status == 1
    assert completed.err.startswith("Error: ")
    assert completed.err.count("\n") == 1
    assert message in completed.err


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (MODEL_CARD_FILE, None, "model: not a model directory"),
        (MODEL_CARD_FILE, lambda data: data[:40], "model.json: corrupt"),
        (MODEL_CARD_FILE, lambda _: b"\xff\xfe\x00", "model.json: corrupt"),
        (MODEL_CARD_FILE, lambda _: b"[]", "model.json: corrupt"),
        (MODEL_CARD_FILE, lambda _: b'{"layers": 12}', "not written by vslot train"),
        (
            MODEL_CARD_FILE,
            create_edit('"format": 1', '"format": 2'),
            "format 2, but this vslot reads format 1",
        ),
        (MODEL_CARD_FILE, create_edit('"backbone"', '"device"'), "model.json: corrupt"),
        (MODEL_CARD_FILE, create_edit('"small"', '"small", "size": 5'), "model.json: --size: must be"),
        (
            MODEL_CARD_FILE,
            create_edit('"slot_width": 8', '"slot_width": 99999'),
            "architecture is out of range",
        ),
        (
            MODEL_CARD_FILE,
            create_edit('"slot_width": 8', '"slot_width": 9'),
            "does not match the weight file",
        ),
        (MODEL_WEIGHTS_FILE, None, "model.safetensors: not found"),
        (MODEL_WEIGHTS_FILE, lambda data: data[:-9], "model.safetensors: corrupt"),
        (MODEL_WEIGHTS_FILE, lambda data: data[:-1] + bytes([data[-1] ^ 1]), "model.safetensors: corrupt"),
    ],
)
def test_a_corrupt_model_gives_a_one_line_error(
    command, model, square_video, tmp_path, name, change, message
):
    file = model() / name
    if change:
        file.write_bytes(change(file.read_bytes()))
    else:
        file.unlink()
    assert_one_line_error(command("segment square.mp4 -o run --model model"), message)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model gone", "gone: not found"),
        ("--model square.mp4", "not a model directory"),
        ("--model incomplete", "its training did not finish"),
        ("--model model --backbone base", "trained for --backbone small, not base"),
        ("--model model --keys head", "trained for --keys features, not head"),
        ("--model narrow --size 28", "narrow: the weights do not match the backbone small"),
        ("--masks-from decoder --preset paper --model none", "the decoder needs a model"),
        ("--model builtin", "builtin needs --preset paper"),
        ("--masks-from decoder --model narrow", "--keys features"),
    ],
)
def test_an_incompatible_model_is_a_one_line_error(command, model, square_video, tmp_path, options, message):
    model(keys="features"), model("narrow", width=16)
    (tmp_path / "incomplete/unfinished").mkdir(parents=True)
    assert_one_line_error(command(f"segment square.mp4 -o run {options}"), message)


def test_batch_rejects_corrupt_weights_before_its_first_clip(command, model, clips, tmp_path):
    clips("a.mp4", "b.mp4")
    (model() / MODEL_WEIGHTS_FILE).write_text("corrupt")
    assert_one_line_error(command("batch in -o runs --model model"), "model.safetensors: corrupt")
    assert not (tmp_path / "runs").exists()


def test_precedence_is_options_model_config_preset(model, tmp_path):
    (run := tmp_path / "run.json").write_text(
        json.dumps({"settings": {"preset": "paper", "radius": 3, "size": 100, "slots": 3}})
    )
    actual = resolve_settings(run, model=model(size=200, slots=4), slots=5)
    assert actual.tracker == "hungarian"
    assert actual.radius == 3
    assert actual.size == 200
    assert actual.slots == 5


def test_config_keeps_the_options_that_override_its_model(model, square_video, tmp_path):
    options = {"model": str(model(dtst=True, size=200)), "size": 100, "preset": "paper", "init": "previous"}
    run = write_fake_run(square_video, tmp_path / "run", options=options)
    assert resolve_settings(run) == run.settings


def test_a_run_stores_its_model_name_and_resolves_it_after_a_move(model, square_video, tmp_path):
    (tmp_path / "lab").mkdir()
    directory = model().rename(tmp_path / "lab/mice")
    run = write_fake_run(square_video, tmp_path / "lab/run", options={"model": str(directory)})
    assert json.loads((run.path / "run.json").read_text())["settings"]["model"] == "mice"
    assert "lab/mice" not in (run.path / "report.html").read_text()
    (tmp_path / "lab").rename(tmp_path / "new")
    assert resolve_settings(tmp_path / "new/run").model == str(tmp_path / "new/mice")


def test_model_accepts_file_paths_and_backbone_aliases(model):
    directory = model()
    assert (
        resolve_settings(model=directory / MODEL_WEIGHTS_FILE).model
        == resolve_settings(model=directory / MODEL_CARD_FILE).model
        == str(directory)
    )
    assert resolve_settings(model=directory, backbone="vit_small_patch14_dinov2.lvd142m").model == str(
        directory
    )


def test_a_dtst_model_defaults_to_dtst_init_on_full_frames(model):
    directory = model(dtst=True)
    choices = [
        {},
        {"preset": "paper"},
        {"keys": "features", "refine": True},
        {"preset": "paper", "init": "previous"},
    ]
    init_methods = [resolve_settings(model=directory, **options).init for options in choices]
    assert init_methods == ["grounded", "dtst", "dtst", "previous"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "builtin"),
        ({"backbone": "vit_small_patch14_dinov2"}, "builtin"),
        ({"model": "none"}, None),
        ({"backbone": "base"}, None),
        ({"keys": "head"}, None),
        ({"preset": "fast"}, None),
    ],
)
def test_only_the_paper_preset_defaults_to_the_builtin_model(options, expected):
    assert resolve_settings(**{"preset": "paper"} | options).model == expected


@pytest.mark.parametrize(
    ("init", "recipe"), [("grounded", "correspondence"), ("previous", "dtst"), ("dtst", "dtst")]
)
def test_init_selects_the_builtin_model(init, recipe):
    settings = resolve_settings(preset="paper", init=init)
    card = ModelCard.open(get_model_directory(settings))
    assert card.training["recipe"] == recipe
    assert card.settings == {"backbone": settings.backbone, "size": settings.size}


@pytest.mark.parametrize(
    ("earlier", "options", "expected"),
    [
        ({"preset": "paper"}, {}, {"preset": "paper"}),
        ({"preset": "paper"}, {"preset": "balanced"}, {}),
        ({"preset": "paper", "model": "none"}, {"preset": "paper"}, {"preset": "paper", "model": "none"}),
        ({"size": 100}, {"preset": "paper"}, {"preset": "paper", "size": 100}),
    ],
)
def test_config_inherits_the_builtin_model_with_its_preset(
    square_video, tmp_path, earlier, options, expected
):
    run = write_fake_run(square_video, tmp_path / "run", options=asdict(resolve_settings(**earlier)))
    assert resolve_settings(run, **options) == resolve_settings(**expected)


def test_resume_requires_the_same_weights_digest(model, square_video, tmp_path):
    def run(factory=None, **options):
        return write_fake_run(square_video, tmp_path / "run", factory, options)

    with pytest.raises(KeyboardInterrupt):
        run(FakeFactory(create_fault(KeyboardInterrupt), 7), model=str(directory := model()))
    moved = directory.rename(tmp_path / "moved")
    for other in (str(model()), None):
        with pytest.raises(VslotError, match="unfinished run with another model"):
            run(model=other)
    factory = FakeFactory()
    assert run(factory, model=str(moved)).frames == 10
    assert factory.seen == [6, 7, 8, 9]


def test_batch_skips_a_run_only_for_the_same_weights(command, model, clips, tmp_path):
    write_fake_run(clips("a.mp4") / "a.mp4", tmp_path / "runs/a", options={"model": str(model())})
    assert command("batch in -o runs --model model").status == 0
    model()
    completed = command("batch in -o runs --model model")
    assert completed.status == 1
    assert "finished run with another model" in completed.out + completed.err


@pytest.mark.parametrize(("trained_with", "sizes"), [({}, [532, 644, 896]), ({"size": 336}, [336] * 3)])
def test_presets_keep_their_size_unless_training_set_one(model, trained_with, sizes):
    directory = model(**resolve_training(**trained_with)[2])
    assert [resolve_settings(model=directory, preset=p).size for p in ("fast", "paper", "best")] == sizes
