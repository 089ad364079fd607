"""Cell Tracking Challenge tracklets: without gaps, and each ending before its children begin."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from vslot.storage.run import Run


@dataclass
class LineageTracklet:
    label: int
    track_id: int
    first: int  # frame positions in the run
    last: int
    parent_label: int  # 0 for none


def compute_edited_parents(run: Run) -> dict[int, int]:
    """Return `run.parents` under the ids that the run's edits give both cells at the division."""
    tracks, parents = {track.id: track for track in run.stored_tracks}, {}
    for daughter_id, parent_id in run.parents.items():
        if daughter_id in tracks and parent_id in tracks:
            first = tracks[daughter_id].first
            frames = np.array([first, max(min(tracks[parent_id].last, first - 1), 0)])
            daughter, parent = run.id_mapping.map_ids(np.array([daughter_id, parent_id]), frames).tolist()
            if daughter and parent and daughter != parent:
                parents[daughter] = parent
    return parents


class LineageBuilder:
    """A track's first tracklet has its id as the label. Later ones get labels above `max_track_id`."""

    def __init__(self, parents: dict[int, int], max_track_id: int) -> None:
        self.tracklets: list[LineageTracklet] = []
        self._parents, self._last_label = parents, max_track_id
        self._latest: dict[int, LineageTracklet] = {}  # by track id

    def add_frame(self, position: int, track_ids: Collection[int]) -> list[int]:
        """Return the label of each of `track_ids`."""
        new_ids = set(track_ids) - self._latest.keys()
        dividing_ids = {self._parents.get(track_id) for track_id in new_ids}
        started = {}
        for track_id in track_ids:
            previous = self._latest.get(track_id)
            if previous is None:
                parent = self._latest.get(self._parents.get(track_id, 0))
                label, parent_label = track_id, parent.label if parent else 0
            elif previous.last < position - 1 or track_id in dividing_ids:
                self._last_label += 1
                label, parent_label = self._last_label, previous.label
            else:
                previous.last = position
                continue
            started[track_id] = LineageTracklet(label, track_id, position, position, parent_label)
        self._latest |= started
        self.tracklets += started.values()
        return [self._latest[track_id].label for track_id in track_ids]
