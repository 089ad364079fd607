"""Slot Attention on pixels: slots with a known shape and colors compete for the pixels of a component."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

ITERATION_COUNT = 6
MAX_COMPETITOR_COUNT = 4  # slots per pixel, which keeps the cost linear in the number of slots
SAMPLED_PIXELS_PER_SLOT = 100  # in all iterations but the last
BAND_COUNT = (
    3  # colors are averaged over the top, middle and bottom of a region, as pedestrians differ in them
)
COLOR_SIGMA = 30.0  # gray levels
PRIOR_WEIGHT = 0.15  # of a slot's predicted pose, against the pixels of a fully visible object


@dataclass(frozen=True)
class RegionProperties:
    """The properties of N regions."""

    centroids: np.ndarray  # [N, 2]: x, y
    covariances: np.ndarray  # [N, 2, 2] of the pixel positions
    areas: np.ndarray
    colors: np.ndarray  # [N, BAND_COUNT, 3]

    @classmethod
    def measure(
        cls, positions: np.ndarray, colors: np.ndarray, labels: np.ndarray, count: int
    ) -> RegionProperties:
        """`labels` gives each pixel's region from 0, or -1 for none."""
        is_labeled = labels >= 0
        positions, colors, labels = positions[is_labeled], colors[is_labeled], labels[is_labeled]
        areas, centroids, covariances = _compute_moments(positions, labels, np.ones(len(labels)), count)
        bands = labels * BAND_COUNT + _get_band(
            positions[:, 1] - centroids[labels, 1], covariances[labels, 1, 1]
        )
        sums = np.stack([np.bincount(bands, x, count * BAND_COUNT) for x in (*colors.T, None)], 1)
        sums = sums.reshape(count, BAND_COUNT, 4)
        # One pixel of the mean color defines an empty band.
        mean = sums[..., :3].sum(1, keepdims=True) / np.maximum(areas, 1)[:, None, None]
        return cls(centroids, covariances, areas, (sums[..., :3] + mean) / (sums[..., 3:] + 1))

    @property
    def sizes(self) -> np.ndarray:
        return np.sqrt(self.areas)

    def __getitem__(self, index: np.ndarray) -> RegionProperties:
        return RegionProperties(*(values[index] for values in vars(self).values()))

    def concatenate(self, other: RegionProperties) -> RegionProperties:
        return RegionProperties(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )


def compute_squared_mahalanobis(offsets: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """The outline of a uniform ellipse is at 4."""
    x, y = offsets[..., 0], offsets[..., 1]
    xx, xy, yy = covariances[..., 0, 0], covariances[..., 0, 1], covariances[..., 1, 1]
    return (yy * x * x - 2 * xy * x * y + xx * y * y) / (xx * yy - xy * xy)


def rotate_covariances(variances: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    """Return covariances with the principal `variances` [N, 2] and the axes of `orientations`."""
    axes = np.linalg.eigh(orientations)[1]
    return (axes * variances[:, None]) @ axes.mT


def attend_to_pixels(
    positions: np.ndarray,
    colors: np.ndarray,
    components: np.ndarray,
    slots: RegionProperties,
    slot_components: np.ndarray,
) -> np.ndarray:
    """Return the slot that wins each pixel. A slot competes only within its connected component."""
    count = len(slot_components)
    stride = max(len(positions) // (SAMPLED_PIXELS_PER_SLOT * count), 1)
    separation = 1e6  # as a third coordinate, this keeps the components apart
    tree = KDTree(np.column_stack([slots.centroids, slot_components * separation]))
    ranks = list(range(1, min(MAX_COMPETITOR_COUNT, np.bincount(slot_components).max()) + 1))
    competitors = tree.query(np.column_stack([positions, components * separation]), ranks)[1]
    pixel, rank = np.nonzero(slot_components[competitors] == components[:, None])
    slot = competitors[pixel, rank]

    def compute_logits(
        pixel: np.ndarray, slot: np.ndarray, centroids: np.ndarray, covariances: np.ndarray
    ) -> np.ndarray:
        # `take` is several times as fast as indexing.
        offsets, covariances = positions.take(pixel, 0) - centroids.take(slot, 0), covariances.take(slot, 0)
        bands = slot * BAND_COUNT + _get_band(offsets[:, 1], covariances[:, 1, 1])
        errors = np.square(colors.take(pixel, 0) - slots.colors.reshape(-1, 3).take(bands, 0)).mean(1)
        return -compute_squared_mahalanobis(offsets, covariances) / 2 - np.log1p(errors / COLOR_SIGMA**2)

    is_sampled = pixel % stride == 0
    sampled_pixels, sampled_slots, is_first = pixel[is_sampled], slot[is_sampled], rank[is_sampled] == 0
    starts, group = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    centroids, covariances, variances = (
        slots.centroids,
        slots.covariances,
        np.linalg.eigvalsh(slots.covariances),
    )
    for _ in range(ITERATION_COUNT):
        logits = compute_logits(sampled_pixels, sampled_slots, centroids, covariances)
        attention = np.exp(logits - np.maximum.reduceat(logits, starts)[group])
        attention *= stride / np.bincount(group, attention)[group]
        mass, means, scatter = _compute_moments(
            positions.take(sampled_pixels, 0), sampled_slots, attention, count
        )
        gain = (mass / (mass + PRIOR_WEIGHT * slots.areas))[:, None]
        centroids = slots.centroids + gain * (means - slots.centroids)
        # An object may rotate, but it keeps its length and width.
        covariances = rotate_covariances(
            variances, slots.covariances + gain[:, None] * (scatter - slots.covariances)
        )
    logits = np.full(competitors.shape, -np.inf)
    logits[pixel, rank] = compute_logits(pixel, slot, centroids, covariances)
    return competitors[np.arange(len(positions)), logits.argmax(1)]


def _compute_moments(
    positions: np.ndarray, labels: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mass, centroid and covariance of each label."""
    x, y = positions.T.astype(float)
    mass = np.bincount(labels, weights, count)
    sums = (np.bincount(labels, weights * values, count) for values in (x, y, x * x, x * y, y * y))
    x, y, xx, xy, yy = (total / np.maximum(mass, 1e-9) for total in sums)
    covariances = np.stack([xx - x * x, xy - x * y, xy - x * y, yy - y * y], 1).reshape(count, 2, 2)
    return mass, np.stack([x, y], 1), covariances + np.eye(2) / 4


def _get_band(vertical_offsets: np.ndarray, variances: np.ndarray) -> np.ndarray:
    heights = np.sqrt(12 * variances)
    return ((vertical_offsets / heights + 0.5) * BAND_COUNT).clip(0, BAND_COUNT - 1).astype(int)
