"""Evaluate runs against ground-truth points or boxes."""

import math
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.spatial import KDTree

from vslot.editing.edited_run import EditedRun
from vslot.editing.edits import Edits
from vslot.errors import VslotError
from vslot.evaluation.ground_truth_tracks import GroundTruthTracks, TrackPoints, read_ground_truth_tracks
from vslot.evaluation.mask_directories import apply_edits, find_predictions
from vslot.evaluation.scores import Scores
from vslot.evaluation.track_scores import score_tracks
from vslot.storage.run import Run

AVERAGED_METRICS, SUMMED_METRICS = (
    ("IDF1", "recall", "precision"),
    ("frames", "objects", "proposals", "id switches"),
)
DEFAULT_RADIUS_FRACTION = 0.02  # of the frame diagonal


def evaluate_tracks(
    root: Path, tables: dict[str, Path], radius: float | None, switches: bool, edits: Edits, saved_edits: bool
) -> Scores:
    if radius is not None and not 0 < radius < math.inf:
        raise VslotError(f"--radius: must be above 0, not {radius}")
    clips: dict[str, Scores] = {}
    warnings: list[str] = []
    runs = _match_runs(root, find_predictions(root, warnings, saved_edits), tables, warnings)
    for name, edited in apply_edits(runs, edits, root, warnings).items():
        clips[name] = _score_run(runs[name], edited, tables[name], radius, warnings)
        if not switches:
            del clips[name]["switches"]
    return {"clips": clips, "overall": summarise_tracks(list(clips.values())), "warnings": warnings}


def summarise_tracks(clips: list[Scores]) -> Scores:
    sums = {name: sum(clip[name] for clip in clips) for name in SUMMED_METRICS}
    return (
        {"clips": len(clips)}
        | sums
        | {name: fmean(clip[name] for clip in clips) for name in AVERAGED_METRICS}
    )


def _match_runs(
    root: Path, predictions: dict[str, Run], tables: dict[str, Path], warnings: list[str]
) -> dict[str, Run]:
    """Match each run to the clip named like its directory, an ancestor directory, or its source."""
    if len(tables) == 1 and [run.path for run in predictions.values()] == [root]:
        return dict(zip(tables, predictions.values(), strict=True))
    runs: dict[str, Run] = {}
    for run_name, run in predictions.items():
        names = [name for name in (*reversed(run.path.absolute().parts), run_name) if name in tables]
        if not names:
            warnings.append(f"{run.path}: skipped, as it has no ground truth")
        elif runs.setdefault(names[0], run) is not run:
            raise VslotError(f"{run.path} and {runs[names[0]].path} are both runs of {names[0]}")
    if not runs:
        raise VslotError(
            f"{root}: no finished run here is named like a ground-truth clip, such as {min(tables)}"
        )
    if missing := sorted(tables.keys() - runs.keys()):
        warnings.append(
            f"{len(missing)} of {len(tables)} ground-truth clips have no run, such as {missing[0]}"
        )
    return runs


def _score_run(
    run: Run, edited: Run | EditedRun, table: Path, radius: float | None, warnings: list[str]
) -> Scores:
    truth = read_ground_truth_tracks(table)
    radius = radius or truth.radius
    if radius is None and truth.points.sizes is None:
        radius = compute_default_radius(truth, run.source.width, run.source.height)
        warnings.append(f"{table}: points match within {radius:g} pixels; --radius sets another distance")

    counts = {frame: len(rows) for frame, rows in truth.points.group_by_frame().items()}
    min_count = max(counts.values()) if truth.is_partial else 1
    annotated = {frame for frame, count in counts.items() if count >= min_count}
    frames = annotated.intersection(run.iter_frame_indices())
    if not frames:
        raise VslotError(
            f"{run.path}: has none of the frames of {table}, of which the first is {min(annotated)}"
        )
    if frames != annotated:
        warnings.append(
            f"{table}: {len(annotated - frames)} of {len(annotated)} ground-truth frames are not in the run"
        )
    return score_tracks(_read_predictions(edited, boxes=radius is None), truth, frames, radius) | {
        "radius": radius
    }


def compute_default_radius(truth: GroundTruthTracks, width: int, height: int) -> float:
    """Return a fraction of the diagonal, capped at half the median nearest-neighbor distance."""
    frames = [truth.points.centers[rows] for rows in truth.points.group_by_frame().values()]
    distances = np.concatenate([KDTree(points).query(points, 2)[0][:, 1] for points in frames])
    return max(
        round(min(DEFAULT_RADIUS_FRACTION * math.hypot(width, height), float(np.median(distances)) / 2), 1), 1
    )


def _read_predictions(run: Run | EditedRun, boxes: bool) -> TrackPoints:
    """Return the boxes or centroids of the masks, as in tracks.csv."""
    windows = list(run.rows())

    def stack_columns(*names: str) -> np.ndarray:
        return np.column_stack([np.concatenate([window[name] for window in windows]) for name in names])

    frames, ids = stack_columns("frame", "id").T
    sizes = stack_columns("width", "height")
    centers = stack_columns("left", "top") + sizes / 2 if boxes else stack_columns("x", "y").round(2)
    return TrackPoints(frames, ids, centers, sizes)
