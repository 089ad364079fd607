"""Running sums over the blobs of each track, from which its score is computed."""

from dataclasses import dataclass, field

import numpy as np

from vslot.tracking.assignment import find_nearest_pairs
from vslot.types import DESCRIPTOR_LENGTH, BlobDetections

SUM_NAMES = (
    "count",
    "confidence",
    "change",
    "cell",
    "step",
    "step_count",
    "mirrored",
    "step_x",
    "step_y",
)
SUM_COUNT = len(SUM_NAMES) + DESCRIPTOR_LENGTH
SLOT_MEMORY_KEYFRAMES = 12


@dataclass(frozen=True)
class BlobStatistics:
    ids: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # ascending
    sums: np.ndarray = field(default_factory=lambda: np.empty((0, SUM_COUNT)))
    bounds: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))  # of x, y, -x and -y, see `extents`
    frame_count: int = 0

    def get_sum(self, name: str) -> np.ndarray:
        return self.sums[:, SUM_NAMES.index(name)]

    def get_mean(self, name: str, count_name: str = "count") -> np.ndarray:
        return self.get_sum(name) / np.maximum(self.get_sum(count_name), 1)

    @property
    def descriptors(self) -> np.ndarray:
        return self.sums[:, len(SUM_NAMES) :] / self.sums[:, :1]

    @property
    def sizes(self) -> np.ndarray:
        return np.exp(self.descriptors[:, 0])

    @property
    def extents(self) -> np.ndarray:
        """The diagonal of the box that each track's steps have covered, in object sizes.

        A jump by re-identification is no step, so that a chain of motionless specks has not traveled.
        """
        return np.hypot(*(self.bounds[:, :2] + self.bounds[:, 2:]).T) / self.sizes

    def select(self, ids: np.ndarray) -> BlobStatistics:
        kept = np.isin(self.ids, ids)
        return BlobStatistics(self.ids[kept], self.sums[kept], self.bounds[kept], self.frame_count)

    def add_frames(self, frames: list[BlobDetections], frame_ids: list[np.ndarray]) -> BlobStatistics:
        """Return the statistics with these consecutive frames added. Blobs with the id 0 are left out."""
        sums, last_positions = [self.sums], None
        for blobs in frames:
            has_step = (blobs.previous >= 0) & (last_positions is not None)
            steps = np.zeros((len(has_step), 2))
            if last_positions is not None:
                steps[has_step] = blobs.positions[has_step] - last_positions[blobs.previous[has_step]]
            motion = np.hypot(*steps.T), has_step, _find_mirror_images(blobs, steps), steps
            columns = np.ones(len(steps)), blobs.confidences, blobs.changes, blobs.cell_probabilities
            sums.append(np.column_stack([*columns, *motion, blobs.descriptors]))
            last_positions = blobs.positions
        all_ids = np.concatenate([self.ids, *frame_ids])
        order = np.argsort(all_ids, kind="stable")[np.count_nonzero(all_ids == 0) :]
        ids, starts, counts = np.unique(all_ids[order], return_index=True, return_counts=True)
        rows = np.concatenate(sums)[order]
        steps = rows[:, [SUM_NAMES.index("step_x"), SUM_NAMES.index("step_y")]]
        offsets = steps.cumsum(0)
        offsets -= (offsets - steps)[starts].repeat(counts, 0)
        bounds, is_stored = np.hstack([offsets, -offsets]), order < len(self.ids)
        bounds[is_stored] = self.bounds[order[is_stored]]
        return BlobStatistics(
            ids,
            np.add.reduceat(rows, starts),
            np.maximum.reduceat(bounds, starts),
            self.frame_count + len(frames),
        )


def _find_mirror_images(blobs: BlobDetections, steps: np.ndarray) -> np.ndarray:
    """Return which blobs move as the reflection of a nearby blob of higher contrast would."""
    image, original = find_nearest_pairs(blobs.positions, blobs.positions)
    normals = (blobs.positions[image] - blobs.positions[original]) @ (1, 1j)
    image_steps, original_steps = (
        steps[x] @ (1, 1j) * np.exp(-1j * np.angle(normals)) for x in (image, original)
    )
    # In this frame of reference, the real part is normal to the mirror and changes its sign.
    errors = np.abs(image_steps + original_steps.conj())
    # Two objects that meet head-on also move symmetrically, so both parts must agree.
    tolerances = np.minimum(0.4 * np.abs(original_steps.real), np.abs(original_steps.imag))
    is_mirrored = (errors < tolerances) & (blobs.changes[image] < 0.8 * blobs.changes[original])
    return np.bincount(image[is_mirrored], minlength=len(steps)) > 0


@dataclass(frozen=True)
class SlotStatistics:
    """Running means over the keyframes in which a slot track was compared with blobs."""

    size: float  # the square root of its area, as a fraction of the long side
    motion: float
    blob_coverage: float  # the fraction of it that confirmed blobs cover
    foreground_coverage: float  # the same for all blobs
    blob_count: float  # confirmed blobs that differ from the background, and whose centroid lies on it
    appearance: np.ndarray
    keyframe_count: int = 1

    def add(self, other: SlotStatistics) -> SlotStatistics:
        count = self.keyframe_count + 1
        *pairs, _ = zip(vars(self).values(), vars(other).values(), strict=True)
        means = [old + (new - old) / min(count, SLOT_MEMORY_KEYFRAMES) for old, new in pairs]
        return SlotStatistics(*means, count)  # type: ignore[call-arg]
