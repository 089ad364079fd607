"""A shared run reveals no more source pixels or paths than were requested."""

import base64
import io
import re
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import vslot
from tests.fakes import write_fake_run
from vslot import Run, VslotError
from vslot.config.resolution import resolve_settings
from vslot.exports import FORMATS
from vslot.storage import locations

pytestmark = pytest.mark.usefixtures("fake_session", "shared_networks")

SECRET = (200, 255, 255)  # detected by the fake, and unlike any id color


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def mask():
    """Covers rows 16 to 31, which the square crosses."""
    covered = np.zeros((64, 96), bool)
    covered[16:32] = True
    Path("Ann Lee").mkdir()
    Image.fromarray(covered).save("Ann Lee/names.png")
    return str(Path("Ann Lee/names.png").absolute())


def iter_images(directory):
    for file in Path(directory).rglob("*"):
        if file.suffix in (".png", ".jpg") and file.parent.name not in ("ignore", "masks"):
            yield np.asarray(Image.open(file).convert("RGB"))
        elif file.suffix in (".mp4", ".gif"):
            with av.open(file) as video:
                yield from (frame.to_ndarray(format="rgb24") for frame in video.decode(video=0))
        elif file.suffix == ".html":
            for text in re.findall(r'base64,([^"]+)', file.read_text()):
                yield np.asarray(Image.open(io.BytesIO(base64.b64decode(text))))


def shows_secret(directory):
    fractions = [(np.abs(image.astype(int) - SECRET).max(2) < 25).mean() for image in iter_images(directory)]
    return max(fractions) > 0.02


def test_without_an_overlay_a_run_does_not_depend_on_the_sources_pixels(square_frames, contents):
    other = np.where(
        square_frames == 110, np.random.default_rng(0).integers(0, 170, square_frames.shape), square_frames
    )
    runs = [
        write_fake_run(frames, name, overlay=False)
        for frames, name in ((square_frames, "a"), (other.astype("u1"), "b"))
    ]
    assert contents("a", (".vslot", "run.json")) == contents("b", (".vslot", "run.json"))
    before = contents("a")
    vslot.render(runs[0], source=square_frames)
    assert all(contents("a")[name] != before[name] for name in ("report.html", "store/poster.jpg"))
    assert Image.open("a/store/poster.jpg").getpixel((470, 310)) == pytest.approx((110, 110, 110), abs=3)


@pytest.mark.parametrize("crop", [None, "0,24,96,40"])
def test_ignored_pixels_are_redacted_in_every_image(square_frames, mask, crop):
    square_frames[:, 16:32] = SECRET
    plain = write_fake_run(square_frames, "plain")
    vslot.render(plain, "plain/pair.gif", source=square_frames, side_by_side=True)
    assert shows_secret("plain")

    run = write_fake_run(square_frames, "out/run", options={"ignore_mask": mask, "crop": crop})
    assert not shows_secret("out")
    shutil.rmtree("Ann Lee")
    run = Run.open(run.path.rename("out/moved"))
    for output in (None, "out/pair.gif", "out/frames"):
        vslot.render(run, output, source=square_frames, side_by_side=True, fill=False)
    vslot.export(run, "out/cut", "cutout", source=square_frames)
    assert not shows_secret("out")
    assert not np.asarray(Image.open("out/frames/00000.png"))[16:32, :96].any()


def test_saliency_and_features_leak_neither_pixels_nor_paths(square_frames, mask, contents):
    options = {"ignore_mask": mask, "size": 56, "cache": False}
    vslot.saliency(square_frames[:1], "a", **options)
    square_frames[:, 16:32] = SECRET
    vslot.saliency(square_frames[:1], "b", **options)
    assert contents("a", ".vslot") == contents("b", ".vslot")
    vslot.extract(square_frames[:1], "features", **options)
    assert '"ignore_mask": "names.png"' in Path("features/features.json").read_text()


def test_nothing_is_drawn_without_the_runs_own_ignore_mask(square_video, mask):
    run = write_fake_run(square_video, "run", options={"ignore_mask": mask})
    Image.new("1", (96, 64)).save("run/store/ignore/names.png")
    with pytest.raises(VslotError, match=r"names\.png: has changed"):
        vslot.render(run)
    Path("run/store/ignore/names.png").unlink()
    with pytest.raises(VslotError, match=r"names\.png: is missing"):
        vslot.export(run, "cut", "cutout")


def test_only_the_hidden_directory_holds_paths(square_frames, mask, tmp_path):
    Path("Ann Lee/clip").mkdir()
    for t, frame in enumerate(square_frames):
        Image.fromarray(frame).save(f"Ann Lee/clip/{t}.png")
    Path("Ann Lee/clip/4.png").write_text("corrupt")
    run = write_fake_run(tmp_path / "Ann Lee/clip", "out/run", options={"ignore_mask": mask})
    assert run.warnings[0].startswith("clip: 4.png")
    assert run.source.names == ["clip"]
    for format in FORMATS:
        vslot.export(run, f"out/{format}", format)
    leaking = [
        file for file in Path("out").rglob("*.*") if file.is_file() and b"Ann Lee" in file.read_bytes()
    ]
    assert leaking == [Path("out/run/.vslot/places.json")]


@pytest.mark.parametrize(("moved", "run_path"), [("lab", "new/run"), ("lab/run", "new")])
def test_a_run_may_move_alone_or_with_its_source(square_video, mask, moved, run_path):
    Path("lab").mkdir()
    parts = [Path(shutil.copy(square_video, f"lab/{name}.mp4")) for name in "ab"]
    write_fake_run(parts, "lab/run", options={"ignore_mask": mask})
    Path(moved).rename("new")
    shutil.rmtree("Ann Lee")
    assert vslot.render(run_path).frames == 20
    assert Path(resolve_settings(run_path).ignore_mask).samefile(f"{run_path}/store/ignore/names.png")


@pytest.mark.parametrize(("other_directory", "source_directory"), [("day1", "day2"), ("day2", "day1")])
def test_a_different_file_with_the_same_name_is_not_used_as_the_source(
    tmp_path, other_directory, source_directory
):
    for day in ("day1", "day2"):
        Path(day, "run/.vslot").mkdir(parents=True)
        Path(day, "a.mp4").write_text("the source")
    Path("day2/run", locations.LOCATIONS_FILE).write_bytes(
        locations.serialize_locations(Path("day1/run"), [Path("day1/a.mp4")], None)
    )
    Path(other_directory, "a.mp4").write_text("another")
    assert locations.resolve_paths(Path("day2/run"), "source", ["a.mp4"]) == [
        tmp_path / source_directory / "a.mp4"
    ]


@pytest.mark.parametrize(
    ("segment_flag", "track_flag", "has_overlay"),
    [
        ("--no-overlay", "", False),
        ("--no-overlay", "--overlay", True),
        ("", "", True),
        ("", "--no-overlay", False),
    ],
)
def test_track_inherits_no_overlay(square_video, command, contents, segment_flag, track_flag, has_overlay):
    assert command(f"segment {square_video} -o run --size 56 --device cpu {segment_flag}").status == 0
    assert command(f"track run -o new {track_flag}").status == 0
    files = contents("new")
    assert ("overlay.mp4" in files) == has_overlay
    assert (files["store/poster.jpg"] == contents("run")["store/poster.jpg"]) == (not track_flag)
