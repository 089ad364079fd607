import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import vslot
from tests.fakes import write_fake_run

pytestmark = pytest.mark.usefixtures("fake_session")


@pytest.fixture(autouse=True)
def run(square_video, tmp_path):
    return write_fake_run(square_video, tmp_path / "run", overlay=False)


def test_a_class_has_one_index_in_separate_yolo_sets(command):
    for name, edits in (("train", "--label crab"), ("val", "--keep 1")):
        result = command(
            f"export run --format yolo -o {name} --classes 'snail, fish,crab' --label 1=fish {edits}"
        )
        assert result.status == 0
        assert 'names: ["snail", "fish", "crab"]' in Path(name, "data.yaml").read_text()
        rows = Path(name, "labels/square_00000.txt").read_text().splitlines()
        assert [row.split()[0] for row in rows] == (["1", "2"] if name == "train" else ["1"])


def test_classes_apply_to_coco_ytvis_and_cvat(run, tmp_path):
    for format, name in (("coco", "coco.json"), ("ytvis", "ytvis.json"), ("cvat", "cvat.xml")):
        written = vslot.export(run, tmp_path / name, format, label="ant", classes=["bee", "ant"])
        assert written.warnings == []
    coco = json.loads((tmp_path / "coco.json").read_text())
    assert [(category["id"], category["name"]) for category in coco["categories"]] == [(1, "bee"), (2, "ant")]
    for annotations in (coco["annotations"], json.loads((tmp_path / "ytvis.json").read_text())):
        assert {annotation["category_id"] for annotation in annotations} == {2}
    assert [name.text for name in ElementTree.parse(tmp_path / "cvat.xml").iter("name")] == ["bee", "ant"]
    warnings = vslot.export(run, tmp_path / "a.txt", "mot", classes=["bee"]).warnings
    assert warnings == ["--classes has no effect with --format mot"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--format yolo --classes fish", "track 1 of square has the label 'object', which is not listed"),
        ("--format yolo --classes fish,fish", "'fish' is listed twice"),
        ("--format coco --classes fish,", "'' is not a name"),
        ("--format ytvis --classes fish --annotations a.json", "cannot be combined with --annotations"),
    ],
)
def test_invalid_classes_give_a_one_line_error(command, options, cause):
    result = command(f"export run -o out {options}")
    assert result.status == 1
    assert cause in result.err
    assert result.err.count("\n") == 1
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "label", ["\u9ed2\u3000\u732b", "souris\u00a0A", "\u0645\u0648\u0634\u200c\u0647\u0627"]
)
def test_labels_with_unicode_spaces_and_joiners_are_exported_unchanged(run, tmp_path, label):
    vslot.export(run, tmp_path / "a.xml", "cvat", label=label, classes=[label])
    assert {track.get("label") for track in ElementTree.parse(tmp_path / "a.xml").iter("track")} == {label}
