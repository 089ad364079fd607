"""COCO instances: one image per frame, and one annotation per object."""

import json
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from vslot.exports.clips import ExportClip, build_category_ids
from vslot.exports.column_rle import encode_objects
from vslot.exports.image_files import DEFAULT_IMAGE_SUFFIX
from vslot.exports.streams import open_text, write_json_array

Entry = dict[str, Any]


def write(clips: Sequence[ExportClip], path: Path) -> None:
    category_ids = build_category_ids(clips)
    sections = {
        "licenses": [],
        "categories": [
            {"id": number, "name": name, "supercategory": ""} for name, number in category_ids.items()
        ],
        "videos": [{"id": number, "name": clip.name} for number, clip in enumerate(clips, 1)],
        "images": _generate_images(clips),
        "annotations": _generate_annotations(clips, category_ids),
    }
    with open_text(path) as file:
        file.write('{"info": {"description": "Made by vslot"}')
        for key, entries in sections.items():
            file.write(f',\n"{key}": ')
            write_json_array(file, map(json.dumps, entries))
        file.write("}\n")


def _generate_images(clips: Sequence[ExportClip]) -> Iterator[Entry]:
    ids = count(1)
    for video_id, clip in enumerate(clips, 1):
        run, prefix = clip.edited.run, f"{clip.name}/" if len(clips) > 1 else ""
        files = clip.list_image_files()
        for result in run.read_stored_masks():
            if files is None:
                file = f"frame_{result.index:06d}.png"  # CVAT's name for a video frame
            else:
                file = files.get(result.name, result.name + DEFAULT_IMAGE_SUFFIX)
            yield {
                "id": next(ids),
                "file_name": prefix + file,
                "width": run.source.width,
                "height": run.source.height,
                "video_id": video_id,
                "frame_id": result.index,
                "time": result.time,
            }


def _generate_annotations(clips: Sequence[ExportClip], category_ids: dict[str, int]) -> Iterator[Entry]:
    ids, frames = count(1), ((clip, result) for clip in clips for result in clip.edited.masks())
    for image_id, (clip, result) in enumerate(frames, 1):
        regions, masks = result.runs.regions, encode_objects(result.runs)
        for track_id, box, area in zip(masks, regions.boxes.tolist(), regions.areas.tolist(), strict=True):
            yield {
                "id": next(ids),
                "image_id": image_id,
                "category_id": category_ids[clip.get_label(track_id)],
                "segmentation": masks[track_id],
                "bbox": box,
                "area": area,
                "iscrowd": 0,
                "score": round(result.scores[track_id], 4),
                "track_id": track_id,
            }
