"""TRACKEVAL_PYTHON names the Python of an environment with the dependency group `readers`."""

import csv
import json
import os
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

import vslot
from tests.exports.runs import store_division_run, store_run

PYTHON = os.environ.get("TRACKEVAL_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="set TRACKEVAL_PYTHON to a Python with the group readers")

ZONE_VERTICES = [(10.3, 2.2), (70.1, 5.4), (41.2, 30.7), (66.6, 77.3), (14.9, 70.8)]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, masks = tmp_path_factory.mktemp("exports"), np.zeros((60, 80, 100), np.uint16)
    for index, mask in enumerate(masks):
        for track_id in (1, 2):
            center = 50 + 40 * np.sin(index / (2 + track_id)), 40 * track_id - 20 + 12 * np.cos(index / 5)
            cv2.circle(mask, tuple(map(int, center)), 4, track_id, -1)
    run = store_run(root / "run", masks)
    vslot.export(run, root / "dlc.csv", "dlc")
    vslot.export(run, root / "summary.csv", "summary", zone={"zone": ZONE_VERTICES})
    vslot.export(store_division_run(root / "cells"), root / "ctc", "ctc")
    (root / "zone.json").write_text(json.dumps(ZONE_VERTICES))
    subprocess.run([PYTHON, Path(__file__).with_name("read_lab_formats.py"), root], check=True)
    return root


def test_traccuracy_reads_the_ctc_lineage(root):
    lineage = json.loads((root / "read.json").read_text())["ctc"]  # each cell is [frame, label]
    assert lineage["divisions"] == [[1, 1]]
    assert lineage["label_changes"] == [[[1, 1], [2, 2]], [[1, 1], [2, 3]], [[3, 3], [5, 5]]]


def test_summary_agrees_with_movement(root):
    expected = json.loads((root / "read.json").read_text())["summary"]
    expected["mean_speed"] = [distance / 5.9 for distance in expected["distance"]]
    rows = list(csv.DictReader((root / "summary.csv").read_text().splitlines()))
    assert min(expected["zone_entries"]) > 2
    for name, values in expected.items():
        assert [float(row[name]) for row in rows] == pytest.approx(values, rel=1e-5)
