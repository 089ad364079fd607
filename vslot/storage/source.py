"""Reopen the source of a run, and redact the pixels that its ignore mask covers."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import cv2
import numpy as np

from vslot.errors import VslotError
from vslot.storage.locations import get_ignore_mask_copy_name
from vslot.storage.run import Run
from vslot.storage.source_verification import open_verified_source
from vslot.threads import get_queue_depth, prefetch
from vslot.types import Frame, Result
from vslot.video import SourceClip
from vslot.video.region import Region, read_ignore_mask
from vslot.video.selection import Input


def reopen_source(run: Run, source: Input | None) -> SourceClip:
    """Open the run's frames, from `source` if they have moved."""
    if source is None:
        source = run.source.paths
        if not source:
            raise VslotError(f"{run.path}: was made from frames in memory; pass them as the source")
        for path in run.source.paths:
            if not path.exists():
                raise VslotError(f"{path}: the run's source is missing; pass its new path with --source")
    return open_verified_source(run, source)


def zip_with_frames(run: Run, clip: SourceClip, results: Iterable[Result]) -> Generator[tuple[Frame, Result]]:
    """Yield each result with its redacted frame."""
    with closing(
        prefetch(_read_redacted_frames(run, clip), get_queue_depth(clip.width, clip.height))
    ) as frames:
        for frame, result in zip_longest(frames, results):
            if frame is None or result is None or frame.index != result.index:
                raise VslotError(f"{run.path}: its masks do not match the frames of the source")
            yield frame, result


def _read_redacted_frames(run: Run, clip: SourceClip) -> Iterator[Frame]:
    yield from map(create_redactor(run, clip), clip.frames())


def create_redactor(run: Run, clip: SourceClip) -> Callable[[Frame], Frame]:
    """Return a function that zeroes the pixels under the run's ignore mask."""
    mask_path = run.settings.ignore_mask
    if mask_path is None:
        return lambda frame: frame
    advice = f"put the run's ignore mask at {run.path / get_ignore_mask_copy_name(mask_path)}"
    if not Path(mask_path).exists():
        raise VslotError(f"{mask_path}: is missing, and what it covers must not be shown; {advice}")
    if Region(clip.width, clip.height, run.settings).mask_digest != run.source.mask_digest:
        raise VslotError(f"{mask_path}: has changed, and what it covered must not be shown; {advice}")
    valid_mask = (~read_ignore_mask(Path(mask_path), (clip.width, clip.height))).view(np.uint8)
    return lambda frame: replace(frame, rgb=cv2.copyTo(frame.rgb, valid_mask))
