from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import ExitStack, closing
from itertools import count, zip_longest
from pathlib import Path
from typing import Any

from vslot.api.common import Written
from vslot.config.arguments import convert_arguments
from vslot.config.warnings import find_unused_render_options
from vslot.editing.edited_run import EditedRun
from vslot.editing.edits import Edits, Labels
from vslot.editing.frame_edits import FrameEdits
from vslot.editing.review import open_review
from vslot.errors import VslotError
from vslot.exports.clips import find_finished_runs, strip_common_components
from vslot.io.output_directory import OutputDirectory, open_output_directory
from vslot.io.staging import is_file_name, stage_directory, stage_file
from vslot.progress import create_progress_bar
from vslot.storage.run import OVERLAY_FILE, REPORT_FILE, Run
from vslot.storage.source import create_redactor, reopen_source, zip_with_frames
from vslot.types import Frame, Result
from vslot.video import SourceClip
from vslot.video.audio import has_audio
from vslot.video.selection import Input
from vslot.visualization.fonts import find_font
from vslot.visualization.overlay_writer import AudioSource, Panel, open_overlay_writer
from vslot.visualization.report import Report
from vslot.visualization.style import Style

OVERLAY_SUFFIXES = (".mp4", ".gif")


@convert_arguments
def render(
    run: Run | str | Path,
    output: str | Path | None = None,
    *,
    keep: Collection[int] | None = None,
    drop: Collection[int] = (),
    merge: Sequence[Sequence[int]] = (),
    label: Labels | None = None,
    swap: FrameEdits = (),
    split: FrameEdits = (),
    edits: bool = True,
    compare: Run | str | Path | None = None,
    audio: bool = False,
    source: Input | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **options: Any,
) -> Written:
    """Draw a run's masks over its source. `options` are the fields of `Style`.

    `output` is an .mp4 or .gif file, or a directory for PNG frames. By default the run's overlay is replaced.
    Tracks are edited as in `export`. `audio` copies the source's audio into an .mp4. For a directory of runs,
    each run's own overlay is replaced. `compare` is a second run of the same frames, which is drawn on the
    right, with its saved edits.
    """
    root, style, warnings = Path(run), Style.resolve(**options), list[str]()
    runs = list(find_finished_runs(root, warnings, edits).values())
    for option, value in (("--output", output), ("--source", source), ("--compare", compare)):
        if value is not None and len(runs) > 1:
            raise VslotError(f"{option}: {root} holds {len(runs)} runs; render them one at a time")
    new_edits = Edits(keep, drop, merge, label or {}, swap, split)
    edited_runs = new_edits.apply(runs, root)
    compared = [] if compare is None else [_open_compared_run(Path(compare), runs[0], edits)]
    drawn_runs = [*edited_runs, *compared]
    if style.color_by == "slot":
        _validate_slots([edited.run for edited in drawn_runs])
        if new_edits != Edits():
            warnings.append("edit options have no effect with --color-by slot")
    elif missing := set(style.ids or ()).difference(*(edited.ids.values() for edited in drawn_runs)):
        raise VslotError(f"--ids: {root} has no track {', '.join(map(str, sorted(missing)))}")
    if style.labels:
        for name in {name for edited in drawn_runs for name in edited.labels.values()}:
            find_font(name)  # fail now, not when the track first appears
    warnings += new_edits.find_unused() + find_unused_render_options(
        style.fill, options.get("opacity"), style.labels, bool(label)
    )
    outputs = [
        _render_run(run, edited, compared, output, style, audio, source, overwrite, progress)
        for run, edited in zip(runs, edited_runs, strict=True)
    ]
    return Written(
        outputs[0].path if len(outputs) == 1 else root,
        sum(written.frames for written in outputs),
        [warning for written in outputs for warning in written.warnings] + warnings,
        outputs[0].notes,
    )


def _open_compared_run(path: Path, run: Run, saved_edits: bool) -> EditedRun:
    other = Run.open(path, edits=saved_edits)
    if other.source.digest != run.source.digest:
        raise VslotError(f"--compare: {path} was made from another source than {run.path}")
    if any(a != b for a, b in zip_longest(run.iter_frame_indices(), other.iter_frame_indices())):
        raise VslotError(
            f"--compare: {path} has other frames than {run.path}; use the same --start, --end and --fps"
        )
    return Edits().apply([other], path)[0]


def _validate_slots(runs: list[Run]) -> None:
    for run in runs:
        if not run.has_automatic_slots:
            raise VslotError(f"--color-by slot: {run.path} was made with prompts, so it has no slots")


def _read_drawn_masks(edited: EditedRun, clip: SourceClip, style: Style) -> Generator[Result]:
    if style.color_by == "track":
        return edited.run.masks()
    from vslot.pipeline.slot_masks import compose_slot_masks  # slow to import

    return compose_slot_masks(edited.run, clip)


def _create_panels(drawn_runs: list[EditedRun], style: Style) -> list[Panel]:
    """A caption is the last directory name in which the runs' paths differ."""
    names = strip_common_components([edited.run.path.resolve().as_posix() for edited in drawn_runs])
    return [
        Panel(edited.labels if style.color_by == "track" else None, Path(name).name if len(names) > 1 else "")
        for edited, name in zip(drawn_runs, names, strict=True)
    ]


def _render_run(
    run: Run,
    edited: EditedRun,
    compared: list[EditedRun],
    output: str | Path | None,
    style: Style,
    audio: bool,
    source: Input | None,
    overwrite: bool,
    progress: bool,
) -> Written:
    """The overlay shows `edited` and `compared`. The report shows `run`, which has only the saved edits."""
    clip = reopen_source(run, source)
    path = run.path / OVERLAY_FILE if output is None else Path(output)
    if path.exists() and any(map(path.samefile, clip.paths)):
        raise VslotError(f"{path}: is the run's source; choose another output")
    audio_source = _get_audio_source(run, clip, path) if audio else None

    warnings: list[str] = []
    if audio and not audio_source:
        warnings.append(f"{', '.join(run.source.names) or 'frames'}: has no audio")

    def write_overlay(target: Path, record_frame: Callable[[Frame, Result], None] | None = None) -> None:
        panels = _create_panels([edited, *compared], style)
        redactors = [create_redactor(other.run, clip) for other in compared]
        with (
            open_overlay_writer(target, clip, style, panels, audio_source) as write_frame,
            closing(zip_with_frames(run, clip, _read_drawn_masks(edited, clip, style))) as pairs,
            ExitStack() as stack,
            create_progress_bar("Drawing", run.frames, progress) as bar,
        ):
            report_masks = run.masks()
            compared_masks = [
                stack.enter_context(closing(_read_drawn_masks(other, clip, style))) for other in compared
            ]
            for frame, result in pairs:
                for redact_frame in redactors:
                    frame = redact_frame(frame)
                write_frame(frame, result, *map(next, compared_masks))
                if record_frame:
                    record_frame(frame, next(report_masks))
                bar.update()

    if path.resolve() == (run.path / OVERLAY_FILE).resolve():
        with (
            open_output_directory(run.path) as directory,
            open_review(run.source.width, run.source.height) as review,
        ):
            _validate_overlay(directory, overwrite)
            report = Report(run, run.tracks, run.rows)

            def record_frame(frame: Frame, result: Result) -> None:
                report.add(result, frame.rgb)
                review.add(result)

            write_overlay(directory.scratch / OVERLAY_FILE, record_frame)
            _validate_overlay(directory, overwrite)
            warnings += directory.warnings + ([] if overwrite else _back_up_unverified_overlay(directory))
            directory.commit_file(OVERLAY_FILE, directory.scratch / OVERLAY_FILE)
            if REPORT_FILE in directory.list_written_files() and directory.is_user_modified(REPORT_FILE):
                warnings.append(
                    f"{REPORT_FILE}: has been edited, so it was not updated; delete it for a new one"
                )
            else:
                # as in a run that lacks .vslot/
                if not overwrite and directory.is_user_modified(REPORT_FILE):
                    backup = _rename_to_backup(directory.path / REPORT_FILE)
                    warnings.append(f"{REPORT_FILE}: may have been edited, so it is kept as {backup.name}")
                review.finish()
                report.write(directory, review)
    elif not is_file_name(path):
        with stage_directory(path, ["[!.]*.png"], clip.paths, overwrite, warnings) as staging_directory:
            write_overlay(staging_directory)
    elif path.suffix.lower() in OVERLAY_SUFFIXES:
        with stage_file(path, overwrite) as temporary_file:
            write_overlay(temporary_file)
    else:
        raise VslotError(f"{path}: the output must be an .mp4 or .gif file, or a directory")
    return Written(path, run.frames, clip.warnings + warnings, edited.notes)


def _validate_overlay(directory: OutputDirectory, overwrite: bool) -> None:
    if not overwrite and directory.is_user_modified(OVERLAY_FILE):
        raise VslotError(
            f"{directory.path / OVERLAY_FILE}: vslot did not write this; move it, or use -o or --overwrite"
        )


def _back_up_unverified_overlay(directory: OutputDirectory) -> list[str]:
    """Back up the overlay of a format 1 run, which has no digest to show whether the user replaced it."""
    overlay = directory.path / OVERLAY_FILE
    if not overlay.exists() or any(directory.read_digests()[OVERLAY_FILE]):
        return []
    backup = _rename_to_backup(overlay)
    return [f"{OVERLAY_FILE}: an earlier vslot wrote it, or you did; it is kept as {backup.name}"]


def _rename_to_backup(file: Path) -> Path:
    backups = (file.with_stem(f"{file.stem}-old-{number}") for number in count(1))
    return file.rename(next(backup for backup in backups if not backup.exists()))


def _get_audio_source(run: Run, clip: SourceClip, path: Path) -> AudioSource | None:
    if path.is_dir() or path.suffix.lower() != ".mp4":
        raise VslotError(f"--audio: {path} cannot contain audio; choose an .mp4 file")
    if not (clip.path and has_audio(clip.path)):
        return None
    if len(clip.paths) > 1:
        raise VslotError(f"--audio: {run.path} was made from several files, whose audio cannot be joined")
    if run.settings.source_fps is not None:
        raise VslotError(
            f"--audio: {run.path} was retimed with --source-fps, so the audio would be out of sync"
        )
    return clip.path, run.settings.start, run.settings.end
