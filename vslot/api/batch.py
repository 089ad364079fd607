import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from vslot.batches.cluster import run_on_cluster
from vslot.batches.discovery import discover_clips
from vslot.batches.segmenter import Segmenter
from vslot.batches.summary import ClipResult, write_summary
from vslot.config.arguments import convert_arguments
from vslot.config.resolution import reject_prompts, resolve_settings
from vslot.errors import VslotError
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.runner import OutputOptions
from vslot.progress import create_progress_bar
from vslot.video import validate_input_path

SUMMARY_INTERVAL_SECONDS = 30  # an update per clip would slow down a batch of thousands


@dataclass(frozen=True)
class Batch:
    path: Path
    clips: list[ClipResult]  # of this shard
    warnings: list[str]

    @property
    def failed(self) -> list[ClipResult]:
        return [clip for clip in self.clips if clip.status == "failed"]


@convert_arguments
def batch(
    folder: str | Path,
    output: str | Path,
    *,
    shard: tuple[int, int] = (1, 1),
    ray: str | None = None,
    overwrite: bool = False,
    masks: bool = True,
    overlay: bool = True,
    cache: bool = True,
    progress: bool = False,
    on_clip: Callable[[ClipResult], None] | None = None,
    **options: Any,
) -> Batch:
    """Segment every video and frame directory below `folder`, into a mirrored tree of runs.

    A failed clip is recorded and raises no exception. `shard` (I, N) selects every Nth clip from the Ith.
    `ray` is a cluster address. `on_clip` is called with each result. `options` are those of `segment`.
    """
    settings, root, output = resolve_settings(**options), validate_input_path(folder), Path(output)
    reject_prompts(settings, "batch")
    shard_number, shard_count = shard
    if not 1 <= shard_number <= shard_count:
        raise VslotError(f"--shard: I in I/N must be from 1 to N, not {shard_number}/{shard_count}")
    if root.is_file():
        raise VslotError(f"{root}: is not a directory of clips; use segment for one clip")
    discovery = discover_clips(root, output, settings.ignore_mask)
    shard_results = {clip.run: clip for clip in discovery.clips[shard_number - 1 :: shard_count]}
    tasks = list(shard_results.values())

    output_options = OutputOptions(overwrite, masks, overlay, progress and ray is None)
    load = partial(PipelineFactory, use_cache=cache)
    segmenter = Segmenter(root.absolute(), output.absolute(), settings, output_options, load, settings.device)
    results = (
        (segmenter.segment(task) for task in tasks) if ray is None else run_on_cluster(ray, segmenter, tasks)
    )

    def update_summary() -> list[str]:
        return write_summary(
            output, root.resolve().name, settings, discovery.clips, list(shard_results.values())
        )

    update_summary()  # detect an unusable output before any processing
    last_update_time = time.monotonic()
    try:
        with closing(results), create_progress_bar("Batch", len(tasks), progress, unit="clip") as bar:
            for result in results:
                shard_results[result.run] = result
                bar.update()
                if on_clip:
                    with bar.external_write_mode():
                        on_clip(result)
                if time.monotonic() - last_update_time > SUMMARY_INTERVAL_SECONDS:
                    update_summary()
                    last_update_time = time.monotonic()
    finally:
        summary_warnings = update_summary()
    return Batch(output, list(shard_results.values()), discovery.warnings + summary_warnings)
