"""DTST and trained models in the full pipeline, on the real backbone and the demo clip."""

import shutil

import numpy as np
import pytest

import vslot
from tests.pipeline.test_end_to_end import DEMO, run_session, score_masks
from vslot.config.resolution import resolve_settings
from vslot.pipeline.factory import PipelineFactory
from vslot.video import open_clip

pytestmark = pytest.mark.usefixtures("shared_cache", "shared_networks")
SIZE = 224
SPARSE_OPTIONS = {
    "fps": 6,
    "key_rate": 0,
}  # every frame that is read is a keyframe, so that all share features


@pytest.fixture(scope="module")
def models(tmp_path_factory, shared_cache_directory):
    directory = tmp_path_factory.mktemp("clips")
    shutil.copy(DEMO, directory)
    training_options = {"start": {"steps": 0}, "dtst": {"steps": 8, "recipe": "dtst", "warm_up": 1}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VSLOT_CACHE", str(shared_cache_directory))
        return {
            name: vslot.train(
                directory, directory / name, size=SIZE, device="cpu", **SPARSE_OPTIONS | options
            )
            for name, options in training_options.items()
        }


def run_pipeline(state=None, batch=1, **options):
    settings = resolve_settings(**{"device": "cpu", "size": SIZE} | SPARSE_OPTIONS | options)
    factory = PipelineFactory(settings)
    factory.extractor.batch_size = batch
    return run_session(factory, open_clip(DEMO, fps=settings.fps, end=settings.end), state)


def compute_masks(**options):
    return run_pipeline(**options)[0]


def test_dtst_detects_the_demo_objects_without_a_model():
    predicted = compute_masks(init="dtst", size=336, fps=None, key_rate=5, end=1)
    actual = score_masks(predicted, np.load("assets/demo-masks.npz")["masks"][: len(predicted)])
    assert actual["J"] > 70
    assert actual["id switches"] == 0


def test_prediction_and_refinement_each_change_the_masks():
    predicted = [
        compute_masks(preset="paper", init=init, refine=refine, end=1)
        for init in ("previous", "dtst")
        for refine in (False, True)
    ]
    assert len({variant.tobytes() for variant in predicted}) == 4


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ({}, None),
        ({"all_slots": True}, None),
        ({"preset": "paper"}, None),
        ({"all_slots": True}, "dtst"),
        ({"preset": "paper", "masks_from": "decoder"}, "dtst"),
    ],
)
def test_dtst_gives_the_same_masks_from_a_checkpoint_and_in_batches(models, monkeypatch, options, model):
    monkeypatch.setattr("vslot.pipeline.window_policy.WINDOW_KEYFRAMES", 4)
    monkeypatch.setattr("vslot.pipeline.window_policy.MAX_LOOKAHEAD_KEYFRAMES", 2)
    options = options | {"init": "dtst", "model": models.get(model), "slots": 8}
    expected, checkpoints = run_pipeline(**options)
    assert len(checkpoints) > 2
    assert expected.any()
    for checkpoint in checkpoints[:2]:  # with a history shorter and longer than DTST's window
        resumed = compute_masks(state=checkpoint.state, **options)
        assert 0 < len(resumed) < len(expected)
        assert np.array_equal(resumed, expected[-len(resumed) :])
    assert (compute_masks(batch=16, **options) == expected).mean() > 0.999


def test_initial_weights_match_the_untrained_pipeline(models):
    assert np.array_equal(compute_masks(model=models["start"], end=1), compute_masks(end=1))
    initial, untrained = (
        compute_masks(preset="paper", model=model, end=0.1) for model in (models["start"], "none")
    )
    assert score_masks(initial, untrained)["mBO-F"] > 60


def test_decoder_masks_are_similar_to_attention_masks(models):
    a, b = (
        compute_masks(preset="paper", model=models["dtst"], masks_from=m, end=1)
        for m in ("attention", "decoder")
    )
    assert 0.8 < (a == b).mean() < 1


def test_track_does_not_need_the_model(models, tmp_path):
    model = shutil.copytree(models["dtst"], tmp_path / "model")
    options = SPARSE_OPTIONS | {"preset": "paper", "masks_from": "decoder", "end": 0.5, "device": "cpu"}
    run = vslot.segment(DEMO, tmp_path / "run", model=model, overlay=False, **options)
    shutil.rmtree(model)
    retracked = vslot.track(run, tmp_path / "again", overlay=False)
    assert retracked.settings == run.settings
    assert retracked.model_digest == run.model_digest
    assert retracked.tracks == run.tracks
    assert run.tracks
    assert run.model_digest
    assert run.settings.init == "dtst"


def test_saliency_uses_the_model_projection(models, tmp_path):
    maps = []
    for name, model in (("plain", "none"), ("projected", models["start"])):
        vslot.saliency(
            DEMO,
            tmp_path / name,
            model=model,
            preset="paper",
            size=SIZE,
            end=0.1,
            device="cpu",
            **SPARSE_OPTIONS,
        )
        maps.append(np.load(next((tmp_path / name / "maps").iterdir())).ravel())
    assert np.corrcoef(maps)[0, 1] > 0.9
    assert not np.allclose(*maps, atol=1e-3)
