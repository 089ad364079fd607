"""The track score: the probability that a track is an object, from a model trained on rendered videos."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from scipy.special import expit, logit

from vslot.tracking.statistics import BlobStatistics, SlotStatistics

SCORER_WEIGHTS_PATH = Path(__file__).with_name("scorer.safetensors")
MAX_REFERENCE_COUNT = 64  # the tracks that stand for a clip's objects
BLOB_FEATURE_COUNT = 16
SAME_KIND_COSINE = 0.85  # of DINOv2 features; only a lower similarity to the moving objects is evidence
PROFILE_SIGMA = 0.33  # of the logarithms of size, elongation and color, in the similarity kernel
LARGE_SIZES = (0.06, 0.12)  # of the long side: the range in which the foreground network gives way
# In logits. Rendered cells can be as small and as still, so a trained weight is too low for an empty floor.
DUST_SIZES_PIXELS, DUST_PENALTY = (6.5, 9.0), 4.5
MAX_DURATION_FRAMES = 40  # a longer track is no more likely to be an object


@dataclass(frozen=True)
class TrackScorer:
    """Holds one logistic model for the features of each detector's tracks."""

    weights: dict[str, np.ndarray]

    @classmethod
    @cache
    def load_pretrained(cls) -> TrackScorer:
        return cls(load_file(SCORER_WEIGHTS_PATH))

    def score_blob_tracks(self, statistics: BlobStatistics) -> np.ndarray:
        logits = self._compute_logits("blob", build_blob_features(statistics))
        return expit(logits - DUST_PENALTY * _estimate_dust(statistics))

    def score_slot_tracks(
        self, tracks: list[SlotStatistics], priors: np.ndarray, context: SceneContext
    ) -> np.ndarray:
        """`priors` are the slot tracker's scores. The scene's blob tracks can only lower them."""
        features = build_slot_features(tracks, priors, context)
        return expit(np.minimum(self._compute_logits("slot", features), _to_logit(priors)))

    def _compute_logits(self, detector: str, features: np.ndarray) -> np.ndarray:
        return features @ self.weights[f"{detector}.slopes"] + self.weights[f"{detector}.bias"]


@dataclass(frozen=True)
class SceneContext:
    """What the confirmed blob tracks of a scene are like."""

    appearance: np.ndarray | None  # the mean DINOv2 feature of the slot tracks that they explain
    edge_density: float


def _estimate_dust(statistics: BlobStatistics) -> np.ndarray:
    """Return, from 0 to 1, how far each track is a motionless speck in a scene that holds little else.

    Such specks resemble each other, so their similarity alone would confirm them.
    """
    is_speck = np.interp(statistics.sizes, DUST_SIZES_PIXELS, (1, 0)) * np.interp(
        statistics.extents, (2, 5), (1, 0)
    )
    weights = statistics.get_sum("count") * statistics.get_mean("confidence") ** 2
    return is_speck * (weights @ is_speck) / (weights.sum() + 1e-9)


def build_blob_features(statistics: BlobStatistics) -> np.ndarray:
    """Return [tracks, features]. Each feature is evidence for an object, so its slope is never negative."""
    if not len(statistics.ids):
        return np.empty((0, BLOB_FEATURE_COUNT))
    counts, confidences = statistics.get_sum("count"), statistics.get_mean("confidence")
    changes, sizes, descriptors = statistics.get_mean("change") + 3, statistics.sizes, statistics.descriptors
    durations = np.minimum(counts, MAX_DURATION_FRAMES) / min(statistics.frame_count, MAX_DURATION_FRAMES)
    travel, cells = np.log1p(np.minimum(statistics.extents, 6)), statistics.get_mean("cell")

    # The clearest tracks are the reference for what the clip's objects are like.
    weights = confidences**4 * durations**4 * sizes**2 * changes * (0.3 + travel)
    references = np.argsort(-weights, kind="stable")[:MAX_REFERENCE_COUNT]
    weights = weights[references] / weights[references].sum()

    def subtract_reference(values: np.ndarray) -> np.ndarray:
        return values - weights @ values[references]

    colors = descriptors[:, 3:].reshape(-1, 3, 3).mean(1)
    profiles = (
        np.column_stack([descriptors[:, 0], descriptors[:, 2] - descriptors[:, 1], colors]) / PROFILE_SIGMA
    )
    kernel = np.exp(-0.5 * np.square(profiles[:, None] - profiles[references]).sum(-1))
    similarities = np.sqrt(kernel @ weights)
    speeds = np.log(statistics.get_mean("step", "step_count") / sizes + 0.25)
    relative_sizes, relative_changes = (subtract_reference(np.log(x)).clip(-2, 0) for x in (sizes, changes))
    mirrored = statistics.get_sum("mirrored") / (statistics.get_sum("step_count") + 10)
    # Cells differ in size and brightness, and may not move.
    clip_cell_probability = weights @ cells[references]
    other_features = np.column_stack([
        travel - 2,
        subtract_reference(_to_logit(confidences)).clip(-1.5, 0),
        relative_sizes,
        relative_changes * (1 - similarities),
        relative_changes * travel,
        (relative_changes + 0.4).clip(-0.6, 0) * (travel - 1.2).clip(0),  # as a shadow: faint, and mobile
        (mirrored - 0.13).clip(0, 0.15) * relative_changes.clip(-0.4),
        similarities - 1,
    ])  # fmt: skip
    return np.column_stack([
        _to_logit(confidences),
        # Where even the clearest tracks are doubtful, only travel tells an object from foliage or ripples.
        min(weights @ _to_logit(confidences)[references] - 1.3, 0) * (1 - travel / 2.5),
        np.log(durations),
        subtract_reference(np.log(counts)).clip(-3, 0),
        -subtract_reference(speeds).clip(0),
        (cells - 1) * clip_cell_probability,
        similarities - 1,
        relative_sizes,
        other_features * (1 - clip_cell_probability),
    ])  # fmt: skip


def build_slot_features(
    tracks: list[SlotStatistics], priors: np.ndarray, context: SceneContext
) -> np.ndarray:
    """Return [tracks, features], each of which is evidence for an object."""
    rows = []
    for track in tracks:
        large_weight = float(np.interp(track.size, LARGE_SIZES, (0, 1)))
        similarity = 1.0 if context.appearance is None else track.appearance @ context.appearance
        rows.append((
            large_weight * track.motion,
            large_weight * track.foreground_coverage,
            -np.log1p(track.blob_count) * (1 - track.motion),
            min(similarity - SAME_KIND_COSINE, 0),
            -np.log(context.edge_density + 0.02) * (1 - track.motion),
        ))  # fmt: skip
    return np.column_stack([_to_logit(priors), np.reshape(rows, (len(tracks), 5))])


def _to_logit(probabilities: np.ndarray) -> np.ndarray:
    return logit(np.clip(probabilities, 1e-3, 1 - 1e-3))
