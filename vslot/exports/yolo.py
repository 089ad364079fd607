"""A YOLO segmentation data set: data.yaml, an image per frame, and a polygon per object."""

import json
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import cv2

from vslot.errors import VslotError
from vslot.exports.clips import ExportClip, build_category_ids
from vslot.exports.polygon import extract_polygons
from vslot.exports.streams import open_text

MAX_YOLO_VERTEX_COUNT = 200  # not edited by hand, so the polygon can be precise


def write(clips: Sequence[ExportClip], path: Path) -> None:
    classes = {label: category_id - 1 for label, category_id in build_category_ids(clips).items()}
    with open_text(path) as file:
        # A JSON array is valid YAML, and its quotes keep every name a string.
        file.write(f"train: images\nval: images\nnames: {json.dumps(list(classes), ensure_ascii=False)}\n")
    images, labels = path.with_name("images"), path.with_name("labels")
    images.mkdir()
    labels.mkdir()
    for clip in clips:
        source = clip.edited.run.source
        display_size = max(round(source.width * source.pixel_aspect), 1), source.height
        for frame, result in islice(clip.read_frames(), 0, None, clip.every):
            stem = f"{clip.name.replace('/', '_')}_{result.name}"
            if (labels / f"{stem}.txt").exists():
                raise VslotError(f"{clip.name}: another clip also has an image {stem}.jpg; rename its run")
            image = cv2.resize(cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2BGR), display_size)
            (images / f"{stem}.jpg").write_bytes(cv2.imencode(".jpg", image)[1].data)
            with open_text(labels / f"{stem}.txt") as file:
                for track_id, vertices in extract_polygons(result, MAX_YOLO_VERTEX_COUNT):
                    coordinates = (vertices / (source.width, source.height)).ravel()
                    print(
                        classes[clip.get_label(track_id)],
                        *(f"{value:.6f}" for value in coordinates),
                        file=file,
                    )
