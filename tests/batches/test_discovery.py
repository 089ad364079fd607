import random
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.fakes import write_fake_run
from tests.video.dicom_samples import write_dicom
from tests.video.samples import create_gray_frames
from vslot.batches.discovery import Discovery
from vslot.io.mask_png import VOC_PALETTE

pytestmark = pytest.mark.usefixtures("fake_session")

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8))
HALVES = Image.fromarray(np.repeat(np.uint8([[0, 1]] * 32), 16, 1))


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def write_frames(directory, image=NOISE, suffix=".png"):
    directory.mkdir(parents=True, exist_ok=True)
    for t in range(2):
        image.save(directory / f"{t}{suffix}")


def find_run_paths(root, ignore_mask=None):
    return {clip.source: clip.run for clip in Discovery(root, root / "out", ignore_mask).clips}


def test_tree_is_mirrored_and_equal_stems_get_distinct_runs(tmp_path):
    touch(tmp_path, "a.mp4", "A.MOV", "b.mp4", "c.mp4", "x/y/z/c.avi", "notes.txt", "._c.mp4", ".trash/d.mp4")
    write_frames(tmp_path / "b")
    assert find_run_paths(tmp_path) == {
        "a.mp4": "a.mp4",
        "A.MOV": "A.MOV",
        "b.mp4": "b.mp4",
        "b": "b",
        "c.mp4": "c",
        "x/y/z/c.avi": "x/y/z/c",
    }


@pytest.mark.parametrize("seed", range(20))
def test_runs_are_distinct_and_not_nested(tmp_path, seed):
    rng, stems = random.Random(seed), ["a", "frames", "frames-2", "masks", "summary.csv", tmp_path.name]
    expected = set()
    for _ in range(12):
        directory = Path(*rng.choices(stems[:4], k=rng.randrange(3)))
        if rng.random() < 0.4:
            touch(tmp_path / directory, "0.jpg", "1.jpg")
            expected.add(directory.as_posix())
        else:
            expected.add(
                video := (
                    directory / (rng.choice(stems) + rng.choice([".mp4", ".mp4.mov", ".mov"]))
                ).as_posix()
            )
            touch(tmp_path, video)
    actual = find_run_paths(tmp_path)
    paths = [Path(run) for run in [*actual.values(), "summary.csv"]]
    assert actual.keys() == expected
    assert all(sum(other.is_relative_to(path) for other in paths) == 1 for path in paths)


def test_davis_root(tmp_path):
    write_frames(tmp_path / "JPEGImages/480p/dog", suffix=".jpg")
    write_frames(tmp_path / "Annotations_unsupervised/480p/dog")
    assert find_run_paths(tmp_path) == {"JPEGImages/480p/dog": "JPEGImages/480p/dog"}


def test_masks_are_distinguished_from_frames(tmp_path):
    indexed = HALVES.copy()
    indexed.putpalette(VOC_PALETTE)
    masks = {"indexed": indexed, "gray": HALVES, "deep": HALVES.convert("I;16")}
    images = {
        "palette": NOISE.quantize(16),
        "infrared": NOISE.convert("L"),
        "cartoon": indexed.convert("RGB"),
    }
    for name, image in (masks | images).items():
        write_frames(tmp_path / name, image)
    actual = Discovery(tmp_path, tmp_path / "out", None)
    assert {clip.source for clip in actual.clips} == images.keys()
    assert {directory.name for directory in actual.mask_directories} == masks.keys()


def test_single_images_are_skipped_but_stacks_are_clips(tmp_path):
    touch(tmp_path, "a.mp4", "a.jpg", "b.mp4", "b.jpg", "map.jpg", "arena.png")
    (tmp_path / "cells").mkdir()
    for name in ("1.tif", "2.tif"):
        NOISE.save(tmp_path / "cells" / name, save_all=True, append_images=[NOISE])
    assert list(find_run_paths(tmp_path, str(tmp_path / "arena.png"))) == [
        "a.mp4",
        "b.mp4",
        "cells/1.tif",
        "cells/2.tif",
    ]


def test_generated_outputs_are_skipped(tmp_path, square_frames):
    touch(tmp_path, "out/other.mp4", "earlier/mine.mp4")
    write_fake_run(square_frames, tmp_path / "earlier")
    assert find_run_paths(tmp_path) == {"earlier/mine.mp4": "earlier/mine"}


def test_symlinks_are_followed_without_cycles(tmp_path):
    touch(tmp_path, "disk/a.mp4", "in/b.mp4")
    (tmp_path / "in/linked").symlink_to(tmp_path / "disk")
    (tmp_path / "disk/back").symlink_to(tmp_path / "in")
    assert list(find_run_paths(tmp_path / "in")) == ["b.mp4", "linked/a.mp4"]


def test_scientific_files_are_clips_and_unknown_files_warn(tmp_path):
    touch(tmp_path, "a.mj2", "b.seq", "c.nd2", "deep/d.czi", "deep/raw", "notes.txt", "Thumbs.db")
    for system_files in ("@eaDir/a.mj2", "#recycle", "$RECYCLE.BIN/S-1", "__MACOSX"):
        write_frames(tmp_path / system_files)
    write_dicom(tmp_path / "IM0001", create_gray_frames())
    write_frames(tmp_path / "cells", suffix=".tif")
    tifffile.imwrite(
        tmp_path / "cells/large.tif",
        create_gray_frames(),
        imagej=True,
        truncate=True,
        metadata={"axes": "TYX"},
    )
    (tmp_path / "points").mkdir()
    for t in range(2):
        tifffile.imwrite(
            tmp_path / f"points/{t}.tif", create_gray_frames(2), imagej=True, metadata={"axes": "CYX"}
        )
    actual = Discovery(tmp_path, tmp_path / "out", None)
    assert [clip.source for clip in actual.clips] == ["a.mj2", "b.seq", "IM0001", "cells/large.tif", "points"]
    named = [warning.split("skipped ")[1].split(";")[0] for warning in actual.warnings]
    assert named == ["0.tif, 1.tif", "d.czi, raw", "c.nd2"]
