"""A run as a command outputs it: with the command's edit, and with the ids that its format allows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vslot.storage.edits_file import Edit
from vslot.storage.id_mapping import IdMapping
from vslot.storage.mask_layer import FrameRanges
from vslot.storage.run import Run
from vslot.storage.tracks import TrackSummary
from vslot.types import Result


@dataclass(frozen=True)
class EditedRun:
    run: Run  # its edits end with the command's
    ids: dict[int, int]  # id before the command's merges: output id; absent tracks are dropped
    labels: dict[int, str]  # by output id, for labeled tracks
    notes: list[str]
    on_frame: Callable[[], object] = lambda: None  # progress callback, called once per mask

    @classmethod
    def from_edit(cls, run: Run, ranges: FrameRanges, edit: Edit) -> EditedRun:
        edited = replace(run, edits=(*run.edits, edit)) if edit else run
        ids = {track: track for track in IdMapping([edit]).map_ranges(ranges)}
        labels = {track: label for track in ids if (label := edited.id_mapping.get_label(track))}
        ids |= {track: group[0] for group in edit.merges if group[0] in ids for track in group}
        return cls(edited, dict(sorted(ids.items())), labels, describe_splits(edit))

    @cached_property
    def tracks(self) -> list[TrackSummary]:
        tracks = (replace(track, id=self.ids[track.id]) for track in self.run.tracks if track.id in self.ids)
        return sorted(tracks, key=lambda track: track.id)

    def masks(self) -> Iterator[Result]:
        for result in self.run.masks():
            self.on_frame()
            scores = {self.ids[track]: score for track, score in result.scores.items() if track in self.ids}
            yield replace(result, runs=result.runs.relabel(self._id_table), scores=scores)

    def rows(self) -> Iterator[dict[str, np.ndarray]]:
        for columns in self.run.rows():
            ids = self._id_table[columns["id"]]
            yield {name: column[ids > 0] for name, column in (columns | {"id": ids}).items()}

    def select_top_tracks(self, limit: int) -> EditedRun:
        """Keep the top `limit` tracks by summed score, renumbered from 1."""
        ranked = sorted(self.tracks, key=lambda track: -track.score * track.frames)[:limit]
        ranks = {track.id: rank for rank, track in enumerate(ranked, 1)}
        ids = {old_id: ranks[new_id] for old_id, new_id in self.ids.items() if new_id in ranks}
        labels = {ranks[track]: label for track, label in self.labels.items() if track in ranks}
        return replace(self, ids=ids, labels=labels)

    @cached_property
    def _id_table(self) -> np.ndarray:
        table = np.zeros(2**16, np.int32)
        table[list(self.ids)] = list(self.ids.values())
        return table


def describe_splits(edit: Edit) -> list[str]:
    return [
        f"From frame {frame} on, track {old_id} is track {new_id}." for old_id, frame, new_id in edit.splits
    ]
