import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from vslot.api.common import Written, report_progress
from vslot.config.arguments import convert_arguments
from vslot.config.resolution import resolve_settings
from vslot.io.rgb_png import encode_rgb_png
from vslot.io.staging import stage_directory
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.scheduler import extract_keyframe_features
from vslot.storage.locations import serialize_settings
from vslot.video import VideoWriter
from vslot.video.region import Region
from vslot.video.selection import Input, open_input
from vslot.visualization.heat_maps import PcaView, draw_attention_grid, draw_heat_map, locate_seeds

SALIENCY_VIDEO_FILE, SALIENCY_INDEX_FILE = "saliency.mp4", "saliency.json"
SALIENCY_OUTPUT_PATTERNS = (
    "heat/[!.]*.png",
    "pca/[!.]*.png",
    "maps/[!.]*.npy",
    "attention/[!.]*.npy",
    "attention/[!.]*.png",
    SALIENCY_VIDEO_FILE,
    SALIENCY_INDEX_FILE,
)


@convert_arguments
def saliency(
    source: Input,
    output: str | Path,
    *,
    attention: bool = False,
    overwrite: bool = False,
    cache: bool = True,
    progress: bool = False,
    **options: Any,
) -> Written:
    """Write each keyframe's heat map with seeds, PCA view and raw map, a video, and a JSON index.

    With `attention`, also write each slot's soft attention, as an array and as an image.
    """
    settings = resolve_settings(**options)
    clip, factory, pca = open_input(source, settings), PipelineFactory(settings, cache), PcaView()
    region = Region(clip.width, clip.height, settings)
    video, keyframe_count, warnings = None, 0, list[str]()
    with (
        stage_directory(
            Path(output), SALIENCY_OUTPUT_PATTERNS, clip.paths, overwrite, warnings
        ) as staging_directory,
        ExitStack() as stack,
    ):
        for name in ("heat", "pca", "maps", "attention") if attention else ("heat", "pca", "maps"):
            (staging_directory / name).mkdir()
        # Written one keyframe per line, so that memory does not grow with the clip.
        index_file = stack.enter_context((staging_directory / SALIENCY_INDEX_FILE).open("w"))
        index_file.write(f'{{"settings": {json.dumps(serialize_settings(settings), indent=2)}, "frames": [')
        for features in report_progress("Saliency", extract_keyframe_features(clip, factory), clip, progress):
            frame = features.frame
            height, width = frame.rgb.shape[:2]
            with factory.extractor.inference_context():
                saliency_map, seeds = factory.encoder.compute_saliency_and_seeds(features)
                slot_attention = factory.encoder.compute_slot_attention(features) if attention else None
            if slot_attention is not None:
                np.save(staging_directory / "attention" / f"{frame.name}.npy", slot_attention)
                (staging_directory / "attention" / f"{frame.name}.png").write_bytes(
                    encode_rgb_png(draw_attention_grid(frame.rgb, slot_attention, seeds))
                )
            points = locate_seeds(seeds, saliency_map.shape, (region.height, region.width)) + region.offset
            seed_records = [
                {"x": x, "y": y, "row": row, "column": column}
                for x, y, row, column in np.hstack([points, seeds]).tolist()
            ]
            record = {"frame": frame.index, "time": frame.time, "name": frame.name, "seeds": seed_records}
            index_file.write((",\n" if keyframe_count else "\n") + json.dumps(record))
            heat_map, pca_image = (
                draw_heat_map(frame.rgb, saliency_map, seeds),
                pca.draw(features.tokens, width, height),
            )
            (staging_directory / "heat" / f"{frame.name}.png").write_bytes(encode_rgb_png(heat_map))
            (staging_directory / "pca" / f"{frame.name}.png").write_bytes(encode_rgb_png(pca_image))
            np.save(staging_directory / "maps" / f"{frame.name}.npy", saliency_map)
            if video is None:  # the frame size depends on the backbone
                video = stack.enter_context(
                    VideoWriter(staging_directory / SALIENCY_VIDEO_FILE, 2 * width, height, clip.rate, 1.0)
                )
            video.write(np.hstack([heat_map, pca_image]), frame.time)
            keyframe_count += 1
        index_file.write("\n]}\n")
    return Written(Path(output), keyframe_count, warnings + clip.warnings)
