from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, overload

import numpy as np

from vslot.config.arguments import convert_arguments
from vslot.config.resolution import resolve_settings
from vslot.config.warnings import find_clip_warnings
from vslot.io.staging import validate_directory_name
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.prompting import apply_prompts
from vslot.pipeline.redrawing import TrackRedrawer
from vslot.pipeline.runner import OutputOptions, write_run
from vslot.pipeline.session import Session
from vslot.progress import create_progress_bar, open_percentage_bar
from vslot.storage.edits_file import validate_no_saved_edits
from vslot.storage.run import Run
from vslot.tracking.plausibility import find_result_warnings
from vslot.video import SourceClip
from vslot.video.selection import Input, open_input


@dataclass(frozen=True)
class Segmentation:
    """A result held in memory."""

    masks: np.ndarray  # uint16 [frames, height, width]; 0 is background
    indices: list[int]  # source frame indices
    times: list[float]
    scores: list[dict[int, float]]  # per frame, by id
    warnings: list[str]
    parents: dict[int, int]  # the parent cell of each daughter cell, by id


@overload
def segment(source: Input, output: str | Path, **options: Any) -> Run: ...
@overload
def segment(source: Input, output: None = None, **options: Any) -> Segmentation: ...
@convert_arguments
def segment(
    source: Input,
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    masks: bool = True,
    overlay: bool = True,
    cache: bool = True,
    progress: bool = False,
    **options: Any,
) -> Run | Segmentation:
    """Segment and track the objects in a video, a directory of frames, an image, or uint8 RGB frames.

    With `output`, write or resume that run directory and return its `Run`; otherwise return a `Segmentation`.
    `options` are the fields of `Settings`, and `config`: a run to copy them from.
    """
    settings = resolve_settings(**options)
    clip = open_input(source, settings)
    factory = PipelineFactory(settings, cache)
    if output is None:
        return _segment_in_memory(clip, factory, progress)
    validate_directory_name(Path(output))
    validate_no_saved_edits(Path(output))
    return write_run(
        clip, Path(output), settings, factory, OutputOptions(overwrite, masks, overlay, progress)
    )


def _segment_in_memory(clip: SourceClip, factory: PipelineFactory, progress: bool) -> Segmentation:
    warnings = find_clip_warnings(factory.settings, clip)
    if factory.settings.propagator == "sam2":
        _ = factory.sam_network  # fail before the first pass
    session, windows = Session(factory=factory, clip=clip, refine_offline=True), []
    with create_progress_bar("Segmenting", clip.count, progress) as bar:
        for window in session.windows():
            windows.append(window)
            bar.update(len(window.results))
    refinement = session.refine_tracks(lambda: iter(windows))
    windows = [replace(window, results=list(map(refinement.apply, window.results))) for window in windows]
    results = [result for window in windows for result in window.results]
    if factory.prompts:
        with open_percentage_bar("Applying prompts", progress) as report:
            results = list(apply_prompts(clip, factory, lambda: windows, session.add_warning, report))
    if factory.settings.propagator == "sam2":
        remaining = iter(results)
        windows = [
            replace(window, results=list(islice(remaining, len(window.results)))) for window in windows
        ]
        redrawer = TrackRedrawer(clip, factory, lambda: windows)
        results = list(redrawer.redraw_results({}, session.add_warning, progress))
    masks = np.empty((len(results), clip.height, clip.width), np.uint16)
    for mask, result in zip(masks, results, strict=True):
        mask[:] = result.mask
    warnings += clip.warnings + session.warnings
    return Segmentation(
        masks,
        indices=[result.index for result in results],
        times=[result.time for result in results],
        scores=[result.scores for result in results],
        warnings=warnings
        + find_result_warnings(factory.settings, refinement.counts, session.has_large_motion),
        parents={} if factory.prompts else refinement.parents,
    )
