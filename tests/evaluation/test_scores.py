import json
import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from vslot.errors import VslotError
from vslot.evaluation import format_table, score_clip, summarise
from vslot.evaluation.overlap import compute_adjusted_rand_index


def compute_scores(predicted, expected, **options):
    return score_clip(zip(predicted, expected, strict=True), **options)


def split_regions(ids):
    return [ids == i for i in np.unique(ids) if i]


def compute_iou(a, b):
    return (a & b).sum() / (a | b).sum()


def compute_best_overlap(predicted, expected):
    return np.mean(
        [
            max((compute_iou(p, t) for p in split_regions(predicted)), default=0)
            for t in split_regions(expected)
        ]
    )


def fill_bounding_box(region):
    y, x = np.nonzero(region)
    filled = np.zeros_like(region)
    filled[y.min() : y.max() + 1, x.min() : x.max() + 1] = True
    return filled


def extract_boundary(region):
    blocks = np.lib.stride_tricks.sliding_window_view(np.pad(region, (0, 1), mode="edge"), (2, 2))
    return np.argwhere(blocks.any((2, 3)) & ~blocks.all((2, 3)))


def compute_hausdorff(a, b):
    distances = cdist(extract_boundary(a), extract_boundary(b))
    return max(distances.min(0).max(), distances.min(1).max())


@pytest.mark.parametrize("seed", range(8))
def test_ari_equals_scikit_learn(random_clip, seed):
    predicted, expected = random_clip(seed)
    scores = compute_scores(predicted, expected, boundaries=False)
    for name, counted, min_count in (
        ("ARI", expected != 255, 1),
        ("FG-ARI", (expected != 255) & (expected != 0), 2),
    ):
        for suffix, parts in (("V", [...]), ("F", range(len(expected)))):
            pixels = [(expected[part][counted[part]], predicted[part][counted[part]]) for part in parts]
            values = [100 * adjusted_rand_score(t, p) for t, p in pixels if len(np.unique(t)) >= min_count]
            assert scores[f"{name}-{suffix}"] == (pytest.approx(np.mean(values)) if values else None)


def test_ari_of_a_very_long_video_does_not_overflow():
    assert compute_adjusted_rand_index(np.array([[3, 1], [1, 3]]) * 1e12) == pytest.approx(0.25)


@pytest.mark.parametrize("seed", range(8))
def test_overlap_corloc_and_hausdorff_equal_reference_implementations(random_clip, seed):
    predicted, expected = random_clip(seed)
    scores = compute_scores(predicted, expected)
    predicted, expected = predicted * (expected != 255), expected * (expected != 255)
    frames = [(p, t) for p, t in zip(predicted, expected, strict=True) if t.any()]
    assert scores["mBO-V"] == pytest.approx(100 * compute_best_overlap(predicted, expected))
    assert scores["mBO-F"] == pytest.approx(100 * np.mean([compute_best_overlap(p, t) for p, t in frames]))
    located = [
        any(
            compute_iou(fill_bounding_box(a), fill_bounding_box(b)) >= 0.5
            for a in split_regions(p)
            for b in split_regions(t)
        )
        for p, t in frames
    ]
    assert scores["CorLoc"] == pytest.approx(100 * np.mean(located))
    distances = [
        np.mean([min(compute_hausdorff(a, b) for a in split_regions(p)) for b in split_regions(t)])
        for p, t in frames
    ]
    assert scores["mBHD"] == pytest.approx(np.mean(distances))


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.int64])
def test_relabeled_ground_truth_scores_perfectly(random_clip, dtype):
    _, expected = random_clip(0)
    scores = compute_scores(expected.astype(dtype) * 1000, expected)
    for name in ("J&F", "mBO-V", "mBO-F", "ARI-V", "ARI-F", "FG-ARI-V", "FG-ARI-F", "CorLoc"):
        assert scores[name] == pytest.approx(100)
    assert scores["mBHD"] == scores["id switches"] == 0


def test_background_is_not_a_proposal_and_mutual_absence_scores_one():
    expected = np.zeros((4, 10, 20), np.uint8)
    expected[:3, 1:] = 1
    scores = compute_scores(np.zeros_like(expected), expected)
    assert scores["mBO-V"] == 0
    assert scores["CorLoc"] == 0
    assert scores["J"] == 25
    assert scores["F"] == 25
    assert scores["mBHD"] == pytest.approx(math.hypot(10, 20))


@pytest.mark.parametrize("value", [0, 255])
def test_a_clip_without_objects_has_no_object_scores(value):
    scores = compute_scores(np.ones((2, 4, 4), np.uint8), np.full((2, 4, 4), value, np.uint8))
    assert scores["objects"] == 0
    assert scores["J"] is scores["mBO-V"] is scores["mBHD"] is summarise([scores])["J"] is None
    json.dumps(scores, allow_nan=False)


def test_summary_weighs_j_by_objects_and_the_rest_by_clips():
    one, three = np.array([[[0, 1, 1, 0]]]), np.array([[[0, 1, 2, 3]]])
    clips = {"half": compute_scores(np.array([[[0, 1, 0, 0]]]), one), "whole": compute_scores(three, three)}
    overall = summarise(list(clips.values()))
    assert overall["J"] == 87.5
    assert overall["mBO-V"] == 75
    assert overall["J, one object"] == 50
    assert overall["FG-ARI-V"] == 100
    header, half, _, total, note = format_table({"clips": clips, "overall": overall}).splitlines()
    assert dict(zip(header.split(), half.split(), strict=True))["FG-ARI-V"] == "-"
    assert dict(zip(header.split(), total.split(), strict=True))["J"] == "87.5"
    assert note.endswith("one object: 50.0")


def test_invalid_input_is_rejected():
    with pytest.raises(VslotError, match="no frames"):
        score_clip([])
    with pytest.raises(VslotError, match=r"\(2, 3\) and \(3, 2\)"):
        score_clip([(np.zeros((2, 3), int), np.zeros((3, 2), int))])
