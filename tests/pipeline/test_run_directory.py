import csv
import json
from dataclasses import asdict

import av
import numpy as np
import pytest
from PIL import Image

from tests.fakes import FakeFactory, create_fault, write_fake_run
from vslot import Run, Settings, VslotError

pytestmark = pytest.mark.usefixtures("fake_session")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "runs" / "a"


def test_run_directory_stores_the_pipeline_results(square_frames, out):
    run = write_fake_run(square_frames, out)
    assert run == Run.open(out)
    assert {p.name for p in out.iterdir()} == {
        ".vslot",
        "masks",
        "overlay.mp4",
        "report.html",
        "review.csv",
        "run.json",
        "store",
        "tracks.csv",
    }
    for t, stored in enumerate(run.masks()):
        expected = np.zeros((64, 96))
        expected[20:44, 8 + 4 * t : 32 + 4 * t], expected[:4, :4] = 1, 2 + t // 3
        assert np.array_equal(stored.mask, expected)
        assert np.array_equal(Image.open(out / "masks" / f"{t:05d}.png"), expected)
        assert stored.index == t
        assert stored.time == t / 24
        assert stored.scores == {1: 0.75, 2 + t // 3: 0.25}

    rows = list(csv.reader((out / "tracks.csv").read_text().splitlines()))
    assert ",".join(rows[0]) == "frame,time,id,x,y,left,top,width,height,area,score,axis,length"
    assert ",".join(rows[3]) == "1,0.041667,1,23.50,31.50,12,20,24,24,576,0.7500,0.0,24.0"
    assert len(rows) == 21
    record = json.loads((out / "run.json").read_text())
    assert record["format"] == 3
    assert record["complete"] is True
    assert record["frames"] == 10
    assert record["settings"] == asdict(Settings())
    assert record["tracks"][2] == {"id": 3, "first": 3, "last": 5, "frames": 3, "area": 16, "score": 0.25}


def test_sampled_frames_keep_source_numbers_and_timing(square_video, out):
    write_fake_run(square_video, out, options={"start": 0.2, "fps": 5})
    assert sorted(p.stem for p in (out / "masks").iterdir()) == ["00002", "00004", "00006", "00008"]
    with av.open(out / "overlay.mp4") as video:
        assert [frame.time for frame in video.decode(video=0)] == pytest.approx([0, 0.2, 0.4, 0.6])


def test_source_rate_can_be_corrected(square_frames, out):
    run = write_fake_run(square_frames[:3], out, options={"source_fps": 2})
    assert [stored.time for stored in run.masks()] == [0, 0.5, 1]


def test_masks_take_the_names_of_images(square_frames, tmp_path, out):
    names = ["a 2", "a 10", "é.b"]
    for name, frame in zip(names, square_frames, strict=False):
        Image.fromarray(frame).save(tmp_path / f"{name}.png")
    assert [stored.name for stored in write_fake_run(tmp_path, out).masks()] == names
    assert {p.stem for p in (out / "masks").iterdir()} == set(names)


def test_store_is_readable_without_pngs_and_overlay(square_frames, out):
    run = write_fake_run(square_frames, out, masks=False, overlay=False)
    assert not (out / "masks").exists()
    assert not (out / "overlay.mp4").exists()
    assert [(stored.mask == 1).sum() for stored in run.masks()] == [576] * 10


def test_failure_before_the_first_result_leaves_no_output(square_frames, out):
    with pytest.raises(VslotError, match="no weights"):
        write_fake_run(square_frames, out, FakeFactory(create_fault(VslotError("no weights"))))
    assert not out.parent.exists()


def test_finished_run_needs_overwrite_and_survives_an_early_failure(square_frames, out, contents):
    write_fake_run(square_frames, out)
    before = contents(out)
    with pytest.raises(VslotError, match="finished run; use --overwrite"):
        write_fake_run(square_frames, out)
    with pytest.raises(VslotError, match="no weights"):
        write_fake_run(
            square_frames, out, FakeFactory(create_fault(VslotError("no weights"))), overwrite=True
        )
    assert contents(out) == before


def test_overwrite_removes_its_own_files_only(square_frames, out, contents):
    write_fake_run(square_frames, out)
    for name in ("notes.txt", "masks/notes.txt"):
        (out / name).write_text("mine")
    write_fake_run(square_frames[:1], out, overwrite=True, overlay=False)
    kept = {
        "notes.txt",
        "masks/notes.txt",
        "masks/00000.png",
        "run.json",
        "review.csv",
        "tracks.csv",
        "report.html",
        "store/poster.jpg",
        "store/000000.safetensors",
    }
    assert contents(out, ".vslot").keys() == kept


@pytest.mark.parametrize("name", ["tracks.csv", "review.csv", "report.html"])
def test_overwrite_rejects_an_edited_result(square_frames, out, contents, name):
    write_fake_run(square_frames, out)
    with (out / name).open("a") as file:
        file.write("checked\n")
    before = contents(out)
    with pytest.raises(VslotError, match=f"{name}: has been edited"):
        write_fake_run(square_frames[:2], out, overwrite=True)
    assert contents(out) == before
    (out / name).unlink()
    assert write_fake_run(square_frames[:2], out, overwrite=True).frames == 2


@pytest.mark.parametrize("name", ["masks/00003.png", "run.json", "overlay.mp4", "tracks.csv"])
def test_user_files_are_never_replaced(square_frames, out, contents, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("mine")
    with pytest.raises(VslotError, match="vslot did not write this"):
        write_fake_run(square_frames, out, overwrite=True)
    assert contents(out) == {name: b"mine"}


@pytest.mark.parametrize("name", ["overlay.mp4", "masks"])
def test_the_input_is_never_replaced(square_frames, out, contents, name):
    write_fake_run(square_frames, out)
    before = contents(out)
    with pytest.raises(VslotError, match="would change the input"):
        write_fake_run(out / name, out, overwrite=True)
    assert contents(out) == before


def test_the_lock_excludes_a_second_writer(square_frames, out):
    def second_writer():
        with pytest.raises(VslotError, match="another vslot process"):
            write_fake_run(square_frames, out, overwrite=True)

    assert write_fake_run(square_frames, out, FakeFactory(second_writer, at=4)).frames == 10


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "corrupt"), ("[]", "corrupt"), ('{"format": 1}', "corrupt"), ('{"format": 9}', "format 9")],
)
def test_invalid_record_is_rejected(tmp_path, text, cause):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(VslotError, match=rf"run\.json: {cause}"):
        Run.open(tmp_path)


@pytest.mark.parametrize(
    "corrupt", [lambda file: file.unlink(), lambda file: file.write_bytes(file.read_bytes()[:-9])]
)
def test_corrupt_store_error_names_the_file(square_frames, out, corrupt):
    run = write_fake_run(square_frames, out)
    corrupt(out / "store" / "000001.safetensors")
    with pytest.raises(VslotError, match=r"000001\.safetensors: .*missing or corrupt"):
        list(run.masks())
