"""Copy an interval of a video's audio into an MP4."""

import math
from collections.abc import Generator, Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import av.filter
from av.container import OutputContainer

from vslot.video.container import open_video, read_packets
from vslot.video.paths import is_image_source

_SAMPLE_RATE_HZ = 48000
_CHANNEL_LAYOUT = "stereo"


def has_audio(path: Path) -> bool:
    if is_image_source(path):
        return False
    with open_video(path) as (container, _):
        return any(stream.codec_context for stream in container.streams.audio)


class AudioWriter:
    """Always re-encodes to AAC, which cuts at the exact sample and plays in browsers."""

    def __init__(self, output: OutputContainer, path: Path, start: float, end: float | None) -> None:
        self._output = output
        self._stream = output.add_stream("aac", _SAMPLE_RATE_HZ, layout=_CHANNEL_LAYOUT)
        self._path, self._start, self._end = path, start, math.inf if end is None else end
        self._frames: Generator[av.AudioFrame] | None = None
        self._sample_count = 0

    def write_until(self, origin: float, seconds: float) -> None:
        """Write audio up to output time `seconds`. `origin` is the source time of the first video frame."""
        start = max(origin, self._start)
        if self._frames is None:
            self._frames = _decode_audio(self._path, start)
        while self._sample_count < min(seconds, self._end - start) * _SAMPLE_RATE_HZ:
            frame = next(self._frames, None)
            if frame is None:
                return
            frame.pts, frame.time_base = self._sample_count, Fraction(1, _SAMPLE_RATE_HZ)
            self._sample_count += frame.samples
            self._output.mux(self._stream.encode(frame))

    def flush(self) -> None:
        self._output.mux(self._stream.encode(None))

    def close(self) -> None:
        if self._frames:
            self._frames.close()


def _decode_audio(path: Path, start: float) -> Generator[av.AudioFrame]:
    """Yield the audio from `start` seconds after the first video frame, with gaps filled by silence."""
    with open_video(path) as (container, video):
        stream = next(stream for stream in container.streams.audio if stream.codec_context)
        start += float((video.start_time or 0) * (video.time_base or 0))
        graph = av.filter.Graph()
        graph.link_nodes(
            graph.add_abuffer(template=stream),
            graph.add("atrim", f"start={start:.6f}"),
            graph.add("asetpts", f"PTS-({start:.6f})/TB"),
            graph.add("aresample", f"{_SAMPLE_RATE_HZ}:async=1:first_pts=0"),
            graph.add("aformat", f"sample_fmts=fltp:channel_layouts={_CHANNEL_LAYOUT}"),
            graph.add("asetnsamples", "n=1024:p=0"),
            graph.add("abuffersink"),
        ).configure()
        for packet in read_packets(container):
            if packet.stream_index == stream.index:
                with suppress(av.FFmpegError):  # a corrupt packet becomes silence
                    for frame in stream.decode(packet):
                        graph.push(frame)
                yield from _drain_graph(graph)
        graph.push(None)
        yield from _drain_graph(graph)


def _drain_graph(graph: av.filter.Graph) -> Iterator[av.AudioFrame]:
    with suppress(BlockingIOError, EOFError):
        while isinstance(frame := graph.pull(), av.AudioFrame):
            yield frame
