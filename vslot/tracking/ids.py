"""The only code that gives out public track ids."""

from dataclasses import dataclass, field

import numpy as np

from vslot.errors import VslotError
from vslot.types import VOID_ID

MAX_TRACK_ID = 65535  # of a 16-bit PNG


@dataclass
class IdAllocator:
    """Maps non-zero tracklet ids to track ids. With `max_count`, it reuses those of lost tracks."""

    max_count: int | None = None
    track_ids: dict[int, int] = field(default_factory=dict)  # by tracklet id
    last_observations: dict[int, tuple[int, np.ndarray]] = field(default_factory=dict)  # frame and position
    last_id: int = 0
    count: int = 0

    def allocate_id(self) -> int:
        if self.last_id == MAX_TRACK_ID:
            raise VslotError(
                f"the clip has more than {MAX_TRACK_ID} objects; split it with --start and --end"
            )
        self.last_id += 2 if self.last_id + 1 == VOID_ID else 1
        self.count += 1
        return self.last_id

    def transfer_id(self, source: int, target: int) -> None:
        """Move the track id of the tracklet `source`, if any, to `target`, unless that has one."""
        if source in self.track_ids and target not in self.track_ids:
            self.track_ids[target] = self.track_ids.pop(source)

    def assign_ids(self, tracklet_ids: np.ndarray, frames: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return the track id, or 0, of each observation, in frame order. The tracklet id 0 is none."""
        unique, first_rows, inverse = np.unique(tracklet_ids, return_index=True, return_inverse=True)
        if self.max_count:
            last_rows = len(tracklet_ids) - 1 - np.unique(tracklet_ids[::-1], return_index=True)[1]
            self.last_observations = {
                tracklet_id: each
                for tracklet_id, each in self.last_observations.items()
                if tracklet_id in self.track_ids
            } | {
                tracklet_id: (int(frames[row]), positions[row])
                for tracklet_id, row in zip(unique.tolist(), last_rows, strict=True)
            }
        assigned = np.zeros(len(unique), int)
        for index in np.lexsort((np.abs(unique), frames[first_rows])):
            tracklet_id, row = int(unique[index]), first_rows[index]
            if tracklet_id and tracklet_id not in self.track_ids:
                if self.count != self.max_count:
                    self.track_ids[tracklet_id] = self.allocate_id()
                else:
                    self._reuse_id(tracklet_id, frames[row], positions[row])
            assigned[index] = self.track_ids.get(tracklet_id, 0)
        return assigned[inverse]

    def _reuse_id(self, tracklet_id: int, first_frame: int, position: np.ndarray) -> None:
        """Take the id of the nearest track that was last observed before `first_frame`."""
        observations = (
            (other, *self.last_observations.get(other, (-1, position))) for other in self.track_ids
        )
        lost = [
            (np.hypot(*(last - position)), other)
            for other, frame, last in observations
            if frame < first_frame
        ]
        if lost:
            self.transfer_id(min(lost)[1], tracklet_id)
