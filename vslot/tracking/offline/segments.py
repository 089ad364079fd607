"""Cuts the blob tracks of the first pass into segments, wherever an id may have switched."""

from dataclasses import dataclass

import numpy as np

from vslot.tracking.assignment import find_nearest_pairs
from vslot.tracking.blob_tracks import BlobTracks
from vslot.tracking.config import BlobTrackerConfig
from vslot.tracking.motion import Table
from vslot.tracking.reidentification import Reidentifier
from vslot.types import BlobDetections

MAX_CHUNK_COUNT = 256  # small tables are merged, because each has a fixed overhead


@dataclass
class SegmentStarts(Table):
    track_ids: np.ndarray  # of the first pass
    frame_indices: np.ndarray  # source frame numbers
    steps: np.ndarray
    scenes: np.ndarray  # the number of cuts before it
    positions: np.ndarray
    is_at_border: np.ndarray
    has_slot: np.ndarray  # its slot continues that of its track's previous segment


class SegmentCollector:
    """Takes every frame in order. Its memory grows with the contacts and gaps, and not with the frames."""

    def __init__(self, config: BlobTrackerConfig) -> None:
        self.reidentifier, self.frame_area, self.segment_count = Reidentifier(config), 0, 0
        self._config, self._scene = config, 0
        self._active = BlobTracks.create(np.empty(0, int))
        self._finished: list[BlobTracks] = []
        self._starts: list[SegmentStarts] = []
        # Of the previous frame's blobs.
        self._track_ids = self._segment_ids = np.empty(0, int)
        self._was_touching = np.empty(0, bool)

    def add_frame(self, blobs: BlobDetections, track_ids: np.ndarray, step: int) -> None:
        self.frame_area, self._scene = blobs.mask.width * blobs.mask.height, self._scene + blobs.is_cut
        is_tracked, was_touching = track_ids > 0, np.append(self._was_touching, False)[blobs.previous]
        has_slot = is_tracked & (np.append(self._track_ids, 0)[blobs.previous] == track_ids)
        segment_ids = np.append(self._segment_ids, 0)[blobs.previous] * has_slot
        # An object that leaves a contact or reappears may have exchanged its id with any touching neighbor.
        parted = np.flatnonzero(is_tracked & (was_touching & ~blobs.is_touching | ~has_slot))
        involved = np.flatnonzero(was_touching)
        first, second = find_nearest_pairs(blobs.positions[parted], blobs.positions[involved])
        first, second = parted[first], involved[second]
        distances = np.hypot(*(blobs.positions[first] - blobs.positions[second]).T) / blobs.sizes[first]
        segment_ids[second[distances < self._config.max_contact_distance_sizes]] = 0

        if len(new := np.flatnonzero(is_tracked & (segment_ids == 0))):
            segment_ids[new] = self.segment_count + 1 + np.arange(len(new))
            self.segment_count += len(new)
            indices, steps, scenes = np.tile([blobs.frame_index, step, self._scene], (len(track_ids), 1)).T
            self._starts.append(
                SegmentStarts(
                    track_ids, indices, steps, scenes, blobs.positions, blobs.is_at_border, has_slot
                )[new]
            )
            is_active = np.isin(self._active.ids, segment_ids)
            self._finished.append(self._active[~is_active])
            self._active = BlobTracks.concatenate(
                self._active[is_active], BlobTracks.create(segment_ids[new])
            )
            if len(self._starts) == MAX_CHUNK_COUNT:
                self._starts = [SegmentStarts.concatenate(*self._starts)]
                self._finished = [BlobTracks.concatenate(*self._finished)]
        self.reidentifier.add_frame(self._active.update(blobs, segment_ids, step))
        self._track_ids, self._segment_ids, self._was_touching = track_ids, segment_ids, blobs.is_touching

    def get_segments(self) -> tuple[SegmentStarts, BlobTracks]:
        """Return the start and the final state of each segment, in order of their starts."""
        ends = BlobTracks.concatenate(*self._finished, self._active)
        return SegmentStarts.concatenate(*self._starts), ends[ends.ids.argsort()]
