import csv
import json
import tracemalloc
from xml.etree import ElementTree

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco
from pycocotools.coco import COCO

import vslot
from tests.exports.runs import compute_box, create_ytvis_annotations, list_ids, random_masks, score, store_run
from tests.fakes import write_fake_run
from vslot.exports import FORMATS
from vslot.exports.column_rle import encode_objects
from vslot.exports.polygon import fit_polygon
from vslot.rle import RunLengthMask

pytestmark = pytest.mark.usefixtures("fake_session")

MASKS = random_masks(3)
FRAMES = range(20, 50, 5)
OBJECTS = {(frame, i): mask == i for frame, mask in zip(FRAMES, MASKS, strict=True) for i in list_ids(mask)}


@pytest.fixture
def run(tmp_path):
    return store_run(tmp_path / "run", MASKS, first=20, step=5, source="/videos/tank.mp4")


def read_images(directory):
    return {file.stem: np.array(Image.open(file)) for file in sorted(directory.glob("*.png"))}


@pytest.mark.parametrize("seed", range(20))
def test_rle_equals_that_of_pycocotools(seed):
    rng = np.random.default_rng(seed)
    mask = rng.integers(seed % 2, 2 + seed % 3, rng.integers(1, 9, 2)).astype(np.uint16)
    expected = {i: coco.encode(np.asfortranarray(mask == i)) for i in list_ids(mask)}
    actual = encode_objects(RunLengthMask.encode(mask))
    assert {i: rle | {"counts": rle["counts"].encode()} for i, rle in actual.items()} == expected


def test_davis_keeps_the_top_twenty_tracks_and_warns(tmp_path):
    masks = np.tile(np.arange(300, 325), (6, 2, 1))
    masks[1:, :, 4] = 0  # a high score, but for one frame
    written = vslot.export(store_run(tmp_path / "many", masks), tmp_path / "out", "davis")
    assert written.warnings == ["many: kept the 20 best of 25 tracks, as DAVIS allows no more"]
    ranks, ids = np.loadtxt(tmp_path / "out/many.ids.csv", int, delimiter=",", skiprows=1).T
    assert ranks.tolist() == [*range(1, 21)]
    assert ids[:5].tolist() == [309, 314, 319, 324, 303]
    actual = np.array(list(read_images(tmp_path / "out/many").values()))
    assert np.array_equal(np.append(0, ids)[actual], masks * np.isin(masks, ids))
    assert 304 not in ids
    assert Image.open(tmp_path / "out/many/00000.png").mode == "P"


def test_ytvis_numbers_videos_from_one(tmp_path):
    clips = {"a": MASKS, "b": MASKS * 0, "c/d": random_masks(4)}
    for name, masks in clips.items():
        store_run(tmp_path / "runs" / name, masks)
    vslot.export(tmp_path / "runs", tmp_path / "out.json", "ytvis", label={4: "ant"})
    results = json.loads((tmp_path / "out.json").read_text())
    assert [(r["video_id"], r["category_id"]) for r in results] == [(v, c) for v in (1, 3) for c in (2, 1, 2)]
    for result in results:
        assert result["score"] == pytest.approx(score(result["track_id"]))
        for rle, inside in zip(
            result["segmentations"], clips[result["video_name"]] == result["track_id"], strict=True
        ):
            assert np.array_equal(coco.decode(rle), inside) if inside.any() else rle is None


def test_ytvis_takes_ids_and_frames_from_annotations(tmp_path):
    file, out = tmp_path / "truth.json", tmp_path / "out.json"
    file.write_text(json.dumps(create_ytvis_annotations({"other": MASKS, "tank": MASKS}, step=2)))
    run = store_run(tmp_path / "run", MASKS[3:], first=3, source="/videos/tank.mp4")
    written = vslot.export(run, out, "ytvis", annotations=file, label={4: "dog"})
    assert written.warnings == ["tank: 2 of 3 annotated frames are not in the run, and are empty"]
    results = json.loads(out.read_text())
    assert [result["track_id"] for result in results] == list_ids(MASKS[4])
    for result in results:
        assert (result["video_id"], result["category_id"]) == (69, 8 if result["track_id"] == 4 else 3)
        *before, rle = result["segmentations"]
        assert before == [None, None]
        assert np.array_equal(coco.decode(rle), MASKS[4] == result["track_id"])


def test_pycocotools_reads_coco(run, tmp_path):
    vslot.export(run, tmp_path / "out.json", "coco", label={None: "fish", 4: "crab"})
    data = COCO(tmp_path / "out.json")
    assert [image["file_name"] for image in data.imgs.values()] == [f"frame_{n:06d}.png" for n in FRAMES]
    actual = {(data.imgs[a["image_id"]]["frame_id"], a["track_id"]): a for a in data.anns.values()}
    assert actual.keys() == OBJECTS.keys()
    for (frame, track), inside in OBJECTS.items():
        annotation = actual[frame, track]
        assert "attributes" not in annotation  # CVAT would make mask tracks of them
        assert np.array_equal(data.annToMask(annotation), inside)
        assert (annotation["bbox"], annotation["area"]) == (compute_box(inside), inside.sum())
        assert data.cats[annotation["category_id"]]["name"] == ("crab" if track == 4 else "fish")


def test_coco_names_the_images_of_a_directory(tmp_path, square_frames):
    (tmp_path / "frames").mkdir()
    for name, frame in zip(("a2.PNG", "a10.jpeg"), square_frames, strict=False):
        Image.fromarray(frame).save(tmp_path / "frames" / name)
    vslot.export(write_fake_run(tmp_path / "frames", tmp_path / "run"), tmp_path / "out.json", "coco")
    assert [image["file_name"] for image in COCO(tmp_path / "out.json").imgs.values()] == [
        "a2.PNG",
        "a10.jpeg",
    ]


def test_mot_counts_from_one(run, tmp_path):
    vslot.export(run, tmp_path / "out", "mot")
    expected = [
        [f + 1, i, *np.add(compute_box(m), (1, 1, 0, 0)), score(i), -1, -1, -1]
        for (f, i), m in OBJECTS.items()
    ]
    assert np.allclose(np.loadtxt(tmp_path / "out/tank.txt", delimiter=","), expected)


def test_mots_renumbers_ids_that_do_not_fit(tmp_path):
    run = store_run(tmp_path / "run", np.array([[[5, 1004]]]), first=7)
    assert "renumbered the 2 best of 2" in vslot.export(run, tmp_path / "out.txt", "mots").warnings[0]
    assert (tmp_path / "out.txt").read_text() == "8 2001 2 1 2 11\n8 2002 2 1 2 011\n"


def test_csv_is_one_table_of_all_clips(tmp_path):
    names = ["=1,2", 'day "1"/tank', "day2/tank"]
    for name in names:
        store_run(tmp_path / "runs" / name, MASKS, first=20, step=5)
    store_run(tmp_path / "runs/empty", MASKS * 0)
    written = vslot.export(tmp_path / "runs", tmp_path / "all.csv", "csv", label={4: "@ant"})
    assert written.warnings == ["empty: has no tracks"]
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    expected = [(name, *key) for name in ("'=1,2", *names[1:]) for key in OBJECTS]
    assert [(row["clip"], int(row["frame"]), int(row["id"])) for row in rows] == expected
    for row, (_, frame, track) in zip(rows, expected, strict=True):
        y, x = np.argwhere(OBJECTS[frame, track]).mean(0)
        assert [float(row[key]) for key in ("time", "x", "y")] == pytest.approx([frame / 10, x, y], abs=0.006)
        assert row["label"] == ("'@ant" if track == 4 else "")


def test_npz(run, tmp_path):
    vslot.export(run, tmp_path / "out.npz", "npz", label={300: "é"})
    with np.load(tmp_path / "out.npz") as arrays:
        assert np.array_equal(arrays["masks"], MASKS)
        assert {name: arrays[name].tolist() for name in arrays if name != "masks"} == {
            "frames": [*FRAMES],
            "times": [frame / 10 for frame in FRAMES],
            "ids": [1, 4, 300],
            "scores": [0.6, 0.9, 0.5],
            "labels": ["object", "object", "é"],
        }


def test_mattes_span_each_track(run, tmp_path):
    vslot.export(run, tmp_path / "out", "matte")
    for track in run.tracks:
        mattes = read_images(tmp_path / f"out/tank/{track.id}")
        assert list(map(int, mattes)) == [*range(track.first, track.last + 1, 5)]
        assert np.array_equal(list(mattes.values()), 255 * (MASKS[: len(mattes)] == track.id))


def test_cutouts_contain_only_the_objects(square_frames, tmp_path):
    run = write_fake_run(square_frames, tmp_path / "run", options={"fps": 12})
    vslot.export(run, tmp_path / "out", "cutout", source=square_frames, keep=[1])
    expected = (square_frames[::2, ..., :1] > 170) * (230, 30, 30, 255)
    assert np.array_equal(list(read_images(tmp_path / "out/run").values()), expected)


@pytest.mark.parametrize(
    ("options", "shapes"),
    [
        ({"start": 0.2, "end": 0.7, "fps": 5}, [(2, "0"), (4, "0"), (6, "0"), (7, "1")]),
        ({"start": 0.8, "end": 1.0}, [(8, "0"), (9, "0")]),
        ({"start": 0.8}, [(8, "0"), (9, "0")]),
    ],
)
def test_cvat_tracks_end_with_the_run_but_not_past_the_video(square_video, tmp_path, options, shapes):
    run = write_fake_run(square_video, tmp_path / "run", options=options)
    vslot.export(run, tmp_path / "out.xml", "cvat", keep=[1])
    (track,) = ElementTree.parse(tmp_path / "out.xml").iter("track")
    assert [(int(shape.get("frame")), shape.get("outside")) for shape in track] == shapes


@pytest.mark.parametrize(
    "boxes", [[(3, 4, 1, 1)], [(0, 5, 40, 1)], [(0, 0, 9, 8), (20, 15, 7, 9), (2, 30, 8, 8)]]
)
def test_polygons_cover_thin_and_disconnected_objects_exactly(boxes):
    inside = np.zeros((40, 40), bool)
    for left, top, width, height in boxes:
        inside[top : top + height, left : left + width] = True
    assert np.array_equal(
        coco.decode(coco.frPyObjects([fit_polygon(inside, 30).ravel().tolist()], 40, 40))[..., 0], inside
    )


@pytest.mark.parametrize("seed", range(12))
def test_polygons_of_irregular_shapes_have_few_vertices_and_keep_holes(seed):
    rng, drawn = np.random.default_rng(seed), np.zeros((240, 240), np.uint8)
    cv2.ellipse(drawn, (120, 120), (90, int(rng.integers(55, 80))), seed * 30, 0, 360, 255, -1)
    cv2.circle(drawn, (120, 120), 35 * (seed % 2), 0, -1)
    inside = cv2.GaussianBlur(drawn + rng.normal(0, 150, drawn.shape), (0, 0), 2) > 128
    corners = fit_polygon(inside, 30)
    decoded_polygon = coco.frPyObjects([corners.ravel().tolist()], 240, 240)
    assert len(corners) <= 30
    assert coco.iou(decoded_polygon, [coco.encode(np.asfortranarray(inside))], [0]) >= 0.9


def test_dlc_has_a_row_for_every_frame(run, tmp_path):
    vslot.export(run, tmp_path / "out.csv", "dlc", label={4: "=a,b"}, drop=[300])
    scorer, individuals, parts, coords, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert (scorer[0], parts[:2], coords) == (
        "scorer",
        ["bodyparts", "centre"],
        ["coords", *["x", "y", "likelihood"] * 2],
    )
    assert individuals == ["individuals", *["object_1"] * 3, *["'=a,b_4"] * 3]
    assert [int(row[0]) for row in rows] == [*FRAMES]
    assert rows[2][1:] == [""] * 6
    y, x = np.argwhere(MASKS[0] == 4).mean(0)
    assert list(map(float, rows[0][4:])) == pytest.approx([x, y, score(4)], abs=0.006)


def test_yolo_has_images_and_normalized_polygons(square_frames, tmp_path):
    run, out = write_fake_run(square_frames, tmp_path / "run"), tmp_path / "out"
    vslot.export(run, out, "yolo", source=square_frames, keep=[1, 2], label={1: "no", 2: "é: x"})
    assert (out / "data.yaml").read_text("utf-8") == 'train: images\nval: images\nnames: ["no", "é: x"]\n'
    square, corner = (line.split() for line in (out / "labels/run_00001.txt").read_text().splitlines())
    left, top, width, height = compute_box(square_frames[1, ..., 0] > 170)
    corners = np.array(square[1:], float).reshape(-1, 2) * (96, 64)
    assert (square[0], corner[0], len(corners)) == ("0", "1", 4)
    assert [*corners.min(0), *corners.max(0)] == pytest.approx(
        [left, top, left + width, top + height], abs=0.01
    )
    assert np.abs(np.array(Image.open(out / "images/run_00001.jpg"), int) - square_frames[1]).mean() < 12
    short = write_fake_run(square_frames[:5], tmp_path / "short")
    assert vslot.export(short, out, "yolo", source=square_frames[:5], every=3, overwrite=True).frames == 2
    assert {file.stem for file in out.glob("[il]*/*")} == {"short_00000", "short_00003"}


def test_soft_edges_keep_the_size_and_show_no_background(square_frames, tmp_path):
    run = write_fake_run(square_frames, tmp_path / "run")
    vslot.export(run, tmp_path / "matte", "matte", soft=True)
    vslot.export(run, tmp_path / "cutout", "cutout", soft=True, keep=[1], source=square_frames)
    matte, cutout = (
        read_images(tmp_path / "matte/run/1")["00003"],
        read_images(tmp_path / "cutout/run")["00003"],
    )
    inside, alpha = square_frames[3, ..., 0] > 170, cutout[..., 3]
    assert ((matte > 127) != inside).sum() <= 4  # the corners
    assert len(np.unique(matte)) > 5
    assert matte.sum() / 255 == pytest.approx(inside.sum(), rel=0.01)
    assert np.abs(alpha.astype(int) - matte).max() <= 2
    assert (cutout[alpha > 0][:, :3] == (230, 30, 30)).all()
    assert not cutout[alpha == 0].any()


def test_a_cutout_as_one_video_with_alpha(square_frames, tmp_path):
    frames = square_frames[:, :63, :95]
    run = write_fake_run(frames, tmp_path / "run", options={"fps": 12})
    vslot.export(run, tmp_path / "cut.mov", "cutout", source=frames, keep=[1])
    with av.open(tmp_path / "cut.mov") as video:
        decoded = list(video.decode(video=0))
    assert [frame.time for frame in decoded] == pytest.approx(np.arange(5) / 12, abs=1e-3)
    rgba, inside = (
        np.array([frame.to_ndarray(format="rgba") for frame in decoded], int),
        frames[::2, ..., 0] > 170,
    )
    assert np.array_equal(rgba[..., 3], 255 * inside)
    assert np.abs(rgba[inside][:, :3] - (230, 30, 30)).mean() < 3
    assert rgba[~inside].mean() < 1


@pytest.mark.parametrize("format", FORMATS)
def test_a_run_without_tracks(square_frames, tmp_path, format):
    run = write_fake_run(square_frames, tmp_path / "run", overlay=False)
    nothing = vslot.export(run, tmp_path / "out", format, keep=[], source=square_frames)
    assert nothing.warnings[-1:] == ["run: has no tracks"]
    assert nothing.path.is_dir()


@pytest.mark.parametrize("format", ["ytvis", "coco", "mots", "npz"])
def test_memory_does_not_grow_with_length(tmp_path, format):
    noise, peaks = np.random.default_rng(0).integers(0, 3, (1, 60, 90)), []
    for number, frames in enumerate((8, 8, 120)):  # the first export includes the imports
        run = store_run(tmp_path / f"run{number}", noise.repeat(frames, 0))
        tracemalloc.start()
        vslot.export(run, tmp_path / f"out{number}", format)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 150_000
