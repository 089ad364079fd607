"""Fill a training set with excerpts, sampled evenly across clips regardless of their length."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from vslot.batches.messages import redact_paths
from vslot.config.settings import Settings
from vslot.errors import VslotError
from vslot.pipeline.factory import PipelineFactory
from vslot.progress import create_progress_bar
from vslot.training.config import TrainingConfig
from vslot.training.data import EXCERPT_KEYFRAME_COUNT, extract_excerpt_arrays
from vslot.training.model_directory import EXCERPT_PATTERN, ModelDirectory
from vslot.training.process_group import ProcessGroup
from vslot.video import SourceClip
from vslot.video.selection import open_input

MAX_EXTRACTION_TIME_FRACTION = 1 / 3  # of --minutes
MIN_TRAINING_FRAME_COUNT = 512  # even for few steps, the projection is initialized from varied footage


def generate_excerpts(source: Path, settings: Settings) -> Iterator[SourceClip]:
    """Yield the first excerpt of a clip, then the others in random order."""
    clip = open_input(source, settings)
    frame_count = round(EXCERPT_KEYFRAME_COUNT * max(clip.rate / (settings.key_rate or clip.rate), 1))
    start_indices = np.random.default_rng(settings.seed).permutation(
        np.arange(frame_count, clip.count - 1, frame_count)
    )
    for start in (0, *start_indices):
        yield clip.select_frames(slice(start, start + frame_count))


def extract_excerpts(
    root: Path,
    sources: list[Path],
    directory: ModelDirectory,
    factory: PipelineFactory,
    config: TrainingConfig,
    group: ProcessGroup,
    progress: bool,
) -> None:
    """Extract excerpts round-robin until the budget or the footage is exhausted, but at least one.

    Existing excerpts are kept. An unreadable clip is skipped with a warning.
    """

    def warn(warning: str) -> None:
        directory.warn(redact_paths(warning, factory.settings, root, directory.path))

    order = np.random.default_rng(factory.settings.seed).permutation(len(sources))[group.rank :: group.size]
    queue = deque((n, enumerate(generate_excerpts(sources[n], factory.settings))) for n in order)
    deadline = time.monotonic() + 60 * MAX_EXTRACTION_TIME_FRACTION * (config.minutes or np.inf)
    target_count = (
        np.inf
        if config.steps is None
        else max(config.steps * config.batch * config.length, MIN_TRAINING_FRAME_COUNT)
    )
    frame_count = size_bytes = 0
    with create_progress_bar("Extracting", len(queue), progress, unit="excerpt") as bar:
        while queue and not (
            frame_count and (time.monotonic() > deadline or frame_count >= target_count / group.size)
        ):
            clip_index, remaining = queue.popleft()
            try:
                round_index, clip = next(remaining)
                name = EXCERPT_PATTERN.replace("*", f"{round_index:05}-{clip_index:06}")
                data = (
                    None
                    if (directory.path / name).exists()
                    else _serialize_excerpt(clip, factory, config, warn)
                )
            except StopIteration:
                continue
            except VslotError as error:
                warn(f"{sources[clip_index]}: {str(error).removeprefix(f'{sources[clip_index]}: ')}; skipped")
                continue
            if data:
                if frame_count and size_bytes + len(data) > config.disk * 1e9 / group.size:
                    directory.warn(f"--disk: {config.disk:g} GB is full, so some footage is unused")
                    return
                directory.write(name, data)
            with safe_open(directory.path / name, "np") as excerpt:
                frame_count += len(excerpt.get_tensor("times"))
            size_bytes += (directory.path / name).stat().st_size
            queue.append((clip_index, remaining))
            bar.total += round_index > 0
            bar.update()


def _serialize_excerpt(
    clip: SourceClip, factory: PipelineFactory, config: TrainingConfig, warn: Callable[[str], None]
) -> bytes:
    arrays = extract_excerpt_arrays(factory, clip)
    if not config.samples:
        del arrays["pictures"]  # the footage may be private, and an unfinished directory may be shared
    for warning in clip.warnings:
        warn(warning)
    return save(arrays)
