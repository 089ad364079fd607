import glob
import math
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from vslot.api.common import Written
from vslot.config.arguments import convert_arguments
from vslot.config.warnings import find_unused_export_options
from vslot.editing.edited_run import EditedRun
from vslot.editing.edits import Edits, Labels
from vslot.editing.frame_edits import FrameEdits
from vslot.errors import VslotError
from vslot.exports import FORMATS, Format
from vslot.exports.annotations import AnnotatedVideo, read_annotated_videos
from vslot.exports.classes import parse_classes
from vslot.exports.clips import ExportClip, find_runs, match_runs, strip_common_components
from vslot.exports.image_files import list_image_files
from vslot.exports.zones import Zones, parse_zones
from vslot.io.staging import is_file_name, stage_directory, stage_file
from vslot.progress import create_progress_bar
from vslot.storage.run import RUN_FILE, TRACKS_FILE, Run
from vslot.storage.source import reopen_source, zip_with_frames
from vslot.types import Frame, Result
from vslot.video.selection import Input, get_input_paths


@convert_arguments
def export(
    run: Run | str | Path,
    output: str | Path,
    format: str,
    *,
    keep: Collection[int] | None = None,
    drop: Collection[int] = (),
    merge: Sequence[Sequence[int]] = (),
    label: Labels | None = None,
    classes: str | Sequence[str] | None = None,
    swap: FrameEdits = (),
    split: FrameEdits = (),
    edits: bool = True,
    soft: bool = False,
    every: int = 1,
    zone: Zones = (),
    pixels_per_unit: float | None = None,
    annotations: str | Path | None = None,
    source: Input | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Written:
    """Export the masks of a run, or of every run below a directory.

    `output` is a file with the format's suffix, or else a directory. `merge` has groups of ids. `label` is
    one name for all tracks, or names by id. `swap` has (id, id, frame) and `split` has (id, frame) entries.
    These apply on top of the saved edits, which `edits=False` ignores.
    `soft` feathers mattes and cutouts. `every` is the frame stride for yolo. `classes` sets the class list
    and its order. `annotations` is a file with the ids for ytvis. For summary, `zone` has a box or a
    polygon by name, and `pixels_per_unit` scales distances and speeds.
    """
    if format not in FORMATS:
        raise VslotError(f"--format: {format!r} is not one of {', '.join(FORMATS)}")
    if annotations and format != "ytvis":
        raise VslotError("--annotations: only --format ytvis takes ids from a file")
    if annotations and classes is not None:
        raise VslotError("--classes: cannot be combined with --annotations, whose file lists the categories")
    class_names = parse_classes(classes)
    if not isinstance(every, int) or every < 1:
        raise VslotError(f"--every: must be an integer from 1 up, not {every}")
    zones = parse_zones(zone or ())
    if pixels_per_unit is not None and not 0 < pixels_per_unit < math.inf:
        raise VslotError(f"--pixels-per-unit: must be above 0, not {pixels_per_unit}")
    root, path, format_spec, warnings = Path(run), Path(output), FORMATS[format], list[str]()
    new_edits = Edits(keep, drop, merge, label or {}, swap, split)
    videos = read_annotated_videos(Path(annotations)) if annotations else {}
    runs = find_runs(root, warnings, edits)
    if annotations:
        runs = match_runs(root, runs, videos, annotations, warnings)
    if not runs:
        raise VslotError(f"{root}: has no finished run that can be read ({warnings[0]})")
    if source is not None and len(runs) > 1:
        raise VslotError(f"--source: {root} holds {len(runs)} runs; export them one at a time")
    edited = new_edits.apply(list(runs.values()), root)
    warnings += new_edits.find_unused() + find_unused_export_options(
        format,
        label=bool(label),
        classes=bool(class_names),
        source=source is not None,
        soft=soft,
        every=every > 1,
        zone=bool(zones),
        pixels_per_unit=pixels_per_unit is not None,
    )
    names = strip_common_components(runs) if format_spec.uses_bare_names else list(runs)
    source_paths = [] if source is None else get_input_paths(source)
    sources = [part for run in runs.values() for part in run.source.paths]
    _validate_output(
        path,
        [*names, *(os.path.dirname(files) for files in format_spec.sidecar_patterns)],
        [annotations, *source_paths, *sources],
    )

    module = import_module(f"vslot.exports.{format}")
    as_video = is_file_name(path) and path.suffix.lower() == format_spec.video_suffix
    write = module.write_video if as_video else module.write
    frames = sum(run.frames for run in runs.values())
    with (
        _stage_outputs(
            path,
            format_spec,
            [format_spec.shared_stem] if format_spec.shared_stem else names,
            overwrite,
            warnings,
        ) as targets,
        create_progress_bar("Exporting", frames, progress) as bar,
    ):
        clips = [
            _create_export_clip(name, replace(run, on_frame=bar.update), source, videos.get(name), warnings)
            for name, run in zip(names, edited, strict=True)
        ]
        clips = [
            replace(
                clip,
                soft=soft,
                every=every,
                classes=class_names,
                zones=zones,
                pixels_per_unit=pixels_per_unit or 1,
            )
            for clip in clips
        ]
        warnings += [f"{clip.name}: has no tracks" for clip in clips if not clip.edited.ids]
        for target, part in zip(targets, [clips] if format_spec.shared_stem else clips, strict=True):
            target.parent.mkdir(parents=True, exist_ok=True)
            write(part, target)
    stride = every if "every" in format_spec.supported_options else 1
    written_count = sum(len(range(0, run.frames, stride)) for run in runs.values())
    return Written(path, written_count, warnings, edited[0].notes)


def _create_export_clip(
    name: str, edited: EditedRun, source: Input | None, video: AnnotatedVideo | None, warnings: list[str]
) -> ExportClip:
    def read_frames() -> Iterator[tuple[Frame, Result]]:
        return zip_with_frames(edited.run, reopen_source(edited.run, source), edited.masks())

    def count_source_frames() -> int:
        full_settings = replace(edited.run.settings, start=0, end=None, fps=None)
        return reopen_source(replace(edited.run, settings=full_settings), source).count

    def list_files() -> dict[str, str] | None:
        return list_image_files(
            edited.run, edited.run.source.paths if source is None else get_input_paths(source)
        )

    def open_backbone() -> Callable[[Frame], np.ndarray]:
        from vslot.pipeline.factory import PipelineFactory

        return PipelineFactory(edited.run.settings).create_token_extractor(reopen_source(edited.run, source))

    def warn(message: str) -> None:
        warnings.append(f"{name}: {message}")

    return ExportClip(name, edited, warn, read_frames, count_source_frames, list_files, open_backbone, video)


def _validate_output(path: Path, names: list[str], inputs: list[str | Path | None]) -> None:
    """Reject an output that is an input or a file of a run, even with --overwrite."""
    outputs = {path.resolve(), *((path / name).resolve() for name in names if (path / name).is_dir())}
    if conflicts := outputs & {Path(source_paths).resolve() for source_paths in inputs if source_paths}:
        raise VslotError(f"{min(conflicts)}: is an input; choose another output")
    if ((path.parent if path.name in (RUN_FILE, TRACKS_FILE) else path) / RUN_FILE).is_file():
        raise VslotError(f"{path}: belongs to a run; choose another output")


@contextmanager
def _stage_outputs(
    path: Path, format_spec: Format, names: Collection[str], overwrite: bool, warnings: list[str]
) -> Iterator[list[Path]]:
    """Yield a staging path for each of `names`. They are published at `path` once all are written."""
    suffix = format_spec.file_suffix if len(names) == 1 else ""
    if not is_file_name(path):
        patterns = [
            glob.escape(name) + format_spec.suffix + files for name in names for files in format_spec.patterns
        ]
        with stage_directory(
            path, [*patterns, *format_spec.sidecar_patterns], [], overwrite, warnings
        ) as staging_directory:
            yield [staging_directory / (name + format_spec.suffix) for name in names]
        path.mkdir(parents=True, exist_ok=True)  # even if there was no track to write
    elif path.suffix.lower() != suffix:
        file = f"a {suffix} file or " if suffix else ""
        raise VslotError(f"{path}: the output of this export must be {file}a directory")
    else:
        with stage_file(path, overwrite) as part:
            yield [part]
