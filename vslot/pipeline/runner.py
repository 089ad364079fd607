"""Process one clip into a run directory, for `segment`, `track` and `batch`."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from vslot.config.settings import Settings
from vslot.config.warnings import find_clip_warnings
from vslot.io.output_directory import open_output_directory
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.prompting import apply_prompts
from vslot.pipeline.redrawing import TrackRedrawer
from vslot.pipeline.run_outputs import write_outputs
from vslot.pipeline.run_writer import RunWriter, SamCheckpoints
from vslot.pipeline.session import Session
from vslot.progress import create_progress_bar, open_percentage_bar
from vslot.prompts.resolution import resolve_clip_prompts
from vslot.storage.detections import pack_detections
from vslot.storage.locations import get_file_name
from vslot.storage.model_card import ModelCard, get_model_directory
from vslot.storage.run import Run, SourceInfo
from vslot.tracking.plausibility import find_result_warnings
from vslot.video import SourceClip
from vslot.video.region import Region


@dataclass(frozen=True)
class OutputOptions:
    """Options that do not affect the masks."""

    overwrite: bool = False
    masks: bool = True
    overlay: bool = True
    progress: bool = False


def plan_run(clip: SourceClip, output: Path, settings: Settings, source_run: Run | None = None) -> Run:
    """Return the metadata of the run before its first frame."""
    region = Region(clip.width, clip.height, settings)
    source = SourceInfo(
        names=[get_file_name(path) for path in clip.paths],
        digest=clip.digest,
        width=clip.width,
        height=clip.height,
        pixel_aspect=float(clip.pixel_aspect),
        rate=float(clip.rate),
        mask_digest=region.mask_digest,
        is_folder=any(path.is_dir() for path in clip.paths),
        paths=[path.absolute() for path in clip.paths],
    )
    model_digest = None
    if source_run:  # stored slots do not need the model file
        model_digest = source_run.model_digest
    elif settings.model:
        model_digest = ModelCard.open(get_model_directory(settings)).sha256
    return Run(
        output, version("vslot"), source, settings, model_digest, warnings=find_clip_warnings(settings, clip)
    )


def write_run(
    clip: SourceClip,
    output: Path,
    settings: Settings,
    factory: PipelineFactory,
    output_options: OutputOptions,
    source_run: Run | None = None,
) -> Run:
    """Models load only after the directory is validated. `source_run` supplies stored slots."""
    start_time = time.perf_counter()
    run, prompts = (
        plan_run(clip, output, settings, source_run),
        factory.prompts if settings.has_prompts else None,
    )
    if prompts:
        resolve_clip_prompts(prompts, clip, settings)
        run = replace(run, prompts_digest=prompts.digest)
    with open_output_directory(output) as directory:
        writer = RunWriter(directory, run, overwrite=output_options.overwrite, prompts=prompts)
        if writer.run.stored:
            writer.begin()
        else:
            if settings.propagator == "sam2":
                _ = factory.sam_network  # fail before an existing run is replaced
            session = Session(factory=factory, clip=clip, state=writer.state, refine_offline=True)
            _store_windows(session, writer, clip, output_options.progress)
            refinement = writer.refine(session.refine_tracks)
            warnings = (
                clip.warnings
                + session.warnings
                + find_result_warnings(settings, refinement.counts, session.has_large_motion)
            )
            if prompts:
                with open_percentage_bar("Applying prompts", output_options.progress) as report:
                    writer.replace_results(
                        apply_prompts(clip, factory, writer.read_automatic_windows, warnings.append, report)
                    )
            if settings.propagator == "sam2":
                read_windows = writer.run.read_stored_windows if prompts else writer.read_automatic_windows
                writer.replace_results(
                    TrackRedrawer(clip, factory, read_windows).redraw_results(
                        SamCheckpoints(directory), warnings.append, output_options.progress
                    )
                )
            parents = {} if prompts else refinement.parents
            writer.commit(warnings, stored=True, parents=parents, timings=dict(session.timings))
        return complete_run(writer, clip, output_options, start_time)


def complete_run(
    writer: RunWriter,
    clip: SourceClip,
    options: OutputOptions,
    start_time: float,
    before_completion: Callable[[], None] = lambda: None,
) -> Run:
    """The second pass: write the outputs from the complete store."""
    store_end_time = time.perf_counter()
    overlay_clip = clip if options.overlay else None
    tracks = write_outputs(writer.directory, writer.run, overlay_clip, options.masks, options.progress)
    before_completion()
    now = time.perf_counter()
    timings = writer.run.timings | {"writing": now - store_end_time, "total": now - start_time}
    return writer.complete(tracks, {stage: round(seconds, 3) for stage, seconds in timings.items()})


def _store_windows(session: Session, writer: RunWriter, clip: SourceClip, progress: bool) -> None:
    """The first pass. An existing run is replaced only after the first window has succeeded."""
    description, has_begun = "Resuming" if writer.run.windows else "Segmenting", False
    with (
        create_progress_bar(description, clip.count, progress, writer.run.frames) as bar,
        closing(session.windows()) as windows,
    ):
        for window in windows:
            if not has_begun:
                writer.begin()
                has_begun = True
            for result in window.results:
                writer.add(result)
            writer.checkpoint(pack_detections(window), session.state(), clip.warnings + session.warnings)
            bar.update(len(window.results))
