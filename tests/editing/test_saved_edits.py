import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vslot
from tests.exports.runs import list_ids, store_run
from tests.fakes import FakeFactory, write_fake_run
from vslot import Run, VslotError
from vslot.editing.saving import append_edits
from vslot.storage.edits_file import Edit

MASKS = np.tile([1, 2, 3], (6, 1, 1))


def read_ids(path, **options):
    return [result.mask[0].tolist() for result in Run.open(path, **options).masks()]


@pytest.mark.parametrize("seed", range(6))
def test_a_sequence_of_edits_equals_the_same_edits_on_the_pixels(tmp_path, seed):
    rng = np.random.default_rng(seed)
    expected = rng.integers(0, 8, (9, 5, 6))
    run, next_id = store_run(tmp_path / "run", expected), 8
    for kind in rng.permutation(["swap", "split", "merge", "drop"] * 2):
        a, b = rng.permutation(list_ids(expected))[:2].tolist()
        frames = np.flatnonzero((expected == a).any((1, 2)))
        frame = int(rng.choice(frames))
        tail = expected[frame:]
        if kind == "swap":
            vslot.edit(run, swap=[(a, b, frame)])
            tail[:] = np.where(tail == a, b, np.where(tail == b, a, tail))
        elif kind == "split" and frame > frames[0]:
            vslot.edit(run, split=[(a, frame)])
            tail[tail == a], next_id = next_id, next_id + 1
        elif kind == "merge":
            vslot.edit(run, merge=[(a, b)])
            expected[expected == b] = a
        elif kind == "drop":
            vslot.edit(run, drop=[a])
            expected[expected == a] = 0
    edited, reference = Run.open(run), store_run(tmp_path / "reference", expected)
    assert np.array_equal([result.mask for result in edited.masks()], expected)
    assert [list(result.scores) for result in edited.masks()] == list(map(list_ids, expected))
    assert edited.get_frame_ranges() == reference.get_frame_ranges()
    for actual_rows, expected_rows in zip(edited.rows(), reference.rows(), strict=True):
        for name in expected_rows.keys() - {"score"}:
            assert np.array_equal(actual_rows[name], expected_rows[name])


def test_list_and_undo_leave_the_other_files_unchanged(command, tmp_path, contents):
    run = store_run(tmp_path / "run", MASKS, pngs=True)
    before = contents(run.path)
    assert "track 3 is track 4" in command("edit run --split 3@2 --label '4=é; b'").out
    command("edit run --keep 1,4")
    assert command("edit run --list").out.splitlines()[:2] == [
        "1. --split 3@2 --label '4=é; b'  # new id 4",
        "2. --drop 2,3",
    ]
    assert Run.open(run).labels == {4: "é; b"}
    assert contents(run.path, skip="edits.json") == before
    assert "removed --drop 2,3" in command("edit run --undo").out
    assert read_ids(run)[-1] == [1, 2, 4]
    command("edit run --undo")
    assert contents(run.path) == before
    assert command("edit run --undo").err == "Error: run: has no saved edit to undo\n"


def test_options_apply_on_top_of_saved_edits(command, tmp_path):
    run = store_run(tmp_path / "run", MASKS)
    command("edit run --swap 1,2@1 --split 3@1 --label 1=ant")
    command("export run --format npz -o a.npz --split 1@5 --drop 4 --label bee")
    command("export run --format npz -o b.npz --no-edits")
    assert np.load("a.npz")["masks"][[0, 1, 5], 0].tolist() == [[1, 2, 3], [2, 1, 0], [2, 5, 0]]
    assert np.load("a.npz")["labels"].tolist() == ["ant", "bee", "bee", "ant"]
    assert np.array_equal(np.load("b.npz")["masks"], MASKS)
    assert read_ids(run, edits=False) == MASKS[:, 0].tolist()


def test_eval_applies_saved_edits(command, tmp_path):
    store_run(tmp_path / "truth", MASKS, pngs=True)
    store_run(tmp_path / "run", np.concatenate([MASKS[:3], MASKS[3:, :, ::-1]]))
    command("edit run --swap 1,3@3")
    edited, unedited = (
        json.loads(command(f"eval run truth/masks --json {option}").out)["overall"]
        for option in ("", "--no-edits")
    )
    assert unedited["J"] < edited["J"]
    assert edited == json.loads(command("eval truth truth/masks --json").out)["overall"]


def test_undo_in_a_directory_removes_only_the_last_command(command, tmp_path):
    a, b = store_run(tmp_path / "runs/a", MASKS), store_run(tmp_path / "runs/b", MASKS.clip(max=2))
    command("edit runs/b --swap 1,2@0")
    command("edit runs --label fish")
    command("edit runs --drop 3")
    assert (read_ids(a)[0], read_ids(b)[0]) == ([1, 2, 0], [2, 1, 1])
    assert vslot.edit("runs", undo=True).edits == {
        "a": ["--label fish"],
        "b": ["--swap 1,2@0", "--label fish"],
    }
    assert vslot.edit("runs", undo=True).edits == {"a": [], "b": ["--swap 1,2@0"]}


def test_render_updates_each_run_of_a_directory(fake_session, command, square_video, tmp_path):
    runs = [write_fake_run(square_video, tmp_path / "runs" / name) for name in "ab"]
    command("edit runs --keep 1")
    assert "20 frames" in command("render runs").out
    assert all("1 track in" in (run.path / "report.html").read_text() for run in runs)
    command("render runs/a --no-edits")
    assert "5 tracks in" in (runs[0].path / "report.html").read_text()
    assert "holds 2 runs" in command("render runs -o a.mp4").err


def test_a_saved_split_avoids_painted_and_dropped_ids(tmp_path):
    run = store_run(tmp_path / "run", MASKS, pngs=True)
    Image.fromarray(np.array([[1, 2, 4]], np.uint8)).save(run.path / "masks/00000.png")
    vslot.edit(run, drop=[4])
    vslot.edit(run, split=[(1, 3)])
    assert read_ids(run)[::5] == [[1, 2, 0], [5, 2, 3]]


def test_overwrite_rejects_a_run_with_edits(fake_session, command, clips, contents, monkeypatch):
    monkeypatch.setattr("vslot.api.batch.PipelineFactory", lambda *_, **__: FakeFactory())
    clips("a.mp4")
    command("batch in -o runs")
    write_fake_run("in/a.mp4", "other")
    command("edit runs --drop 2")
    before = contents(Path("runs/a"))
    for line in ("segment in/a.mp4 -o runs/a", "track other -o runs/a", "batch in -o runs --fps 5"):
        result = command(f"{line} --overwrite")
        assert result.status == 1
        assert "edits.json: holds your edits" in result.err
    assert contents(Path("runs/a")) == before


def test_an_edit_of_an_outdated_run_is_rejected(tmp_path):
    run = store_run(tmp_path / "run", MASKS)
    vslot.edit(run, swap=[(1, 2, 0)])
    with pytest.raises(VslotError, match="another process changed it"):
        append_edits([run], [Edit(drops=[1])])
    assert read_ids(run)[0] == [2, 1, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "line 1"),
        ('{"format": 2}', "format 2 is not supported"),
        ('{"format": 1, "edits": [{"drop": [0]}]}', "0 is not a track id"),
        ('{"format": 1, "edits": [{"dorp": [1]}]}', "'dorp' is unknown"),
        ('{"format": 1, "edits": [{"swap": [{"ids": [1, 2]}]}]}', "'frame' is missing"),
        ('{"format": 1, "edits": [{"merge": [[1, 1]]}]}', "different ids"),
        ('{"format": 1, "edits": [{"label": {"1": 5}}]}', "5 is not a name"),
    ],
)
def test_an_invalid_file_is_reported_and_kept(command, tmp_path, text, cause):
    file = store_run(tmp_path / "run", MASKS).path / "edits.json"
    file.write_text(text)
    result = command("edit run --drop 1")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert "run/edits.json: is invalid" in result.err
    assert cause in result.err
    assert file.read_text() == text
    assert command("export run --format csv -o a.csv --no-edits").status == 0
