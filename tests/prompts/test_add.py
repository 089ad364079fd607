"""`track --add`, on the real backbone."""

import shutil

import numpy as np
import pytest
from PIL import Image

import vslot
from tests.prompts.runs import write_incomplete_run
from vslot import VslotError

pytestmark = pytest.mark.usefixtures("shared_cache", "shared_networks")


@pytest.fixture
def run(fake_session, tmp_path):
    return write_incomplete_run(tmp_path)


def read_masks(run):
    return np.array([result.mask for result in vslot.Run.open(run).masks()])


def test_a_point_adds_a_track_and_keeps_edits_and_painted_masks(run, command, tmp_path):
    painted = read_masks(run)[1].astype(np.uint8)
    painted[150:156, 230:236] = 9  # on the missed object
    Image.fromarray(painted).save(run.path / "masks/00001.png")
    vslot.edit(run, swap=[(1, 2, 3)], label={1: "ball"})
    assert "Added track 10." in command("track run -o new --add --point 240,160@2").out
    before, after = read_masks(run), read_masks(tmp_path / "new")
    assert np.array_equal(after * (after != 10), before)
    assert after[:, 170, 232].tolist() == [10] * 6
    assert np.array(Image.open(tmp_path / "new/masks/00005.png"))[170, 232] == 10
    assert vslot.Run.open(tmp_path / "new").edits == vslot.Run.open(run).edits


def test_a_correction_of_an_edited_id_is_one_more_edit(run, tmp_path):
    vslot.edit(run, split=[(1, 1)])
    (tmp_path / "p.csv").write_text("frame,id,left,top,width,height\n2,3,38,76,76,76")
    new = vslot.track(run, tmp_path / "new", add=True, prompts=tmp_path / "p.csv")
    assert read_masks(new)[:, 175, 70].tolist() == [1, 3, 0, 0, 0, 0]
    assert read_masks(new)[:, 114, 76].tolist() == [1, 3, 3, 3, 3, 3]
    assert new.get_frame_ranges() == {1: (0, 0), 2: (0, 5), 3: (1, 5)}

    vslot.edit(new, swap=[(2, 3, 4)])
    assert read_masks(new)[:, 114, 76].tolist() == [1, 3, 3, 3, 2, 2]
    shutil.rmtree(new.path / "edits")
    with pytest.raises(VslotError, match=r"000000\.safetensors: this part of the run is missing"):
        read_masks(new)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "--add: needs --point or --prompts"),
        ("--point 240,160 --min-score 0", "cannot change min_score"),
        ("--point 70,114", "the point for id 3 is on track 1, which keeps its pixels"),
    ],
)
def test_invalid_options_write_nothing(run, command, tmp_path, options, cause):
    assert cause in command(f"track run -o new --add {options}").err
    assert not (tmp_path / "new").exists()
