import torch
import torch.nn.functional as F

from vslot.detection.slot.affinity import MatchingInputs, compute_slot_affinity
from vslot.detection.slot.config import AffinityConfig
from vslot.detection.slot.label_maps import compute_patch_membership, create_patch_grid
from vslot.slots.patches import assign_pixels_to_slots


def test_slot_boundary_has_subpatch_resolution():
    scores = torch.tensor([[[[1.0, 0], [0, 0.4]]]])  # the scores cross at 5/7 between the patch centers
    assert assign_pixels_to_slots(scores)[0, :, :8].eq(0).all()
    assert assign_pixels_to_slots(scores)[0, :, 9:].eq(1).all()


def test_membership_is_the_fraction_of_each_patch():
    label_map = torch.zeros(1, 7, 14, dtype=torch.uint8)
    label_map[0, :, :9], label_map[0, 0, 13] = 2, 1
    assert torch.allclose(compute_patch_membership(label_map, 2), torch.tensor([[[0, 1 / 49], [1, 2 / 7]]]))


def test_affinity_separates_identical_objects_by_flow_and_omits_new_objects():
    def make_inputs(objects):
        tokens, membership = F.one_hot(torch.zeros(20).long(), 3).float(), torch.zeros(3, 20)
        for slot, (position, kind) in enumerate(objects):
            tokens[position], membership[slot, position] = torch.eye(3)[kind], 1
        return MatchingInputs(tokens[None], membership[None], torch.zeros(1, 20, 2))

    previous, current = make_inputs([(2, 1), (12, 1)]), make_inputs([(3, 1), (11, 1), (18, 2)])
    points, seconds = create_patch_grid(1, 20, "cpu"), torch.tensor([0.2])
    assert compute_slot_affinity(previous, current, points, seconds, AffinityConfig())[
        0
    ].round().tolist() == [
        [1, 0, 0],
        [0, 1, 0],
        [0, 0, 0],
    ]
    # The flow says that the objects swapped positions.
    previous.flow[0, [2, 12], 0] = current.flow[0, [3, 11], 0] = torch.tensor([9.0, -9])
    assert compute_slot_affinity(previous, current, points, seconds, AffinityConfig())[
        0
    ].round().tolist() == [
        [0, 1, 0],
        [1, 0, 0],
        [0, 0, 0],
    ]
