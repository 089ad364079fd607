"""The components of a trained model against naive reference implementations."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from vslot.config.settings import Settings
from vslot.slots.attention import ATTENTION_TEMPERATURE, CosineAttention, LearnedAttention, softmax_over_slots
from vslot.slots.decoder import BroadcastDecoder
from vslot.slots.model import SlotModel
from vslot.slots.patches import build_learned_patch_set
from vslot.storage.model_card import Architecture

seeds = pytest.mark.parametrize("seed", range(3))


@seeds
def test_learned_attention_starts_as_cosine_attention(seed):
    torch.manual_seed(seed)
    keys = F.layer_norm(torch.randn(5, 64).repeat(20, 1) + 0.5 * torch.randn(100, 64), (64,))[None]
    unit, learned, cosine = F.normalize(keys, dim=-1), LearnedAttention(64), CosineAttention()
    assert_close(
        learned.compute_scores(keys[:, :5], keys), cosine.compute_scores(unit[:, :5], unit), atol=1e-4, rtol=0
    )
    a, b = learned.iterate(keys[:, :5], keys, 3), cosine.iterate(unit[:, :5], unit, 3)
    assert F.cosine_similarity(a, b, dim=-1).min() > 0.99
    assert learned.compute_scores(a, keys).argmax(1).tolist() == [list(range(5)) * 20]


@seeds
def test_learned_attention_matches_reference_implementation(seed):
    torch.manual_seed(seed)
    attention = LearnedAttention(8).double()
    for weights in attention.parameters():
        weights.data.normal_(0, 0.4)
    start, inputs = torch.randn(2, 3, 8).double(), torch.randn(2, 11, 8).double()
    for slots, x, actual in zip(start, inputs, attention.iterate(start, inputs, 3), strict=True):
        k, v = attention.k(x), attention.v(x)
        for _ in range(3):
            slots = attention.norm(slots)
            probabilities = (k @ attention.q(slots).T / (8 * ATTENTION_TEMPERATURE)).softmax(dim=1)
            slots = attention.gru((probabilities / probabilities.sum(dim=0)).T @ v, slots)
            slots = slots + attention.mlp(slots)
        assert_close(actual, slots)


@pytest.mark.parametrize("layers", [1, 3])
def test_the_decoder_is_equation_3(layers):
    torch.manual_seed(layers)
    decoder, slots = BroadcastDecoder(Architecture(6, 4, 16, layers, 3, False, False)), torch.randn(2, 5, 4)
    alpha, state = decoder(slots, 3, 3)
    reconstructed = decoder.reconstruct(alpha.softmax(1), state)
    for frame in range(2):
        for patch, position in enumerate(decoder.positions[0].flatten(1).T):
            tokens = [decoder.hidden(decoder.first(slot) + position) for slot in slots[frame]]
            m = torch.cat([decoder.alpha(token) for token in tokens]).softmax(0)
            assert_close(
                reconstructed[frame, patch], sum(decoder.features(tokens[k]) * m[k] for k in range(5))
            )


@pytest.mark.parametrize("shortcut", [False, True])
def test_decoder_masks_are_alphas_with_optional_attention_shortcut(shortcut):
    torch.manual_seed(0)
    model = SlotModel(Architecture(6, 4, 16, 2, 3, shortcut, False))
    slots, scores = torch.randn(1, 5, 4), torch.randn(1, 5, 8)
    alpha = model.decoder(slots, 2, 4)[0]
    expected = alpha + scores / ATTENTION_TEMPERATURE if shortcut else alpha
    assert_close(softmax_over_slots(model.decode(slots, scores, 2, 4)[0]), expected.softmax(1))


@seeds
def test_initial_projection_preserves_cosines(seed):
    torch.manual_seed(seed)
    features = F.layer_norm(torch.randn(200, 12) @ torch.randn(12, 96), (96,))
    model = SlotModel(Architecture(96, 48, 8, 1, 2, True, False))
    model.init_projection(features)
    before, after = F.normalize(features), F.normalize(model.project(features))
    assert (before @ before.T - after @ after.T).abs().mean() < 0.02


def test_norm_saliency_precedes_the_layer_norm():
    model = SlotModel(Architecture(4, 2, 2, 1, 2, True, False))
    projected = torch.tensor([[[[3.0, 4], [0, 1]]]])
    patches = build_learned_patch_set(projected, Settings(saliency="norm"), model)
    assert patches.saliency.tolist() == [[5, 1]]


def test_smoothing_flattens_the_background_and_preserves_objects():
    model = SlotModel(Architecture(4, 2, 2, 1, 2, True, False)).requires_grad_(False)
    model.readout.load_state_dict({"weight": torch.tensor([[4.0, 0]]), "bias": torch.zeros(1)})
    keys = torch.stack([-torch.ones(20, 30), torch.arange(30).remainder(5).expand(20, 30)], dim=-1)
    keys[9:11, 14:16] = torch.tensor([1.0, 50])
    flat = keys.view(1, -1, 2)
    assert model.smooth_background(flat, 20, 30) is flat  # a no-op before training
    model.agreement.fill_(0.8)
    smoothed = model.smooth_background(flat, 20, 30).view_as(keys)
    assert_close(smoothed[9:11, 14:16], keys[9:11, 14:16])
    assert (smoothed[:, 4:-4, 1][keys[:, 4:-4, 0] < 0] - 2).abs().max() < 0.1
