"""`track --add`: copies a run with its edits, and adds or corrects the prompted objects."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from vslot.editing.saving import format_current_time
from vslot.io.output_directory import open_output_directory
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.mask_edits import MaskEditor, create_layer_directory
from vslot.pipeline.run_writer import RunWriter
from vslot.pipeline.runner import OutputOptions, complete_run, plan_run
from vslot.progress import open_percentage_bar
from vslot.prompts.parsing import read_prompts
from vslot.storage.edits_file import Edit, EditsFile, read_edits_file, write_edits_file
from vslot.storage.id_mapping import IdMapping
from vslot.storage.mask_layer import LAYERS_DIRECTORY
from vslot.storage.mask_reader import RandomAccessMaskReader
from vslot.storage.run import Run
from vslot.types import Result
from vslot.video import SourceClip


def write_extended_run(
    run: Run, clip: SourceClip, output: Path, factory: PipelineFactory, options: OutputOptions
) -> Run:
    """The points of `factory.prompts` get unused ids. Painted masks become stored masks of the new run."""
    start_time, prompts = time.perf_counter(), factory.prompts
    assert prompts
    editor = MaskEditor(run, RandomAccessMaskReader(run), run.get_frame_ranges())
    point_ids = editor.allocate_ids(len(prompts.points), replace(prompts, points=[]).ids)
    points = [replace(point, id=new_id) for point, new_id in zip(prompts.points, point_ids, strict=True)]
    prompts = factory.prompts = replace(prompts, points=points)
    warnings = list(run.warnings)
    planned = replace(plan_run(clip, output, run.settings, run), prompts_digest=run.prompts_digest)
    run_prompts = read_prompts(run.settings) if run.settings.has_prompts else None
    with (
        open_output_directory(output) as directory,
        create_layer_directory(directory.scratch) as layer_directory,
    ):
        writer = RunWriter(directory, planned, overwrite=options.overwrite, prompts=run_prompts)
        writer.run = planned  # an unfinished run may have had other prompts, so it is not resumed
        with open_percentage_bar("Applying prompts", options.progress) as report:
            layer = editor.write_layer(layer_directory, clip, prompts, report)
        if factory.settings.propagator == "sam2":
            layer = editor.redraw_layer(layer, clip, factory, warnings.append, options.progress)
        edit = Edit(layer=layer, time=format_current_time())
        edits = list(run.edits)
        results: Iterator[Result] = run.read_unedited_masks()
        if set(prompts.ids) & set(run.id_mapping.list_named_ids()):
            edits.append(edit)  # such an id exists only after the saved edits
        else:
            results = map(IdMapping([edit]).map_result, results)
        writer.begin()
        writer.copy_windows(run, results)
        writer.commit(warnings, stored=True, windows=run.windows, frames=run.frames, parents=run.parents)

        def copy_edits() -> None:
            for layer in filter(None, (edit.layer for edit in edits)):
                shutil.copytree(
                    layer.directory, output / LAYERS_DIRECTORY / layer.directory.name, dirs_exist_ok=True
                )
            write_edits_file(directory, EditsFile(edits, read_edits_file(run.path).checked_events))

        complete_run(writer, clip, options, start_time, copy_edits)
    return Run.open(output)
