"""Random access to a run's source frames, fast for steps in both directions."""

from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock

import cv2
import numpy as np

from vslot.errors import VslotError
from vslot.storage.run import Run
from vslot.storage.source import create_redactor, reopen_source
from vslot.types import Frame
from vslot.video.paths import is_image_source
from vslot.video.selection import Input

MAX_CACHED_BYTES, MAX_CACHED_FRAME_COUNT = 320 * 2**20, 100
JPEG_PARAMETERS = (
    *(cv2.IMWRITE_JPEG_QUALITY, 92),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)


class RandomAccessFrameReader:
    """Thread-safe. Buffers decoded frames, and decodes ahead in the direction in which the user steps."""

    def __init__(self, run: Run, source: Input | None) -> None:
        self.clip = clip = reopen_source(run, source)
        self._redact = create_redactor(run, clip)
        frame_bytes = 3 * clip.width * clip.height
        self._capacity = min(max(MAX_CACHED_BYTES // frame_bytes, 2), MAX_CACHED_FRAME_COUNT)
        # A seek in a video is slow and decodes from a keyframe, so it buffers a chunk of frames.
        self._chunk_length = 0 if all(map(is_image_source, clip.paths)) else self._capacity * 2 // 5
        self._buffer: dict[int, Frame] = {}  # by position in `clip.frame_indices`
        self._position = self._center = 0  # the frames farthest from the center are evicted
        self._decoder: Generator[Frame] | None = None
        self._next_position = 0  # of the decoder
        self._lock, self._executor = Lock(), ThreadPoolExecutor(1)
        self._prefetch: Future[None] = self._executor.submit(lambda: None)

    def read_jpeg(self, frame_index: int) -> bytes:
        position = min(int(self.clip.frame_indices.searchsorted(frame_index)), self.clip.count - 1)
        with self._lock:
            step, self._position = position - self._position, position
            direction = int(np.sign(step)) if abs(step) <= self._chunk_length else 0
            self._center = position + direction * self._chunk_length * 3 // 4
            if position not in self._buffer:
                self._executor.submit(
                    self._decode_range, position - self._chunk_length, position, position
                ).result()
            frame = self._buffer.get(position)
            if direction and self._prefetch.done():
                self._prefetch = self._executor.submit(self._decode_ahead, position, direction)
        if frame is None or frame.index != frame_index:
            raise VslotError(f"{self.clip.path or 'frames'}: frame {frame_index} cannot be decoded")
        bgr = cv2.cvtColor(self._redact(frame).rgb, cv2.COLOR_RGB2BGR)
        return cv2.imencode(".jpg", bgr, JPEG_PARAMETERS)[1].tobytes()

    def _decode_ahead(self, position: int, direction: int) -> None:
        ahead = range(position, position + direction * self._chunk_length, direction)
        if missing := [n for n in ahead if 0 <= n < self.clip.count and n not in self._buffer]:
            if direction > 0:
                self._decode_range(missing[0], missing[-1], missing[0])
            else:
                self._decode_range(missing[0] - self._chunk_length, missing[0], missing[0])

    def _decode_range(self, first: int, last: int, required: int) -> None:
        """Decode up to position `last`. Seek to `first`, unless the decoder is just before `required`."""
        if required in self._buffer:
            return
        indices = self.clip.frame_indices
        decoder, self._decoder = self._decoder, None  # an exception leaves a generator exhausted
        if decoder is None or not 0 <= required - self._next_position <= self._chunk_length:
            decoder = self.clip.frames(int(indices[max(first, 0)]))
        for frame in decoder:
            position = int(indices.searchsorted(frame.index))
            self._buffer[position] = frame
            if len(self._buffer) > self._capacity:
                del self._buffer[max(self._buffer, key=lambda other: abs(other - self._center))]
            if position >= last:
                self._decoder, self._next_position = decoder, position + 1
                return
