"""Verify that a source still yields the frames of a run."""

import math
from dataclasses import replace
from itertools import islice
from pathlib import Path

from vslot.errors import VslotError
from vslot.storage.run import Run
from vslot.video import SourceClip, open_clip
from vslot.video.name_order import sort_by_integer_groups
from vslot.video.paths import is_image_source, list_images
from vslot.video.reader import DEFAULT_FPS, hash_files
from vslot.video.selection import Input, get_input_paths, open_input


def open_verified_source(run: Run, source: Input) -> SourceClip:
    """Open `source` with the run's frame selection and times. Raises VslotError if its content differs."""
    settings, paths = run.settings, get_input_paths(source)
    if settings.source_fps is None and paths and all(map(is_image_source, paths)) and _has_default_times(run):
        # The files may have timestamps that the version that made this run ignored.
        settings = replace(settings, source_fps=DEFAULT_FPS)
    try:
        clip = open_input(source, settings)
    except VslotError:
        _verify_digest(run, open_clip(source))  # a digest mismatch is the more informative error
        raise
    _verify_digest(run, clip)
    return clip


def _has_default_times(run: Run) -> bool:
    """Return whether the run's frame times are those of a source without timestamps."""
    if run.source.rate != min(DEFAULT_FPS, run.settings.fps or math.inf):
        return False
    first_two = islice(run.read_stored_masks(), 2)
    return all(math.isclose(result.time, result.index / DEFAULT_FPS) for result in first_two)


def _verify_digest(run: Run, clip: SourceClip) -> None:
    if clip.digest == run.source.digest:
        return
    if len(clip.paths) == 1 and _compute_legacy_digest(clip.paths[0]) == run.source.digest:
        raise VslotError(
            f"{clip.path}: the vslot that made {run.path} read it in another order or as another number "
            "of frames, so the masks do not fit; segment it again"
        )
    names = ", ".join(map(str, clip.paths)) or "frames"
    raise VslotError(f"{names}: the content is not what {run.path} was made from")


def _compute_legacy_digest(path: Path) -> str:
    """Return the digest of older versions, in which a frame was always one file or one page."""
    return hash_files(sort_by_integer_groups(list_images(path)) if path.is_dir() else [path])
