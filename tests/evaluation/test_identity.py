import numpy as np
import pytest

from vslot.evaluation import compute_identity_ratio, score_clip, summarise
from vslot.evaluation.identity import IDENTITY_COUNT_NAMES


def count_identities(id_sequence, seconds_per_frame=1.0):
    """One character per frame: the object's predicted id, 0 for a miss, or a dot while it is absent."""
    pairs = [(np.array([[0, int(c.replace(".", "0"))]]), np.array([[0, int(c != ".")]])) for c in id_sequence]
    times = None if seconds_per_frame is None else np.arange(len(id_sequence)) * seconds_per_frame
    return score_clip(pairs, times, boundaries=False)


@pytest.mark.parametrize(
    ("id_sequence", "expected"),  # switches, kept, renumbered, missed, left out
    [
        ("1101221", (2, 0, 0, 0, 0)),
        ("1..1", (0, 1, 0, 0, 0)),
        ("10.....001", (0, 1, 0, 0, 0)),
        ("1...21", (2, 0, 1, 0, 0)),
        ("1...00", (0, 0, 0, 1, 0)),
        ("1...0...1", (0, 1, 0, 1, 0)),
        ("1...0.1", (0, 1, 0, 0, 0)),
        ("0...1", (0, 0, 0, 0, 1)),
        ("1.2......3...", (2, 0, 0, 0, 0)),
        ("...1", (0, 0, 0, 0, 0)),
    ],
)
def test_switches_and_gaps(id_sequence, expected):
    scores = count_identities(id_sequence)
    assert tuple(scores[name] for name in IDENTITY_COUNT_NAMES) == expected


@pytest.mark.parametrize(("hidden", "gaps"), [(47, 0), (48, 1), (120, 1), (121, 0)])
def test_gap_duration_assumes_24_fps_by_default(hidden, gaps):
    assert count_identities("1" * 7 + "." * hidden + "1", None)["gaps kept"] == gaps


def test_reidentification_rate_pools_gaps_and_counts_misses():
    clips = [count_identities(id_sequence) for id_sequence in ("1..1..1", "1..2", "1..0", "0..1")]
    assert [clip["same id after gap"] for clip in clips] == [100, 0, 0, None]
    assert summarise(clips)["same id after gap"] == 50


def test_identity_ratio_counts_unmoved_slots_across_windows():
    slots = np.random.default_rng(0).normal(size=(4, 16))
    swapped = 3 * slots[[1, 0, 2, 3]]
    assert compute_identity_ratio([np.stack([slots, slots]), swapped[None]]) == 6 / 8
    assert compute_identity_ratio([np.zeros((3, 4, 16), np.float16)]) == 1
    assert compute_identity_ratio([slots[None]]) is None


def test_an_iou_of_exactly_a_half_matches_and_keeps_the_previous_id():
    expected = np.array([[1, 1]])
    pairs = [(np.array([row]), expected) for row in ([2, 2], [1, 2], [2, 2], [3, 0])]
    assert score_clip(pairs, boundaries=False)["id switches"] == 1
