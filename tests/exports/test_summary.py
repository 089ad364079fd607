import csv

import numpy as np
import pytest

import vslot
from tests.exports.runs import store_run
from tests.fakes import write_fake_run
from vslot.exports.zones import compute_containment, parse_zones
from vslot.video import VideoWriter


def create_masks(*paths):
    """Each path has the left edge of a 5x5 square per frame, or None. Path i has id i + 1."""
    masks = np.zeros((len(paths[0]), 20, 100), int)
    for track_id, path in enumerate(paths, 1):
        for mask, left in zip(masks, path, strict=True):
            if left is not None:
                mask[5:10, left : left + 5] = track_id
    return masks


def export_summary(run, tmp_path, **options):
    with vslot.export(run, tmp_path / "summary.csv", "summary", **options).path.open() as file:
        rows = list(csv.DictReader(file))
    return [{name: float(row[name] or "nan") for name in list(row)[3:]} for row in rows]


def test_gaps_count_neither_as_travel_nor_as_entries(tmp_path):
    path = [0, 10, 20, None, 22, 60, *[None] * 7, 80, 10]  # one window is empty
    run = store_run(tmp_path / "run", create_masks(path), first=30, step=2)
    (row,) = export_summary(run, tmp_path, zone={"left": (0, 0, 50, 20)}, pixels_per_unit=4)
    assert row == pytest.approx(
        {"seconds": 1.4, "distance": 32, "mean_speed": 40, "left_seconds": 1, "left_entries": 2}
    )


@pytest.mark.parametrize("other_width", [2, 5])
def test_joining_and_separating_masks_are_not_travel(tmp_path, other_width):
    masks = create_masks([10, 11, 12, 13, 14, 15])
    for index, mask in enumerate(masks):
        mask[5:10, 15 + index : 15 + index + other_width] = 1 if index in (2, 3) else 2
    first, second = export_summary(store_run(tmp_path / "run", masks), tmp_path)
    assert first == pytest.approx({"seconds": 0.6, "distance": 3, "mean_speed": 10})
    assert second == pytest.approx({"seconds": 0.4, "distance": 2, "mean_speed": 10})


def test_a_solitary_mask_may_change_its_area(tmp_path):
    masks = create_masks([10, 20])
    masks[1, 5:10, 19:26] = 1
    assert export_summary(store_run(tmp_path / "run", masks), tmp_path)[0]["distance"] == 10


def test_variable_frame_rate_and_pixel_aspect(fake_session, square_frames, tmp_path):
    with VideoWriter(tmp_path / "clip.mp4", 96, 64, 10, 2) as video:
        for frame, time in zip(square_frames, [0, *np.arange(10, 19) / 10], strict=True):
            video.write(frame, time)
    run = write_fake_run(tmp_path / "clip.mp4", tmp_path / "run", overlay=False)
    (row,) = export_summary(run, tmp_path, keep=[1], zone="start=0,0,22,64")
    assert row == pytest.approx(
        {"seconds": 1.9, "distance": 72, "mean_speed": 40, "start_seconds": 1, "start_entries": 1}, rel=0.01
    )


def test_the_table_of_a_directory_with_saved_edits(command, tmp_path):
    store_run(tmp_path / "runs/=a", create_masks([0, 3, None], [None, None, 9]))
    store_run(tmp_path / "runs/b", create_masks([50]))
    command("edit runs/=a --merge 1,2 --label 1=@fish")
    result = command("export runs --format summary -o a.csv --zone +z=0,0,40,0,0,20 --zone far=200,0,9,9")
    assert "the zone 'far' is outside the frames" in result.err
    assert (tmp_path / "a.csv").read_text().splitlines() == [
        "clip,id,label,seconds,distance,mean_speed,'+z_seconds,'+z_entries,far_seconds,far_entries",
        "'=a,1,'@fish,0.3000,9,45,0.3000,1,0.0000,0",
        "b,1,,0.1000,0,,0.0000,0,0.0000,0",
    ]


def test_adjacent_zones_share_no_point():
    zones = parse_zones(["box=0,0,4,8", "upper=4,0,12,0,12,8", "lower=4,0,12,8,4,8"])
    points = np.mgrid[-1:14, -1:10].reshape(2, -1).T
    counts = sum(compute_containment(polygon, points).astype(int) for polygon in zones.values())
    assert np.array_equal(counts, ((points >= 0) & (points < (12, 8))).all(1))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--zone 0,0,5,5", "is not given as NAME="),
        ("--zone a=0,0,5,5,1", "is not given as NAME="),
        ("--zone a=0,0,5,nan", "is not given as NAME="),
        ("--zone a=0,0,-5,5", "has no area"),
        ("--zone a=0,0,1,1,2,2", "has no area"),
        ("--zone a=0,0,5,5 --zone a=1,1,5,5", "given twice"),
        ("--pixels-per-unit 0", "must be above 0"),
    ],
)
def test_invalid_options(command, options, cause):
    result = command(f"export . --format summary -o a.csv {options}")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert cause in result.err
