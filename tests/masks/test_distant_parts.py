import numpy as np
import pytest

from vslot.masks.instances import extract_instances


@pytest.mark.parametrize(("left", "side", "expected_right"), [(42, 10, 52), (80, 10, 40), (80, 35, 115)])
def test_a_part_stays_if_it_is_near_or_large(left, side, expected_right):
    label_map = np.zeros((60, 120), np.uint8)
    label_map[:40, :40] = label_map[:side, left : left + side] = 1
    assert extract_instances(label_map, np.array([1]), True)[1].box[2] == expected_right
