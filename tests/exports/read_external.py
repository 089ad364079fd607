"""Reads the exports in ROOT with the third-party readers, and writes the results to ROOT/read.json."""

import json
import sys
from pathlib import Path

import datumaro
import numpy as np
import supervision
import trackeval
from movement.io import load_dataset

root = Path(sys.argv[1])


def run_trackeval(kind, name, cls, metric, measure, **config):
    """Return each clip's score of ROOT/name/vslot against ROOT/truth/name."""
    directories = {"GT_FOLDER": f"{root}/truth/{name}/", "TRACKERS_FOLDER": f"{root}/{name}/"}
    data = kind(directories | {"TRACKER_SUB_FOLDER": ""} | config)
    raw = {clip: data.get_raw_seq_data("vslot", clip) for clip in data.seq_list}
    scores = {clip: metric.eval_sequence(data.get_preprocessed_seq_data(raw[clip], cls)) for clip in raw}
    return {clip: float(np.mean(scores[clip][measure])) for clip in raw}


def read_shapes(file, format):
    data = datumaro.Dataset.import_from(str(root / file), format)
    labels = data.categories()[datumaro.AnnotationType.label]
    return [
        {"item": item.id, "label": labels[shape.label].name, **shape.attributes}
        | ({"points": list(map(float, shape.points))} if format == "cvat" else {"mask": shape.image.tolist()})
        for item in data
        for shape in item.annotations
        if shape.type != datumaro.AnnotationType.bbox
    ]


def read_poses():
    data = load_dataset(root / "dlc.csv", source_software="DeepLabCut", fps=2)
    positions = data.position.sel(keypoint="centre").transpose("individual", "time", "space")
    return dict(zip(data.individual.values.tolist(), positions.values.tolist(), strict=True))


def read_training_set():
    directories = (f"{root}/yolo/{name}" for name in ("images", "labels", "data.yaml"))
    data = supervision.DetectionDataset.from_yolo(*directories, force_masks=True)
    return {
        Path(path).stem: [(data.classes[number], mask.tolist()) for _, mask, _, number, *_ in actual]
        for path, _, actual in data
    }


kinds, hota = trackeval.datasets, trackeval.metrics.HOTA()
mot = {"SKIP_SPLIT_FOL": True, "SEQ_INFO": {"a": 6, "b": 6}, "GT_LOC_FORMAT": "{gt_folder}/{seq}.txt"}
read = {
    "davis": run_trackeval(
        kinds.DAVIS, "davis", "general", trackeval.metrics.JAndF(), "J&F", MAX_DETECTIONS=20
    ),
    "ytvis": run_trackeval(kinds.YouTubeVIS, "ytvis", "cat", hota, "HOTA", SPLIT_TO_EVAL="val"),
    "mots": run_trackeval(kinds.MOTSChallenge, "mots", "pedestrian", hota, "HOTA", **mot),
    "mot": run_trackeval(kinds.MotChallenge2DBox, "mot", "pedestrian", hota, "HOTA", **mot),
    "dlc": read_poses(),
    "yolo": read_training_set(),
    "cvat": read_shapes("cvat.xml", "cvat"),
    "coco": read_shapes("coco/annotations/instances_default.json", "coco_instances"),
}
(root / "read.json").write_text(json.dumps(read))
