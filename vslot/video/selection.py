"""Open any input, and select its frames by time range and frame rate."""

import math
import os
from collections.abc import Generator, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np

from vslot.config.settings import Settings
from vslot.errors import VslotError
from vslot.resizing import Size
from vslot.types import Frame
from vslot.video.arrays import ArrayReader
from vslot.video.concatenation import ConcatenatedReader
from vslot.video.images import ImageSequenceReader
from vslot.video.paths import is_image_source, validate_input_path
from vslot.video.reader import FrameReader
from vslot.video.video_file import VideoReader

type AnyPath = str | os.PathLike[str]
type Input = AnyPath | Sequence[AnyPath] | np.ndarray | Sequence[np.ndarray]

_TIMESTAMP_TOLERANCE_SECONDS = 6e-4  # Matroska rounds timestamps to milliseconds
_JITTER_TOLERANCE_FRAMES = 0.25  # a frame this early still counts as on time for sampling


class SourceClip:
    """A `vslot.types.Clip` over the selected frames of a source. Created by `open_clip`."""

    def __init__(self, source: FrameReader, paths: Sequence[Path], selected: np.ndarray, rate: float) -> None:
        self._source = source
        self.frame_indices = selected  # source indices, ascending
        self.paths = tuple(paths)  # the parts of the recording; empty for arrays
        self.path = paths[0] if paths else None
        self.width, self.height, self.pixel_aspect = source.width, source.height, source.pixel_aspect
        self.rate = rate  # nominal frame rate after selection
        self.count = len(selected)  # includes corrupt frames, which are detected only when read

    @property
    def warnings(self) -> list[str]:
        """Complete only after all frames have been read."""
        return list(self._source.warnings)

    @cached_property
    def digest(self) -> str:
        return self._source.compute_digest()

    def iter_frame_names(self) -> Iterator[tuple[int, str]]:
        """Yield each selected frame's index and the stem of its mask file."""
        return (
            (frame_index, self._source.get_frame_name(frame_index))
            for frame_index in self.frame_indices.tolist()
        )

    def select_frames(self, selected: slice | np.ndarray) -> SourceClip:
        """Return a subset of the frames, without reopening or rehashing the source."""
        part = SourceClip(self._source, self.paths, self.frame_indices[selected], self.rate)
        part.digest = self.digest
        return part

    def frames(self, first: int = 0, size: Size | None = None) -> Generator[Frame]:
        source, frame_indices = self._source, self.frame_indices[self.frame_indices >= first]
        if len(frame_indices) == 0:
            return
        frame_index = None
        for frame_index, rgb in source.read(frame_indices, size or (self.width, self.height)):
            yield Frame(
                frame_index, float(source.times[frame_index]), source.get_frame_name(frame_index), rgb
            )
        if frame_index is None and len(frame_indices) == self.count:
            raise VslotError(f"{source.label}: none of the selected frames can be decoded; it is corrupt")


def open_clip(
    source: Input,
    start: float = 0.0,
    end: float | None = None,
    fps: float | None = None,
    source_fps: float | None = None,
) -> SourceClip:
    """Open a video, GIF, directory, image or RGB arrays, from `start` up to `end` seconds.

    A list of paths is one recording in several parts, read in the given order. `fps` subsamples the frames.
    `source_fps` replaces the source's timestamps with a constant rate.
    """
    for option, value in (("--fps", fps), ("--source-fps", source_fps)):
        if value is not None and not 0 < value < math.inf:
            raise VslotError(f"{option}: must be above 0, not {value}")
    paths = [validate_input_path(path) for path in get_input_paths(source)]
    if paths:
        reader = _open_paths(paths, warn_assumed_rate=source_fps is None)
    else:
        reader = ArrayReader(cast(Sequence[np.ndarray], source))
    if source_fps is not None:
        reader.rate, reader.times = source_fps, np.arange(len(reader.times)) / source_fps
    return SourceClip(
        reader, paths, _select_frame_indices(reader, start, end, fps), min(reader.rate, fps or math.inf)
    )


def get_input_paths(source: object) -> list[Path]:
    """Return the paths in `source`, or an empty list for arrays."""
    parts = source if isinstance(source, list | tuple) else [source]
    paths = [Path(part) for part in parts if isinstance(part, str | os.PathLike)]
    if 0 < len(paths) < len(parts):
        raise VslotError(f"{paths[0]}: a list must hold either paths or frames, not both")
    return paths


def open_input(source: Input, settings: Settings) -> SourceClip:
    return open_clip(
        source, start=settings.start, end=settings.end, fps=settings.fps, source_fps=settings.source_fps
    )


def _open_paths(paths: list[Path], warn_assumed_rate: bool) -> FrameReader:
    parts: dict[Path, FrameReader] = {}
    for path in paths:
        if path.resolve() in parts:
            raise VslotError(f"{path}: is given twice")
        part = ImageSequenceReader(path) if is_image_source(path) else VideoReader(path)
        if part.is_rate_assumed and warn_assumed_rate:
            part.warn(f"no timestamps; assuming {part.rate:g} fps; set --source-fps to override")
        parts[path.resolve()] = part
    return part if len(parts) == 1 else ConcatenatedReader(list(parts.values()))


def get_selection_time[T: (float, np.ndarray)](time: T, rate: float) -> T:
    """Return the time to compare with --start and --end, allowing for rounded timestamps."""
    return time + min(_TIMESTAMP_TOLERANCE_SECONDS, _JITTER_TOLERANCE_FRAMES / rate)


def get_sample_index[T: (float, np.ndarray)](elapsed: T, rate: float, fps: float) -> T:
    """--fps selects the first frame of each sample index.

    `elapsed` is relative to the first selected frame.
    """
    return (elapsed + _JITTER_TOLERANCE_FRAMES / max(rate, fps)) * fps // 1


def _select_frame_indices(
    source: FrameReader, start: float, end: float | None, fps: float | None
) -> np.ndarray:
    times = get_selection_time(source.times, source.rate)
    selected = np.flatnonzero((times >= start) & (times < (math.inf if end is None else end)))
    if len(selected) == 0:
        time_range = f"from {start:g} s " + ("on" if end is None else f"to {end:g} s")
        raise VslotError(
            f"{source.label}: no frames {time_range}; its last frame is at {source.times[-1]:.3f} s"
        )
    if fps is None:
        return selected
    sample_indices = get_sample_index(source.times[selected] - source.times[selected[0]], source.rate, fps)
    return selected[np.unique(sample_indices, return_index=True)[1]]
