"""TRACKEVAL_PYTHON names the Python of an environment with the dependency group `readers`."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

import vslot
from tests.exports.runs import compute_box, create_ytvis_annotations, list_ids, random_masks, store_run
from tests.fakes import FakeFactory, write_fake_run

PYTHON = os.environ.get("TRACKEVAL_PYTHON")
pytestmark = [
    pytest.mark.skipif(not PYTHON, reason="set TRACKEVAL_PYTHON to a Python with the group readers"),
    pytest.mark.usefixtures("fake_session"),
]

CLIPS = {"a": random_masks(0), "b": random_masks(1)}
LABELS = {1: 'a <"dog"> & é', 4: "object", 300: "object"}


def write_ground_truth(root):
    for kind in ("mots", "mot", "ytvis/youtube_vis_val", "davis/a", "davis/b"):
        (root / kind).mkdir(parents=True)
    (root / "ytvis/youtube_vis_val/truth.json").write_text(
        json.dumps(create_ytvis_annotations(CLIPS, step=2))
    )
    for name, masks in CLIPS.items():
        with open(root / f"mots/{name}.txt", "w") as mots, open(root / f"mot/{name}.txt", "w") as mot:
            for t, mask in enumerate(np.searchsorted([0, *list_ids(masks)], masks).astype(np.uint8)):
                Image.fromarray(mask).save(root / f"davis/{name}/{t:05d}.png")
                for track in list_ids(mask):
                    rle, (left, top, *size) = (
                        coco.encode(np.asfortranarray(mask == track)),
                        compute_box(mask == track),
                    )
                    print(t + 1, 2000 + track, 2, *mask.shape, rle["counts"].decode(), file=mots)
                    print(t + 1, track, left + 1, top + 1, *size, 1, 1, 1, sep=",", file=mot)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    root = tmp_path_factory.mktemp("exports")
    write_ground_truth(root / "truth")
    for name, masks in CLIPS.items():
        store_run(root / "runs/JPEGImages/480p" / name, masks)
    for format in ("davis", "mots", "mot"):
        vslot.export(root / "runs", root / format / "vslot", format)
    truth = root / "truth/ytvis/youtube_vis_val/truth.json"
    vslot.export(root / "runs", root / "ytvis/youtube_vis_val/vslot", "ytvis", annotations=truth)
    sampled = store_run(root / "sampled", CLIPS["a"], first=20, step=5)
    vslot.export(sampled, root / "cvat.xml", "cvat", label={1: LABELS[1]})
    vslot.export(sampled, root / "coco/annotations/instances_default.json", "coco", label={1: LABELS[1]})
    vslot.export(sampled, root / "dlc.csv", "dlc", label={1: LABELS[1]})
    frames, factory = np.zeros((*CLIPS["a"].shape, 3), np.uint8), FakeFactory()
    factory.mask = lambda frame, _: CLIPS["a"][frame.index]
    vslot.export(
        write_fake_run(frames, root / "a", factory),
        root / "yolo",
        "yolo",
        label={1: LABELS[1]},
        source=frames,
    )
    (root / "coco/images").mkdir()
    subprocess.run([PYTHON, Path(__file__).with_name("read_external.py"), root], check=True)
    return json.loads((root / "read.json").read_text())


def get_object_masks():
    return {
        (20 + 5 * t, track): mask == track for t, mask in enumerate(CLIPS["a"]) for track in list_ids(mask)
    }


def index_by_object(shapes):
    assert all(shape["label"] == LABELS[shape["track_id"]] and shape["keyframe"] for shape in shapes)
    return {(int(shape["item"].removeprefix("frame_")), shape["track_id"]): shape for shape in shapes}


@pytest.mark.parametrize("format", ["davis", "ytvis", "mots", "mot"])
def test_trackeval_gives_ground_truth_masks_a_full_score(read, format):
    assert read[format] == pytest.approx({"a": 1, "b": 1})


def test_movement_reads_dlc(read):
    assert list(read["dlc"]) == [f"{label}_{track}" for track, label in LABELS.items()]
    for track, positions in zip(LABELS, read["dlc"].values(), strict=True):
        expected = [
            np.argwhere(mask).mean(0)[::-1] if mask.any() else [np.nan] * 2 for mask in CLIPS["a"] == track
        ]
        assert np.allclose(positions, expected, atol=0.006, equal_nan=True)


def test_supervision_reads_yolo(read):
    assert sorted(read["yolo"]) == [f"a_{t:05d}" for t in range(6)]
    for t, mask in enumerate(CLIPS["a"]):
        for (label, drawn), track in zip(read["yolo"][f"a_{t:05d}"], list_ids(mask), strict=True):
            # It paints the pixels on a polygon's right and lower sides too.
            drawn, inside = np.array(drawn), mask == track
            assert label == LABELS[track]
            assert drawn[inside].mean() > 0.97
            assert inside.sum() / drawn.sum() > 0.8


def test_datumaro_reads_coco(read):
    """CVAT would make mask tracks, which it cannot handle, of shapes that Datumaro gives a track_id."""
    assert not any("track_id" in shape or "keyframe" in shape for shape in read["coco"])
    actual = [(shape["item"], shape["label"], shape["mask"]) for shape in read["coco"]]
    expected = [
        (f"frame_{frame:06d}", LABELS[track], inside.tolist())
        for (frame, track), inside in get_object_masks().items()
    ]
    assert sorted(actual) == sorted(expected)


def test_datumaro_reads_cvat(read):
    shapes, expected = index_by_object(read["cvat"]), get_object_masks()
    ends = {(frame + 5, track) for frame, track in expected if frame < 45} - expected.keys()
    assert {key for key, shape in shapes.items() if shape["outside"]} == ends
    assert shapes.keys() == expected.keys() | ends
    for key, inside in expected.items():
        drawn = coco.frPyObjects([shapes[key]["points"]], *inside.shape)
        assert coco.iou(drawn, [coco.encode(np.asfortranarray(inside))], [0]) > 0.88
