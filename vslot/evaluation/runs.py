"""Evaluate runs against ground-truth masks, points or boxes."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from vslot.config.arguments import convert_arguments
from vslot.editing.edited_run import EditedRun
from vslot.editing.edits import Edits, Labels
from vslot.editing.frame_edits import FrameEdits
from vslot.errors import VslotError
from vslot.evaluation.ground_truth_masks import GroundTruthMasks, find_ground_truth_masks
from vslot.evaluation.ground_truth_tracks import find_ground_truth_tables
from vslot.evaluation.identity import compute_identity_ratio
from vslot.evaluation.mask_directories import MaskDirectoryRun, apply_edits, find_predictions
from vslot.evaluation.scores import ClipScorer, Scores, summarise
from vslot.evaluation.track_runs import evaluate_tracks
from vslot.evaluation.ytvis import YtvisGroundTruth
from vslot.exports.annotations import AnnotatedVideo, get_frame_key, read_annotated_videos
from vslot.exports.clips import match_runs
from vslot.rle import RunLengthMask
from vslot.storage.run import Run
from vslot.types import Result

MISSING_FRAME_INDEX = -1


@convert_arguments
def evaluate(
    run: str | Path,
    truth: str | Path,
    boundaries: bool = True,
    *,
    radius: float | None = None,
    switches: bool = False,
    keep: Collection[int] | None = None,
    drop: Collection[int] = (),
    merge: Sequence[Sequence[int]] = (),
    label: Labels | None = None,
    swap: FrameEdits = (),
    split: FrameEdits = (),
    edits: bool = True,
) -> Scores:
    """Score a run, or every run below a directory, against ground-truth masks, points or boxes.

    A directory of PNG masks is accepted as a run. Tracks are edited as in `export`. Points match within
    `radius` pixels. With `switches`, each clip's scores list its id switches. Returns {"clips": scores by
    clip, "overall": their summary, "warnings": what was skipped}.
    """
    root, new_edits = Path(run), Edits(keep, drop, merge, label or {}, swap, split)
    if tables := find_ground_truth_tables(Path(truth)):
        return evaluate_tracks(root, tables, radius, switches, new_edits, edits)
    if radius is not None or switches:
        raise VslotError(
            f"{truth}: --radius and --switches need ground-truth points or boxes, and it has none"
        )
    true_clips = (
        _read_annotated_videos(Path(truth)) if Path(truth).is_file() else find_ground_truth_masks(truth)
    )
    clips, warnings = {}, list[str]()
    runs = match_runs(root, find_predictions(root, warnings, edits), true_clips, truth, warnings)
    for name, edited in apply_edits(runs, new_edits, root, warnings).items():
        clip = true_clips[name]
        masks = YtvisGroundTruth(clip) if isinstance(clip, AnnotatedVideo) else GroundTruthMasks(clip)
        clips[name], unmatched_count = _score_run(runs[name], edited, masks, boundaries)
        if unmatched_count:
            reason = (
                "no PNG, which counts as empty"
                if isinstance(runs[name], MaskDirectoryRun)
                else "no frame in the run"
            )
            warnings.append(
                f"{name}: {unmatched_count} of {len(masks.files)} ground-truth masks have {reason}"
            )
    return {"clips": clips, "overall": summarise(list(clips.values())), "warnings": warnings}


def _read_annotated_videos(file: Path) -> dict[str, AnnotatedVideo]:
    videos = read_annotated_videos(file)
    if not any(video.annotations for video in videos.values()):
        raise VslotError(f"{file}: lists videos, but has no annotations to score against")
    return videos


def _score_run(
    run: Run, edited: Run | EditedRun, truth: GroundTruthMasks | YtvisGroundTruth, boundaries: bool
) -> tuple[Scores, int]:
    """Return the scores, and the number of ground-truth masks without a frame in `run`."""
    shape, scorer, matched_count, name = (run.source.height, run.source.width), ClipScorer(boundaries), 0, ""

    def attach_ground_truth(result: Result) -> tuple[Result, np.ndarray | None]:
        return result, truth.get_mask(result.name, shape)

    results: Iterator[Result] = edited.masks()
    if isinstance(run, MaskDirectoryRun):
        results = _fill_missing_frames(results, list(truth.files), shape)
    with ThreadPoolExecutor(1) as executor:  # prefetches the ground-truth masks
        for result, true_mask in executor.map(attach_ground_truth, results, buffersize=2):
            name = name or result.name
            if true_mask is not None:
                scorer.add(result.mask, true_mask, result.time)
                matched_count += result.index != MISSING_FRAME_INDEX
    if not matched_count:
        example = next(iter(truth.files.values()))
        raise VslotError(
            f"{run.path}: no frame has a ground-truth mask; its first is {name}, the truth's {example}"
        )
    ratio = compute_identity_ratio(window["slots"] for window in run.slots() if "slots" in window)
    return scorer.compute_scores() | {"identity ratio": ratio}, len(truth.files) - matched_count


def _fill_missing_frames(
    results: Iterator[Result], keys: list[str], shape: tuple[int, int]
) -> Iterator[Result]:
    """Insert an empty mask for each missing ground-truth frame, since some tools omit empty frames."""
    key_indices, next_index, time = {key: index for index, key in enumerate(keys)}, 0, 0.0
    empty = RunLengthMask.encode(np.zeros(shape, np.uint8))
    for result in results:
        index, time = key_indices.get(get_frame_key(result.name), -1), result.time
        yield from (
            Result(MISSING_FRAME_INDEX, time, key, empty, {}) for key in keys[next_index : max(index, 0)]
        )
        yield result
        next_index = max(next_index, index + 1)
    yield from (Result(MISSING_FRAME_INDEX, time, key, empty, {}) for key in keys[next_index:])
