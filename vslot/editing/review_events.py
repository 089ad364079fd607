"""Detect possible id errors from the masks alone.

Distances are in object sizes: the square root of a track's running mean area.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from vslot.rle import RunLengthMask
from vslot.types import Result

OVERLAP_DISTANCE = 0.55  # centroid distance below which touching objects overlap; higher reports more
SEPARATION_DISTANCE = 1.5  # centroid distance at which overlapping objects have separated
SWITCH_DISTANCE = 0.5  # prediction error above which a track may have switched to a neighbour
JUMP_DISTANCE = 3.0  # prediction error that is reported even without a neighbour
EVENT_WINDOW_SECONDS = 0.5  # events this close in time are reviewed together
MIN_VELOCITY_OBSERVATION_COUNT = 3  # observations needed for a velocity estimate
BORDER_MARGIN_FRACTION = 0.01  # of the long side; tracks may start and end there
MINOR_EVENT_WEIGHT, MAJOR_EVENT_WEIGHT = 0.5, 1.5

TRACK_STATE_DTYPE = np.dtype(
    [
        ("count", int),  # of observations; the other fields describe the last one
        ("step", int),
        ("frame", int),
        ("time", float),
        ("centroid", float, 2),
        ("velocity", float, 2),  # pixels per step
        ("size", float),
        ("is_at_border", bool),
        ("suppressed_until", float),  # time before which further events of this track are suppressed
    ]
)


@dataclass(frozen=True)
class ReviewEvent:
    frame: int
    time: float
    ids: tuple[int, ...]
    reason: str
    weight: float  # 1 or more is a major event


@dataclass
class Contact:
    """Two tracks whose masks touch."""

    closest: ReviewEvent
    frame: int  # of the last contact
    time: float


class ReviewEventDetector:
    """Takes results in frame order. Keeps one record per id and one per touching pair."""

    def __init__(self, width: int, height: int) -> None:
        self._shape = np.array([width, height])
        self._tracks = np.zeros(2**16, TRACK_STATE_DTYPE)
        self._recent_ids = np.empty(0, int)  # ids observed within EVENT_WINDOW_SECONDS
        self._contacts_by_pair: dict[tuple[int, ...], Contact] = {}
        self._step, self._start_time = 0, 0.0

    def push(self, result: Result) -> list[ReviewEvent]:
        """Return the events that this frame finalizes, which may refer to earlier frames."""
        if not self._step:
            self._start_time = result.time
        self._step += 1
        if not (len(self._recent_ids) or self._contacts_by_pair or result.runs.values.any()):
            return []
        events = [*self._detect_appearances(result), *self._detect_jumps(result)]
        self._update_states(result)
        return [*events, *self._detect_disappearances(result), *self._detect_contacts(result)]

    def flush(self) -> list[ReviewEvent]:
        return [contact.closest for contact in self._contacts_by_pair.values()]

    def _detect_appearances(self, result: Result) -> Iterator[ReviewEvent]:
        ids = result.runs.regions.ids
        states = self._tracks[ids]
        if self._step > 1 and not states["count"].all():
            weight = (
                MINOR_EVENT_WEIGHT
                if result.time - self._start_time < EVENT_WINDOW_SECONDS
                else MAJOR_EVENT_WEIGHT
            )
            for track_id in ids[(states["count"] == 0) & ~self._is_at_border(result.runs)].tolist():
                yield ReviewEvent(result.index, result.time, (track_id,), "appear", weight)
        for index in np.flatnonzero((states["count"] > 0) & (states["step"] < self._step - 1)):
            track_id, last = int(ids[index]), states[index]
            displacement = np.hypot(*(result.runs.regions.centroids[index] - last["centroid"])) / last["size"]
            weight = (
                MINOR_EVENT_WEIGHT
                if result.time - last["time"] < EVENT_WINDOW_SECONDS and displacement < SWITCH_DISTANCE
                else MAJOR_EVENT_WEIGHT
            )
            yield from self._suppress_repeats(
                ReviewEvent(result.index, result.time, (track_id,), "return", weight)
            )

    def _detect_jumps(self, result: Result) -> Iterator[ReviewEvent]:
        regions, states = result.runs.regions, self._tracks[result.runs.regions.ids]
        established = np.flatnonzero(
            (states["count"] >= MIN_VELOCITY_OBSERVATION_COUNT) & (states["step"] == self._step - 1)
        )
        states, centroids = states[established], regions.centroids[established]
        errors = np.hypot(*(centroids - states["centroid"] - states["velocity"]).T) / states["size"]
        is_outlier = errors > SWITCH_DISTANCE
        if not is_outlier.any():
            return
        recent = self._tracks[self._recent_ids]
        expected = recent["centroid"] + recent["velocity"] * (self._step - recent["step"])[:, None]
        distances, nearest = KDTree(expected).query(centroids[is_outlier])
        outliers = (
            regions.ids[established][is_outlier],
            errors[is_outlier],
            self._recent_ids[nearest],
            distances / states["size"][is_outlier],
        )
        for track_id, error, other_id, distance in zip(
            *(column.tolist() for column in outliers), strict=True
        ):
            # it is at the other track's predicted position
            if other_id != track_id and distance < SWITCH_DISTANCE:
                event = ReviewEvent(
                    result.index,
                    result.time,
                    tuple(sorted((track_id, other_id))),
                    "jump",
                    MAJOR_EVENT_WEIGHT + error,
                )
            else:
                event = ReviewEvent(result.index, result.time, (track_id,), "jump", error / JUMP_DISTANCE)
            if event.weight >= MINOR_EVENT_WEIGHT:
                yield from self._suppress_repeats(event)

    def _suppress_repeats(self, event: ReviewEvent) -> Iterator[ReviewEvent]:
        suppressed_until, ids = self._tracks["suppressed_until"], list(event.ids)
        if (event.time >= suppressed_until[ids]).any():
            if event.weight >= 1:
                suppressed_until[ids] = event.time + EVENT_WINDOW_SECONDS
            yield event

    def _update_states(self, result: Result) -> None:
        regions = result.runs.regions
        states = self._tracks[regions.ids]
        velocities = (regions.centroids - states["centroid"]) / (self._step - states["step"])[:, None]
        # Both are running means. The size adapts slowly, so that it persists through an occlusion.
        states["velocity"] += (velocities - states["velocity"]) * (states["count"] > 0)[:, None] / 2
        states["count"] += 1
        states["size"] += (np.sqrt(regions.areas) - states["size"]) / np.minimum(states["count"], 20)
        states["step"], states["frame"], states["time"] = self._step, result.index, result.time
        states["centroid"], states["is_at_border"] = regions.centroids, self._is_at_border(result.runs)
        self._tracks[regions.ids] = states
        self._recent_ids = np.union1d(self._recent_ids, regions.ids)

    def _detect_disappearances(self, result: Result) -> Iterator[ReviewEvent]:
        is_lost = result.time - self._tracks["time"][self._recent_ids] >= EVENT_WINDOW_SECONDS
        for track_id in self._recent_ids[is_lost].tolist():
            last = self._tracks[track_id]
            if not last["is_at_border"]:
                yield ReviewEvent(
                    int(last["frame"]), float(last["time"]), (track_id,), "vanish", MAJOR_EVENT_WEIGHT
                )
        self._recent_ids = self._recent_ids[~is_lost]

    def _detect_contacts(self, result: Result) -> Iterator[ReviewEvent]:
        pairs = find_touching_pairs(result.runs)
        a, b = self._tracks[pairs[:, 0]], self._tracks[pairs[:, 1]]
        distances = np.hypot(*(a["centroid"] - b["centroid"]).T) / np.sqrt(a["size"] * b["size"])
        for ids, distance in zip(map(tuple, pairs.tolist()), distances.tolist(), strict=True):
            event = ReviewEvent(
                result.index,
                result.time,
                ids,
                "touch",
                OVERLAP_DISTANCE / max(distance, OVERLAP_DISTANCE / 3),
            )
            contact = self._contacts_by_pair.setdefault(ids, Contact(event, event.frame, event.time))
            contact.frame, contact.time = event.frame, event.time
            if event.weight > contact.closest.weight:
                contact.closest = event
            elif contact.closest.weight >= 1 and distance > SEPARATION_DISTANCE:
                yield from self._end_contact(ids)
        for ids, contact in list(self._contacts_by_pair.items()):
            if result.time - contact.time >= EVENT_WINDOW_SECONDS / 2:
                yield from self._end_contact(ids)

    def _end_contact(self, ids: tuple[int, ...]) -> Iterator[ReviewEvent]:
        """An id switch becomes visible only on separation, which may be long after the closest approach."""
        contact = self._contacts_by_pair.pop(ids)
        yield contact.closest
        if contact.closest.weight >= 1 and contact.time - contact.closest.time > EVENT_WINDOW_SECONDS:
            yield ReviewEvent(contact.frame, contact.time, ids, "part", contact.closest.weight)

    def _is_at_border(self, runs: RunLengthMask) -> np.ndarray:
        corners, sizes = runs.regions.boxes[:, :2], runs.regions.boxes[:, 2:]
        return (
            np.minimum(corners, self._shape - corners - sizes).min(1)
            <= BORDER_MARGIN_FRACTION * self._shape.max()
        )


def find_touching_pairs(runs: RunLengthMask) -> np.ndarray:
    """Return int [N, 2]: the pairs of ids with adjacent pixels, lower id first."""
    starts = np.cumsum(runs.lengths, dtype=int) - runs.lengths
    object_runs = np.flatnonzero(runs.values)
    # If two runs are adjacent, one starts next to, above or below the other.
    left_pixels = np.where(starts[object_runs] % runs.width, starts[object_runs] - 1, -1)
    pixels = np.concatenate([left_pixels, starts[object_runs] - runs.width, starts[object_runs] + runs.width])
    is_inside = (pixels >= 0) & (pixels < starts[-1] + int(runs.lengths[-1]))
    ids = np.tile(runs.values[object_runs], 3)[is_inside]
    neighbour_ids = runs.values[np.searchsorted(starts, pixels[is_inside], "right") - 1]
    is_other_object = (neighbour_ids > 0) & (neighbour_ids != ids)
    ids, neighbour_ids = ids[is_other_object].astype(int), neighbour_ids[is_other_object].astype(int)
    return np.column_stack(
        np.divmod(np.unique(np.minimum(ids, neighbour_ids) << 16 | np.maximum(ids, neighbour_ids)), 2**16)
    )
