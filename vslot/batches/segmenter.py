"""Process one clip of a batch, in this process or on a Ray worker."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from vslot.batches.messages import redact_paths
from vslot.batches.summary import ClipResult
from vslot.config.settings import Settings
from vslot.errors import VslotError
from vslot.pipeline.existing_run import describe_difference
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.runner import OutputOptions, plan_run, write_run
from vslot.storage.edits_file import validate_no_saved_edits
from vslot.storage.run import Run
from vslot.video import SourceClip
from vslot.video.selection import open_input


@dataclass(frozen=True)
class Segmenter:
    """Loads the model for the first clip that needs it, and reuses it."""

    root: Path
    output: Path
    settings: Settings
    output_options: OutputOptions
    load: Callable[[Settings], PipelineFactory]
    device: str  # the worker's device, if the setting is auto

    @cached_property
    def factory(self) -> PipelineFactory:
        return self.load(replace(self.settings, device=self.device))

    def check_ready(self) -> None:
        """No-op that returns once the Ray actor has started."""

    def segment(self, task: ClipResult) -> ClipResult:
        try:
            clip, path = open_input(self.root / task.source, self.settings), self.output / task.run
            existing = self._find_finished_run(clip, path)
            if existing is None:
                validate_no_saved_edits(path)
            run = existing or write_run(clip, path, self.settings, self.factory, self.output_options)
        except Exception as error:  # one clip's failure must not stop the batch
            cause = str(error) if isinstance(error, VslotError) else f"{type(error).__name__}: {error}"
            return replace(task, status="failed", message=self._format_message(cause))
        suffix = f" (and {len(run.warnings) - 1} more warnings)" if run.warnings[1:] else ""
        return replace(
            task,
            status="skipped" if existing else "done",
            frames=run.frames,
            tracks=len(run.stored_tracks),
            seconds=run.timings["total"],
            message=self._format_message("".join(run.warnings[:1]) + suffix),
        )

    def _find_finished_run(self, clip: SourceClip, path: Path) -> Run | None:
        """Return the run at `path` if it is complete and matches the request."""
        try:
            existing = Run.open(path, edits=False)
        except VslotError:
            return None
        missing = " and ".join(
            existing.find_missing_outputs(self.output_options.masks, self.output_options.overlay)[:2]
        )
        mismatch = describe_difference(existing, plan_run(clip, path, self.settings))
        if missing and not mismatch:
            mismatch = f"without {missing}"
        if mismatch and not self.output_options.overwrite:
            raise VslotError(f"{path}: holds a finished run {mismatch}; use --overwrite to replace it")
        return None if mismatch else existing

    def _format_message(self, message: str) -> str:
        """Return `message` on one line, with paths relative as in the summary."""
        return " ".join(redact_paths(message, self.settings, self.root, self.output).splitlines())
