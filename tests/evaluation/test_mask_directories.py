"""Plain directories of masks, and edits, in `eval`."""

import json

import numpy as np
import pytest
from PIL import Image

import vslot
from tests.exports.runs import random_masks, store_run
from vslot.io.mask_png import VOC_COLORS, VOC_PALETTE

GROUND_TRUTH = np.concatenate([random_masks(0, (1, 2, 3)), random_masks(1, (1, 2, 3))]).astype(np.uint8)
PREDICTED = np.roll(GROUND_TRUTH, 2, axis=2)
SWAPPED = np.concatenate([GROUND_TRUTH[:6], np.array([0, 2, 1, 3], np.uint8)[GROUND_TRUTH[6:]]])


def create_indexed_image(mask):
    image = Image.fromarray(mask)
    image.putpalette(VOC_PALETTE)
    return image


def write_masks(directory, masks, image=create_indexed_image, name="{:05d}.png"):
    directory.mkdir(parents=True)
    for number, mask in enumerate(masks):
        image(mask).save(directory / name.format(number))
    return directory


@pytest.mark.parametrize(
    "image", [create_indexed_image, Image.fromarray, lambda mask: Image.fromarray(VOC_COLORS[mask])]
)
def test_a_plain_directory_scores_as_a_run_of_the_same_masks(tmp_path, image):
    ground_truth = write_masks(tmp_path / "truth", GROUND_TRUTH)
    plain = vslot.evaluate(write_masks(tmp_path / "other", PREDICTED, image, "{}.png"), ground_truth)
    run = vslot.evaluate(store_run(tmp_path / "run", PREDICTED), ground_truth)
    assert plain["warnings"] == []
    assert 50 < plain["overall"]["J"] < 99
    for name in ("frames", "proposals", "J", "F", "mBO-V", "id switches"):
        assert plain["overall"][name] == pytest.approx(run["overall"][name])


def test_directories_match_by_name_and_a_missing_mask_is_empty(tmp_path):
    for name in "ab":
        write_masks(tmp_path / "truth" / name, GROUND_TRUTH)
        write_masks(tmp_path / "other" / name, GROUND_TRUTH)
    blanked = GROUND_TRUTH.copy()
    for number in (0, 5, 11):
        (tmp_path / f"other/b/{number:05d}.png").unlink()
        blanked[number] = 0
    scores = vslot.evaluate(tmp_path / "other", tmp_path / "truth")
    expected = vslot.evaluate(write_masks(tmp_path / "blanked", blanked), tmp_path / "truth/b")["overall"]
    assert scores["clips"]["a"]["J&F"] == 100
    assert scores["clips"]["b"]["J&F"] == expected["J&F"] < 90
    assert scores["warnings"] == ["b: 3 of 12 ground-truth masks have no PNG, which counts as empty"]


@pytest.mark.parametrize("prediction", ["run", "other"])
@pytest.mark.parametrize(("ground_truth", "measure"), [("truth", "J&F"), ("points.csv --radius 1", "IDF1")])
def test_a_swap_edit_corrects_the_score(command, tmp_path, prediction, ground_truth, measure):
    write_masks(tmp_path / "truth", GROUND_TRUTH)
    write_masks(tmp_path / "other", SWAPPED)
    store_run(tmp_path / "run", SWAPPED)
    vslot.export(store_run(tmp_path / "true", GROUND_TRUTH), tmp_path / "points.csv", "csv")
    before, after, dropped = (
        json.loads(command(f"eval {prediction} {ground_truth} --json {edits}").out)["overall"]
        for edits in ("", "--swap 1,2@6", "--swap 1,2@6 --split 3@6 --drop 4")
    )
    assert before[measure] < 80
    assert after[measure] == 100
    assert before[measure] < dropped[measure] < 100


def test_size_mismatch_error_names_the_mask(tmp_path):
    other = write_masks(tmp_path / "other", [*GROUND_TRUTH[:3], GROUND_TRUTH[3, :9]])
    with pytest.raises(vslot.VslotError, match=r"00003\.png: the mask is 90x9"):
        vslot.evaluate(other, write_masks(tmp_path / "truth", GROUND_TRUTH))
