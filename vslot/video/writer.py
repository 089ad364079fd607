"""Write frames atomically to an MP4, GIF or MOV."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

import av
import numpy as np

from vslot.errors import VslotError
from vslot.video.audio import AudioWriter, has_audio
from vslot.video.encoders import GifEncoder, H264Encoder, ProResEncoder

ENCODERS: dict[str, type[H264Encoder | GifEncoder | ProResEncoder]] = {
    "mp4": H264Encoder,
    "gif": GifEncoder,
    "mov": ProResEncoder,
}


class VideoWriter:
    """Context manager that writes H.264, GIF, or MOV with alpha, depending on the suffix of `path`.

    `rate` is nominal: it sets the duration of the last frame. `audio_from` is (video, start, end) in seconds,
    and copies that video's audio, if any, into an MP4. No metadata is copied.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        width: int,
        height: int,
        rate: float,
        pixel_aspect: float = 1.0,
        audio_from: tuple[str | os.PathLike[str], float, float | None] | None = None,
    ) -> None:
        self.path = Path(path)
        # unique per writer
        self._temporary_path = self.path.with_name(f".vslot-{secrets.token_hex(4)}.partial")
        self._width, self._height, self._rate, self._aspect = width, height, rate, pixel_aspect
        self._audio_from = audio_from
        self._audio: AudioWriter | None = None
        self._origin = 0.0
        self._last_tick: int | None = None

    def __enter__(self) -> Self:
        container_format = self.path.suffix.lower().removeprefix(".")
        if container_format not in ENCODERS:
            raise VslotError(f"{self.path}: a video's name must end in .mp4 or .gif, or .mov for alpha")
        is_gif = container_format == "gif"
        with self._wrap_write_errors(), ExitStack() as cleanup:
            self._temporary_path.touch()  # FFmpeg would report a bad directory only at the first packet
            cleanup.callback(self._temporary_path.unlink, missing_ok=True)
            options = {} if is_gif else {"movflags": "+faststart"}
            self._output = av.open(str(self._temporary_path.absolute()), "w", container_format, options)
            cleanup.callback(self._abort)
            self._encoder = ENCODERS[container_format](
                self._output, self._width, self._height, self._rate, self._aspect
            )
            self._encoder.stream.time_base = self._encoder.stream.codec_context.time_base = (
                self._encoder.time_base
            )
            if self._audio_from and not is_gif and has_audio(Path(self._audio_from[0])):
                source, start, end = self._audio_from
                self._audio = AudioWriter(self._output, Path(source), start, end)
                cleanup.callback(self._audio.close)
            self._cleanup = cleanup.pop_all()
        return self

    def write(self, rgb: np.ndarray, time: float) -> None:
        """Append a uint8 frame, RGBA for a MOV, at its source `time`. The first frame plays at 0."""
        shape = self._height, self._width, self._encoder.channels
        if rgb.shape != shape or rgb.dtype != np.uint8:
            raise ValueError(f"expected uint8 {shape}, not {rgb.dtype} {rgb.shape}")
        if self._last_tick is None:
            self._origin = time
        tick = round((time - self._origin) / self._encoder.time_base)
        if self._last_tick is not None and tick < self._last_tick + self._encoder.min_frame_ticks:
            if isinstance(self._encoder, GifEncoder):
                return
            tick = self._last_tick + self._encoder.min_frame_ticks
        frame = self._encoder.convert(rgb)
        frame.pts, frame.time_base, self._last_tick = tick, self._encoder.time_base, tick
        with self._wrap_write_errors():
            self._encode_frame(frame)
            if self._audio:
                self._audio.write_until(self._origin, time - self._origin + 1 / self._rate)

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._cleanup:
            if error_type is not None:
                return
            if self._last_tick is None:
                raise VslotError(f"{self.path}: no frames to write")
            with self._wrap_write_errors():
                self._encode_frame(None)
                if self._audio:
                    self._audio.flush()
                self._output.close()
                self._temporary_path.replace(self.path)

    def _encode_frame(self, frame: av.VideoFrame | None) -> None:
        for packet in self._encoder.stream.encode(frame):
            # Only the last frame's duration matters; the others last until the next timestamp.
            packet.duration = max(round(1 / self._rate / packet.time_base), self._encoder.min_frame_ticks)
            self._output.mux(packet)

    def _abort(self) -> None:
        with suppress(av.FFmpegError):  # do not mask the original error
            self._output.close()

    @contextmanager
    def _wrap_write_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, av.FFmpegError) as error:
            raise VslotError(f"{self.path}: cannot be written: {error.strerror}") from error
