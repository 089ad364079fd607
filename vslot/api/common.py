"""The result type and keyframe progress reporting that the API functions share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from vslot.progress import create_progress_bar
from vslot.types import Features
from vslot.video import SourceClip


@dataclass(frozen=True)
class Written:
    """The result of `render`, `export`, `extract` and `saliency`."""

    path: Path
    frames: int
    warnings: list[str]
    notes: list[str] = field(default_factory=list)  # such as the id created by a split


def report_progress(
    description: str, keyframes: Iterable[Features], clip: SourceClip, enabled: bool
) -> Iterator[Features]:
    """The keyframe count is not known in advance, so progress is measured by time."""
    start_time = None
    with create_progress_bar(description, clip.count, enabled) as bar:
        for features in keyframes:
            time = features.frame.time
            start_time = time if start_time is None else start_time
            bar.update(min(round((time - start_time) * clip.rate) + 1, clip.count) - bar.n)
            yield features
