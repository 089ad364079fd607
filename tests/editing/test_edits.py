import numpy as np
import pytest

from tests.exports.runs import list_ids, random_masks, score, store_run
from vslot import VslotError
from vslot.editing.edits import Edits

MASKS = random_masks(0)


@pytest.mark.parametrize(
    ("edits", "new_ids", "labels"),
    [
        (Edits(keep=[1, 300], label="ant"), [1, 0, 300], {1: "ant", 300: "ant"}),
        (Edits(drop=[1], label={1: "ant"}), [0, 4, 300], {}),
        (Edits(merge=[(300, 1)], label={1: "ant", None: "bee"}), [300, 4, 300], {300: "ant", 4: "bee"}),
        (Edits(merge=[(4, 300)], keep=[300]), [0, 4, 4], {}),
        (Edits(merge=[(4, 300), (1, 300)]), [1, 1, 1], {}),
    ],
)
def test_an_edited_run_reads_like_a_run_of_the_edited_masks(tmp_path, edits, new_ids, labels):
    (edited,) = edits.apply([store_run(tmp_path / "run", MASKS)], "here")
    masks = np.array([0, *new_ids])[np.searchsorted([0, 1, 4, 300], MASKS)]
    expected = store_run(tmp_path / "expected", masks)
    assert edited.labels == labels
    for stored, before, after in zip(edited.masks(), MASKS, masks, strict=True):
        assert np.array_equal(stored.mask, after)
        assert stored.scores == pytest.approx({i: score(before[after == i]).mean() for i in list_ids(after)})
    for name in ("frame", "id", "x", "y", "left", "top", "width", "height", "area"):
        actual_values, reference_values = (
            np.concatenate([rows[name] for rows in run.rows()]) for run in (edited, expected)
        )
        assert np.array_equal(actual_values, reference_values)
    actual_values, reference_values = (
        [(t.id, t.first, t.last, t.frames, t.area) for t in run.tracks] for run in (edited, expected)
    )
    assert actual_values == reference_values


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keep": [1, 9]}, "--keep: here has no track 9"),
        ({"merge": [(1, 9)]}, "--merge: here has no track 9"),
        ({"merge": [1, 4]}, "groups of two"),
        ({"merge": [(1, 1)]}, "groups of two"),
        ({"merge": [(1, 4)], "drop": [4]}, "track 4 is also"),
        ({"merge": [(1, 4)], "label": {1: "a", 4: "b"}}, "both 'a' and 'b'"),
        ({"label": {1: "a\nb"}}, "printable"),
        ({"label": {1: " "}}, "printable"),
        ({"label": {1: "\u3000\u200c"}}, "printable"),
        ({"swap": ["1,4"]}, "is not A,B@FRAME"),
        ({"swap": [(1, 1, 3)]}, "two different ids"),
        ({"swap": (1, 4, 3)}, "is not A,B@FRAME"),
        ({"swap": [(1, 9, 3)]}, "has no track 9"),
        ({"swap": [(1, 4, 6)]}, "nothing to swap at frame 6"),
        ({"split": [(1, -2)]}, "is not ID@FRAME"),
        ({"split": [(1, 0)]}, "nothing to split at frame 0"),
    ],
)
def test_invalid_input(tmp_path, options, cause):
    run = store_run(tmp_path / "run", MASKS)
    with pytest.raises(VslotError, match=cause):
        Edits(**options).apply([run], "here")


@pytest.mark.parametrize("seed", range(12))
def test_swaps_and_splits_match_a_pixel_level_reference(tmp_path, seed):
    rng = np.random.default_rng(seed)
    before = rng.choice([0, 1, 4, 254], (9, 5, 6))
    before[:, 0, :3] = 1, 4, 254
    swaps = [(*rng.permutation([1, 4, 254])[:2].tolist(), int(rng.integers(10, 27))) for _ in range(3)]
    splits = [(4, int(rng.integers(19, 27))), (1, int(rng.integers(11, 19)))]
    after = before.copy()
    id_mapping = {track: track for track in (1, 4, 254)}
    for frame in range(10, 27):
        for a, b, _ in (swap for swap in swaps if swap[2] == frame):
            id_mapping[a], id_mapping[b] = id_mapping[b], id_mapping[a]
        id_mapping |= {track: new for (track, at), new in zip(splits, (256, 257), strict=True) if at == frame}
        if frame % 2 == 0:
            for old, new in id_mapping.items():
                after[frame // 2 - 5][before[frame // 2 - 5] == old] = new
    edits = Edits(swap=swaps, split=[f"{track}@{frame}" for track, frame in splits])
    (edited,) = edits.apply([store_run(tmp_path / "run", before, first=10, step=2)], "here")
    for result, old, new in zip(edited.masks(), before, after, strict=True):
        assert np.array_equal(result.mask, new)
        assert result.scores == {track: score(old[new == track][0]) for track in list_ids(new)}
    expected = store_run(tmp_path / "expected", after, first=10, step=2)
    for name in ("frame", "id", "x", "area", "axis"):
        actual_values, reference_values = (
            np.concatenate([rows[name] for rows in run.rows()]) for run in (edited, expected)
        )
        assert np.array_equal(actual_values, reference_values)
    assert [(t.id, t.first, t.last) for t in edited.tracks] == [
        (t.id, t.first, t.last) for t in expected.tracks
    ]


def test_a_split_id_is_reported_and_usable_in_other_edits(command, tmp_path):
    store_run(tmp_path / "run", np.tile([1, 2, 3], (4, 1, 1)))
    result = command("export run --format npz -o a.npz --split 3@2 --swap 1,2@1 --merge 1,4 --drop 3")
    assert result.out.startswith("From frame 2 on, track 3 is track 4.\n")
    assert np.load("a.npz")["masks"][:, 0].tolist() == [[1, 2, 0], [2, 1, 0], [2, 1, 1], [2, 1, 1]]


def test_a_swap_requires_a_single_clip(tmp_path):
    runs = [store_run(tmp_path / name, MASKS) for name in "ab"]
    with pytest.raises(VslotError, match="--swap: corrects one clip, but here holds 2"):
        Edits(swap=["1,4@1"]).apply(runs, "here")
