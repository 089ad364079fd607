"""Selects the frames from which a background is estimated."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from vslot.detection.foreground.alignment import Aligner, make_thumbnail
from vslot.types import Frame
from vslot.video import SourceClip
from vslot.video.region import Region

MAX_SAMPLE_COUNT, MIN_SAMPLE_COUNT = 15, 4
SAMPLE_PIXEL_BUDGET = 125e6  # frames of 4K and larger give a smaller sample, to bound memory
MIN_STATIC_SECONDS = 2.0  # a camera that stays within the alignment's range for less time counts as moving
MIN_DRIFT_FRACTION = 0.01  # of the long side; a scene that ends after such a shift was left by the camera
BACKGROUND_SECONDS, MIN_BACKGROUND_FRAMES = 120.0, 300  # the interval that one background covers
PROBE_OFFSETS = (2, 6, 18, 54, 162)  # in frames: optical flow sees a pan only between close frames


@dataclass(frozen=True)
class FrameSource:
    """Random access to the frames of a file, cropped to `region`."""

    clip: SourceClip
    region: Region

    def read_frames(self, indices: np.ndarray) -> Generator[Frame]:
        """`indices` are ascending source frame numbers."""
        with closing(
            self.clip.select_frames(self.clip.frame_indices.searchsorted(indices)).frames()
        ) as frames:
            yield from map(self.region.crop_frame, frames)


@dataclass(frozen=True)
class Sample:
    frames: list[Frame]  # empty if the camera moves or the scene is too short
    expiry_index: float = np.inf  # the source frame number from which a new sample is needed
    camera_moved: bool = False


def get_sample_count(shape: tuple[int, ...]) -> int:
    return int(np.clip(SAMPLE_PIXEL_BUDGET / (shape[0] * shape[1]), 7, MAX_SAMPLE_COUNT))


def select_evenly(frame_count: int, sample_count: int) -> np.ndarray:
    return np.unique(np.linspace(0, frame_count - 1, sample_count).round().astype(int))


def take_static_frames(first: Frame, later: Iterable[Frame]) -> tuple[list[Frame], Frame | None, bool]:
    """Return the frames of the scene of `first`, the frame that ends it, and whether the camera moved.

    A single frame that differs, such as a flash or a hand in front of the lens, does not end the scene.
    """
    aligner, frames, mismatch = Aligner(make_thumbnail(first.rgb)), [first], None
    has_drifted = False
    for frame in later:
        alignment = aligner.align(make_thumbnail(frame.rgb))
        if alignment.camera_moved or (mismatch and alignment.scene_changed):
            return frames, mismatch or frame, alignment.camera_moved or has_drifted
        mismatch = frame if alignment.scene_changed else None
        has_drifted |= not mismatch and bool(np.hypot(*alignment.shift) > MIN_DRIFT_FRACTION)
        frames += [] if mismatch else [frame]
    return frames, mismatch, has_drifted


def sample_file(source: FrameSource, first: Frame) -> Sample:
    """Sample the scene that starts at `first`."""
    indices = source.clip.frame_indices[source.clip.frame_indices.searchsorted(first.index) :]
    interval = max(round(BACKGROUND_SECONDS * source.clip.rate), MIN_BACKGROUND_FRAMES)
    indices = indices if len(indices) < 1.5 * interval else indices[:interval]
    expiry, sample_count = int(indices[-1]) + 1, get_sample_count(first.rgb.shape)
    while len(indices) >= MIN_SAMPLE_COUNT:
        selected = select_evenly(len(indices), sample_count)
        offsets = np.union1d(selected[1:], [offset for offset in PROBE_OFFSETS if 2 * offset < selected[1]])
        with closing(source.read_frames(indices[offsets.astype(int)])) as later:
            frames, end, camera_moved = take_static_frames(first, later)
        if end and camera_moved and end.time - first.time < MIN_STATIC_SECONDS:
            return Sample([], camera_moved=True)
        sample = [frame for frame in frames if frame.index in indices[selected]]
        if end is None or 2 * len(sample) > sample_count:
            return Sample(sample if len(sample) >= MIN_SAMPLE_COUNT else [], expiry)
        indices = indices[indices < end.index]
    return Sample([])


def extend_sample(frames: list[Frame], frame: Frame) -> list[Frame]:
    """Add a frame of a stream to its sample, if one is due, so that the sample stays evenly spread."""
    max_count, duration = get_sample_count(frame.rgb.shape), frames[-1].time - frames[0].time
    if frame.time - frames[-1].time <= min(duration, BACKGROUND_SECONDS) / (max_count / 2):
        return frames
    frames = [*frames, frame]
    if len(frames) > max_count:
        times = np.array([each.time for each in frames])
        del frames[0 if duration > BACKGROUND_SECONDS else 1 + int(np.argmin(times[2:] - times[:-2]))]
    return frames
