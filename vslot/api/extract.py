import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from vslot.api.common import Written, report_progress
from vslot.backbone.cache import FeatureCache
from vslot.config.arguments import convert_arguments
from vslot.config.resolution import resolve_settings
from vslot.errors import VslotError
from vslot.io.staging import stage_directory
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.scheduler import extract_keyframe_features
from vslot.storage.locations import serialize_settings
from vslot.types import Features
from vslot.video.selection import Input, open_input

FEATURE_DIRECTORY, FEATURE_INDEX_FILE = "features", "features.json"


@convert_arguments
def extract(
    source: Input,
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    cache: bool = True,
    progress: bool = False,
    **options: Any,
) -> Written:
    """Fill the cache with the features that `segment` would use with the same `options`.

    With `output`, also save each keyframe's float16 [rows, cols, D] array there.
    """
    settings = resolve_settings(**options)
    if output is None and not cache:
        raise VslotError("--no-cache: without an output directory, the features would not be stored")
    clip = open_input(source, settings)

    def extract_keyframes() -> Iterator[Features]:
        return report_progress(
            "Extracting", extract_keyframe_features(clip, PipelineFactory(settings, cache)), clip, progress
        )

    if output is None:
        return Written(FeatureCache().folder, sum(1 for _ in extract_keyframes()), list(clip.warnings))
    index, warnings = [], list[str]()
    with stage_directory(
        Path(output), (f"{FEATURE_DIRECTORY}/[!.]*.npy", FEATURE_INDEX_FILE), clip.paths, overwrite, warnings
    ) as staging_directory:
        (staging_directory / FEATURE_DIRECTORY).mkdir()
        for features in extract_keyframes():
            frame = features.frame
            file = f"{FEATURE_DIRECTORY}/{frame.name}.npy"
            np.save(staging_directory / file, features.tokens)
            index.append({"frame": frame.index, "time": frame.time, "file": file})
        (staging_directory / FEATURE_INDEX_FILE).write_text(
            json.dumps({"settings": serialize_settings(settings), "frames": index}, indent=2)
        )
    return Written(Path(output), len(index), warnings + clip.warnings)
