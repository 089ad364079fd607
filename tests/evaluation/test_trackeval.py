"""TrackEval requires the GUI build of OpenCV, so TRACKEVAL_PYTHON names another environment's Python."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from vslot.evaluation import score_clip, summarise

PYTHON = os.environ.get("TRACKEVAL_PYTHON")


@pytest.mark.skipif(not PYTHON, reason="set TRACKEVAL_PYTHON to a Python with trackeval and scikit-image")
def test_j_and_f_equal_trackeval(tmp_path, random_clip, save_masks):
    clips = {str(seed): random_clip(seed, (5, 240, 420) if seed < 4 else (5, 90, 150)) for seed in range(24)}
    for name, (predicted, ground_truth) in clips.items():
        save_masks(tmp_path / "trackers" / "vslot" / name, predicted)
        save_masks(tmp_path / "truth" / name, ground_truth)
    subprocess.run([PYTHON, Path(__file__).with_name("run_trackeval.py"), tmp_path], check=True)
    expected = json.loads((tmp_path / "scores.json").read_text())

    for match_by, measures in (("J", "J"), ("J&F", "JF")):
        actual_values = {
            name: score_clip(zip(*clip, strict=True), boundaries="F" in measures)
            for name, clip in clips.items()
        }
        actual_values["all"] = summarise(list(actual_values.values()))
        for measure in measures:
            reference_values = {
                name: 100 * scores[f"{measure}-Mean"] for name, scores in expected[match_by].items()
            }
            assert {name: scores[measure] for name, scores in actual_values.items()} == pytest.approx(
                reference_values
            )
