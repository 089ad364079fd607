"""Run directories written directly from masks."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from vslot.config.settings import Settings
from vslot.io.output_directory import open_output_directory
from vslot.pipeline.run_outputs import write_outputs
from vslot.pipeline.run_writer import RunWriter
from vslot.rle import RunLengthMask
from vslot.storage.run import Run, SourceInfo
from vslot.types import Result

WINDOW = 4


def score(track):
    return 0.5 + track % 5 / 10


def store_run(path, masks, first=0, step=1, source=None, finish=True, pngs=False):
    """Store `masks` as a run of every `step`th frame of a 10 fps source."""
    height, width = masks.shape[1:]
    paths = [Path(source)] if source else []
    names, is_folder = [path.name for path in paths], any(not path.suffix for path in paths)
    run = Run(
        path, "0", SourceInfo(names, "", width, height, 1.0, 10 / step, None, is_folder, paths), Settings()
    )
    with open_output_directory(path) as directory:
        writer = RunWriter(directory, run, overwrite=False)
        writer.begin()
        for t, mask in enumerate(masks.astype(np.uint16)):
            index = first + t * step
            scores = {track: score(track) for track in list_ids(mask)}
            writer.add(Result(index, index / 10, f"{index:05d}", RunLengthMask.encode(mask), scores))
            if (t + 1) % WINDOW == 0 or t + 1 == len(masks):
                writer.checkpoint({}, b"", [])
        return writer.complete(write_outputs(directory, writer.run, None, masks=pngs), {}) if finish else None


def random_masks(seed, ids=(1, 4, 300), frames=6):
    """Return intermittent ellipses that overlap and cross the border. The third frame is empty."""
    rng = np.random.default_rng(seed)
    masks = np.zeros((frames, 60, 90), np.uint16)
    for t, mask in enumerate(masks):
        for index, track in enumerate(ids):
            x, y, a, b = rng.integers([0, 0, 9, 9], [30, 60, 20, 20]).tolist()
            if t == 0 or (t != 2 and rng.random() < 0.8):
                cv2.ellipse(mask, (x + 30 * index, y), (a, b), 20, 0, 360, track, -1)
    return masks


def list_ids(masks):
    return np.unique(masks[masks > 0]).tolist()


def compute_box(inside):
    return list(cv2.boundingRect(inside.astype(np.uint8)))


def encode_uncompressed_rle(inside):
    """Encode as YouTube-VIS does: column-major run lengths, starting with the background."""
    flat = inside.ravel("F")
    edges = np.flatnonzero(np.diff(flat, prepend=False))
    return {"size": list(inside.shape), "counts": np.diff(edges, prepend=0, append=flat.size).tolist()}


def create_ytvis_annotations(clips, step=1):
    """An annotation file for {name: masks}, with every `step`th frame. Video ids are 70, 69..."""
    ground_truth = {
        "categories": [{"id": 3, "name": "cat"}, {"id": 8, "name": "dog"}],
        "videos": [],
        "annotations": [],
    }
    for number, (name, masks) in enumerate(clips.items()):
        size = {"height": masks.shape[1], "width": masks.shape[2]}
        files = [f"{name}/{t:05d}.jpg" for t in range(0, len(masks), step)]
        ground_truth["videos"].append({"id": 70 - number, "file_names": files, **size})
        for track in list_ids(masks):
            insides = masks[::step] == track
            ground_truth["annotations"].append(
                {
                    "id": len(ground_truth["annotations"]) + 1,
                    "video_id": 70 - number,
                    "category_id": 3,
                    "iscrowd": 0,
                }
                | {
                    "segmentations": [
                        encode_uncompressed_rle(inside) if inside.any() else None for inside in insides
                    ]
                }
                | {"areas": insides.sum((1, 2)).tolist(), **size}
            )
    return ground_truth


# Cell 1 divides into 2 and 3 at frame 2, and 3 is missing in frame 4.
DIVISION_MASKS = (
    np.array([[[1, 1, 4]]] * 2 + [[[2, 3, 4]]] * 2 + [[[2, 0, 4]], [[2, 3, 4]]]).repeat(4, 1).repeat(4, 2)
)


def store_division_run(path):
    run = replace(store_run(path, DIVISION_MASKS), parents={2: 1, 3: 1})
    (path / "run.json").write_bytes(run.to_json())
    return run
