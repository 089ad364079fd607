"""Reader for a recording that is split into several files."""

from collections.abc import Iterator, Sequence

import numpy as np

from vslot.errors import VslotError
from vslot.resizing import Size
from vslot.video.intensity import RawFrame
from vslot.video.reader import FrameReader, concatenate_times, hash_text, split_frame_indices


class ConcatenatedReader(FrameReader):
    """Frame indices and times continue across parts. A part is open only while it is read."""

    def __init__(self, parts: Sequence[FrameReader]) -> None:
        first = parts[0]
        super().__init__(first.label)
        for part in parts:
            if (part.width, part.height) != (first.width, first.height):
                actual, expected = (f"{reader.width}x{reader.height}" for reader in (part, first))
                raise VslotError(
                    f"{part.label}: is {actual}, but {first.label} is {expected}; sizes must match"
                )
            self.warnings |= part.warnings
            part.warnings = self.warnings
            part.normalizer = self.normalizer  # per-part intensity ranges would cause brightness jumps
        self._parts = parts
        self._start_indices = np.cumsum([0, *(len(part.times) for part in parts[:-1])])
        self.width, self.height, self.pixel_aspect = first.width, first.height, first.pixel_aspect
        self.times = concatenate_times((part.times, part.rate) for part in parts)
        self.rate = max(parts, key=lambda part: len(part.times)).rate

    def read(self, frame_indices: np.ndarray, size: Size) -> Iterator[tuple[int, np.ndarray]]:
        for part_index, local_indices in split_frame_indices(frame_indices, self._start_indices):
            for frame_index, rgb in self._parts[part_index].read(local_indices, size):
                yield int(self._start_indices[part_index]) + frame_index, rgb

    def read_raw(self, frame_indices: np.ndarray) -> Iterator[tuple[int, RawFrame]]:
        for part_index, local_indices in split_frame_indices(frame_indices, self._start_indices):
            for frame_index, frame in self._parts[part_index].read_raw(local_indices):
                yield int(self._start_indices[part_index]) + frame_index, frame

    def compute_digest(self) -> str:
        return hash_text(" ".join(part.compute_digest() for part in self._parts))
