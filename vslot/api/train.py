import time
from pathlib import Path
from typing import Any

from vslot.batches.discovery import discover_clips
from vslot.config.arguments import convert_arguments
from vslot.training.config import resolve_training
from vslot.training.model_directory import Trained
from vslot.video import validate_input_path


@convert_arguments
def train(
    folder: str | Path,
    output: str | Path,
    *,
    overwrite: bool = False,
    cache: bool = True,
    progress: bool = False,
    **options: Any,
) -> Trained | None:
    """Train a slot model on the unlabeled clips below `folder`, or resume an unfinished training.

    `options` are those of `vslot train`. Under torchrun, only rank 0 gets a result.
    """
    start_time, root, output = time.monotonic(), validate_input_path(folder), Path(output)
    config, settings, model_settings = resolve_training(**options)
    discovery = discover_clips(root, output, settings.ignore_mask)
    from vslot.training.job import TrainingRun  # imports torch, so after validation

    return TrainingRun(root, discovery, output, config, settings, model_settings, progress).run(
        start_time, overwrite, cache
    )
