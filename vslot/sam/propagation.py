"""Prompts SAM 2 once per segment, and propagates all segments together, backward and then forward."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import batched, groupby
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import cv2
import numpy as np

from vslot.prompts.resolution import FramePrompts, ResolvedPrompts
from vslot.sam.config import SamConfig
from vslot.sam.planning import Plan
from vslot.sam.prompting import list_prompt_options

if TYPE_CHECKING:
    from vslot.sam.network import ImageFeatures, Memory, Sam2Network

LOGIT_LIMITS, LOGIT_SCALE = (-8, 15), 8  # stored as 8-bit PNGs; the clipped background compresses well
SELECTION, BACKWARD, FORWARD = "selection", "backward", "forward"

type SegmentLogits = dict[int, np.ndarray]  # by segment index


class CheckpointStore(Protocol):
    """Holds containers of arrays by name. A dict is one."""

    def get(self, name: str, /) -> Any: ...

    def __setitem__(self, name: str, value: Any, /) -> None: ...


class Anchor(NamedTuple):
    """The best prompt of a segment."""

    agreement_iou: float
    position: int
    points: np.ndarray
    is_mask: bool


@dataclass
class SegmentPropagator:
    """Saves its state after each chunk of keyframes, and resumes from the state that `store` holds."""

    network: Sam2Network
    plan: Plan
    prompts: ResolvedPrompts | None
    store: CheckpointStore
    config: SamConfig

    def __post_init__(self) -> None:
        counts, anchors, memories = self.store.get("state") or ({}, {}, {})
        self._done_counts: dict[str, int] = counts  # of keyframes, by pass
        self._anchors = {index: Anchor(*anchor) for index, anchor in anchors.items()}  # by segment index
        self._memories: dict[int, list[Memory]] = (
            memories  # of the active segments: the prompt's, then recent
        )
        self._segments_by_position: list[list[int]] = [[] for _ in self.plan.keyframes]
        for index, segment in enumerate(self.plan.segments):
            for position in segment.positions:
                self._segments_by_position[position].append(index)

    def count_remaining_steps(self) -> tuple[int, int]:
        """Return upper bounds of the keyframes and of the masks that are still to be propagated."""
        counts = [0] * len(self.plan.keyframes)
        for direction in (BACKWARD, FORWARD):
            for position in self._list_remaining_positions(direction):
                counts[position] += sum(
                    (position < self._get_start(index)) == (direction == BACKWARD)
                    for index in self._segments_by_position[position]
                )
        return int(np.count_nonzero(counts)), sum(counts)

    def select_anchors(
        self,
        read_features: Callable[[list[int]], Iterator[ImageFeatures]],
        read_id_masks: Callable[[list[int]], Iterator[np.ndarray]],
    ) -> None:
        """Choose each segment's prompt by its mask's IoU with the track's. Both readers take positions."""
        candidates = {position for segment in self.plan.segments for position in segment.candidate_positions}
        positions = sorted(candidates)[self._done_counts.get(SELECTION, 0) :]
        inputs = zip(positions, read_features(positions), read_id_masks(positions), strict=True)
        for position, features, id_mask in inputs:
            for index in self._segments_by_position[position]:
                if position in self.plan.segments[index].candidate_positions:
                    self._try_prompts(
                        index, position, features, id_mask == self.plan.segments[index].track_id
                    )
            self._save_state(SELECTION, 1)

    def propagate_masks(
        self, read_features: Callable[[list[int]], Iterator[ImageFeatures]], on_step: Callable[[], object]
    ) -> None:
        for direction in (BACKWARD, FORWARD):
            remaining = self._list_remaining_positions(direction)
            for _, chunk in groupby(remaining, lambda position: position // self.config.chunk_keyframes):
                positions = list(chunk)
                needed = sorted(position for position in positions if self._list_active(position, direction))
                features = dict(zip(needed, read_features(needed), strict=True))
                logits = {
                    position: dict(self._propagate_keyframe(position, direction, features[position], on_step))
                    for position in positions
                    if position in features
                }
                self.store[f"{direction}-{positions[0] // self.config.chunk_keyframes}"] = logits
                self._save_state(direction, len(positions))

    def list_redrawn_ids(self, position: int) -> set[int]:
        indices = self._segments_by_position[position]
        return {self.plan.segments[index].track_id for index in indices if index in self._anchors}

    def read_logits(self) -> Iterator[SegmentLogits]:
        """Yield the logits of the visible segments in each keyframe."""
        for chunk_index, positions in enumerate(
            batched(range(len(self.plan.keyframes)), self.config.chunk_keyframes, strict=False)
        ):
            chunks = [self.store.get(f"{direction}-{chunk_index}") for direction in (BACKWARD, FORWARD)]
            for position in positions:
                stored = sorted(item for chunk in chunks for item in chunk.get(position, {}).items())
                yield {index: _unpack_logits(packed) for index, packed in stored}

    def _list_remaining_positions(self, direction: str) -> range:
        positions = range(len(self.plan.keyframes))[:: -1 if direction == BACKWARD else 1]
        return positions[self._done_counts.get(direction, 0) :]

    def _get_start(self, index: int) -> int:
        anchor = self._anchors.get(index)
        return anchor.position if anchor else self.plan.segments[index].candidate_positions[0]

    def _list_active(self, position: int, direction: str) -> list[int]:
        """Return the segments that reach `position`. A backward pass from a first position is empty."""
        return [
            index
            for index in self._segments_by_position[position]
            if (anchor := self._anchors.get(index))
            and (
                position >= anchor.position
                if direction == FORWARD
                else position <= anchor.position != self.plan.segments[index].positions.start
            )
        ]

    def _try_prompts(
        self, index: int, position: int, features: ImageFeatures, track_mask: np.ndarray
    ) -> None:
        for option in list_prompt_options(track_mask, *self._get_user_prompts(index, position)):
            iou = 1.0
            if not option.is_mask:
                logits, _ = self.network.segment_points(features, option.points, with_memory=False)
                mask = cv2.resize(logits, track_mask.shape[::-1]) > 0
                iou = np.count_nonzero(mask & track_mask) / max(np.count_nonzero(mask | track_mask), 1)
            best = self._anchors.get(index)
            if iou >= (best.agreement_iou if best else 0 if self.prompts else self.config.min_agreement_iou):
                self._anchors[index] = Anchor(float(iou), position, *option)

    def _propagate_keyframe(
        self, position: int, direction: str, features: ImageFeatures, on_step: Callable[[], object]
    ) -> Iterable[tuple[int, np.ndarray]]:
        for index in self._list_active(position, direction):
            segment, anchor = self.plan.segments[index], self._anchors[index]
            distance, memories = abs(position - anchor.position), self._memories.pop(index, [])
            if not distance:
                logits, memory = self._segment_anchor(index, features)
                memories = [memory]
            elif memories:
                logits, memory = self.network.propagate_mask(features, memories, distance)
                memories = [memories[0], *[*memories[1:], memory][-self.config.recent_memory_count :]]
            else:
                continue
            is_visible, next_position = logits.max() > 0, position + (1 if direction == FORWARD else -1)
            if next_position in (segment.positions if is_visible else segment.observed_positions):
                self._memories[index] = memories
            if distance or direction == FORWARD:
                on_step()
                if is_visible:
                    yield index, _pack_logits(logits)

    def _segment_anchor(self, index: int, features: ImageFeatures) -> tuple[np.ndarray, Memory]:
        anchor = self._anchors[index]
        if not anchor.is_mask:
            return self.network.segment_points(features, anchor.points)
        frame_prompts, label = self._get_user_prompts(index, anchor.position)
        assert frame_prompts and frame_prompts.mask
        return self.network.segment_mask(features, frame_prompts.mask.decode() == label)

    def _get_user_prompts(self, index: int, position: int) -> tuple[FramePrompts | None, int]:
        """Return the prompts in a keyframe, and the segment's label in them."""
        if not self.prompts:
            return None, 0
        label = self.prompts.ids.index(self.plan.segments[index].track_id) + 1
        return self.prompts.frames[self.plan.keyframes[position]], label

    def _save_state(self, pass_name: str, keyframe_count: int) -> None:
        self._done_counts[pass_name] = self._done_counts.get(pass_name, 0) + keyframe_count
        anchors = {index: tuple(anchor) for index, anchor in self._anchors.items()}
        self.store["state"] = self._done_counts, anchors, self._memories


def _pack_logits(logits: np.ndarray) -> np.ndarray:
    levels = np.rint((logits.clip(*LOGIT_LIMITS) - LOGIT_LIMITS[0]) * LOGIT_SCALE).astype(np.uint8)
    return cv2.imencode(".png", levels)[1]


def _unpack_logits(packed: np.ndarray) -> np.ndarray:
    return np.float32(cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE)) / LOGIT_SCALE + LOGIT_LIMITS[0]
