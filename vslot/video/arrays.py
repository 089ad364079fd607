"""Reader for frames that are NumPy arrays."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from vslot.errors import VslotError
from vslot.resizing import Size, resize_image
from vslot.video.reader import DEFAULT_FPS, FrameReader, validate_frame_size


def validate_frame(frame: np.ndarray, frame_index: int, shape: tuple[int, ...]) -> None:
    """Raise VslotError unless `frame` is uint8 RGB with the first frame's `shape`."""
    if frame.dtype != np.uint8 or frame.shape[2:] != (3,) or frame.size == 0:
        actual = f"{frame.dtype} {list(frame.shape)}"
        raise VslotError(f"frames: frame {frame_index} is {actual}, not uint8 [height, width, 3]")
    if frame.shape != shape:
        raise VslotError(
            f"frames: frame {frame_index} is {list(frame.shape)}, but the first is {list(shape)}"
        )


class ArrayReader(FrameReader):
    """Yields read-only views of the caller's arrays, without copying."""

    def __init__(self, frames: np.ndarray | Sequence[np.ndarray]) -> None:
        super().__init__("frames")
        if not hasattr(frames, "__len__"):
            raise VslotError(f"frames: expected a path, array or list, not {type(frames).__name__}")
        self._frames = [frames] if isinstance(frames, np.ndarray) and frames.shape[2:] == (3,) else frames
        if len(self._frames) == 0:
            raise VslotError("frames: the sequence is empty")
        self.times = np.arange(len(self._frames)) / DEFAULT_FPS
        shape = np.shape(self._frames[0])
        for frame_index, frame in enumerate(map(np.asarray, self._frames)):
            validate_frame(frame, frame_index, shape)
        self.height, self.width = shape[:2]
        validate_frame_size(self.label, self.width, self.height)

    def read(self, frame_indices: np.ndarray, size: Size) -> Iterator[tuple[int, np.ndarray]]:
        for frame_index in frame_indices.tolist():
            rgb = np.ascontiguousarray(self._frames[frame_index]).view()
            rgb.flags.writeable = False
            yield frame_index, resize_image(rgb, size)

    def compute_digest(self) -> str:
        hasher = hashlib.sha256(f"{self.width}x{self.height}".encode())
        for frame in self._frames:
            hasher.update(np.ascontiguousarray(frame).data)
        return hasher.hexdigest()
