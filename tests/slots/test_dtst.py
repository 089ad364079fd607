"""The pretrained DTST, and the merging and seeding that follow its prediction."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from benchmarks.claims import compute_prediction_errors
from vslot.config.settings import Settings
from vslot.slots.binding import bind_slots, merge_slots, reseed_slots
from vslot.slots.dtst import DTST_WINDOW_KEYFRAMES, Dtst
from vslot.slots.patches import PatchSet, compute_label_map
from vslot.training.masking import compute_slot_error

seeds = pytest.mark.parametrize("seed", range(3))


@pytest.fixture(scope="module")
def dtst():
    return Dtst.load_pretrained().requires_grad_(False)


def create_drifting_slots(seed, clips=1, frames=DTST_WINDOW_KEYFRAMES, count=6, width=64):
    """Return slots on a random walk, their noisy observations, and their times."""
    torch.manual_seed(seed)
    shape = clips, frames, count, width
    clean = torch.randn(clips, 1, count, width) + 0.15 * torch.randn(shape).cumsum(1)
    return clean, clean + 0.2 * torch.randn(shape), np.tile(np.arange(frames) / 5, (clips, 1))


@seeds
def test_dtst_is_invariant_to_slot_order_rotation_and_norm(dtst, seed):
    _, slots, times = create_drifting_slots(seed)
    order, rotation = torch.randperm(6), torch.linalg.qr(torch.randn(64, 64)).Q
    for apply in (lambda s: dtst(s, times), lambda s: dtst.predict(s[:, :-1], times)):
        assert_close(apply(slots[:, :, order]), apply(slots)[..., order, :], atol=1e-4, rtol=0)
        assert_close(apply(3 * slots @ rotation), apply(slots) @ rotation, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("options", "max_error_ratio"),
    [({}, 1.03), ({"size": 336}, 1.03), ({"preset": "paper", "size": 336, "key_rate": 8}, 1)],
)
def test_held_out_prediction_matches_copy_baseline_and_beats_mean(options, max_error_ratio):
    """With instance embeddings, either may be a few percent better. On plain features, prediction is."""
    settings = Settings.resolve(**options, init="dtst", device="cpu")
    predicted, copied, mean = compute_prediction_errors([Path("assets/demo.mp4")], settings)
    assert predicted < max_error_ratio * copied
    assert predicted < mean


def test_prediction_sees_only_its_window(dtst):
    _, slots, times = create_drifting_slots(0, frames=20)
    assert_close(
        dtst.predict(slots[:, :-1], times),
        dtst.predict(slots[:, -DTST_WINDOW_KEYFRAMES:-1], times[:, -DTST_WINDOW_KEYFRAMES:]),
    )


@seeds
def test_refinement_reduces_noise_and_restores_a_masked_slot(dtst, seed):
    clean, slots, times = create_drifting_slots(seed, clips=8)
    assert (
        compute_slot_error(dtst(slots, times), clean).mean() < 0.9 * compute_slot_error(slots, clean).mean()
    )
    slots[:, 3, 0] = 0
    assert compute_slot_error(dtst(slots, times), clean)[:, 3, 0].max() < 0.1


@pytest.mark.parametrize("neighbor", [2, 4])
def test_refinement_follows_both_the_past_and_the_future(dtst, neighbor):
    _, slots, times = create_drifting_slots(0)
    slots = F.pad(F.normalize(slots, dim=-1), (0, 1))
    assert not dtst(slots, times)[..., -1].any()
    slots[0, neighbor, 0, -1] = 0.2  # a direction that only this frame has
    assert dtst(slots, times)[0, 3, 0, -1] > 0.005


@pytest.mark.parametrize(("frames", "count"), [(1, 6), (1, 1), (5, 1)])
def test_one_frame_or_one_slot(dtst, frames, count):
    _, slots, times = create_drifting_slots(0, frames=frames + 1, count=count)
    history = slots[:, :-1]
    assert compute_slot_error(dtst(history, times[:, :-1]), history).max() < 0.05
    assert compute_slot_error(dtst.predict(history, times), history[:, -1]).max() < 0.1


def test_similar_slots_merge_into_first_slot():
    a, b, similar = torch.tensor([[1.0, 0, 0], [0, 1, 0], [0.96, 0, 0.28]])
    frames = torch.stack([torch.stack([a, b, 5 * similar]), torch.eye(3)])
    slots = merge_slots(frames, 0.9)
    assert_close(slots, torch.stack([torch.stack([(a + similar) / 2, b, 0 * a]), torch.eye(3)]))
    assert_close(merge_slots(frames, 0.97), F.normalize(frames, dim=-1))


def test_free_slots_are_seeded_from_the_most_salient_unexplained_patches():
    axes = torch.eye(4)
    keys, saliency = axes.expand(3, 4, 4), torch.tensor([4.0, 1, 3, 2]).expand(3, 4)
    patches = PatchSet(keys, torch.ones(3, 4), saliency, True, 3)
    predicted = axes[torch.tensor([[0, 0, 0], [2, 2, 0], [1, 2, 3]])]
    assert_close(reseed_slots(patches, predicted, 0.9), axes[torch.tensor([[0, 2, 3], [2, 3, 0], [1, 2, 3]])])


def test_the_active_slot_count_follows_the_object_count(dtst):
    """Object 2 leaves in the second frame and returns in the fifth. A freed slot merges one frame later."""
    keys = torch.eye(3)[torch.tensor([[0, 1, 2], *[[0, 1, 1]] * 3, [0, 1, 2]])]
    patches = PatchSet(keys, torch.ones(5, 3), torch.ones(5, 3), True, 3)
    slots = bind_slots(patches, None, np.arange(5.0)[None], Settings(init="dtst"), dtst)
    assert slots[0].any(-1).sum(-1).tolist() == [3, 3, 2, 2, 3]


def test_an_inactive_slot_gets_no_pixel():
    patches = PatchSet(torch.tensor([[[1.0, 0], [-1, 0]]]), torch.ones(1, 2), torch.ones(1, 2), True, 2)
    slots = torch.tensor([[[0.0, 0], [1, 0]]])
    assert compute_label_map([patches], [slots], 1, 2).unique().tolist() == [2]


def test_each_seed_initializes_most_similar_free_slot():
    axes = torch.eye(4)
    patches = PatchSet(axes[None], torch.ones(1, 4), torch.tensor([[4.0, 3, 2, 1]]), True, 3)
    predicted = torch.stack([axes[0], axes[0] + 0.1 * axes[2], axes[0] + 0.1 * axes[1]])
    assert_close(reseed_slots(patches, predicted[None], 0.9)[0, 1:], axes[[2, 1]])
