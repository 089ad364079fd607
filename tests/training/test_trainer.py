"""The optimization loop on synthetic excerpts, and the configurations."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from vslot import VslotError
from vslot.slots.dtst import Dtst
from vslot.training.config import TrainingConfig, resolve_training
from vslot.training.data import TrainingSet
from vslot.training.objective import LOSS_NAMES
from vslot.training.process_group import ProcessGroup
from vslot.training.trainer import Trainer, get_learning_rate


def write_excerpt(file, features, ids):
    arrays = {"features": features.astype(np.float16), "ids": ids.astype(np.int32)}
    save_file(arrays | {"cover": np.float32(ids > 0), "times": np.arange(len(ids)) / 5}, file)
    return file


@pytest.fixture
def data(tmp_path):
    """Two blocks with distinct features move across a background."""
    rng, ids = np.random.default_rng(0), np.zeros((8, 8, 10), int)
    for t, frame in enumerate(ids):
        frame[:3, t : t + 3], frame[5:, 7 - t : 10 - t] = 1, 2
    features = rng.normal(size=(3, 32))[ids] + rng.normal(0, 0.7, (*ids.shape, 32))
    return TrainingSet([write_excerpt(tmp_path / "excerpt", features, ids)])


def create_trainer(data, **options):
    small = {"slot_width": 16, "decoder_width": 32, "slots": 4, "warm_up": 1, "batch": 2, "device": "cpu"}
    config, settings, _ = resolve_training(**small | options)
    return Trainer(data, config, settings, ProcessGroup())


def compute_fixed_losses(training, progress):
    """The losses of a few batches, with a fixed seed."""
    torch.manual_seed(0)
    rng, config = np.random.default_rng(0), training.config
    batches = [
        training.data.sample_segments(rng, config.batch, config.length, config.stride, torch.device("cpu"))
        for _ in range(4)
    ]
    actual = [training.objective(batch, progress) for batch in batches]
    return {name: sum(losses[name].item() for losses in actual) for name in actual[0]}


@pytest.mark.parametrize(
    ("options", "progress", "names"),
    [
        ({}, 0, ["guide", "objectness", "contrast"]),
        ({"guide": 0, "batch": 1}, 0, ["contrast"]),
        ({"recipe": "dtst"}, 0, ["guide", "objectness"]),
        ({"recipe": "dtst"}, 0.5, ["guide", "objectness", "dtst"]),
    ],
)
def test_each_recipe_lowers_its_losses(data, options, progress, names):
    training = create_trainer(data, length=4, stride=1, learning_rate=1e-3, precision="float32", **options)
    before = compute_fixed_losses(training, progress)
    for _ in range(20):
        training.step(progress)
    after = compute_fixed_losses(training, progress)
    if "dtst" in after:  # its targets are the slots, which have changed, so evaluate on the new ones
        training.model.dtst.load_state_dict(Dtst.load_pretrained().state_dict())
        before["dtst"] = compute_fixed_losses(training, progress)["dtst"]
    assert set(after) == set(training.get_recent_losses()) == {"reconstruction", *names}
    assert [name for name in after if after[name] >= before[name]] == []


def test_dtst_changes_only_in_stage_two(data):
    training, pretrained = create_trainer(data, recipe="dtst", length=8), Dtst.load_pretrained().state_dict()

    def is_dtst_unchanged():
        return all(torch.equal(value, pretrained[k]) for k, value in training.model.dtst.state_dict().items())

    training.step(0.49)
    assert is_dtst_unchanged()
    assert np.isnan(training.losses[0][LOSS_NAMES.index("dtst")])
    training.step(0.5)
    assert not is_dtst_unchanged()
    assert training.get_recent_losses()["dtst"] > 0


def test_the_rate_warms_up_and_decays_to_half():
    config = TrainingConfig(learning_rate=0.01, warm_up=10)
    rates = [get_learning_rate(config, *at) for at in [(0, 0), (4, 0), (9, 0), (50, 0.5), (100, 1)]]
    assert rates == pytest.approx([0.001, 0.005, 0.01, 0.01 / 2**0.5, 0.005])


def test_a_step_is_clipped_and_taken_at_the_scheduled_rate(data):
    training = create_trainer(data, clipping=0.01, learning_rate=0.01, warm_up=10)
    before = training.model.readout.bias.item()
    training.step(0)
    norm = torch.cat([weights.grad.flatten() for weights in training.model.parameters()]).norm()
    assert norm.item() == pytest.approx(0.01, rel=1e-3)
    # The size of Adam's first step equals the learning rate.
    assert abs(training.model.readout.bias.item() - before) == pytest.approx(0.001, rel=1e-2)


def test_divergence_is_an_error(data):
    training = create_trainer(data)
    training.model.decoder.features.bias.data.fill_(torch.inf)
    with pytest.raises(VslotError, match="diverged at step 1"):
        training.step(0)


def test_a_segment_is_strided_and_a_short_excerpt_is_padded(tmp_path):
    files = []
    for shape in [(9, 5, 6), (2, 1, 7)]:
        position = np.moveaxis(np.indices(shape), 0, -1)
        files.append(
            write_excerpt(tmp_path / str(shape[0]), np.ascontiguousarray(position), position.sum(-1))
        )
    data, shapes = TrainingSet(files), set()
    for seed in range(12):
        batch = data.sample_segments(np.random.default_rng(seed), 3, 4, 2, torch.device("cpu"))
        position = batch.features.numpy()
        shapes.add(position.shape[2:4])
        t, y, x = np.indices(position.shape[1:4])
        expected = np.stack([t if position.shape[2] > 1 else t.clip(max=1), 2 * y, 2 * x], -1)
        assert (position - position[:, :1, :1, :1] == expected).all()
        assert (batch.ids.numpy() == position.sum(-1)).all()
        assert (batch.times == position[:, :, 0, 0, 0].astype(int) / 5).all()
    assert shapes == {(2, 3), (1, 3)}
    assert data.frames == 11


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("movi-d", (4e-4, 336, 0.5, 1, 15, 128)),
        ("movi-e", (4e-4, 336, 1.0, 1, 15, 128)),
        ("ytvis", (8e-4, 518, 0.5, 2, 7, 64)),
    ],
)
def test_the_named_configurations_are_table_8(name, column):
    config, pipeline_options, model_settings = resolve_training(config=name)
    assert (
        config.learning_rate,
        pipeline_options.size,
        pipeline_options.alpha,
        pipeline_options.radius,
        pipeline_options.slots,
        config.slot_width,
    ) == column
    assert config.steps == 100_000
    assert config.minutes is None
    assert config.batch == 8
    assert config.length == 4
    assert config.warm_up == 2500
    assert config.clipping == 0.05
    assert config.contrast == 0.5
    assert config.guide == 0
    assert config.noise == 0
    assert config.shortcut is False
    assert pipeline_options.backbone == "base"
    assert pipeline_options.saliency == "grounded"
    assert pipeline_options.iterations == 2
    assert pipeline_options.key_rate == 0
    assert model_settings["keys"] == "features"
    assert model_settings["masks_from"] == "decoder"
    assert model_settings["slots"] == pipeline_options.slots


def test_precedence_is_options_config_recipe():
    config, pipeline_options, _ = resolve_training(
        recipe="dtst", config="ytvis", batch=2, slots=3, steps=None
    )
    assert config.batch == 2
    assert pipeline_options.slots == 3
    assert config.length == 4
    assert config.steps == 100_000
    assert resolve_training(recipe="dtst")[0] == replace(
        TrainingConfig("dtst"), length=7, batch=3, contrast=0, minutes=10
    )
    with pytest.raises(VslotError, match="unknown option for train: tracker"):
        resolve_training(tracker="none")
