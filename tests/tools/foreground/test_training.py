import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from tools.foreground.dataset import GRID, SIDE, build_targets, render_example
from tools.foreground.scenes import KIND_WEIGHTS, Scene
from tools.foreground.train_network import compute_losses, fold_batch_norm, sample_batch
from tools.foreground.train_scorer import fit_logistic_model
from vslot.detection.foreground.network import ForegroundNetwork


def render_frame(kind, count):
    return next(Scene(np.random.default_rng(3), kind, (SIDE, SIDE), 16, count, 2, 0.3).render_frames())


@pytest.mark.parametrize("kind", KIND_WEIGHTS)
def test_the_targets_of_each_kind_point_to_its_objects(kind):
    frame = render_frame(kind, 6)
    targets = build_targets(frame)
    rows, columns = np.nonzero(targets[..., 3])
    votes = np.column_stack([columns, rows]) + targets[rows, columns, 1:3] / 2
    x, y = votes.round().astype(int).clip(0, GRID - 1).T
    assert np.median(targets[y, x, 0]) > 0.9


def test_a_seed_gives_the_same_example():
    assert render_example(5).tobytes() == render_example(5).tobytes()


def test_the_pretrained_network_has_learned_scenes_that_it_never_saw():
    examples = np.array([render_example(seed) for seed in range(10**6, 10**6 + 8)])
    batch = [torch.from_numpy(array) for array in sample_batch(np.random.default_rng(0), examples, 16)]
    with torch.no_grad():
        trained, untrained = (
            compute_losses(network(*batch[:3]), *batch[3:]).sum()
            for network in (ForegroundNetwork.load_pretrained(), ForegroundNetwork())
        )
    assert trained < 0.5 * untrained


def test_folding_batch_normalization_keeps_the_output(tmp_path):
    generator, network = torch.Generator().manual_seed(0), ForegroundNetwork(batch_norm=True)
    shapes = (2, 64, 64, 3), (2, 64, 64, 3), (2, 64, 64)
    inputs = [torch.randint(256, shape, generator=generator, dtype=torch.uint8) for shape in shapes]
    with torch.no_grad():
        network(*inputs)
        save_file(fold_batch_norm(network.eval()), tmp_path / "weights")
        folded = ForegroundNetwork.load_pretrained(tmp_path / "weights")
        assert torch.allclose(folded.predict_channels(*inputs), network.predict_channels(*inputs), atol=0.05)


def test_the_scorer_learns_the_feature_that_decides():
    features = np.random.default_rng(0).normal(size=(200, 3))
    weights = fit_logistic_model("blob", [(features, features[:, 1] > 0, np.ones(200))], np.zeros(3))
    slopes = weights["blob.slopes"]
    assert slopes[1] > 5 * np.abs(slopes[[0, 2]]).max()
