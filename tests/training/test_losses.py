from itertools import product

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from vslot.training import losses
from vslot.training.masking import MASK_RATIO, mask_slots
from vslot.training.objective import align_slots
from vslot.training.plots import MAX_CURVE_POINT_COUNT, bin_losses, format_loss_table

seeds = pytest.mark.parametrize("seed", range(3))


@seeds
def test_slot_contrast_against_a_loop(seed):
    torch.manual_seed(seed)
    slots, slot_keys, terms = torch.randn(2, 3, 4, 5), list(product(range(2), range(4))), []
    for t, (clip, k) in product(range(2), slot_keys):
        current = slots[clip, t, k]
        odds = {
            (c, j): (F.cosine_similarity(current, slots[c, t + 1, j], dim=0) / 0.1).exp()
            for c, j in slot_keys
        }
        terms.append(-(odds[clip, k] / sum(odds.values())).log())
    assert losses.compute_contrast_loss(slots).item() == pytest.approx(np.mean(terms), rel=1e-5)


def compute_loss(slot_indices, key_indices, ids):
    """Return the loss, given each patch's slot index and key index."""
    torch.manual_seed(0)
    masks, keys = (F.one_hot(torch.tensor([row]), 4).float() for row in (slot_indices, key_indices))
    ids = torch.tensor([ids])
    return losses.compute_pseudo_label_loss(masks.mT, keys, ids, (ids > 0).float()).item()


def test_pseudo_label_loss_favors_one_slot_and_key_per_object():
    ids = [0, 0, 1, 1, 2, 2]
    correct_loss = compute_loss(ids, ids, ids)
    assert correct_loss < 0.05
    assert compute_loss([1, 2, 3, 3, 0, 0], ids, ids) == pytest.approx(
        correct_loss
    )  # the background is unconstrained
    for wrong in ([0, 0, 1, 1, 1, 1], [0, 0, 1, 3, 2, 2], [0, 1, 1, 1, 2, 2]):
        assert compute_loss(wrong, ids, ids) > correct_loss + 0.1
        assert compute_loss(ids, wrong, ids) > correct_loss + 0.1


def test_pseudo_label_loss_is_zero_without_objects():
    assert compute_loss([0, 1, 2], [0, 1, 2], [0, 0, 0]) == 0


@seeds
def test_matching_undoes_any_shuffle(seed):
    torch.manual_seed(seed)
    slots = torch.randn(2, 1, 5, 16) + 0.1 * torch.randn(2, 4, 5, 16)
    shuffled = slots.clone()
    for clip, t in product(range(2), range(1, 4)):
        shuffled[clip, t] = slots[clip, t, torch.randperm(5)]
    assert torch.equal(align_slots(shuffled), slots)


def test_masking_zeroes_slots_except_in_a_single_frame():
    torch.manual_seed(0)
    kept = mask_slots(torch.ones(50, 7, 10, 3)).mean(-1)
    assert kept.unique().tolist() == [0, 1]
    assert kept.mean() == pytest.approx(1 - MASK_RATIO, abs=0.02)
    assert mask_slots(torch.ones(50, 1, 10, 3)).all()


def test_loss_table_is_binned_and_leaves_unused_losses_empty():
    steps = np.column_stack(
        [np.arange(2 * MAX_CURVE_POINT_COUNT), np.full(2 * MAX_CURVE_POINT_COUNT, np.nan)]
    )
    lines = format_loss_table(bin_losses(steps), ["a", "b"]).splitlines()
    assert lines[:3] == ["step,a,b", "2,0.5,", "4,2.5,"]
    assert len(lines) == MAX_CURVE_POINT_COUNT + 1
