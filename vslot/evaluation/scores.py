"""Per-clip mask metrics from a stream of frames, and their means. docs/metrics.md defines them."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from vslot.errors import VslotError
from vslot.evaluation.boundary import compute_boundary_f, compute_mean_best_hausdorff, extract_boundaries
from vslot.evaluation.identity import IDENTITY_COUNT_NAMES, IdentityCounter, compute_reidentification_rate
from vslot.evaluation.overlap import VOID_ID, ContingencyTable, JointRuns
from vslot.video.reader import DEFAULT_FPS

Scores = dict[str, Any]  # JSON-serializable; None where a metric is undefined


OBJECT_MEAN_METRICS = ("J&F", "J", "F")
CLIP_MEAN_METRICS = (
    "mBO-V",
    "mBO-F",
    "ARI-V",
    "ARI-F",
    "FG-ARI-V",
    "FG-ARI-F",
    "CorLoc",
    "mBHD",
    "identity ratio",
)


class _PairSums:
    """A running sum for each pair of a predicted and a ground-truth id that share a frame."""

    def __init__(self) -> None:
        self.sums: defaultdict[tuple[int, int], float] = defaultdict(float)

    def add(self, predicted: list[int], ground_truth: list[int], values: np.ndarray) -> None:
        for pair, value in zip(
            itertools.product(predicted, ground_truth), values.ravel().tolist(), strict=True
        ):
            self.sums[pair] += value

    def to_matrix(self, predicted: list[int], ground_truth: list[int]) -> np.ndarray:
        values = [self.sums.get(pair, 0.0) for pair in itertools.product(predicted, ground_truth)]
        return np.reshape(values, (len(predicted), len(ground_truth)))


class _DavisMean(_PairSums):
    """Per-pair mean over frames. A frame with neither id scores 1, and one with only one id scores 0."""

    def add(self, predicted: list[int], ground_truth: list[int], values: np.ndarray) -> None:
        # Frames with neither id are counted by inclusion-exclusion. Id 0 is in every frame, so its row and
        # column hold the total and the per-id counts.
        padded = np.ones((len(predicted) + 1, len(ground_truth) + 1))
        padded[1:, 1:] += values
        super().add([0, *predicted], [0, *ground_truth], padded)

    def to_matrix(self, predicted: list[int], ground_truth: list[int]) -> np.ndarray:
        sums = super().to_matrix([0, *predicted], [0, *ground_truth])
        return 1 + (sums[1:, 1:] - sums[1:, :1] - sums[:1, 1:]) / sums[0, 0]


class ClipScorer:
    """Accumulates the metrics of a clip's frames in order. `boundaries=False` skips F and mBHD."""

    def __init__(self, boundaries: bool = True) -> None:
        self.frame_count = 0
        self._boundaries = boundaries
        self._pixels, self._j, self._f = _PairSums(), _DavisMean(), _DavisMean()
        self._frame_sums: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))  # sum, count
        self._identities = IdentityCounter()

    def add(self, predicted: np.ndarray, ground_truth: np.ndarray, time: float | None = None) -> None:
        """Add two label maps [height, width] with 0 as background. A ground-truth 255 is void."""
        if predicted.shape != ground_truth.shape or ground_truth.ndim != 2:
            raise VslotError(
                f"masks must be 2-D and of equal shape, not {predicted.shape} and {ground_truth.shape}"
            )
        runs = JointRuns(predicted, ground_truth)
        overlap, iou = runs.overlap, runs.overlap.compute_iou()
        predicted_ids, true_ids = overlap.predicted.tolist(), overlap.ground_truth.tolist()
        self._pixels.add(predicted_ids, true_ids, overlap.counts)
        self._j.add(predicted_ids[1:], true_ids[1:], iou)
        self._identities.add(
            predicted_ids[1:], true_ids[1:], iou, self.frame_count / DEFAULT_FPS if time is None else time
        )
        values = _compute_region_scores(overlap, "F") | {"CorLoc": _to_percent(runs.compute_corloc())}
        if self._boundaries:
            if runs.has_void:
                predicted, ground_truth = (
                    predicted * (ground_truth != VOID_ID),
                    ground_truth * (ground_truth != VOID_ID),
                )
            predicted_edges, true_edges, diagonal = (
                extract_boundaries(predicted),
                extract_boundaries(ground_truth),
                math.hypot(*ground_truth.shape),
            )
            self._f.add(
                list(predicted_edges),
                list(true_edges),
                compute_boundary_f(predicted_edges, true_edges, diagonal),
            )
            values["mBHD"] = compute_mean_best_hausdorff(predicted_edges, true_edges, diagonal)
        for name, value in values.items():
            if value is not None:
                self._frame_sums[name] += value, 1
        self.frame_count += 1

    def compute_scores(self) -> Scores:
        if not self.frame_count:
            raise VslotError("there are no frames to score")
        predicted_ids, true_ids = (sorted(set(ids)) for ids in zip(*self._pixels.sums, strict=True))
        clip_table = ContingencyTable(
            np.array(predicted_ids), np.array(true_ids), self._pixels.to_matrix(predicted_ids, true_ids)
        )
        counts = self._identities.get_counts()
        return {
            "frames": self.frame_count,
            "objects": len(true_ids) - 1,
            "proposals": len(predicted_ids) - 1,
            **dict.fromkeys(OBJECT_MEAN_METRICS + CLIP_MEAN_METRICS),
            **self._compute_davis_scores(predicted_ids[1:], true_ids[1:]),
            **_compute_region_scores(clip_table, "V"),
            **{name: float(total / count) for name, (total, count) in self._frame_sums.items()},
            **counts,
            "same id after gap": compute_reidentification_rate(counts),
        }

    def _compute_davis_scores(self, proposals: list[int], objects: list[int]) -> Scores:
        """Return J and F after a one-to-one assignment of proposals to objects that maximizes J&F."""
        proposals = proposals + [-1] * (len(objects) - len(proposals))  # pad with an id that never occurs
        means = {"J": self._j, "F": self._f} if self._boundaries else {"J": self._j}
        tables = {name: 100 * mean.to_matrix(proposals, objects).T for name, mean in means.items()}
        if self._boundaries:
            tables["J&F"] = (tables["J"] + tables["F"]) / 2
        match = linear_sum_assignment(tables.get("J&F", tables["J"]), maximize=True)
        scores: Scores = {name: float(table[match].mean()) for name, table in tables.items() if objects}
        return scores | {
            "J by object": dict(zip(map(str, objects), tables["J"][match].tolist(), strict=True))
        }


def score_clip(
    pairs: Iterable[tuple[np.ndarray, np.ndarray]],
    times: Iterable[float] | None = None,
    boundaries: bool = True,
) -> Scores:
    """Score (predicted, ground truth) label maps frame by frame. `times` defaults to 1/24 s steps."""
    scorer = ClipScorer(boundaries)
    frame_times = itertools.repeat(None) if times is None else times
    for (predicted, ground_truth), time in zip(pairs, frame_times, strict=times is not None):
        scorer.add(predicted, ground_truth, time)
    return scorer.compute_scores()


def summarise(clips: Sequence[Scores]) -> Scores:
    """Average J and F over objects, sum the counts, and average the other metrics over clips."""
    totals = {
        name: sum(clip[name] for clip in clips)
        for name in ("frames", "objects", "proposals", *IDENTITY_COUNT_NAMES)
    }
    return {
        "clips": len(clips),
        **{
            name: _compute_mean([clip[name] for clip in clips for _ in range(clip["objects"])])
            for name in OBJECT_MEAN_METRICS
        },
        "J, one object": _compute_mean([clip["J"] for clip in clips if clip["objects"] == 1]),
        **{name: _compute_mean([clip[name] for clip in clips]) for name in CLIP_MEAN_METRICS},
        **totals,
        "same id after gap": compute_reidentification_rate(totals),
    }


def _compute_region_scores(overlap: ContingencyTable, suffix: str) -> dict[str, float | None]:
    values = {
        "mBO": overlap.compute_mean_best_overlap(),
        "ARI": overlap.compute_ari(),
        "FG-ARI": overlap.compute_fg_ari(),
    }
    return {f"{name}-{suffix}": _to_percent(value) for name, value in values.items()}


def _to_percent(fraction: float | None) -> float | None:
    return None if fraction is None else 100 * fraction


def _compute_mean(values: list[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return sum(defined) / len(defined) if defined else None
