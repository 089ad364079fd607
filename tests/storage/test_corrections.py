import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vslot
from tests.fakes import write_fake_run
from vslot import Run, VslotError
from vslot.io.mask_png import VOC_COLORS, VOC_PALETTE
from vslot.visualization.palette import get_palette

pytestmark = pytest.mark.usefixtures("fake_session")


@pytest.fixture
def masks(square_video, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return np.stack([result.mask for result in write_fake_run(square_video, "run").masks()]).astype(np.uint8)


def create_indexed_image(ids):
    image = Image.fromarray(ids)
    image.putpalette(VOC_PALETTE)
    return image


IMAGE_ENCODERS = {
    "indexed": create_indexed_image,
    "rgb": lambda ids: create_indexed_image(ids).convert("RGB"),
    "rgba": lambda ids: Image.fromarray(
        np.dstack([VOC_COLORS[ids] | (ids == 0)[..., None], (ids > 0) * np.uint8(255)])
    ),
    "renumbered palette": lambda ids: create_indexed_image(ids).convert("RGB").quantize(8),
    "gray": Image.fromarray,
    "gray palette": lambda ids: Image.fromarray(ids).convert("P"),
    "deep gray": lambda ids: Image.fromarray(ids.astype(np.uint16)),
}


@pytest.mark.parametrize("form", IMAGE_ENCODERS)
def test_a_corrected_mask_overrides_boxes_and_ids(masks, form):
    masks[4, 20:32], masks[4, 50:60, 70:90] = 0, 200
    IMAGE_ENCODERS[form](masks[4]).save("run/masks/00004.png")
    Path("run/masks/00005.png").unlink()
    run = Run.open("run")
    assert np.array_equal([result.mask for result in run.masks()], masks)
    assert list(run.masks())[4].scores == {1: 0.75, 3: 0.25, 200: 1.0}
    assert [(t.id, t.frames, t.area) for t in run.tracks if t.id in (1, 200)] == [
        (1, 10, 547.2),
        (200, 1, 200),
    ]
    vslot.export(run, "out.csv", "csv")
    rows = [row for row in csv.DictReader(Path("out.csv").read_text().splitlines()) if row["frame"] == "4"]
    boxes = {row["id"]: [int(row[key]) for key in ("left", "top", "width", "height", "area")] for row in rows}
    assert boxes == {"1": [24, 32, 24, 12, 288], "3": [0, 0, 4, 4, 16], "200": [70, 50, 20, 10, 200]}


def test_render_export_and_eval_follow_a_correction(masks):
    masks[4, 50:60, 70:90] = 9
    create_indexed_image(masks[4]).save("run/masks/00004.png")
    vslot.render("run", "frames", keep=[9], opacity=1, labels=False)
    assert Image.open("frames/00004.png").getpixel((80, 55)) == tuple(get_palette()[9])
    vslot.export("run", "out.npz", "npz")
    assert np.array_equal(np.load("out.npz")["masks"], masks)
    assert vslot.evaluate("run", "run/masks")["overall"]["mBO-V"] == 100
    vslot.render("run")
    assert 'id="track-9"' in Path("run/report.html").read_text()


def test_every_color_of_the_palette_gives_its_id(masks):
    ids = np.resize(np.arange(255, dtype=np.uint8), masks[0].shape)
    IMAGE_ENCODERS["rgb"](ids).save("run/masks/00000.png")
    assert np.array_equal(next(Run.open("run").masks()).mask, ids)


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda image: image.resize((48, 32)), "it is 48x32, but the run's masks are 96x64"),
        (lambda image: image.convert("RGB").rotate(5, Image.Resampling.BILINEAR), "not in the palette"),
        (lambda image: image.convert("L"), "converted to grayscale"),
        (lambda image: Image.fromarray(np.asarray(image) > 0), "not in the palette"),
        (lambda image: Image.fromarray((np.asarray(image) > 0) * np.uint8(255)), "never an id"),
        (None, "corrupt"),
    ],
)
def test_a_mask_that_holds_no_ids_is_rejected_by_name(masks, corrupt, cause):
    file = Path("run/masks/00004.png")
    if corrupt:
        corrupt(create_indexed_image(masks[4])).save(file)
    else:
        file.write_bytes(file.read_bytes()[:820])
    with pytest.raises(VslotError, match=rf"00004\.png: cannot be read as ids: .*{cause}"):
        vslot.export("run", "out", "mot")


def test_unchanged_masks_are_not_decoded(masks, monkeypatch):
    monkeypatch.delattr(Image, "open")
    assert np.array_equal([result.mask for result in Run.open("run").masks()], masks)


def test_overwrite_never_deletes_a_corrected_mask(masks, square_video, contents):
    create_indexed_image(masks[3]).save("run/masks/00004.png")
    before = contents("run")
    with pytest.raises(VslotError, match=r"00004\.png: may hold your corrections"):
        write_fake_run(square_video, "run", overwrite=True)
    assert contents("run") == before
    IMAGE_ENCODERS["rgb"](masks[4]).save("run/masks/00004.png")  # saved again, but the same
    assert write_fake_run(square_video, "run", overwrite=True, options={"end": 0.2}).frames == 2


def test_painting_a_new_id_does_not_change_the_id_of_a_split(masks):
    split_id = int(masks.max()) + 1
    masks[4, 50:60, 70:90] = 200
    create_indexed_image(masks[4]).save("run/masks/00004.png")
    vslot.export("run", "out.csv", "csv", split=[(1, 5)], label={split_id: "crab"})
    rows = csv.DictReader(Path("out.csv").read_text().splitlines())
    labeled = [(int(row["frame"]), int(row["id"])) for row in rows if row["label"] == "crab"]
    assert labeled == [(frame, split_id) for frame in range(5, 10)]

    masks[4, 50:60, 70:90] = split_id
    create_indexed_image(masks[4]).save("run/masks/00004.png")
    with pytest.raises(VslotError, match=f"new id {split_id} is already painted"):
        vslot.export("run", "other.csv", "csv", split=[(1, 5)])
