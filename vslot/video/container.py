"""Open a video container and demultiplex its packets."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from vslot.errors import VslotError
from vslot.video.paths import wrap_read_errors

_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg would render these text files as video


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    with wrap_read_errors(path):
        try:
            container = av.open(path)  # in a str, a colon would be parsed as a protocol
        except FileNotFoundError, PermissionError:
            raise
        except av.FFmpegError as error:
            raise VslotError(f"{path}: {_diagnose_open_failure(path)}") from error
    with container, wrap_decode_errors(path):
        if container.format.name in _TEXT_FORMATS:
            raise VslotError(f"{path}: not a video")
        streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
        if not streams:
            raise VslotError(f"{path}: no video in this file")
        stream = streams[0]
        if stream.codec_context is None:
            raise VslotError(f"{path}: the video's codec is not supported; convert it to H.264")
        stream.codec_context.thread_type = "SLICE"  # frame threads hide decoding errors
        if stream.codec_context.name == "h264":
            # With slice threads, the decoder neither reports nor conceals corrupt slices.
            stream.codec_context.thread_count = 1
        yield container, stream


@contextmanager
def wrap_decode_errors(path: Path) -> Iterator[None]:
    """Convert FFmpeg errors to a VslotError that names `path`."""
    try:
        yield
    except av.FFmpegError as error:
        raise VslotError(f"{path}: cannot be decoded: {error.strerror}") from error


def read_packets(container: InputContainer) -> Iterator[av.Packet]:
    """Yield the packets of all streams, up to the first parse error."""
    with suppress(av.InvalidDataError):
        yield from (packet for packet in container.demux() if packet.size)


def _diagnose_open_failure(path: Path) -> str:
    with path.open("rb") as file:
        header = file.read(64)
    if header[4:8] == b"ftyp":
        return "the file is incomplete: its index (moov) is missing or corrupt, as in an aborted recording"
    if header.startswith(b"version https://git-lfs"):
        return "not a video but a Git LFS pointer; run `git lfs pull`"
    return "not a video, or too corrupt to open"
