"""Run directories and models of every released format keep opening.

Each archive holds a run of the demo clip or of its own source, and some the model that it used. Add one for
a new format, and change none. An archive that is named after a commit was written by that commit.
"""

import json
import zipfile
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

import vslot
from vslot.exports import FORMATS
from vslot.storage import model_card
from vslot.storage.migrations import RUN_FORMAT_VERSION

pytestmark = pytest.mark.usefixtures("fake_session", "shared_networks")

ARCHIVE_DIRECTORY = Path(__file__).parent
DEMO = ARCHIVE_DIRECTORY.parents[1] / "assets/demo.mp4"
ARCHIVES = sorted(ARCHIVE_DIRECTORY.glob("*.zip"))
# Two shorter archives have the format of these, so slow tests that only read masks skip them.
SHORT = [path for path in ARCHIVES if path.stem not in ("format-1-default", "format-1-dtst")]
each_short_archive = pytest.mark.parametrize("masks", SHORT, ids=lambda path: path.stem, indirect=True)
WITH_MODEL = [path for path in ARCHIVES if zipfile.Path(path, "model/model.json").exists()]


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Return a function that extracts `run` and any `model` here, and returns the run's PNG masks."""
    monkeypatch.chdir(tmp_path)

    def unpack(path):
        with zipfile.ZipFile(path) as archive:
            archive.extractall(tmp_path)
        return read_images("run/masks")

    return unpack


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.stem)
def masks(request, unpack):
    return unpack(request.param)


@pytest.fixture
def format_1(unpack):
    return unpack(ARCHIVE_DIRECTORY / "format-1-dtst.zip")


def get_source():
    return next(Path().glob("demo.mp4"), DEMO)


def read_images(directory):
    return np.stack([Image.open(file) for file in sorted(Path(directory).glob("*.png"))])


def stack_masks(results):
    return np.stack([result.mask for result in results])


def test_the_current_formats_have_an_archive():
    assert (
        ARCHIVE_DIRECTORY / f"format-{max(RUN_FORMAT_VERSION, model_card.MODEL_FORMAT_VERSION)}.zip"
    ).exists()


def test_stored_masks_stay_exact(masks):
    run = vslot.Run.open("run")
    assert np.array_equal(stack_masks(run.read_stored_masks()), masks)
    assert np.array_equal(stack_masks(run.masks()), masks)
    assert run.tracks == run.stored_tracks
    assert {track.id for track in run.tracks} == set(np.unique(masks)) - {0}
    assert vslot.evaluate(run, "run/masks")["overall"]["mBO-V"] == 100


def test_a_run_gains_axes_and_lengths(masks):
    vslot.export("run", "table.csv", "csv")
    table = np.genfromtxt("table.csv", delimiter=",", names=True)
    assert len(table)
    assert (table["length"] >= 0.7 * np.maximum(table["width"], table["height"])).all()
    assert np.ptp(table["axis"]) > 0


@each_short_archive
def test_a_run_renders_completely(masks):
    vslot.render("run", source=get_source())
    with av.open("run/overlay.mp4") as video:
        assert sum(1 for _ in video.decode(video=0)) == len(masks)
    assert Path("run/report.html").read_text().count('class="track"') == len(np.unique(masks[masks > 0]))


@each_short_archive
def test_a_run_exports_completely_in_every_format(masks):
    for format in FORMATS.keys() - {"embeddings"}:  # which runs the backbone
        assert vslot.export("run", format, format, source=get_source()).frames == len(masks)
    objects = [mask == track for mask in masks for track in np.unique(mask[mask > 0])]
    area = np.count_nonzero(masks)

    def read_export(format):
        (file,) = Path(format).glob("[!.]*")
        return file.read_text()

    assert np.array_equal(np.load("npz/demo.npz")["masks"], masks)
    assert np.array_equal(read_images("davis/demo") > 0, masks > 0)
    assert np.array_equal(read_images("cutout/demo")[..., 3] > 0, masks > 0)
    assert sum(np.count_nonzero(read_images(directory)) for directory in Path("matte/demo").iterdir()) == area
    shapes = [shape["segmentation"] for shape in json.loads(read_export("coco"))["annotations"]]
    assert np.array_equal(list(map(coco.decode, shapes)), objects)
    assert (
        sum(coco.area(rle) for t in json.loads(read_export("ytvis")) for rle in t["segmentations"] if rle)
        == area
    )
    assert (
        read_export("mot").count("\n")
        == read_export("mots").count("\n")
        == read_export("csv").count("\n") - 1
        == len(objects)
    )
    assert read_export("cvat").count('outside="0"') == len(objects)


def test_a_run_is_tracked_again(masks):
    retracked = vslot.track("run", "again", source=get_source(), overlay=False)
    assert retracked.format == RUN_FORMAT_VERSION
    assert retracked.tracks
    assert stack_masks(retracked.masks()).shape == masks.shape
    assert "/" not in Path("again/run.json").read_text().replace("store/prompts", "")


@pytest.mark.parametrize("archive", WITH_MODEL, ids=lambda path: path.stem)
def test_a_model_still_finds_objects(unpack, archive):
    masks = unpack(archive)
    actual = vslot.segment(DEMO, config="run", model="model", size=224).masks
    assert actual.shape == masks.shape
    assert actual.any()


def test_format_1_gives_its_source_and_warnings_by_name(format_1, tmp_path):
    record, source = json.loads(Path("run/run.json").read_text()), tmp_path / "Ann Lee/demo.mp4"
    record["source"]["path"], record["warnings"] = str(source), [f"{source}: frame 3 is corrupt"]
    record["settings"]["retired"] = True
    Path("run/run.json").write_text(json.dumps(record))
    run = vslot.Run.open("run")
    assert run.source.names == ["demo.mp4"]
    assert run.source.paths == [source]
    assert run.warnings == ["demo.mp4: frame 3 is corrupt"]


def test_format_1_applies_and_keeps_a_corrected_mask(format_1):
    from tests.fakes import write_fake_run

    file = min(Path("run/masks").iterdir())
    original, format_1[0, :2, :3] = file.read_bytes(), 99
    Image.fromarray(format_1[0]).save(file)
    run = vslot.Run.open("run")
    assert np.array_equal(stack_masks(run.masks()), format_1)
    assert run.tracks[-1].id == 99
    assert run.tracks[-1].area == 6
    frames = np.zeros((1, 8, 8, 3), np.uint8)
    with pytest.raises(vslot.VslotError, match=f"{file.name}: may hold your corrections"):
        write_fake_run(frames, "run", overwrite=True)
    file.write_bytes(original)
    assert write_fake_run(frames, "run", overwrite=True).frames == 1


def test_overwrite_rejects_an_edited_table_and_replaces_an_unedited_one(masks):
    from tests.fakes import write_fake_run

    table, frames = Path("run/tracks.csv"), np.zeros((1, 8, 8, 3), np.uint8)
    original = table.read_bytes()
    table.write_bytes(original.replace(b"0.000000,1,", b"0.000000,9,"))
    with pytest.raises(vslot.VslotError, match=r"tracks\.csv: has been edited"):
        write_fake_run(frames, "run", overwrite=True)
    table.write_bytes(original)
    assert write_fake_run(frames, "run", overwrite=True).frames == 1


def test_a_format_1_overlay_is_backed_up_because_it_may_be_a_user_file(format_1):
    Path("run/overlay.mp4").write_text("whose?")
    with open("run/.vslot/written", "ab") as manifest:
        manifest.write(b"\0overlay.mp4")
    (warning,) = vslot.render("run", source=DEMO).warnings
    assert "overlay-old-1.mp4" in warning
    assert Path("run/overlay-old-1.mp4").read_text() == "whose?"
    assert vslot.render("run", source=DEMO).warnings == []


def test_corruption_of_a_format_1_store_never_changes_masks_silently(format_1):
    file, rng = Path("run/store/000000.safetensors"), np.random.default_rng(0)
    original = file.read_bytes()
    start = 8 + int.from_bytes(original[:8], "little")
    positions = list(rng.integers(0, start, 30))
    for key, tensor in json.loads(original[8:start]).items():
        # the low-order bits of a score cannot be verified
        if key.startswith(("masks/", "tracks/")) and key != "tracks/score":
            positions += list(start + rng.integers(*tensor["data_offsets"], 4))

    def read_run():
        run = vslot.Run.open("run")
        masks = [(r.index, r.time, r.name, r.runs.pack().tobytes()) for r in run.read_stored_masks()]
        return masks, [
            {name: column.tolist() for name, column in rows.items()} for rows in run.read_stored_rows()
        ]

    expected, rejected_count = read_run(), 0
    for position in positions:
        corrupt = bytearray(original)
        corrupt[position] ^= 1 << rng.integers(8)
        file.write_bytes(corrupt)
        try:
            assert read_run() == expected
        except vslot.VslotError as error:
            rejected_count += "corrupt" in str(error)
    assert rejected_count > 60
