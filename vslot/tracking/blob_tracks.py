"""The running state of blob tracklets, as one table."""

from dataclasses import dataclass

import numpy as np

from vslot.tracking.motion import Endpoints
from vslot.types import DESCRIPTOR_LENGTH, BlobDetections

VELOCITY_FRAMES, DESCRIPTOR_FRAMES = 4, 60  # the spans of the running means


@dataclass
class BlobTracks(Endpoints):
    ids: np.ndarray  # tracklet ids, ascending
    last_sizes: np.ndarray
    first_velocities: np.ndarray

    @classmethod
    def create(cls, ids: np.ndarray) -> BlobTracks:
        """Return tracklets without any observation."""
        count = len(ids)
        return cls(
            steps=np.zeros(count, int),
            positions=np.zeros((count, 2)),
            velocities=np.zeros((count, 2)),
            speeds=np.zeros(count),
            is_at_border=np.zeros(count, bool),
            descriptors=np.zeros((count, DESCRIPTOR_LENGTH)),
            descriptor_counts=np.zeros(count, int),
            confidences=np.zeros(count),
            observation_counts=np.zeros(count, int),
            ids=ids,
            last_sizes=np.zeros(count),
            first_velocities=np.zeros((count, 2)),
        )

    def update(self, blobs: BlobDetections, tracklet_ids: np.ndarray, step: int) -> np.ndarray:
        """Add one frame's observations, and return the residuals of the descriptors from their means."""
        index = np.flatnonzero(tracklet_ids)
        rows, positions = self.ids.searchsorted(tracklet_ids[index]), blobs.positions[index]
        counts = self.observation_counts[rows]
        steps = (positions - self.positions[rows]) / np.maximum(step - self.steps[rows], 1)[:, None]
        steps[counts == 0] = 0
        self.velocities[rows] += (steps - self.velocities[rows]) / counts.clip(1, VELOCITY_FRAMES)[:, None]
        young_rows = rows[counts <= VELOCITY_FRAMES]
        self.first_velocities[young_rows] = self.velocities[young_rows]
        self.speeds[rows] += (np.hypot(*steps.T) - self.speeds[rows]) / counts.clip(1, DESCRIPTOR_FRAMES)
        gains = 1 / np.minimum(counts + 1, DESCRIPTOR_FRAMES)
        self.confidences[rows] += gains * (blobs.confidences[index] - self.confidences[rows])
        self.positions[rows], self.steps[rows], self.observation_counts[rows] = positions, step, counts + 1
        self.last_sizes[rows], self.is_at_border[rows] = blobs.sizes[index], blobs.is_at_border[index]

        is_separate = ~(blobs.is_touching | blobs.is_at_border)[index]
        residuals = blobs.descriptors[index] - self.descriptors[rows]
        earlier_counts = self.descriptor_counts[rows]
        self.descriptor_counts[rows] += is_separate
        # Until it has been separate, any observations are better than none.
        gains = np.where(
            self.descriptor_counts[rows],
            is_separate / np.minimum(earlier_counts + 1, DESCRIPTOR_FRAMES),
            gains,
        )
        self.descriptors[rows] += gains[:, None] * residuals
        return residuals[is_separate & (earlier_counts > 0)]
