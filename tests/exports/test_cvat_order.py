"""CVAT sorts a task's images lexicographically, so 10.png is the third of twelve frames."""

import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import vslot
from tests.fakes import write_fake_run

pytestmark = pytest.mark.usefixtures("fake_session")


def write_image_run(tmp_path, pattern, **options):
    """The square's left edge is at five times its frame's number. Frame 11 has none."""
    (tmp_path / "images").mkdir()
    for t in range(12):
        frame = np.zeros((32, 80, 3), np.uint8)
        frame[10:20, 5 * t : 5 * t + 10, 0] = 255 * (t != 11)
        Image.fromarray(frame).save(tmp_path / "images" / pattern.format(t))
    return write_fake_run(
        tmp_path / "images", tmp_path / "run", options={"source_fps": 1} | options, overlay=False
    )


def read_shape_frames(run):
    """By CVAT's frame number, the source frame whose square is there, or None for an outside shape."""
    vslot.export(run, run.path.parent / "out.xml", "cvat", keep=[1])
    return {
        int(shape.get("frame")): None
        if shape.get("outside") == "1"
        else min(int(point.split(",")[0]) for point in shape.get("points").split(";")) // 5
        for shape in ElementTree.parse(run.path.parent / "out.xml").iter("polygon")
    }


@pytest.mark.parametrize("gone", [False, True])
@pytest.mark.parametrize(
    ("pattern", "order"), [("f{}.png", [0, 1, 10, None, *range(2, 10)]), ("f{:02}.png", [*range(11), None])]
)
def test_shapes_have_the_index_of_their_image(tmp_path, pattern, order, gone):
    run = write_image_run(tmp_path, pattern)
    if gone:
        shutil.rmtree(tmp_path / "images")
    assert read_shape_frames(run) == dict(enumerate(order))


def test_unselected_images_count_towards_the_index(tmp_path):
    run = write_image_run(tmp_path, "{}.png", start=8)
    assert read_shape_frames(run) == {2: 10, 3: None, 10: 8, 11: 9}
    shutil.rmtree(tmp_path / "images")
    with pytest.raises(vslot.VslotError, match="--source"):
        vslot.export(run, tmp_path / "again.xml", "cvat")
