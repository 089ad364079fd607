"""Decode selected frames of a video, skipping the packets that they do not depend on.

Skipping, unlike seeking, is exact in every container, and is cheap compared with decoding.
"""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np
from av.video.frame import PictureType

from vslot.video.container import open_video, read_packets
from vslot.video.packet_index import PacketIndex

IndexedFrame = tuple[int, av.VideoFrame]

_MAX_B_FRAME_COUNT = 16  # consecutive; some HEVC streams label every frame as a B-frame
_CORRUPT_FRAMES_WARNING = "some frames are corrupt or missing; they were concealed or skipped"


class _UnsafeSkipError(Exception):
    """After a skip, the decoded pixels may differ from those of a sequential decode."""


@dataclass(frozen=True)
class VideoDecoder:
    path: Path
    index: PacketIndex
    warn: Callable[[str], None]

    def decode_all(self) -> Generator[IndexedFrame]:
        """Yield every decodable frame. Its `pts` is the index of its packet in the file."""
        return self._decode_indexed(np.ones(len(self.index.frame_indices), bool))

    def decode_selected(self, frame_indices: np.ndarray) -> Iterator[IndexedFrame]:
        """Yield the frames at the ascending `frame_indices`, except corrupt ones."""
        is_pending = np.zeros(len(self.index.times), bool)
        is_pending[frame_indices] = True
        for decoded in (
            self._decode_indexed(self.index.find_required_packets(frame_indices)),
            self.decode_all(),
        ):
            try:
                for frame_index, frame in decoded:
                    if is_pending[frame_index]:
                        is_pending[frame_index] = False
                        yield frame_index, frame
                    if frame_index >= frame_indices[-1]:
                        break
            except _UnsafeSkipError:
                continue  # decode the pending frames again from the start
            finally:
                decoded.close()
            if is_pending.any():
                self.warn(_CORRUPT_FRAMES_WARNING)
            return

    def _decode_indexed(self, is_required: np.ndarray) -> Generator[IndexedFrame]:
        index, last_index = self.index, -1
        decoded_index = -1  # after frame 0, undecodable frames are counted too
        for frame in self._decode_frames(is_required):
            decoded_index += frame is not None or decoded_index >= 0
            if frame is None:
                self.warn(_CORRUPT_FRAMES_WARNING)
                continue
            frame_index = int(index.frame_indices[frame.pts]) if index.is_ordered else decoded_index
            if frame.is_corrupt or 0 <= frame_index <= last_index:
                self.warn(_CORRUPT_FRAMES_WARNING)
            if last_index < frame_index < len(index.times):
                last_index = frame_index
                yield frame_index, frame

    def _decode_frames(self, is_required: np.ndarray) -> Iterator[av.VideoFrame | None]:
        """Yield frames in presentation order, and None for each packet that the decoder rejects."""
        with open_video(self.path) as (container, stream):
            stream_packets = (
                packet for packet in read_packets(container) if packet.stream_index == stream.index
            )
            indexed_packets = zip(range(len(is_required)), stream_packets, strict=False)
            for should_decode, segment in groupby(indexed_packets, lambda item: is_required[item[0]]):
                if should_decode:
                    yield from _decode_segment(stream.codec_context, segment)
                    stream.codec_context.flush_buffers()


def _decode_segment(
    codec: av.VideoCodecContext, segment: Iterator[tuple[int, av.Packet]]
) -> Iterator[av.VideoFrame | None]:
    start_index, packet = next(segment)
    frames = _decode_packets(codec, chain([(start_index, packet)], segment))
    if start_index == 0:
        yield from frames
        return
    # A packet flagged as a keyframe may not be an I-frame, and error concealment uses earlier frames.
    first = next(frames, None)
    if first is None or first.pts != start_index or first.pict_type != PictureType.I:
        raise _UnsafeSkipError
    buffered = []  # B-frames are buffered until their forward reference frame is known to be intact
    for frame in chain([first], frames):
        if frame is None or frame.is_corrupt:
            raise _UnsafeSkipError
        buffered.append(frame)
        if frame.pict_type != PictureType.B or len(buffered) > _MAX_B_FRAME_COUNT:
            yield from buffered
            buffered.clear()
    yield from buffered


def _decode_packets(
    codec: av.VideoCodecContext, segment: Iterator[tuple[int, av.Packet]]
) -> Iterator[av.VideoFrame | None]:
    for packet_index, packet in chain(segment, [(0, None)]):  # None drains the decoder
        if packet is not None:
            packet.pts = packet_index  # the decoder copies it to the packet's frame
        try:
            yield from codec.decode(packet)
        except av.FFmpegError:
            yield None
