import csv
import os
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from PIL import Image

import vslot
from tests.fakes import FakeFactory, create_fault
from vslot import Run, VslotError
from vslot.backbone.extractor import FeatureExtractor

pytestmark = pytest.mark.usefixtures("fake_session")


@pytest.fixture
def factory(monkeypatch):
    factory = FakeFactory()
    monkeypatch.setattr("vslot.api.batch.PipelineFactory", lambda *_, **__: factory)
    return factory


def read_summary(directory, column="status"):
    with (directory / "summary.csv").open(newline="", encoding="utf-8") as file:
        return {row["source"]: row[column] for row in csv.DictReader(file)}


def test_continues_after_a_corrupt_clip_and_skips_finished_clips(command, clips, factory, tmp_path, contents):
    directory = clips("a.mp4", "day 2/a.mp4")
    (directory / "bad.mp4").write_text("junk")
    result, out = command("batch in -o in/out"), directory / "out"
    assert result.status == 1
    assert result.out.startswith("3 clips: 2 done, 0 skipped, 1 failed.")
    assert "failed  bad.mp4: not a video" in result.err
    assert read_summary(out) == {"a.mp4": "done", "bad.mp4": "failed", "day 2/a.mp4": "done"}
    assert read_summary(out, "frames") == {"a.mp4": "10", "bad.mp4": "", "day 2/a.mp4": "10"}
    assert Run.open(out / "day 2/a").source.path == str(directory / "day 2/a.mp4")
    assert not (out / "bad").exists()

    before = contents(out / "a")
    clips("bad.mp4")
    factory.seen.clear()
    assert command("batch in -o in/out").status == 0
    assert read_summary(out) == {"a.mp4": "skipped", "bad.mp4": "done", "day 2/a.mp4": "skipped"}
    assert len(factory.seen) == 10
    assert contents(out / "a") == before


def test_a_different_run_is_replaced_only_with_overwrite(clips, factory, tmp_path):
    directory, out, mask = clips("a.mp4"), tmp_path / "out", np.eye(64, 96, dtype=bool)
    options = {"ignore_mask": tmp_path / "mask.png", "overlay": False}

    def assert_rejected(cause):
        (rejected,) = vslot.batch(directory, out, **options).failed
        assert f"finished run {cause}; use --overwrite" in rejected.message
        for status in ("done", "skipped"):
            assert vslot.batch(directory, out, overwrite=True, **options).clips[0].status == status

    Image.fromarray(mask).save(options["ignore_mask"])
    vslot.batch(directory, out, **options)
    options["objects"] = 2
    assert_rejected("with objects=None")
    options["overlay"] = True
    assert_rejected("without overlay.mp4")
    Image.fromarray(~mask).save(options["ignore_mask"])
    assert_rejected("with another ignore mask")
    with (directory / "a.mp4").open("ab") as file:
        file.write(b"\0" * 8)
    assert_rejected("of another source")


def test_an_error_fails_one_clip_and_interrupt_keeps_the_summary(clips, factory, tmp_path):
    directory, out = clips("a.mp4", "b.mp4"), tmp_path / "out"
    factory.fault, factory.at = create_fault(RuntimeError("odd\nfault")), 7

    def interrupt_next_clip(_):
        factory.fault = create_fault(KeyboardInterrupt())

    with pytest.raises(KeyboardInterrupt):
        vslot.batch(directory, out, on_clip=interrupt_next_clip)
    assert read_summary(out) == {"a.mp4": "failed", "b.mp4": "pending"}
    assert read_summary(out, "message")["a.mp4"] == "RuntimeError: odd fault"
    factory.fault, factory.seen = None, []
    assert not vslot.batch(directory, out).failed
    assert factory.seen == [6, 7, 8, 9] * 2


def test_shards_write_one_summary_concurrently(clips, factory, tmp_path, monkeypatch):
    names, out, barrier = [f"{i}.mp4" for i in range(9)], tmp_path / "out", Barrier(3, timeout=60)
    directory = clips(*names)
    monkeypatch.setattr("vslot.api.batch.SUMMARY_INTERVAL_SECONDS", 0)
    factory.fault, factory.at = barrier.wait, 9  # the shards finish each clip simultaneously

    def run_shard(shard_index):
        return vslot.batch(directory, out, shard=(shard_index, 3), overlay=False)

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(run_shard, (1, 2, 3)))
    assert [[clip.source for clip in result.clips] for result in results] == [names[i::3] for i in range(3)]
    assert read_summary(out) == dict.fromkeys(names, "done")
    assert len(factory.seen) == 90

    factory.fault = None
    vslot.batch(directory, out, shard=(2, 9), objects=1, overwrite=True)
    assert read_summary(out) == dict.fromkeys(names, "pending") | {"1.mp4": "done"}
    assert vslot.batch(directory, out, shard=(10, 10)).clips == []


@pytest.mark.parametrize("name", ["summary.csv", "index.html"])
def test_a_locked_summary_file_does_not_stop_the_batch(clips, factory, tmp_path, monkeypatch, name):
    directory, out, replace = clips("a.mp4"), tmp_path / "out", os.replace
    vslot.batch(directory, out)

    def replace_unless_locked(source, target):
        if target == out / name:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr("os.replace", replace_unless_locked)
        patch.setattr("vslot.api.batch.SUMMARY_INTERVAL_SECONDS", -1)
        result = vslot.batch(clips("b.mp4", "c.mp4"), out)
    assert [clip.status for clip in result.clips] == ["skipped", "done", "done"]
    (warning,) = result.warnings
    assert warning.startswith(f"{out / name}: is out of date")
    assert not vslot.batch(directory, out).warnings
    assert len(read_summary(out)) == 3
    assert "c.mp4" in (out / "index.html").read_text()


def test_batch_files_contain_no_parent_directory(clips, factory, tmp_path):
    directory, out, mask = clips("a.mp4", "b.mp4"), tmp_path / "out", tmp_path / "mask.png"
    vslot.batch(directory, out, shard=(1, 2))
    (directory / "bad.mp4").write_text("junk")
    Image.fromarray(np.eye(64, 96, dtype=bool)).save(mask)
    factory.fault = create_fault(OSError(5, "Cannot read", str(mask)))
    assert len(vslot.batch(directory, out, ignore_mask=mask).failed) == 3
    messages = read_summary(out, "message")
    assert messages["a.mp4"].startswith("a: holds a finished run")
    assert messages["b.mp4"].startswith("mask.png: ")
    assert messages["bad.mp4"].startswith("bad.mp4: ")
    for name in ("summary.csv", "index.html", ".vslot/batch.json"):
        assert str(tmp_path) not in (out / name).read_text()


def test_names_are_escaped(command, clips, factory, tmp_path):
    clips("=1+1.mp4", 'a,"b".mp4', os.fsdecode(b"caf\xe9.mp4"))
    assert command("batch in -o out --no-overlay").status == 0
    assert list(read_summary(tmp_path / "out")) == ["'=1+1.mp4", 'a,"b".mp4', r"caf\udce9.mp4"]


def test_validation_precedes_processing(clips, factory, tmp_path, contents):
    (out := tmp_path / "out").mkdir()
    (out / "summary.csv").write_text("mine")
    with pytest.raises(VslotError, match="holds no videos"):
        vslot.batch(out, tmp_path / "new")
    with pytest.raises(VslotError, match=r"summary\.csv: vslot did not write this"):
        vslot.batch(clips("a.mp4"), out)
    assert contents(out) == {"summary.csv": b"mine"}
    assert not factory.seen


def test_real_model_loads_once_and_clips_do_not_affect_each_other(
    clips, square_frames, tmp_path, monkeypatch
):
    directory, created, create = clips("a.mp4"), [], FeatureExtractor.load_backbone
    (directory / "b").mkdir()
    for t in range(3):
        Image.fromarray(square_frames[t, ::-1, ::-1]).save(directory / "b" / f"{t}.png")
    options = {"preset": "paper", "size": 112, "end": 0.3, "cache": False}
    monkeypatch.setattr(
        FeatureExtractor, "load_backbone", lambda *arguments: created.append(arguments) or create(*arguments)
    )
    assert not vslot.batch(directory, tmp_path / "out", **options).failed
    assert len(created) == 1
    masks = [stored.mask for stored in Run.open(tmp_path / "out/b").masks()]
    assert np.array_equal(masks, vslot.segment(directory / "b", **options).masks)
