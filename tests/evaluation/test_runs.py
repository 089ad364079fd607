import json
from pathlib import Path

import numpy as np
import pytest

from vslot.config.settings import Settings
from vslot.errors import VslotError
from vslot.evaluation import evaluate, format_table, score_clip
from vslot.io.output_directory import open_output_directory
from vslot.pipeline.run_outputs import write_outputs
from vslot.pipeline.run_writer import RunWriter
from vslot.rle import RunLengthMask
from vslot.storage.run import Run, SourceInfo
from vslot.types import Result

SQUARE = np.zeros((4, 20, 30), np.uint8)
SQUARE[:, 5:15, 10:20] = 1


def write_run(path, masks, source=None, finish=True):
    """Write a run at 1 fps with one-frame windows, whose two slots swap indices after the first frame."""
    height, width = masks.shape[1:]
    paths = [Path(source)] if source else []
    run = Run(
        path,
        "0",
        SourceInfo([p.name for p in paths], "digest", width, height, 1.0, 1.0, paths=paths),
        Settings(),
    )
    with open_output_directory(path) as directory:
        writer = RunWriter(directory, run, overwrite=False)
        writer.begin()
        for t, mask in enumerate(masks.astype(np.uint16)):
            writer.add(
                Result(t, float(t), f"{t:05d}", RunLengthMask.encode(mask), dict.fromkeys(range(10), 1.0))
            )
            writer.checkpoint({"slots": np.eye(2)[None, :: -1 if t else 1]}, b"", [])
        if finish:
            writer.complete(write_outputs(directory, writer.run, None, masks=False), {})
    return path


def test_run_scores_equal_mask_scores(tmp_path, random_clip, save_masks):
    predicted, ground_truth = random_clip(1)
    results = evaluate(write_run(tmp_path / "run", predicted), save_masks(tmp_path / "cat", ground_truth))
    expected = score_clip(zip(predicted, ground_truth, strict=True), range(5)) | {"identity ratio": 0.75}
    assert json.loads(json.dumps(results))["clips"] == {"cat": expected}
    assert results["warnings"] == []


def test_gaps_are_timed_by_the_run(tmp_path, save_masks):
    masks = SQUARE * np.uint8([1, 0, 0, 1])[:, None, None]
    results = evaluate(write_run(tmp_path / "run", masks), save_masks(tmp_path / "cat", masks))
    assert "100.0 (1 kept, 0 renumbered, 0 missed; 0 left out" in format_table(results)


def test_only_frames_with_prediction_and_ground_truth_are_scored(tmp_path, save_masks):
    masks = SQUARE * np.uint8([1, 0, 1, 0])[:, None, None]
    results = evaluate(write_run(tmp_path / "run", masks), save_masks(tmp_path / "cat", SQUARE, step=2))
    assert results["overall"]["frames"] == 2
    assert results["overall"]["J&F"] == 100
    assert "Warning: cat: 2 of 4 ground-truth masks have no frame" in format_table(results)


def test_a_batch_matches_by_name_and_reports_skipped_runs(tmp_path, save_masks):
    for name in ("cat", "wild/cat", "dog", "eel"):
        save_masks(tmp_path / "data/Annotations/480p" / name, SQUARE)
    write_run(tmp_path / "runs/cat", SQUARE)
    write_run(tmp_path / "runs/x/y", SQUARE * 0, source="/videos/wild/cat.mp4")
    write_run(tmp_path / "runs/dog", SQUARE, finish=False)
    write_run(tmp_path / "runs/fox", SQUARE)
    results = evaluate(tmp_path / "runs", tmp_path / "data")
    assert {name: scores["J"] for name, scores in results["clips"].items()} == {"cat": 100, "wild/cat": 0}
    unfinished, no_truth, no_run = results["warnings"]
    assert "dog: skipped: the run did not finish" in unfinished
    assert no_truth.endswith("fox: skipped: it has no ground truth")
    assert no_run.startswith("2 of 4 ground-truth clips have no run")
    assert list(evaluate(tmp_path / "runs/x/y", tmp_path / "data")["clips"]) == ["wild/cat"]


@pytest.mark.parametrize(
    ("run", "ground_truth", "message"),
    [
        ("runs/a/cat", "truth/small", "00000.png: the mask is 30x10, but the frames are 30x20"),
        (
            "runs/a/cat",
            "truth/named",
            "no frame has a ground-truth mask; its first is 00000, the truth's .*img.png",
        ),
        ("runs/a/cat", "truth", "no clip is named like"),
        ("runs/a", "truth", "no finished run here"),
        ("runs", "cat", "both runs of cat"),
        ("runs/a/cat", "runs", "holds no PNG masks"),
        ("truth", "cat", "named like a clip"),
        ("runs/a/cat/store", "cat", "holds no run"),
        ("nothing", "cat", "not found"),
    ],
)
def test_errors_name_the_cause(tmp_path, save_masks, run, ground_truth, message):
    write_run(tmp_path / "runs/a/cat", SQUARE)
    write_run(tmp_path / "runs/b/cat", SQUARE)
    save_masks(tmp_path / "cat", SQUARE)
    save_masks(tmp_path / "truth/small", SQUARE[:, :10])
    named = save_masks(tmp_path / "truth/named", SQUARE[:1])
    (named / "00000.png").rename(named / "img.png")
    with pytest.raises(VslotError, match=message):
        evaluate(tmp_path / run, tmp_path / ground_truth)
