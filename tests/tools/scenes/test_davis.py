import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

pytest.importorskip("pybullet")

from tools.scenes.__main__ import main
from tools.scenes.davis import write_clips
from tools.scenes.kinds import create_evaluation_scene


def test_files_hold_the_frames_and_their_ids(tmp_path):
    write_clips(tmp_path, {"few-5": create_evaluation_scene("few", 5).render_frames(96, 56)})

    assert sorted(path.name for path in tmp_path.iterdir()) == ["Annotations", "JPEGImages"]
    assert len(list(tmp_path.glob("*/few-5/*"))) == 2 * 48
    rgb, ids = create_evaluation_scene("few", 5).render_frame(47, 96, 56)
    with Image.open(tmp_path / "Annotations/few-5/00047.png") as mask:
        assert mask.mode == "P"
        np.testing.assert_array_equal(mask, ids)
    with Image.open(tmp_path / "JPEGImages/few-5/00047.jpg") as image:
        assert np.abs(np.asarray(image, int) - rgb).mean() < 6


def test_an_existing_clip_is_rejected_before_any_is_rendered(tmp_path):
    (tmp_path / "Annotations/many-4").mkdir(parents=True)
    result = CliRunner().invoke(main, [str(tmp_path), "--seed", "3", "--count", "2"])
    assert result.exit_code == 1
    assert "many-4: already exists" in result.output
    assert not (tmp_path / "JPEGImages").exists()
