"""The composition of a list of edits: a map from (stored id, frame) to the edited id, and the labels."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vslot.storage.edits_file import FRAME_INDEX_LIMIT, Edit
from vslot.storage.mask_layer import FrameRanges, MaskLayer, MaskLayerReader
from vslot.types import Result


class TrackSegment(NamedTuple):
    stored_id: int
    start: int
    stop: int  # exclusive


class IdMapping:
    """A dropped track maps to 0. An id that no edit names maps to itself.

    An object in a mask layer counts as a stored track, whose id is offset by a multiple of 2**16.
    """

    def __init__(self, edits: Iterable[Edit]) -> None:
        self._segments: dict[int, list[TrackSegment]] = {}  # by edited id
        self._layers: dict[int, MaskLayerReader] = {}  # by id offset
        self._labels: dict[int, str] = {}
        self._default_label: str | None = None
        self._get_segments(0)
        for edit in edits:
            self._add_edit(edit)
        self._keys, self._edited_ids = np.array(
            sorted(
                (segment.stored_id * FRAME_INDEX_LIMIT + segment.start, edited_id)
                for edited_id, segments in self._segments.items()
                for segment in segments
            )
        ).T

    def get_label(self, edited_id: int) -> str | None:
        return self._labels.get(edited_id, self._default_label)

    def list_named_ids(self) -> list[int]:
        """Return the ids that the edits name, including those of dropped and merged tracks."""
        return list(self._segments)

    def map_ids(self, stored_ids: np.ndarray, frames: np.ndarray | int) -> np.ndarray:
        keys = stored_ids.astype(np.int64) * FRAME_INDEX_LIMIT + frames
        indices = np.searchsorted(self._keys, keys, "right") - 1
        is_mapped = self._keys[indices] // FRAME_INDEX_LIMIT == stored_ids
        return np.where(is_mapped, self._edited_ids[indices], stored_ids).astype(stored_ids.dtype)

    def has_layer_masks(self, first_frame: int, last_frame: int) -> bool:
        return any(reader.layer.has_masks(first_frame, last_frame) for reader in self._layers.values())

    def map_result(self, stored: Result) -> Result:
        result = self._map_stored_ids(stored)
        for offset, reader in self._layers.items():
            if layer_result := reader.read_result(stored.index, stored.runs.width):
                ids = self.map_ids(offset + np.array(list(layer_result.scores)), stored.index).tolist()
                result = result.overlay(
                    layer_result.relabel(dict(zip(layer_result.scores, ids, strict=True)))
                )
        return result

    def _map_stored_ids(self, result: Result) -> Result:
        """The score of a merged track is the area-weighted mean of its parts."""
        if len(self._keys) == 1:
            return result
        runs = replace(result.runs, values=self.map_ids(result.runs.values, result.index))
        stored_ids = sorted(result.scores)
        ids = self.map_ids(np.array(stored_ids, int), result.index)
        scores = np.array([result.scores[stored_id] for stored_id in stored_ids])
        if len(np.unique(ids[ids > 0])) < np.count_nonzero(ids):
            areas = np.bincount(result.runs.values, result.runs.lengths, 2**16)[stored_ids]
            ids, inverse = np.unique(ids, return_inverse=True)
            scores = np.bincount(inverse, areas * scores) / np.bincount(inverse, areas)
        edited_scores = zip(ids[ids > 0].tolist(), scores[ids > 0].tolist(), strict=True)
        return replace(result, runs=runs, scores=dict(sorted(edited_scores)))

    def map_rows(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray] | None:
        """Return None if merged tracks share a frame, since their geometry must be computed from masks."""
        if len(self._keys) == 1:
            return columns
        ids = self.map_ids(columns["id"], columns["frame"])
        order = np.lexsort((ids, columns["frame"]))
        order = order[ids[order] > 0]
        mapped = {name: column[order] for name, column in (columns | {"id": ids}).items()}
        return None if ((np.diff(mapped["frame"]) == 0) & (np.diff(mapped["id"]) == 0)).any() else mapped

    def map_ranges(self, stored_ranges: FrameRanges) -> FrameRanges:
        """Return the edited tracks' ranges. One that is cut inside a gap includes that part of the gap."""
        ranges = {key: value for key, value in stored_ranges.items() if key not in self._segments}
        stored_ranges = dict(stored_ranges)
        for offset, reader in self._layers.items():
            stored_ranges |= {offset + key: value for key, value in reader.layer.ranges.items()}
        for edited_id, segments in self._segments.items():
            for stored_id, start, stop in segments if edited_id else ():
                first, last = stored_ranges.get(stored_id, (0, -1))
                first, last = max(first, start), min(last, stop - 1)
                if first <= last:
                    other_first, other_last = ranges.get(edited_id, (first, last))
                    ranges[edited_id] = min(first, other_first), max(last, other_last)
        return dict(sorted(ranges.items()))

    def _add_edit(self, edit: Edit) -> None:
        # Applied from the last frame to the first, each swap and split sees the ids from before this edit.
        frame_edits = [(frame, a, b, True) for a, b, frame in edit.swaps]
        frame_edits += [(frame, old_id, new_id, False) for old_id, frame, new_id in edit.splits]
        for frame, a, b, is_swap in reversed(sorted(frame_edits, key=lambda item: item[0])):
            tail = self._remove_tail(a, frame)
            if is_swap:
                self._get_segments(a).extend(self._remove_tail(b, frame))
            elif a in self._labels:
                self._labels[b] = self._labels[a]
            self._get_segments(b).extend(tail)
        for target_id, *other_ids in (*edit.merges, (0, *edit.drops)):
            for other_id in other_ids:
                self._get_segments(target_id).extend(self._remove_tail(other_id, 0))
                if label := self._labels.pop(other_id, None):
                    self._labels.setdefault(target_id, label)
        if edit.layer:
            self._add_layer(edit.layer)
        self._labels |= edit.labels
        self._default_label = edit.default_label or self._default_label

    def _add_layer(self, layer: MaskLayer) -> None:
        for edited_id, (first, last) in layer.replaced_ranges.items():
            tail = self._remove_tail(edited_id, last + 1)
            self._get_segments(0).extend(self._remove_tail(edited_id, first))
            self._get_segments(edited_id).extend(tail)
        offset = (len(self._layers) + 1) * 2**16
        self._layers[offset] = MaskLayerReader(layer)
        for edited_id in layer.ranges:
            self._get_segments(edited_id).append(TrackSegment(offset + edited_id, 0, FRAME_INDEX_LIMIT))

    def _get_segments(self, edited_id: int) -> list[TrackSegment]:
        return self._segments.setdefault(edited_id, [TrackSegment(edited_id, 0, FRAME_INDEX_LIMIT)])

    def _remove_tail(self, edited_id: int, frame: int) -> list[TrackSegment]:
        """Remove and return the track's segments from `frame` on."""
        segments = self._get_segments(edited_id)
        tail = [part._replace(start=max(part.start, frame)) for part in segments if part.stop > frame]
        segments[:] = [part._replace(stop=min(part.stop, frame)) for part in segments if part.start < frame]
        return tail
