"""Contingency tables and the region metrics derived from them."""

from dataclasses import dataclass

import numpy as np

from vslot.types import VOID_ID


@dataclass(frozen=True)
class ContingencyTable:
    """Intersection areas of predicted and ground-truth ids. Row 0 and column 0 are the background."""

    predicted: np.ndarray  # [1 + P] sorted ids
    ground_truth: np.ndarray  # [1 + G]
    counts: np.ndarray  # [1 + P, 1 + G]

    def compute_iou(self) -> np.ndarray:
        """Return the IoU [P, G], excluding the background."""
        intersection = self.counts[1:, 1:]
        return intersection / (
            self.counts[1:].sum(1, keepdims=True) + self.counts[:, 1:].sum(0) - intersection
        )

    def compute_ari(self) -> float | None:
        return compute_adjusted_rand_index(self.counts) if self.counts.any() else None

    def compute_fg_ari(self) -> float | None:
        """Return None for fewer than two objects, where the score is degenerate (0 or 1)."""
        return compute_adjusted_rand_index(self.counts[:, 1:]) if len(self.ground_truth) > 2 else None

    def compute_mean_best_overlap(self) -> float | None:
        return float(self.compute_iou().max(0, initial=0).mean()) if len(self.ground_truth) > 1 else None


def compute_adjusted_rand_index(counts: np.ndarray) -> float:
    def count_pairs(sizes: np.ndarray) -> int:
        # Python integers, because the pixel pair count of a long video overflows 64 bits.
        return sum(n * (n - 1) for n in sizes[sizes > 1].astype(np.int64).tolist())

    cell_pairs, row_pairs, column_pairs = (
        count_pairs(counts),
        count_pairs(counts.sum(1)),
        count_pairs(counts.sum(0)),
    )
    if row_pairs == cell_pairs == column_pairs:
        return 1.0
    total_pairs = count_pairs(counts.sum(keepdims=True))
    return (
        2
        * (cell_pairs * total_pairs - row_pairs * column_pairs)
        / ((row_pairs + column_pairs) * total_pairs - 2 * row_pairs * column_pairs)
    )


class JointRuns:
    """Joint run-length encoding of two label maps, with about a hundredth as many runs as pixels."""

    def __init__(self, predicted: np.ndarray, ground_truth: np.ndarray) -> None:
        width, predicted, ground_truth = ground_truth.shape[1], predicted.ravel(), ground_truth.ravel()
        is_run_start = np.empty(ground_truth.size, bool)
        np.not_equal(predicted[1:], predicted[:-1], out=is_run_start[1:])
        is_run_start[1:] |= ground_truth[1:] != ground_truth[:-1]
        is_run_start[::width] = True
        starts = np.flatnonzero(is_run_start)
        lengths = np.diff(starts, append=ground_truth.size)
        is_labeled = ground_truth[starts].astype(np.int64) != VOID_ID
        starts, lengths = starts[is_labeled], lengths[is_labeled]

        predicted_ids, self._rows = _index_labels(predicted[starts])
        true_ids, self._columns = _index_labels(ground_truth[starts])
        shape = len(predicted_ids), len(true_ids)
        counts = np.bincount(self._rows * shape[1] + self._columns, lengths, shape[0] * shape[1])
        self.overlap = ContingencyTable(predicted_ids, true_ids, counts.reshape(shape))
        self.has_void = not is_labeled.all()
        y, x = np.divmod(starts, width)
        self._extents = np.stack([-x, -y, x + lengths, y + 1])  # negated so that every box side is a maximum

    def compute_corloc(self) -> float | None:
        """Return 1 if any object's box has an IoU of at least 0.5 with a proposal's box, else 0."""
        if len(self.overlap.ground_truth) == 1:
            return None
        predicted_boxes = self._compute_boxes(self._rows, len(self.overlap.predicted))[:, :, None]
        true_boxes = self._compute_boxes(self._columns, len(self.overlap.ground_truth))[:, None]
        intersection = _compute_areas(np.minimum(predicted_boxes, true_boxes))
        return float(
            (
                2 * intersection
                >= _compute_areas(predicted_boxes) + _compute_areas(true_boxes) - intersection
            ).any()
        )

    def _compute_boxes(self, indices: np.ndarray, count: int) -> np.ndarray:
        boxes = np.full((4, count), np.iinfo(np.int64).min)
        for side, extents in zip(boxes, self._extents, strict=True):
            np.maximum.at(side, indices, extents)
        return boxes[:, 1:]


def _compute_areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:2] + boxes[2:]).clip(0).prod(0)


def _index_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted ids, always including 0, and each label's index into them."""
    ids = np.unique(np.append(labels, labels.dtype.type(0)))
    return ids, np.searchsorted(ids, labels)
