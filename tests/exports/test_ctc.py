from pathlib import Path

import numpy as np
import pytest
import tifffile

import vslot
from tests.exports.runs import DIVISION_MASKS, store_division_run, store_run


@pytest.mark.parametrize(
    ("edits", "expected_lines"),
    [
        ({}, ["1 0 1 0", "2 2 5 1", "3 2 3 1", "4 0 5 0", "5 5 5 3"]),
        ({"drop": [1]}, ["2 2 5 0", "3 2 3 0", "4 0 5 0", "5 5 5 3"]),
        ({"merge": [(1, 2)]}, ["1 0 1 0", "3 2 3 1", "4 0 5 0", "5 2 5 1", "6 5 5 3"]),
        ({"merge": [(1, 2, 3)]}, ["1 0 5 0", "4 0 5 0"]),
        ({"swap": [(1, 4, 0)]}, ["1 0 5 0", "2 2 5 4", "3 2 3 4", "4 0 1 0", "5 5 5 3"]),
        ({"split": [(1, 1)]}, ["1 0 0 0", "2 2 5 5", "3 2 3 5", "4 0 5 0", "5 1 1 0", "6 5 5 3"]),
    ],
)
def test_lineage_follows_divisions_gaps_and_edits(tmp_path, edits, expected_lines):
    run = store_division_run(tmp_path / "run")
    vslot.edit(run, **edits)
    assert vslot.export(run, tmp_path / "out", "ctc").warnings == []
    assert (tmp_path / "out/run/res_track.txt").read_text().splitlines() == expected_lines
    tracklets = np.loadtxt(tmp_path / "out/run/res_track.txt", int)
    run_ids = dict(np.loadtxt(tmp_path / "out/run.ids.csv", int, delimiter=",", skiprows=1)) | {0: 0}
    for position, result in enumerate(vslot.Run.open(run).masks()):
        labels = tifffile.imread(tmp_path / f"out/run/mask{position:03d}.tif")
        assert labels.dtype == np.uint16
        assert set(labels[labels > 0]) == {
            label for label, first, last, _ in tracklets if first <= position <= last
        }
        assert np.array_equal(np.vectorize(run_ids.get)(labels), result.mask)


def test_sampled_frames_are_numbered_from_zero(command, tmp_path):
    store_run(tmp_path / "run", DIVISION_MASKS[:2], first=10, step=5)
    assert "numbers the run's frames from 0" in command("export run --format ctc -o out").err
    assert Path("out/run/res_track.txt").read_text() == "1 0 1 0\n4 0 1 0\n"
    assert command("export run --format ctc -o out --overwrite --drop 4").status == 0
    assert sorted(file.name for file in Path("out/run").iterdir()) == [
        "mask000.tif",
        "mask001.tif",
        "res_track.txt",
    ]
