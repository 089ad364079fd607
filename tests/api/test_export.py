import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import vslot
from tests.exports.runs import create_ytvis_annotations, random_masks, store_run
from tests.fakes import write_fake_run
from vslot.exports import FORMATS
from vslot.exports.clips import strip_common_components

pytestmark = pytest.mark.usefixtures("fake_session")

MASKS = random_masks(0)


@pytest.fixture
def runs(tmp_path):
    for name in ("a[1]", "deep/er/b"):
        store_run(tmp_path / "runs" / name, MASKS, source=tmp_path / "frames" / name)
    return tmp_path / "runs"


def test_keep_merge_and_name_for_cvat(command, square_video, tmp_path):
    write_fake_run(square_video, tmp_path / "run")
    edits = "--keep 1,2 --keep 3 --merge 2,3 --label '1=red <&> \"box\"' --label corner"
    result = command(f"export run --format cvat -o clip.xml {edits}")
    assert result.status == 0
    assert result.err == ""
    assert result.out.startswith("Exported 10 frames to clip.xml")
    tracks = ElementTree.parse("clip.xml").iter("track")
    outside_flags = {
        (t.get("id"), t.get("label")): "".join(shape.get("outside") for shape in t) for t in tracks
    }
    assert outside_flags == {("1", 'red <&> "box"'): "0000000000", ("2", "corner"): "0000001"}


def test_only_embeddings_need_torch(square_video, tmp_path):
    write_fake_run(square_video, tmp_path / "run")
    formats = [name for name in FORMATS if name != "embeddings"]
    code = f"import sys, vslot; [vslot.export('run', f, f) for f in {formats}]; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "False\n"


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["JPEGImages/480p/cat", "JPEGImages/480p/dog"], ["cat", "dog"]),
        (["JPEGImages/480p/cat"], ["cat"]),
        (["train/MOT17-02/img1", "train/MOT17-04/img1"], ["MOT17-02", "MOT17-04"]),
        (["x/a/cat", "x/b/cat", "x/dog"], ["a/cat", "b/cat", "dog"]),
    ],
)
def test_common_path_components_are_stripped(names, expected):
    assert strip_common_components(names) == expected


def test_a_batch_mirrors_its_tree_without_unfinished_runs(runs, tmp_path, contents):
    store_run(runs / "cut", MASKS, finish=False)
    written = vslot.export(runs, tmp_path / "out", "cvat")
    assert written.frames == 12
    assert written.warnings == ["cut: skipped: the run did not finish; repeat its command to resume it"]
    assert contents(tmp_path / "out", ".vslot").keys() == {"a[1].xml", "deep/er/b.xml"}


def test_overwrite_removes_stale_files_and_keeps_user_files(runs, tmp_path):
    out = tmp_path / "out"
    vslot.export(runs, out, "matte")
    (out / "notes.png").write_text("mine")
    with pytest.raises(vslot.VslotError, match="--overwrite"):
        vslot.export(runs, out, "matte", keep=[4])
    vslot.export(runs, out, "matte", keep=[4], overwrite=True)
    assert {file.parent for file in out.rglob("*.png")} == {out, out / "a[1]/4", out / "deep/er/b/4"}
    assert not (out / "a[1]/1").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("runs --format gif -o out", "--format"),
        ("frames --format csv -o out", "holds no run"),
        ("runs --format csv -o out.json", "must be a .csv file or a directory"),
        ("runs --format cvat -o out.xml", "must be a directory"),
        ("runs --format cutout -o out.mov", "must be a directory"),
        ("runs/deep --format yolo -o data.yaml", "must be a directory"),
        ("runs --format yolo -o out --every 0", "--every: must be"),
        ("runs --format coco -o truth.json", "--overwrite"),
        ("runs --format ytvis -o truth.json --annotations truth.json --overwrite", "is an input"),
        ("runs --format davis -o frames", "is an input"),
        ("runs --format csv -o runs/a[1]/tracks.csv --overwrite", "belongs to a run"),
        ("runs --format csv -o runs/a[1] --overwrite", "belongs to a run"),
        ("runs --format csv -o new/out.csv --drop 9", "--drop: runs has no track 9"),
        ("runs --format csv -o out --label 1=a --label 1=b", "both 'a' and 'b'"),
        ("runs --format csv -o out --label one=a", "list of ids"),
        ("runs --format cutout -o out --source frames", "one at a time"),
        ("runs/deep --format cutout -o new/out", "source is missing"),
        ("runs --format coco -o out --annotations truth.json", "only --format ytvis"),
        ("runs --format ytvis -o out --annotations gone.json", "gone.json: No such file"),
        ("runs --format ytvis -o out --annotations runs/a[1]/run.json", "it lacks 'videos'"),
        ("runs --format ytvis -o new/out.json --annotations truth.json --label eel", "no category 'eel'"),
        ("runs --format ytvis -o out --annotations small.json", "b is 90x9, but the frames are 90x60"),
    ],
)
def test_invalid_input_is_a_one_line_error_and_changes_nothing(
    command, runs, tmp_path, contents, line, cause
):
    (tmp_path / "frames/a[1]").mkdir(parents=True)
    (tmp_path / "truth.json").write_text(json.dumps(create_ytvis_annotations({"b": MASKS})))
    (tmp_path / "small.json").write_text(json.dumps(create_ytvis_annotations({"b": MASKS[:, :9]})))
    before = contents(tmp_path), set(tmp_path.rglob("*"))
    result = command(f"export {line}")
    assert result.status
    assert result.err.count("\n") == 1
    assert cause in result.err
    assert (contents(tmp_path), set(tmp_path.rglob("*"))) == before


@pytest.mark.parametrize(("format", "name"), [("coco", "old.json"), ("davis", "new/out")])
def test_a_failed_export_keeps_the_existing_output(runs, tmp_path, contents, format, name):
    (tmp_path / "old.json").write_text("old")
    (runs / "deep/er/b/store/000001.safetensors").unlink()
    before = contents(tmp_path)
    with pytest.raises(vslot.VslotError, match="000001"):
        vslot.export(runs, tmp_path / name, format, overwrite=True)
    assert contents(tmp_path) == before
    assert not (tmp_path / "new").exists()
