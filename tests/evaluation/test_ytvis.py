import json

import numpy as np
import pytest
from pycocotools import mask as coco

from tests.exports.runs import create_ytvis_annotations, encode_uncompressed_rle, random_masks, store_run
from vslot import VslotError, evaluate

SQUARE = np.zeros((2, 20, 30), np.uint16)
SQUARE[:, 5:15, 10:20] = 1


def evaluate_masks(tmp_path, masks, ground_truth):
    (tmp_path / "truth.json").write_text(json.dumps(ground_truth))
    return evaluate(store_run(tmp_path / "run", masks), tmp_path / "truth.json")


def test_a_file_scores_like_the_same_masks_as_images(command, tmp_path, save_masks):
    clips = {name: random_masks(seed, (1, 2, 3)) for seed, name in enumerate("abc")}
    (tmp_path / "truth.json").write_text(json.dumps(create_ytvis_annotations(clips, step=2)))
    for name, masks in clips.items():
        save_masks(tmp_path / "truth" / name, masks[::2], step=2)
        store_run(tmp_path / "runs" / name, np.roll(masks, 3, 2))
    results = json.loads(command("eval runs truth.json --json").out)
    assert results == evaluate("runs", "truth")
    assert 50 < results["overall"]["J"] < 95


def test_polygons_compressed_masks_and_crowds(tmp_path):
    masks = SQUARE.copy()
    masks[:, :3] = 2
    ground_truth = create_ytvis_annotations({"a": masks})
    square, crowd = ground_truth["annotations"]
    rle = coco.encode(np.asfortranarray(SQUARE[0] == 1))
    square["segmentations"] = [[[10, 5, 20, 5, 20, 15, 10, 15]], rle | {"counts": rle["counts"].decode()}]
    crowd["iscrowd"] = 1
    overall = evaluate_masks(tmp_path, masks.clip(0, 1), ground_truth)["overall"]
    assert overall["objects"] == 1
    assert overall["J"] == 100


@pytest.mark.parametrize(
    "segmentations",
    [[], ["x"], [encode_uncompressed_rle(SQUARE[0, :9] > 0)], [{"size": [20, 30], "counts": [5, 5]}]],
)
def test_corrupt_masks_are_rejected(tmp_path, segmentations):
    ground_truth = create_ytvis_annotations({"a": SQUARE})
    ground_truth["annotations"][0]["segmentations"] = segmentations
    with pytest.raises(VslotError, match=r"truth\.json: a mask of a, frame 00000"):
        evaluate_masks(tmp_path, SQUARE, ground_truth)


@pytest.mark.parametrize(
    ("ground_truth", "cause"),
    [([], "not a YouTube-VIS"), (create_ytvis_annotations({"a": SQUARE * 0}), "has no annotations")],
)
def test_files_without_annotations_are_rejected(tmp_path, ground_truth, cause):
    with pytest.raises(VslotError, match=cause):
        evaluate_masks(tmp_path, SQUARE, ground_truth)
