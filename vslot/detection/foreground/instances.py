"""Divides the foreground among seeds: the network's peaks, and the slots predicted from the previous frame.

Lengths are in working pixels, and an object's size is the square root of its area.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial import KDTree

from vslot.detection.foreground.attention import (
    BAND_COUNT,
    RegionProperties,
    attend_to_pixels,
    rotate_covariances,
)
from vslot.detection.foreground.decoding import Foreground
from vslot.tracking.assignment import find_nearest_pairs, solve_sparse_assignment

MAX_INSTANCE_COUNT = 10_000
MIN_AREA = 4
MAX_MATCH_COST = 9.0
VOTE_RADIUS, COMPONENT_RADIUS = 0.8, 2.5  # in sizes: how far a vote may miss a peak, apart or connected
MIN_NEW_CONFIDENCE = 0.35
MIN_GATE_SIZES, GATE_SIGMAS = 1.6, 4.0
MAX_OCCLUSION_SECONDS = 1.0
MIN_OCCUPANCY = 0.5  # a component with less than this fraction of its slots' areas has lost one of them
SMOOTHING = 0.3  # weight of the current frame in a slot's area, shape, colors and confidence


@dataclass(frozen=True)
class MotionStatistics:
    """Decaying sums over the matches of all slots, which adapt the prediction and its gate to the clip."""

    weight: float = 1.0
    squared_error: float = 2.0  # in squared sizes
    velocity_step_product: float = 0.01
    squared_velocity: float = 0.02

    @property
    def sigma(self) -> float:
        return float(np.sqrt(self.squared_error / self.weight))

    @property
    def persistence(self) -> float:
        """The fraction of its velocity that an object keeps: about 0 in a time-lapse."""
        return float(np.clip(self.velocity_step_product / self.squared_velocity, 0, 1))

    def update(self, velocities: np.ndarray, steps: np.ndarray) -> MotionStatistics:
        errors = steps - self.persistence * velocities
        sums = len(steps), np.square(errors).sum(), (velocities * steps).sum(), np.square(velocities).sum()
        decay = 0.97 if len(steps) else 1
        return MotionStatistics(
            *(float(decay * a + b + 1e-9) for a, b in zip(vars(self).values(), sums, strict=True))
        )


@dataclass(frozen=True)
class BlobSlots:
    """The previous frame's instances, with the area, shape and colors that they had when last separate."""

    regions: RegionProperties = field(
        default_factory=lambda: RegionProperties(*map(np.empty, [(0, 2), (0, 2, 2), 0, (0, BAND_COUNT, 3)]))
    )
    velocities: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # per frame
    ages: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # in frames
    miss_counts: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # frames without a peak
    confidences: np.ndarray = field(default_factory=lambda: np.empty(0))
    motion: MotionStatistics = MotionStatistics()

    def rescale(self, factor: float) -> BlobSlots:
        old = self.regions
        regions = RegionProperties(
            old.centroids * factor, old.covariances * factor**2, old.areas * factor**2, old.colors
        )
        return replace(self, regions=regions, velocities=self.velocities * factor)

    def predict_regions(self, camera_shift: np.ndarray) -> RegionProperties:
        centroids = self.regions.centroids + self.motion.persistence * self.velocities + camera_shift
        return replace(self.regions, centroids=centroids)


@dataclass(frozen=True)
class Instances:
    labels: np.ndarray  # each foreground pixel's instance from 0, or -1
    regions: RegionProperties
    previous: np.ndarray  # the slot that each instance continues, or -1
    peaks: np.ndarray  # the peak that it has, or -1 while it is occluded
    is_touching: np.ndarray
    camera_shift: np.ndarray  # since the previous frame, with any jump of the whole scene
    continuity: float  # the fraction of the slots that were found where predicted


def assign_to_peaks(foreground: Foreground, selected: np.ndarray | None = None) -> np.ndarray:
    """Return the index, among the `selected` peaks, that each pixel votes for, or -1."""
    peaks, index = foreground.peaks, slice(None) if selected is None else selected
    centroids, sizes = peaks.centroids[index], peaks.sizes[index]
    if not len(centroids) or not len(foreground.votes):
        return np.full(len(foreground.votes), -1)
    distances, labels = KDTree(centroids).query(foreground.votes)
    distances = (distances - 1) / sizes[labels]
    is_close = distances < VOTE_RADIUS
    components = _find_majority(labels[is_close], foreground.components[is_close], len(centroids))
    is_connected = (components[labels] == foreground.components) & (distances < COMPONENT_RADIUS)
    return np.where(is_close | is_connected, labels, -1)


def find_instances(
    foreground: Foreground, slots: BlobSlots, camera_shift: np.ndarray, frame_rate: float
) -> Instances:
    def measure(labels: np.ndarray, count: int) -> RegionProperties:
        return RegionProperties.measure(foreground.positions, foreground.colors, labels, count)

    confidences = foreground.peaks.confidences
    labels = assign_to_peaks(foreground)
    proposals = measure(labels, len(confidences))
    camera_shift = camera_shift + _estimate_jump(slots.predict_regions(camera_shift), proposals)
    predicted = slots.predict_regions(camera_shift)
    previous, continuity = _match_slots(predicted, proposals, confidences, slots.motion.sigma)
    is_seed = (previous >= 0) | (confidences > MIN_NEW_CONFIDENCE) & (proposals.areas >= MIN_AREA)
    peaks = np.flatnonzero(is_seed)[:MAX_INSTANCE_COUNT]
    if len(peaks) < len(confidences):
        labels, previous = assign_to_peaks(foreground, peaks), previous[peaks]

    # A seed that continues a slot has that slot's area and shape, which an occlusion has not altered.
    seeds = proposals.concatenate(predicted)[np.where(previous >= 0, len(confidences) + previous, peaks)]
    seeds = replace(seeds, centroids=proposals.centroids[peaks])
    components = _find_majority(labels[labels >= 0], foreground.components[labels >= 0], len(peaks))
    is_missed = ~np.isin(np.arange(len(slots.ages)), previous) & (slots.ages >= 3)
    is_missed &= (slots.miss_counts < MAX_OCCLUSION_SECONDS * frame_rate) & (
        slots.confidences > MIN_NEW_CONFIDENCE
    )
    occluded, hosts = _find_occluded(
        foreground, predicted, np.flatnonzero(is_missed), components, seeds.areas
    )
    seeds, components = seeds.concatenate(predicted[occluded]), np.append(components, hosts)
    previous, peaks = np.append(previous, occluded), np.append(peaks, np.full(len(occluded), -1))
    is_slot = (previous >= 0) & (components >= 0)
    shared = np.union1d(hosts, np.flatnonzero(np.bincount(components[is_slot]) > 1))
    if len(shared):
        # Where a peak is missing, another may stand for two objects, so all slots start as predicted.
        is_predicted = is_slot & np.isin(components, hosts)
        seeds.centroids[is_predicted] = predicted.centroids[previous[is_predicted]]
        competing, is_shared = (
            np.flatnonzero(np.isin(components, shared)),
            np.isin(foreground.components, shared),
        )
        positions, colors, hosts = (
            x[is_shared] for x in (foreground.positions, foreground.colors, foreground.components)
        )
        labels[is_shared] = competing[
            attend_to_pixels(positions, colors, hosts, seeds[competing], components[competing])
        ]

    regions = measure(labels, len(peaks))
    kept = np.flatnonzero(regions.areas >= MIN_AREA / 2)
    new_labels = np.full(len(peaks) + 1, -1)
    new_labels[kept] = np.arange(len(kept))
    components = components[kept] + 1
    is_touching = np.bincount(components)[components] > 1
    return Instances(
        new_labels[labels], regions[kept], previous[kept], peaks[kept], is_touching, camera_shift, continuity
    )


def update_slots(slots: BlobSlots, instances: Instances, confidences: np.ndarray) -> BlobSlots:
    """Return one slot per instance. `confidences` are those of the instances in this frame."""
    observed, is_old = instances.regions, instances.previous >= 0
    count, before = len(is_old), instances.previous[is_old]
    known, old, ages = slots.regions[before], observed[is_old], slots.ages[before]
    areas, covariances, colors = observed.areas.copy(), observed.covariances.copy(), observed.colors.copy()
    is_missed, is_touching = instances.peaks[is_old] < 0, instances.is_touching[is_old]

    gain = np.maximum(SMOOTHING, 1 / (ages + 1)) * np.where(is_touching, 0.15 * ~is_missed, 1)
    areas[is_old] = known.areas + gain * (old.areas - known.areas)
    colors[is_old] = known.colors + gain[:, None, None] * (old.colors - known.colors)
    variances, old_variances = np.linalg.eigvalsh(known.covariances), np.linalg.eigvalsh(old.covariances)
    covariances[is_old] = rotate_covariances(
        variances + gain[:, None] * (old_variances - variances), old.covariances
    )

    steps, last_velocities = (
        old.centroids - known.centroids - instances.camera_shift,
        slots.velocities[before],
    )
    velocity_gain = np.maximum(np.where(is_touching, 1, 2) * SMOOTHING, 1 / ages)[:, None]
    velocities, new_ages, miss_counts = np.zeros((count, 2)), np.ones(count, int), np.zeros(count, int)
    velocities[is_old] = last_velocities + velocity_gain * (steps - last_velocities)
    new_ages[is_old], miss_counts[is_old] = ages + 1, (slots.miss_counts[before] + 1) * is_missed
    mean_confidences = confidences.astype(float)
    mean_confidences[is_old] += (slots.confidences[before] - confidences[is_old]) * np.where(
        is_missed, 1, 1 - SMOOTHING
    )

    is_clear = (confidences[is_old] > 0.5) & (slots.confidences[before] > 0.5)
    motion = slots.motion.update(*((x / known.sizes[:, None])[is_clear] for x in (last_velocities, steps)))
    regions = RegionProperties(observed.centroids, covariances, areas, colors)
    return BlobSlots(regions, velocities, new_ages, miss_counts, mean_confidences, motion)


def _find_majority(labels: np.ndarray, components: np.ndarray, count: int) -> np.ndarray:
    """Return the component that holds most pixels of each label, or -1."""
    base, majority = components.max(initial=0) + 1, np.full(count, -1)
    pairs, pixel_counts = np.unique(labels * base + components, return_counts=True)
    pairs = pairs[np.argsort(pixel_counts, kind="stable")]
    majority[pairs // base] = pairs % base
    return majority


def _estimate_jump(predicted: RegionProperties, proposals: RegionProperties) -> np.ndarray:
    """Return the displacement that most objects share, as when a microscope's stage slips, or zero."""
    proposals = proposals[proposals.areas >= MIN_AREA]  # a peak without pixels has no position
    slot, proposal = find_nearest_pairs(predicted.centroids, proposals.centroids)
    if len(predicted.areas) < 6 or not len(slot):
        return np.zeros(2)
    offsets, tolerance = (
        proposals.centroids[proposal] - predicted.centroids[slot],
        0.2 * np.median(predicted.sizes),
    )
    unmoved_count = np.count_nonzero(np.hypot(*offsets.T) < tolerance)
    if unmoved_count > len(predicted.areas) / 4:
        return np.zeros(2)
    supports = KDTree(offsets).query_ball_point(offsets, tolerance, return_length=True)
    is_inlier = np.hypot(*(offsets - offsets[supports.argmax()]).T) < tolerance
    return offsets[is_inlier].mean(0) if supports.max() > 0.6 * len(predicted.areas) else np.zeros(2)


def _match_slots(
    predicted: RegionProperties, proposals: RegionProperties, confidences: np.ndarray, sigma: float
) -> tuple[np.ndarray, float]:
    """Return the slot that each proposal continues, or -1, and the fraction of slots with a close match."""
    slot, proposal = find_nearest_pairs(predicted.centroids, proposals.centroids)
    sizes, proposed_sizes = predicted.sizes[slot], np.maximum(proposals.sizes[proposal], 0.5)
    distances = np.hypot(*(predicted.centroids[slot] - proposals.centroids[proposal]).T) / sizes
    gate = max(MIN_GATE_SIZES, GATE_SIGMAS * sigma)
    color_errors = np.square(predicted.colors[slot] - proposals.colors[proposal]).mean((1, 2))
    costs = 2 * np.log1p((distances / max(sigma, 0.3)) ** 2) + 4 * np.abs(np.log(sizes / proposed_sizes))
    costs += np.log1p(color_errors / 20**2) - 1.5 * np.log(confidences[proposal])
    costs[(distances > gate) | (proposals.areas[proposal] < MIN_AREA / 2)] = np.inf
    matches, previous = (
        solve_sparse_assignment(slot, proposal, costs, MAX_MATCH_COST),
        np.full(len(confidences), -1),
    )
    previous[proposal[matches]] = slot[matches]
    close_count = np.count_nonzero(distances[matches] < max(2 * sigma, 0.7))
    return previous, close_count / max(len(predicted.areas), 1)


def _find_occluded(
    foreground: Foreground,
    predicted: RegionProperties,
    missed: np.ndarray,
    seed_components: np.ndarray,
    seed_areas: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return those of the `missed` slots that lie on a component with room for them, and those components."""
    if not len(missed) or not len(foreground.positions):
        return missed[:0], missed[:0]
    distances, nearest = KDTree(foreground.positions, balanced_tree=False).query(predicted.centroids[missed])
    is_near = distances < 0.4 * predicted.sizes[missed]
    missed, hosts = missed[is_near], foreground.components[nearest[is_near]]
    areas = np.bincount(foreground.components)
    claimed = np.bincount(
        np.append(seed_components, hosts) + 1, np.append(seed_areas, predicted.areas[missed])
    )[1:]
    has_room = areas[hosts] > MIN_OCCUPANCY * claimed[hosts]
    return missed[has_room], hosts[has_room]
