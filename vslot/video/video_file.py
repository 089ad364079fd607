"""Reader for video files and GIFs."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import av
import numpy as np

from vslot.errors import VslotError
from vslot.resizing import Size, resize_image
from vslot.video.container import open_video, wrap_decode_errors
from vslot.video.converter import FrameConverter, get_orientation, get_raw_format
from vslot.video.decoder import VideoDecoder
from vslot.video.intensity import RawFrame
from vslot.video.packet_index import build_packet_index
from vslot.video.reader import FrameReader, hash_files, validate_frame_size

_FIELD_PROBE_FRAME_COUNT = 7  # frames decoded to detect interlaced video with one packet per field


class VideoReader(FrameReader):
    """Frame indices come from the packets, so an undecodable frame leaves a gap and shifts no other."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with open_video(path) as (container, stream):
            validate_frame_size(path, stream.codec_context.width, stream.codec_context.height)
            aspect = float(stream.sample_aspect_ratio or 1)
            index = build_packet_index(container, stream)
        if index.is_truncated:
            self.warn("the file is truncated; only the complete frames were read")

        with closing(VideoDecoder(path, index, self.warn).decode_all()) as decoded:
            first_index, first = next(decoded, (0, None))
            if first is None:
                raise VslotError(f"{path}: no frame can be decoded; the file is corrupt or incomplete")
            validate_frame_size(path, first.width, first.height)
            index = index.drop_leading_frames(first_index)
            if first.interlaced_frame:
                packet_indices = np.array(
                    [frame.pts for _, frame in islice(decoded, _FIELD_PROBE_FRAME_COUNT)]
                )
                if len(packet_indices) > 2 and not ((packet_indices - first.pts) % 2).any():
                    index = index.pair_fields()

        self._decoder = VideoDecoder(path.absolute(), index, self.warn)
        self.times, self.rate, self.is_rate_assumed = index.times, index.rate, not index.has_timestamps
        self._coded_size = (first.width, first.height)
        self._orientation = get_orientation(first)
        self.width, self.height = self._orientation.transform_size(self._coded_size)
        self.pixel_aspect = 1 / aspect if self._orientation.is_transposed else aspect
        self._raw_format = get_raw_format(first)

    def read(self, frame_indices: np.ndarray, size: Size) -> Iterator[tuple[int, np.ndarray]]:
        if self._raw_format:
            for frame_index, raw in self.read_raw(frame_indices):
                yield frame_index, resize_image(self.normalizer.to_rgb(raw), size)
        else:
            converter = FrameConverter(self._orientation)
            with wrap_decode_errors(self._decoder.path):
                for frame_index, frame in self._decode_frames(frame_indices):
                    yield frame_index, converter.to_rgb(frame, size)

    def read_raw(self, frame_indices: np.ndarray) -> Iterator[tuple[int, RawFrame]]:
        if self._raw_format:
            converter = FrameConverter(self._orientation)
            with wrap_decode_errors(self._decoder.path):
                for frame_index, frame in self._decode_frames(frame_indices):
                    yield frame_index, converter.to_raw(frame, (self.width, self.height), self._raw_format)

    def _decode_frames(self, frame_indices: np.ndarray) -> Iterator[tuple[int, av.VideoFrame]]:
        for frame_index, frame in self._decoder.decode_selected(frame_indices):
            if (frame.width, frame.height) != self._coded_size:
                self.warn(f"the frame size changes; all frames were scaled to {self.width}x{self.height}")
            yield frame_index, frame

    def compute_digest(self) -> str:
        return hash_files([self._decoder.path])
