"""Train the track score on rendered videos, with the tracks that the pretrained detectors find in them."""

from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np
import torch
from safetensors.numpy import save_file
from scipy.optimize import minimize
from scipy.special import expit

from tools.foreground.videos import RecordingFactory, create_factory, record_video
from vslot.tracking.blob_tracker import BlobTracker, estimate_frame_rate
from vslot.tracking.fusion import TrackFusion
from vslot.tracking.ids import IdAllocator
from vslot.tracking.scoring import (
    BLOB_FEATURE_COUNT,
    SCORER_WEIGHTS_PATH,
    SceneContext,
    TrackScorer,
    build_blob_features,
    build_slot_features,
)
from vslot.tracking.statistics import BlobStatistics, SlotStatistics
from vslot.types import BlobDetections

MIN_MATCH_IOU = 0.3
# Slopes of standardized features shrink toward one positive value, which suits real footage better.
WEIGHT_DECAY, PRIOR_SLOPE = 0.04, 0.55
SLOT_OBJECT_WEIGHT = 4
CONFIDENCE_NOISE = 0.2  # in logits: the network is less reliable on real footage than on rendered scenes
NOISY_EXAMPLE_COUNT = 50_000
PREFIX_FRAME_COUNTS = (6, 14)  # a stream scores its tracks from this little evidence

type Recording = tuple[list[tuple[Any, ...]], np.ndarray]
type Examples = tuple[np.ndarray, np.ndarray, np.ndarray]  # features, labels and weights


def find_matched_labels(predicted: np.ndarray, expected: np.ndarray) -> set[int]:
    """Return the labels of `predicted` that are the best match of an object in `expected`."""
    expected = cv2.resize(expected, predicted.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    counts = np.bincount(
        (predicted.astype(int) * 256 + expected).ravel(), minlength=256 * (int(predicted.max()) + 1)
    )
    counts = counts.reshape(-1, 256)
    ious = counts / np.maximum(counts.sum(0) + counts.sum(1, keepdims=True) - counts, 1)
    ious[0] = 0
    return set(ious.argmax(0)[1:][ious.max(0)[1:] > MIN_MATCH_IOU].tolist())


def build_blob_examples(recording: Recording) -> list[Examples]:
    (calls, label_maps), tracker = recording, BlobTracker(60)
    frames, frame_ids = list[BlobDetections](), list[np.ndarray]()
    for _, _, window, lookahead, times in calls:
        frames += filter(None, window)
        frame_ids += tracker.update(window, lookahead, estimate_frame_rate(times))
    matched_ids = [
        ids[
            np.array(sorted(find_matched_labels(blobs.mask.decode(), label_maps[blobs.frame_index])), int) - 1
        ]
        for blobs, ids in zip(frames, frame_ids, strict=True)
    ]
    examples = []
    for frame_count in (*PREFIX_FRAME_COUNTS, len(frames)) if frames else ():
        statistics = BlobStatistics().add_frames(frames[:frame_count], frame_ids[:frame_count])
        match_counts, counts = (
            Counter(np.concatenate(matched_ids[:frame_count]).tolist()),
            statistics.get_sum("count"),
        )
        labels = np.array([match_counts[track_id] for track_id in statistics.ids.tolist()]) / counts
        weights = np.sqrt(counts / (len(counts) + 5))  # so that crowded videos do not dominate
        examples.append((build_blob_features(statistics), labels, weights))
    return examples


@dataclass(frozen=True)
class SlotFeatureRecorder(TrackScorer):
    rows: list[tuple[SlotStatistics, np.ndarray]] = field(default_factory=list)

    def score_slot_tracks(
        self, tracks: list[SlotStatistics], priors: np.ndarray, context: SceneContext
    ) -> np.ndarray:
        self.rows.extend(zip(tracks, build_slot_features(tracks, priors, context), strict=True))
        return priors


def build_slot_examples(recording: Recording, blob_weights: dict[str, np.ndarray]) -> list[Examples]:
    (calls, label_maps), recorder, examples = recording, SlotFeatureRecorder(blob_weights), []

    class ReplayFusion(TrackFusion):
        scorer = recorder

    fusion, matches = ReplayFusion(BlobTracker(60), IdAllocator(), 0.5, 0.5), defaultdict(list)
    for keyframes, tracked, *arguments in calls:
        fusion.update(keyframes, tracked, *arguments)
        for keyframe, ids in zip(keyframes, tracked.ids, strict=True):
            matched = find_matched_labels(np.append(0, ids)[keyframe.label_map], label_maps[keyframe.frame])
            for track_id in set(ids.tolist()):
                matches[track_id].append(track_id in matched)
        for statistics, features in recorder.rows:
            track_id = next(key for key, value in fusion.selector.statistics.items() if value is statistics)
            examples.append((features[None], np.mean(matches[track_id], keepdims=True), np.ones(1)))
        recorder.rows.clear()
    return examples


def fit_logistic_model(detector: str, examples: list[Examples], noise: np.ndarray) -> dict[str, np.ndarray]:
    """Fit non-negative slopes. `noise`, a deviation per feature, stands for the gap to real footage."""
    features, labels, weights = (np.concatenate(each) for each in zip(*examples, strict=True))
    repeat_count = max(NOISY_EXAMPLE_COUNT // len(labels), 1)
    features, labels, weights = (x.repeat(repeat_count, 0) for x in (features, labels > 0.5, weights))
    features = features + noise * np.random.default_rng(0).standard_normal(features.shape)
    weights = weights / weights.sum()
    deviations = features.std(0) + 1e-3
    x = np.column_stack([(features - features.mean(0)) / deviations, np.ones(len(labels))])

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits, decay = x @ parameters, WEIGHT_DECAY * np.append(parameters[:-1] - PRIOR_SLOPE, 0)
        loss = weights @ (np.logaddexp(0, logits) - labels * logits) + decay @ decay / (2 * WEIGHT_DECAY)
        return loss, (weights * (expit(logits) - labels)) @ x + decay

    bounds = [(0, None)] * len(deviations) + [(None, None)]
    parameters = minimize(compute_loss, np.zeros(x.shape[1]), jac=True, bounds=bounds).x
    click.echo(f"{detector}: accuracy {weights @ ((x @ parameters > 0) == labels):.1%}")
    slopes = parameters[:-1] / deviations
    return {f"{detector}.slopes": slopes, f"{detector}.bias": parameters[-1:] - features.mean(0) @ slopes}


def train_scorer(recordings: list[Recording]) -> dict[str, np.ndarray]:
    """The features of slot tracks depend on which blob tracks are confirmed, so those are trained first."""
    blob_examples = [each for recording in recordings for each in build_blob_examples(recording)]
    weights = fit_logistic_model("blob", blob_examples, CONFIDENCE_NOISE * np.eye(BLOB_FEATURE_COUNT)[0])
    slot_examples = [each for recording in recordings for each in build_slot_examples(recording, weights)]
    # The head has more false tracks on these flat renderings than on real footage, so objects weigh more.
    slot_examples = [(x, y, w * np.where(y > 0.5, SLOT_OBJECT_WEIGHT, 1)) for x, y, w in slot_examples]
    return weights | fit_logistic_model("slot", slot_examples, np.zeros(1))


@cache
def get_worker_factory() -> RecordingFactory:
    torch.set_num_threads(1)
    return create_factory()


def record_seed(seed: int) -> Recording:
    return record_video(get_worker_factory(), seed)


@click.command(help=__doc__)
@click.option("--output", type=click.Path(path_type=Path), default=SCORER_WEIGHTS_PATH)
@click.option("--videos", "video_count", default=110)
def main(output: Path, video_count: int) -> None:
    with ProcessPoolExecutor() as pool:
        save_file(train_scorer(list(pool.map(record_seed, range(video_count)))), output)


if __name__ == "__main__":
    main()
