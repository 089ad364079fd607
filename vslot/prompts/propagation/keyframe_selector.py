"""Keyframe selection for propagation. Does not import torch."""

from collections.abc import Collection
from dataclasses import dataclass

from vslot.motion.keyframes import DownscaledFrame, KeyframeSelector


@dataclass(frozen=True)
class PromptKeyframeSelector:
    """Selects `frame_indices`, and the keyframes of `base_selector` at its full rate."""

    base_selector: KeyframeSelector
    frame_indices: Collection[int]

    def is_keyframe(self, frames: list[DownscaledFrame], is_low_motion: bool) -> bool:
        return frames[-1].index in self.frame_indices or self.base_selector.is_keyframe(frames, False)

    def is_scene_cut(self, previous: DownscaledFrame, current: DownscaledFrame) -> bool:
        return self.base_selector.is_scene_cut(previous, current)
