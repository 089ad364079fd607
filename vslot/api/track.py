from dataclasses import replace
from pathlib import Path
from typing import Any

from vslot.config.arguments import convert_arguments
from vslot.config.fields import drop_unset
from vslot.config.resolution import TRACK_OPTIONS, normalize_prompts
from vslot.errors import VslotError
from vslot.io.staging import validate_directory_name
from vslot.pipeline.factory import PipelineFactory, StoredRunFactory
from vslot.pipeline.run_extension import write_extended_run
from vslot.pipeline.runner import OutputOptions, write_run
from vslot.storage.edits_file import validate_no_saved_edits
from vslot.storage.run import OVERLAY_FILE, Run
from vslot.storage.source import reopen_source
from vslot.video import validate_input_path
from vslot.video.region import Region
from vslot.video.selection import Input


@convert_arguments
def track(
    run: Run | str | Path,
    output: str | Path,
    *,
    source: Input | None = None,
    add: bool = False,
    overwrite: bool = False,
    masks: bool = True,
    overlay: bool | None = None,
    progress: bool = False,
    **options: Any,
) -> Run:
    """Track a run's stored slots again into a new run, without the backbone.

    `options` are the tracking fields of `Settings`; omitted ones keep the run's values. `point` or `prompts`
    replace the run's prompts, and use the cached features. `source` is the new path of a moved source, and
    `ignore_mask` that of a format 1 run's mask. `overlay` defaults to whether the run has one, so that a run
    without source images stays so. With `add`, the new run keeps the tracks and the edits of `run`, and
    the prompts add or correct objects.
    """
    run, output = Run.open(run), Path(output)
    validate_directory_name(output)
    changes = normalize_prompts(drop_unset(options))
    if unsupported := changes.keys() - {option.name for option in TRACK_OPTIONS}:
        raise VslotError(
            f"track cannot change {', '.join(sorted(unsupported))}: it takes only tracking options"
        )
    if add and "prompts" not in changes:
        raise VslotError("--add: needs --point or --prompts")
    if add and (unused := changes.keys() - {"point", "prompts", "ignore_mask", "propagator", "sam_size"}):
        raise VslotError(f"--add: keeps the run's tracks, so it cannot change {', '.join(sorted(unused))}")
    if output.exists() and output.samefile(run.path):
        raise VslotError(f"{output}: the slots are read from this run; choose another directory")
    validate_no_saved_edits(output)
    if "ignore_mask" in changes:
        changes["ignore_mask"] = str(validate_input_path(changes["ignore_mask"]).absolute())
    settings = replace(run.settings, **changes)
    clip = reopen_source(run, source)
    if Region(clip.width, clip.height, settings).mask_digest != run.source.mask_digest:
        raise VslotError(f"{settings.ignore_mask}: the ignore mask is not what {run.path} was made with")
    if overlay is None:
        overlay = (run.path / OVERLAY_FILE).exists()
    output_options = OutputOptions(overwrite, masks, overlay, progress)
    if add:
        run = replace(run, settings=replace(run.settings, ignore_mask=settings.ignore_mask))
        return write_extended_run(run, clip, output, PipelineFactory(settings), output_options)
    if not run.has_automatic_slots:
        return write_run(clip, output, settings, PipelineFactory(settings), output_options)
    return write_run(
        clip, output, settings, StoredRunFactory(settings, run.read_stored_windows), output_options, run
    )
