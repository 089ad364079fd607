"""Base class and shared helpers of the frame readers."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from vslot.errors import VslotError
from vslot.resizing import Size
from vslot.video.intensity import IntensityNormalizer, RawFrame
from vslot.video.paths import wrap_read_errors

MAX_SIDE_PIXELS = 8192
DEFAULT_FPS = 24.0  # for a source without timestamps
# frames that determine the intensity range; more miss fewer flashes, but delay the start
INTENSITY_SAMPLE_COUNT = 32


class FrameReader(ABC):
    """Random access to the frames of an input."""

    width: int  # after orientation is applied
    height: int
    times: np.ndarray  # float64 [frames], ascending from 0
    rate = DEFAULT_FPS
    is_rate_assumed = False
    pixel_aspect = 1.0

    def __init__(self, label: str | Path) -> None:
        self.label = label
        self.warnings: dict[str, None] = {}  # an ordered set that is safe with two reading threads
        self.normalizer = IntensityNormalizer(self._sample_raw_frames)

    @abstractmethod
    def read(self, frame_indices: np.ndarray, size: Size) -> Iterator[tuple[int, np.ndarray]]:
        """Yield (index, upright RGB at `size`) for each decodable frame of the ascending `frame_indices`."""

    def read_raw(self, frame_indices: np.ndarray) -> Iterator[tuple[int, RawFrame]]:
        """Yield frames before normalization to 8 bits. A reader that never normalizes yields none."""
        return iter(())

    @abstractmethod
    def compute_digest(self) -> str:
        """Hash the content and its division into frames."""

    def get_frame_name(self, frame_index: int) -> str:
        return f"{frame_index:05d}"

    def warn(self, message: str) -> None:
        # Warnings are stored in runs that get shared, and parent directories can name a patient.
        name = os.path.basename(os.path.abspath(self.label))
        self.warnings[f"{name}: {message}"] = None

    def _sample_raw_frames(self) -> Iterator[RawFrame]:
        """Sample the whole source, so that the intensity range does not depend on the frame selection."""
        frame_indices = np.unique(np.linspace(0, len(self.times) - 1, INTENSITY_SAMPLE_COUNT).astype(int))
        return (frame for _, frame in self.read_raw(frame_indices))


def validate_frame_size(label: str | Path, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE_PIXELS:
        raise VslotError(f"{label}: {width}x{height} exceeds the limit of {MAX_SIDE_PIXELS} pixels a side")


def hash_files(paths: Iterable[Path]) -> str:
    hasher = hashlib.sha256()  # the fastest in hashlib, thanks to hardware support
    for path in paths:
        with wrap_read_errors(path), path.open("rb") as file:
            hasher.update(hashlib.file_digest(file, "sha256").digest())
    return hasher.hexdigest()


def hash_text(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()


def estimate_frame_rate(times: np.ndarray, header_rate: float) -> float:
    """Return the dominant frame rate, or the more precise `header_rate` if the two agree."""
    intervals = np.diff(np.unique(times))
    if len(intervals) == 0:
        return header_rate
    median = np.quantile(intervals, 0.5, method="lower")
    rate = float(1 / intervals[abs(intervals - median) < 0.6 * median].mean())
    return header_rate if abs(rate / header_rate - 1) < 0.01 else rate


def concatenate_times(parts: Iterable[tuple[np.ndarray, float]]) -> np.ndarray:
    """Concatenate the (times, rate) of several parts. Each starts when the previous one's last frame ends."""
    joined, start = [], 0.0
    for times, rate in parts:
        joined.append(start + times)
        start += times[-1] + 1 / rate
    return np.concatenate(joined)


def split_frame_indices(frame_indices: np.ndarray, starts: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield (part, local indices) for ascending `frame_indices`. Part i starts at frame `starts[i]`."""
    parts, offsets = np.unique(np.searchsorted(starts, frame_indices, "right") - 1, return_index=True)
    for part, indices in zip(parts.tolist(), np.split(frame_indices, offsets[1:]), strict=False):
        yield part, indices - starts[part]
