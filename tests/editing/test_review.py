import csv

import numpy as np
import pytest

from tests.exports.runs import store_run
from tests.fakes import write_fake_run
from vslot import VslotError
from vslot.editing.review_events import find_touching_pairs
from vslot.rle import RunLengthMask

pytestmark = pytest.mark.usefixtures("fake_session")


def detect_events(tmp_path, positions, frames=40):
    """`positions(t)` gives the left and top of each id's square. Frames start at index 100, at 10 fps."""
    masks = np.zeros((frames, 200, 200), np.uint16)
    for t, mask in enumerate(masks):
        for track, (x, y) in positions(t).items():
            mask[y : y + 10, max(x, 0) : max(x + 10, 0)] = track
    store_run(tmp_path / "run", masks, first=100)
    rows = list(csv.DictReader((tmp_path / "run/review.csv").read_text().splitlines()))
    assert all(float(row["time"]) == int(row["frame"]) / 10 for row in rows)
    return [(int(row["frame"]) - 100, row["ids"], row["reason"]) for row in rows]


def test_constant_motion_and_border_crossings_give_no_event(tmp_path):
    assert (
        detect_events(tmp_path, lambda t: {1: (20 + 3 * t, 50), 2: (2 * t - 30, 90), 3: (30 - 2 * t, 130)})
        == []
    )


def test_crossing_tracks_give_an_event(tmp_path):
    assert detect_events(tmp_path, lambda t: {1: (40 + 2 * t, 50), 300: (120 - 2 * t, 51)}) == [
        (20, "1 300", "touch")
    ]


def test_a_long_contact_is_listed_again_on_separation(tmp_path):
    def positions(t):
        return {1: (50, 50), 2: (50 + 2 * max(25 - t, t - 35, 0), 51)}

    assert detect_events(tmp_path, positions, frames=50) == [(24, "1 2", "touch"), (40, "1 2", "part")]


def test_an_id_switch_gives_a_jump_event(tmp_path):
    def positions(t):
        return dict(zip((1, 2) if t < 15 else (2, 1), [(20 + t, 50), (20 + t, 65)], strict=True))

    assert detect_events(tmp_path, positions) == [(15, "1 2", "jump")]


def test_disappearance_reappearance_and_appearance(tmp_path):
    def positions(t):
        return ({} if 9 < t < 20 else {1: (50, 50)}) | ({2: (90, 90)} if t >= 30 else {})

    assert detect_events(tmp_path, positions) == [
        (9, "1", "vanish"),
        (20, "1", "return"),
        (30, "2", "appear"),
    ]


def test_minor_events_only_pad_a_short_list(tmp_path):
    def side_by_side(t):
        return {2 * pair + side + 1: (50 + 10 * side, 20 + 20 * pair) for pair in range(8) for side in (0, 1)}

    assert [reason for *_, reason in detect_events(tmp_path / "a", side_by_side)] == ["touch"] * 5
    new_entries = {20 + n: (120, 20 + 20 * n) for n in range(7)}
    entries = detect_events(tmp_path / "b", lambda t: side_by_side(t) | (new_entries if t >= 20 else {}))
    assert entries == [(20, str(track), "appear") for track in new_entries]


@pytest.mark.parametrize("seed", range(30))
def test_touching_pairs_match_a_pixel_level_reference(seed):
    rng = np.random.default_rng(seed)
    mask = rng.integers(0, 12, rng.integers(1, 6, 2)).repeat(rng.integers(1, 3), 1)
    mask[:, 1:] = np.where(rng.random(mask[:, 1:].shape) < 0.4, mask[:, :-1], mask[:, 1:])
    sides = [
        *zip(mask[1:].flat, mask[:-1].flat, strict=True),
        *zip(mask[:, 1:].flat, mask[:, :-1].flat, strict=True),
    ]
    expected = sorted({(min(pair), max(pair)) for pair in sides if 0 < min(pair) < max(pair)})
    assert list(map(tuple, find_touching_pairs(RunLengthMask.encode(mask)))) == expected


def test_a_user_written_review_is_kept(square_frames, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/review.csv").write_text("mine")
    with pytest.raises(VslotError, match=r"review\.csv: vslot did not write this"):
        write_fake_run(square_frames, tmp_path / "run", overwrite=True)
    assert (tmp_path / "run/review.csv").read_text() == "mine"
