"""Which prompts select an automatic track. Needs no backbone."""

from pathlib import Path

import numpy as np
import pytest

from vslot.config.settings import Settings
from vslot.prompts.parsing import MaskPrompt, Prompts
from vslot.prompts.resolution import resolve_prompts
from vslot.prompts.selection import SelectionConfig, TrackSelector
from vslot.prompts.table import SparsePrompt
from vslot.rle import RunLengthMask
from vslot.types import Result
from vslot.video.region import Region

# Tracks 1 and 2 are large and touch, 3 is large and apart, and 4 and 5 are small.
TRACKS = np.zeros((60, 100), np.uint16)
TRACKS[0:20, 0:20], TRACKS[0:20, 20:40], TRACKS[0:20, 60:80] = 1, 2, 3
TRACKS[40:44, 10:14], TRACKS[40:44, 14:18] = 4, 5
POINTS = {0: (50, 50), 1: (10, 10), 2: (30, 10), 3: (70, 10), 4: (11, 41), 5: (16, 41)}  # by track


def create_point(frame, prompt_id, track, offset=0):
    return SparsePrompt("", frame, prompt_id, POINTS[track][0] + offset, POINTS[track][1])


def select_tracks(*rows, mask=None):
    """Return each frame's ids by track, the first propagated frame by id, and the warnings."""
    masks = [] if mask is None else [MaskPrompt(Path(), None, RunLengthMask.encode(mask))]
    prompts = resolve_prompts(Prompts([], list(rows), masks), Region(100, 60, Settings()), 0, None)
    selector, warnings = TrackSelector(SelectionConfig(), 25, True), []
    scores = dict.fromkeys(range(1, 6), 1.0)
    results = [Result(index, 0, "", RunLengthMask.encode(TRACKS), scores) for index in range(3)]
    for result in results:
        selector.update(prompts, result, warnings.append)
    composed = [selector.compose_result(prompts, result, None).mask for result in results]
    ids = [{track: mask[y, x] for track, (x, y) in POINTS.items() if mask[y, x]} for mask in composed]
    return ids, {prompts.ids[n - 1]: frame for n, frame in selector.propagation_starts.items()}, warnings


@pytest.mark.parametrize(
    ("points", "expected_ids", "expected_starts"),
    [
        ([(1, 7, 2)], [{2: 7}] * 3, {}),
        ([(1, 7, 1), (1, 7, 3)], [{1: 7, 3: 7}] * 3, {}),
        ([(1, 7, 0), (1, 8, 3)], [{3: 8}] * 3, {7: 0}),
        ([(1, 7, 1), (1, 8, 1, 1)], [{}] * 3, {7: 0, 8: 0}),
        ([(0, 7, 1), (2, 8, 1)], [{1: 7}, {1: 7}, {}], {7: 2, 8: 0}),
        ([(0, 7, 1), (1, 0, 1)], [{1: 7}, {}, {}], {7: 1}),
        ([(0, 7, 1), (1, 0, 2)], [{1: 7}] * 3, {}),
        ([(0, 7, 1), (1, 7, 0)], [{1: 7}, {}, {}], {7: 1}),
        ([(0, 7, 1), (2, 7, 3)], [{1: 7}, {1: 7}, {3: 7}], {}),
        ([(0, 7, 1), (2, 7, 2)], [{1: 7}, {1: 7}, {1: 7, 2: 7}], {}),
        ([(0, 7, 1), (0, 8, 2), (2, 7, 2), (2, 8, 1)], [{1: 7, 2: 8}] * 2 + [{1: 8, 2: 7}], {}),
        ([(0, 7, 4), (0, 8, 5), (2, 7, 5)], [{4: 7, 5: 8}] * 2 + [{4: 8, 5: 7}], {}),
        ([(0, 7, 4), (2, 0, 4)], [{4: 7}, {4: 7}, {}], {}),
    ],
    ids=[
        "a point selects a whole track",
        "points join tracks",
        "a point on no track is propagated",
        "two ids on one track are propagated",
        "a later id on a selected track",
        "a negative point on the track",
        "a negative point on another track",
        "a correction on no track",
        "a correction on another track",
        "a correction on a touching part",
        "a point for each of two switched ids",
        "one point for two switched small tracks",
        "a negative point ends a small track",
    ],
)
def test_points(points, expected_ids, expected_starts):
    assert select_tracks(*(create_point(*point) for point in points)) == (expected_ids, expected_starts, [])


@pytest.mark.parametrize(
    ("box", "expected_ids"),
    [((60, 0, 21, 20), {3: 7}), ((60, 0, 12, 20), {}), ((7, 38, 7, 7), {4: 7})],
    ids=["close", "half", "loose on a small track"],
)
@pytest.mark.parametrize("is_mask", [False, True])
def test_a_box_or_mask_selects_a_matching_track(box, expected_ids, is_mask):
    left, top, width, height = box
    mask = np.zeros_like(TRACKS)
    mask[top : top + height, left : left + width] = 7
    row = SparsePrompt("", 0, 7, left, top, (width, height))
    ids, starts, _ = select_tracks(mask=mask) if is_mask else select_tracks(row)
    assert ids == [expected_ids] * 3
    assert starts == ({} if expected_ids else {7: 0})


@pytest.mark.parametrize(
    ("point", "expected_ids", "expected_warning"),
    [
        (
            (0, 8, 4, 1),
            [{4: 7}] * 3,
            "frame 0: the prompts for ids 7 and 8 are on one object, which gets id 7",
        ),
        (
            (2, 8, 4),
            [{4: 7}, {4: 7}, {4: 8}],
            "frame 2: the prompt for id 8 is on the object of id 7, and takes it over from this frame on",
        ),
        (
            (1, 7, 0),
            [{4: 7}] * 3,
            "frame 1: the prompt for id 7 is on no detected object, so it corrects nothing",
        ),
    ],
)
def test_a_contradicted_small_track_gives_a_warning(point, expected_ids, expected_warning):
    assert select_tracks(create_point(0, 7, 4), create_point(*point)) == (
        expected_ids,
        {},
        [expected_warning],
    )
