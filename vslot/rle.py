"""Row-wise run-length encoding of id masks. The cost of an operation is independent of the id count."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class RegionStats:
    """The geometry of one frame's objects, sorted by id. The center of pixel (0, 0) is at x = y = 0."""

    ids: np.ndarray  # int [N]
    areas: np.ndarray  # int [N], pixels
    centroids: np.ndarray  # float [N, 2]: x, y
    boxes: np.ndarray  # int [N, 4]: left, top, width, height


@dataclass(frozen=True)
class RunLengthMask:
    """One id mask. No run crosses the end of a row."""

    values: np.ndarray  # uint16 [R]
    lengths: np.ndarray  # uint16 [R]
    width: int

    @classmethod
    def encode(cls, mask: np.ndarray) -> RunLengthMask:
        flat, width = mask.ravel(), mask.shape[1]
        is_run_start = np.empty(flat.size, bool)
        np.not_equal(flat[1:], flat[:-1], out=is_run_start[1:])
        is_run_start[::width] = True
        starts = np.flatnonzero(is_run_start)
        return cls(flat[starts].astype(np.uint16), np.diff(starts, append=flat.size).astype(np.uint16), width)

    @classmethod
    def encode_rows(cls, rows: np.ndarray, is_given: np.ndarray) -> RunLengthMask:
        """Encode a mask that has `rows` where `is_given` [height] is true, and is empty elsewhere."""
        given, width = cls.encode(rows), rows.shape[1]
        starts = np.cumsum(given.lengths, dtype=int) - given.lengths
        positions = starts.searchsorted(np.cumsum(is_given)[~is_given] * width)
        return cls(np.insert(given.values, positions, 0), np.insert(given.lengths, positions, width), width)

    @classmethod
    def unpack(cls, packed: np.ndarray, width: int) -> RunLengthMask:
        values, lengths = np.frombuffer(zlib.decompress(packed.data), "<u2").reshape(2, -1)
        return cls(values, lengths, width)

    def pack(self) -> np.ndarray:
        pairs = np.stack([self.values, self.lengths]).astype("<u2")
        return np.frombuffer(zlib.compress(pairs.data, 1), np.uint8)

    def expand_values(self, run_values: np.ndarray) -> np.ndarray:
        """Return the image [height, width] in which run i has the value `run_values[i]`."""
        return np.repeat(run_values, self.lengths).reshape(-1, self.width)

    def decode(self) -> np.ndarray:
        return self.expand_values(self.values)

    @property
    def height(self) -> int:
        return int(self.lengths.sum(dtype=int)) // self.width

    def relabel(self, lookup_table: np.ndarray) -> RunLengthMask:
        """Return the mask with each id replaced by `lookup_table[id]`."""
        return RunLengthMask(lookup_table[self.values].astype(np.uint16), self.lengths, self.width)

    def select_ids(self, ids: tuple[int, ...]) -> RunLengthMask:
        """Return the mask with all ids except `ids` set to background."""
        return RunLengthMask(self.values * np.isin(self.values, ids), self.lengths, self.width)

    @cached_property
    def regions(self) -> RegionStats:
        ids, first_run, left, length, row = self._sorted_runs
        areas = np.add.reduceat(length, first_run)
        sums = np.add.reduceat(np.array([left + (length - 1) / 2, row]) * length, first_run, axis=1)
        top_left = np.minimum.reduceat(np.array([left, row]), first_run, axis=1)
        bottom_right = np.maximum.reduceat(np.array([left + length, row + 1]), first_run, axis=1)
        return RegionStats(
            ids, areas, (sums / areas).T, np.concatenate([top_left, bottom_right - top_left]).T
        )

    def iter_crops(self) -> Iterator[tuple[int, list[int], np.ndarray]]:
        """Yield each object's id, its bounding box as in `regions`, and its boolean mask within the box."""
        ids, first_run, left, length, row = self._sorted_runs
        boxes, object_index = self.regions.boxes, self._object_indices
        starts = (row - boxes[object_index, 1]) * boxes[object_index, 2] + left - boxes[object_index, 0]
        gaps = starts - np.roll(starts + length, 1)
        gaps[first_run] = starts[first_run]
        ends = np.append(first_run, len(row))[1:]
        # A gap precedes each run, and a trailing gap completes each box.
        trailing_gaps = boxes[:, 2] * boxes[:, 3] - (starts + length)[ends - 1]
        counts = np.zeros((len(row), 3), int)
        counts[:, 0], counts[:, 1], counts[ends - 1, 2] = gaps, length, trailing_gaps
        inside = np.tile([False, True, False], len(row))
        for track_id, box, begin, end in zip(ids.tolist(), boxes.tolist(), first_run, ends, strict=True):
            yield (
                track_id,
                box,
                inside[3 * begin : 3 * end].repeat(counts[begin:end].ravel()).reshape(-1, box[2]),
            )

    def compute_major_axes(self) -> np.ndarray:
        """Return float [N, 2]: each major axis's angle in degrees, clockwise from x, and its length."""
        _, first_run, left, length, row = self._sorted_runs
        object_index = self._object_indices
        x, y = (np.stack([left + (length - 1) / 2, row], 1) - self.regions.centroids[object_index]).T
        moments = np.stack([x * x + (length**2 - 1) / 12 - y * y, 2 * x * y], 1) * length[:, None]
        # Rounding prevents floating-point noise from setting the angle of an isotropic shape.
        moment_difference, cross_moment = np.add.reduceat(moments, first_run).round(4).T + 0.0
        angles = np.arctan2(cross_moment, moment_difference) / 2
        projection = x * np.cos(angles)[object_index] + y * np.sin(angles)[object_index]
        half_extent = (length - 1) / 2 * np.cos(angles)[object_index]
        extent = (
            np.maximum.reduceat(projection + half_extent, first_run)
            - np.minimum.reduceat(projection - half_extent, first_run)
            + 1
        )
        return np.column_stack([np.degrees(angles).round(1) % 180, extent.round(1)])

    def find_anchor_points(self) -> np.ndarray:
        """Return int [N, 2]: the x and y of each object's pixel that is nearest to its centroid."""
        _, first_run, left, length, row = self._sorted_runs
        object_index = self._object_indices
        x, y = self.regions.centroids[object_index].T
        column = np.clip(np.rint(x).astype(int), left, left + length - 1)
        distance = (column - x) ** 2 + (row - y) ** 2
        nearest = np.flatnonzero(distance == np.minimum.reduceat(distance, first_run)[object_index])
        return np.stack([column, row], 1)[nearest[np.searchsorted(nearest, first_run)]]

    @cached_property
    def _object_indices(self) -> np.ndarray:
        """The object index of each sorted run."""
        _, first_run, _, _, row = self._sorted_runs
        return np.repeat(np.arange(len(first_run)), np.diff(first_run, append=len(row)))

    @cached_property
    def _sorted_runs(self) -> tuple[np.ndarray, ...]:
        """The ids and each id's first run index, then the left, length and row of the runs sorted by id."""
        lengths = self.lengths.astype(int)
        order = self.values.nonzero()[0]
        order = order[self.values[order].argsort(kind="stable")]
        row, left = np.divmod((np.cumsum(lengths) - lengths)[order], self.width)
        values = self.values[order].astype(int)
        first_run = np.flatnonzero(np.diff(values, prepend=0))
        return values[first_run], first_run, left, lengths[order], row
