"""The interface of detectors that run on every frame, and the one that replays an earlier run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from vslot.types import BlobDetections, Frame

MAX_BLOB_SIZE = 1 / 7  # the largest object that a blob may stand for
MAX_SMALL_SIZE = 1 / 12  # the square root of an area over the long side; the object head suits larger objects


@dataclass(frozen=True)
class FrameOutput:
    frame: Frame
    blobs: BlobDetections | None  # None while the camera moves
    explains_change: bool = False  # all that moves is small, so that keyframes can be sparse
    state: Any = None  # from which the detector can resume after this frame


class FrameDetector(Protocol):
    def detect_objects(self, frame: Frame) -> list[FrameOutput]:
        """Take the frames in order, and return their outputs in order, possibly after later frames."""

    def flush(self) -> list[FrameOutput]: ...


def detect_all_frames(detector: FrameDetector, frames: Iterable[Frame]) -> Iterator[FrameOutput]:
    for frame in frames:
        yield from detector.detect_objects(frame)
    yield from detector.flush()


class StoredFrameDetector:
    """Replays the detections of an earlier run. Without any, it detects nothing."""

    def __init__(self, stored: Iterable[BlobDetections] = ()) -> None:
        self._stored = iter(stored)
        self._next = next(self._stored, None)

    def detect_objects(self, frame: Frame) -> list[FrameOutput]:
        while self._next and self._next.frame_index < frame.index:
            self._next = next(self._stored, None)
        is_stored = self._next and self._next.frame_index == frame.index
        return [FrameOutput(frame, self._next if is_stored else None)]

    def flush(self) -> list[FrameOutput]:
        return []
