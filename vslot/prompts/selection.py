"""Decides which prompts select an automatic track, and which ones are propagated. Does not import torch."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter

import cv2
import numpy as np

from vslot.prompts.resolution import FramePrompts, ResolvedPrompts, Seed
from vslot.rle import RunLengthMask
from vslot.types import Result

type Selection = dict[int, int]  # the prompt label of each selected track, by track id


@dataclass(frozen=True)
class SelectionConfig:
    min_box_iou: float = 0.85
    min_mask_iou: float = 0.93
    # Patches are too coarse for a small track, so it is matched loosely and never left to propagation.
    max_small_area_patches: float = 6.0
    min_small_iou: float = 0.25
    tolerance_pixels: int = 3  # between a point and its track, or between two tracks that touch


@dataclass
class TrackSelector:
    """Consumes the automatic results in order. Its fields are all that it remembers."""

    config: SelectionConfig
    patch_area_pixels: float
    has_object_tracks: bool  # False if the tracks are slots or background, which no prompt selects
    history: list[tuple[int, Selection]] = field(default_factory=list)  # from each prompted frame on
    initial_selection: Selection = field(default_factory=dict)  # before each label's first prompt
    propagation_starts: dict[int, int] = field(default_factory=dict)  # frames by label; 0 for the whole clip
    small_track_ids: set[int] = field(default_factory=set)
    last_frame: int = -1
    visible_ids: set[int] = field(default_factory=set)  # in the composed results

    def get_selection(self, prompts: ResolvedPrompts, frame: int) -> Selection:
        index = bisect_right(self.history, frame, key=itemgetter(0))
        initial = {
            track: label for track, label in self.initial_selection.items() if prompts.starts[label] > frame
        }
        return initial | (self.history[index - 1][1] if index else {})

    def update(self, prompts: ResolvedPrompts, automatic: Result, warn: Callable[[str], None]) -> None:
        frame = automatic.index
        prompts.validate_no_skipped_prompt(self.last_frame, frame)
        self.last_frame = frame
        if frame not in prompts.frames:
            return
        track_map = prompts.region.crop_mask(automatic.mask) * self.has_object_tracks
        regions = RunLengthMask.encode(track_map).regions
        is_small = regions.areas < self.config.max_small_area_patches * self.patch_area_pixels
        self.small_track_ids.difference_update(regions.ids.tolist())
        self.small_track_ids.update(regions.ids[is_small].tolist())
        previous = self.history[-1][1] if self.history else {}
        matches = self._match_prompts(prompts.frames[frame], track_map)
        for label, tracks in matches.items():
            if label and 0 in tracks and _find_tracks(previous, label) & self.small_track_ids:
                tracks[:] = _find_tracks(previous, label)
                warn(
                    f"frame {frame}: the prompt for id {prompts.ids[label - 1]} "
                    "is on no detected object, so it corrects nothing"
                )
        for label in self._find_contradicted_labels(matches, previous):
            self.propagation_starts.setdefault(label, frame if prompts.starts[label] < frame else 0)
        self.history.append((frame, self._select_tracks(prompts, frame, matches, track_map, warn)))

    def get_initial_labels(self, automatic: Result) -> Result:
        """Return the labels from which propagation starts in the frame that was last updated.

        A correction starts from its track's mask, and the selected tracks compete for pixels.
        """
        previous = self.history[-2][1] if len(self.history) > 1 else {}
        corrected = {track: label for track, label in previous.items() if label in self.propagation_starts}
        return automatic.relabel(corrected | self.history[-1][1])

    def compose_result(
        self, prompts: ResolvedPrompts, automatic: Result, propagated: Result | None
    ) -> Result:
        """Return the selected tracks and the propagated objects, under the ids of the prompts."""
        frame, selection = automatic.index, self.get_selection(prompts, automatic.index)
        result = automatic.relabel({track: prompts.ids[label - 1] for track, label in selection.items()})
        if propagated:
            # A stream has not yet reached the prompts after `last_frame`.
            labels = prompts.get_unstarted_labels(self.last_frame)
            labels += [label for label, start in self.propagation_starts.items() if start <= frame]
            result = result.overlay(
                propagated.relabel({prompts.ids[n - 1]: prompts.ids[n - 1] for n in labels})
            )
        self.visible_ids.update(result.scores)
        return result

    def find_warnings(self, prompts: ResolvedPrompts) -> list[str]:
        """Call after the last frame. An error would discard the pending results of a stream."""
        warnings = [f"id {n} has a prompt, but no track" for n in prompts.ids if n not in self.visible_ids]
        if (frame := max(prompts.frames)) > self.last_frame:
            warnings.append(
                f"the prompt on frame {frame} is after the last frame that was read, {self.last_frame}"
            )
        return warnings

    def _match_prompts(self, prompts: FramePrompts, track_map: np.ndarray) -> dict[int, list[int]]:
        """Return by label the track that each of its prompts matches, or 0."""
        matches, regions = defaultdict(list), RunLengthMask.encode(track_map).regions
        for seed in prompts.seeds:
            if seed.is_point:
                matches[seed.label].append(self._match_point(seed, track_map))
            elif seed.label:
                ious = _compute_box_ious(seed, regions.boxes)
                matches[seed.label].append(self._match_by_iou(regions.ids, ious, self.config.min_box_iou))
            else:
                left, top, right, bottom = seed.box
                matches[0] += np.unique(track_map[top:bottom, left:right]).tolist()
        for label, (left, top, width, height), mask in prompts.mask.iter_crops() if prompts.mask else ():
            covered_ids = track_map[top : top + height, left : left + width][mask]
            overlaps = np.bincount(covered_ids, minlength=2**16)[regions.ids]
            ious = overlaps / (regions.areas + mask.sum() - overlaps)
            matches[label].append(self._match_by_iou(regions.ids, ious, self.config.min_mask_iou))
        return dict(matches)

    def _match_point(self, point: Seed, track_map: np.ndarray) -> int:
        (x, y), radius = point.box[:2], self.config.tolerance_pixels
        left, top = max(x - radius, 0), max(y - radius, 0)
        neighborhood = track_map[top : y + radius + 1, left : x + radius + 1]
        rows, columns = np.nonzero(neighborhood)
        distances = np.hypot(rows + top - y, columns + left - x)
        return int(neighborhood[rows, columns][distances.argmin()]) if len(rows) else 0

    def _match_by_iou(self, track_ids: np.ndarray, ious: np.ndarray, min_iou: float) -> int:
        is_small = np.isin(track_ids, list(self.small_track_ids))
        ious = ious * (ious >= np.where(is_small, self.config.min_small_iou, min_iou))
        return int(track_ids[ious.argmax()]) if ious.any() else 0

    def _find_contradicted_labels(self, matches: dict[int, list[int]], previous: Selection) -> set[int]:
        """Return the labels with a prompt on no track, and those that compete for a large track."""
        claims = defaultdict(
            set, {track: {label} for track, label in previous.items() if label not in matches}
        )
        for label, tracks in matches.items():
            for track in tracks:
                claims[track].add(label)
        for track in claims.keys() & previous.keys():
            if 0 in claims[track]:
                claims[track].add(previous[track])
        unmatched = claims.pop(0, set())
        large_claims = (labels for track, labels in claims.items() if track not in self.small_track_ids)
        return unmatched.union(*(labels for labels in large_claims if len(labels) > 1)) - {0}

    def _select_tracks(
        self,
        prompts: ResolvedPrompts,
        frame: int,
        matches: dict[int, list[int]],
        track_map: np.ndarray,
        warn: Callable[[str], None],
    ) -> Selection:
        previous, selected = self.history[-1][1] if self.history else {}, dict[int, int]()
        ids, kept = [0, *prompts.ids], dict(previous)
        for label in [label for label in matches if label not in self.propagation_starts]:
            is_first = prompts.starts.get(label) == frame
            owned = _find_tracks(previous, label)
            released = owned - {*matches[label]} - self._find_touching_tracks(matches[label], track_map)
            kept = {track: other for track, other in kept.items() if track not in released}
            for track in filter(None, matches[label]):
                if (first_label := selected.setdefault(track, label)) != label:
                    warn(
                        f"frame {frame}: the prompts for ids {ids[first_label]} and {ids[label]} are "
                        f"on one object, which gets id {ids[first_label]}"
                    )
                elif (owner := previous.get(track)) and owner not in matches and is_first:
                    warn(
                        f"frame {frame}: the prompt for id {ids[label]} is on the object of "
                        f"id {ids[owner]}, and takes it over from this frame on"
                    )
                elif owner and owner not in matches:  # the two ids were switched
                    kept |= dict.fromkeys(released, owner)
                elif is_first and all(track not in selection for _, selection in self.history):
                    self.initial_selection[track] = label
        return {
            track: label
            for track, label in (kept | selected).items()
            if label and label not in self.propagation_starts
        }

    def _find_touching_tracks(self, track_ids: list[int], track_map: np.ndarray) -> set[int]:
        """Return the tracks that may be other parts of the same object. Small objects have no parts."""
        mask = np.isin(track_map, list({*track_ids} - self.small_track_ids - {0}))
        kernel = np.ones((2 * self.config.tolerance_pixels + 1,) * 2, np.uint8)
        return {*np.unique(track_map[cv2.dilate(mask.view(np.uint8), kernel) > 0]).tolist()}


def _find_tracks(selection: Selection, label: int) -> set[int]:
    return {track for track, other in selection.items() if other == label}


def _compute_box_ious(seed: Seed, boxes: np.ndarray) -> np.ndarray:
    (start, stop), corners, sizes = np.reshape(seed.box, (2, 2)), boxes[:, :2], boxes[:, 2:]
    intersections = (np.minimum(corners + sizes, stop) - np.maximum(corners, start)).clip(0).prod(1)
    return intersections / (sizes.prod(1) + (stop - start).prod() - intersections)
