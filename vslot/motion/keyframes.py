"""Splits a clip at its keyframes. Only keyframes go through the backbone; flow interpolates the rest."""

from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from vslot.resizing import Size, halve_image, resize_image
from vslot.types import PATCH_SIZE, Frame

PIXEL_NOISE_LEVEL = 12  # gray levels of compression and sensor noise
MAX_STATIC_CHANGE_FRACTION = 0.001  # of the pixels, about one patch; a frame with less change is static
MAX_GUIDE_SIDE = 1920  # pixels; larger gives finer edges on large frames, and uses more memory


def compute_backbone_size(width: float, height: float, long_side: int) -> Size:
    """Return the backbone input size, in multiples of the patch size, for this display size."""
    columns, rows = (
        max(1, round(side * long_side / max(width, height) / PATCH_SIZE)) for side in (width, height)
    )
    return PATCH_SIZE * columns, PATCH_SIZE * rows


@dataclass(frozen=True)
class DownscaledFrame:
    """The reduced copies of a frame that are buffered until its mask is composed, to bound memory."""

    index: int
    time: float
    name: str
    rgb: np.ndarray  # at half the backbone input size
    gray: np.ndarray  # at a quarter of the backbone input size, for optical flow
    guide: np.ndarray  # gray at the source size, up to MAX_GUIDE_SIDE, for edge refinement

    @classmethod
    def from_frame(cls, frame: Frame, size: Size) -> DownscaledFrame:
        """`size` is the backbone input size."""
        guide_rgb = frame.rgb
        while max(guide_rgb.shape[:2]) > MAX_GUIDE_SIDE and min(guide_rgb.shape[:2]) > 1:
            guide_rgb = halve_image(guide_rgb)
        rgb = resize_image(guide_rgb, (size[0] // 2, size[1] // 2), rough=True)
        guide = cv2.cvtColor(guide_rgb, cv2.COLOR_RGB2GRAY)
        return cls(
            frame.index,
            frame.time,
            frame.name,
            rgb,
            halve_image(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)),
            guide,
        )


@dataclass(frozen=True)
class KeyframeInterval:
    """A keyframe, and the frames from the previous keyframe to it, inclusive. The first interval has one."""

    keyframe: Frame  # at the backbone input size
    frames: list[DownscaledFrame]
    is_low_motion: bool = False  # in each frame after the previous keyframe


class KeyframeSelector(Protocol):
    def is_keyframe(self, frames: list[DownscaledFrame], is_low_motion: bool) -> bool:
        """Return whether `frames[-1]` is a keyframe. `frames[0]` is the previous keyframe.

        `is_low_motion` means that the foreground detector accounts for all change in the frame.
        """

    def is_scene_cut(self, previous: DownscaledFrame, current: DownscaledFrame) -> bool:
        """Return whether masks cannot be warped between two consecutive frames. Both become keyframes."""


def compute_changed_fraction(first: DownscaledFrame, second: DownscaledFrame) -> float:
    """Return the fraction of pixels that differ by more than noise."""
    return np.count_nonzero(cv2.absdiff(first.gray, second.gray) > PIXEL_NOISE_LEVEL) / first.gray.size


class KeyframeSplitter:
    """Splits frames into keyframe intervals. Restarting at any keyframe reproduces the later keyframes."""

    def __init__(self, selector: KeyframeSelector, size: Size) -> None:
        self._selector, self._size = selector, size
        self._frames: list[DownscaledFrame] = []
        self._last_frame: Frame | None = None
        self._is_low_motion = False

    def push(self, frame: Frame, is_low_motion: bool = False) -> list[KeyframeInterval]:
        downscaled, is_first = DownscaledFrame.from_frame(frame, self._size), self._last_frame is None
        # A frame of low motion fits the background of the previous one, even if the light flickers.
        is_cut = not (is_first or is_low_motion) and self._selector.is_scene_cut(self._frames[-1], downscaled)
        intervals = self.flush() if is_cut else []
        self._is_low_motion = is_low_motion and (self._is_low_motion or len(self._frames) == 1)
        self._frames.append(downscaled)
        self._last_frame = frame
        if is_first or is_cut or self._selector.is_keyframe(self._frames, is_low_motion):
            intervals.append(self._close_interval(frame))
        return intervals

    def flush(self) -> list[KeyframeInterval]:
        """Make the last frame a keyframe, unless it already is one."""
        return [self._close_interval(self._last_frame)] if self._last_frame and len(self._frames) > 1 else []

    def _close_interval(self, frame: Frame) -> KeyframeInterval:
        frames, self._frames = self._frames, self._frames[-1:]
        return KeyframeInterval(
            Frame(frame.index, frame.time, frame.name, resize_image(frame.rgb, self._size)),
            frames,
            self._is_low_motion,
        )
