"""Identity metrics: id switches, re-identification after an absence, and the slot identity ratio."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from scipy.optimize import linear_sum_assignment

from vslot.evaluation.clear import MIN_SIMILARITY, ClearMatcher

MIN_ABSENCE_SECONDS, MAX_ABSENCE_SECONDS = 2.0, 5.0
IDENTITY_COUNT_NAMES = ("id switches", "gaps kept", "gaps renumbered", "gaps missed", "gaps left out")


class IdentityCounter:
    """Counts id switches and re-identifications from the last match of each ground-truth object."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._matcher = ClearMatcher()
        self._last_id: dict[int, int] = {}
        self._visible: set[int] = set()
        self._hidden_since: dict[int, float] = {}
        self._reappeared: set[int] = set()  # visible after a gap, but not yet matched again

    def add(self, predicted: list[int], ground_truth: list[int], iou: np.ndarray, time: float) -> None:
        self._hidden_since |= dict.fromkeys(self._visible.difference(ground_truth), time)
        self._visible = set(ground_truth)
        for true_id in self._visible & self._hidden_since.keys():
            self._record_reappearance(true_id, round(time - self._hidden_since.pop(true_id), 6))
        if not (predicted and ground_truth):
            return
        rows, columns = np.nonzero(iou >= MIN_SIMILARITY)
        true_ids, predicted_ids = np.array(ground_truth)[columns], np.array(predicted)[rows]
        matches = self._matcher.match_pairs(true_ids, predicted_ids, iou[rows, columns])
        for true_id, predicted_id in zip(
            true_ids[matches].tolist(), predicted_ids[matches].tolist(), strict=True
        ):
            is_switch = self._last_id.get(true_id, predicted_id) != predicted_id
            self._counts["id switches"] += is_switch
            self._last_id[true_id] = predicted_id
            if true_id in self._reappeared:
                self._reappeared.remove(true_id)
                self._counts["gaps renumbered" if is_switch else "gaps kept"] += 1

    def get_counts(self) -> dict[str, int]:
        counts = self._counts + Counter({"gaps missed": len(self._reappeared)})
        return {name: counts[name] for name in IDENTITY_COUNT_NAMES}

    def _record_reappearance(self, true_id: int, gap_seconds: float) -> None:
        if gap_seconds < MIN_ABSENCE_SECONDS:
            return
        if true_id in self._reappeared:
            self._reappeared.remove(true_id)
            self._counts["gaps missed"] += 1
        if gap_seconds <= MAX_ABSENCE_SECONDS:
            if true_id in self._last_id:
                self._reappeared.add(true_id)
            else:
                self._counts["gaps left out"] += 1


def compute_reidentification_rate(counts: dict[str, int]) -> float | None:
    """Return the percentage of objects matched before a gap that have the same id after it."""
    gap_count = counts["gaps kept"] + counts["gaps renumbered"] + counts["gaps missed"]
    return 100 * counts["gaps kept"] / gap_count if gap_count else None


def compute_identity_ratio(windows: Iterable[np.ndarray]) -> float | None:
    """Return the fraction of slots that Hungarian matching leaves at their index.

    `windows` are a clip's consecutive slots before matching, each [T, K, D].
    """
    fixed_count = total_count = 0
    previous_slots = None
    for slots in (frame.astype(np.float64) for window in windows for frame in window):
        slots /= np.linalg.norm(slots, axis=1, keepdims=True).clip(1e-12)
        if previous_slots is not None:
            # The epsilon resolves ties between equal slots in favor of the identity permutation.
            rows, columns = linear_sum_assignment(
                previous_slots @ slots.T + 1e-9 * np.eye(len(slots)), maximize=True
            )
            fixed_count += int((rows == columns).sum())
            total_count += len(rows)
        previous_slots = slots
    return fixed_count / total_count if total_count else None
