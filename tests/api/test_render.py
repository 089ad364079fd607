import shutil

import av
import numpy as np
import pytest
from PIL import Image

import vslot
from tests.fakes import write_fake_run
from tests.video.samples import encode
from vslot import VslotError
from vslot.visualization.palette import get_palette

pytestmark = pytest.mark.usefixtures("fake_session")


@pytest.fixture
def run(square_video, tmp_path):
    return write_fake_run(square_video, tmp_path / "run", masks=False)


def test_default_style_reproduces_the_original_overlay(run):
    overlay = run.path / "overlay.mp4"
    before = overlay.read_bytes()
    vslot.render(run.path, boxes=True, fill=False)
    assert overlay.read_bytes() != before
    assert vslot.render(run) == vslot.Written(overlay, 10, [])
    assert overlay.read_bytes() == before


@pytest.mark.parametrize("overwrite", [False, True])
def test_the_report_of_a_run_without_its_hidden_directory_is_updated(square_video, tmp_path, overwrite):
    expected = write_fake_run(square_video, tmp_path / "expected", overlay=False)
    run_path = shutil.copytree(expected.path, tmp_path / "copy", ignore=shutil.ignore_patterns(".vslot"))
    old_report = (run_path / "report.html").read_bytes()
    vslot.render(expected)
    vslot.render(run_path, source=square_video, overwrite=overwrite)
    assert (
        (run_path / "report.html").read_bytes() == (expected.path / "report.html").read_bytes() != old_report
    )
    assert [file.read_bytes() for file in run_path.glob("report-old-*")] == (
        [] if overwrite else [old_report]
    )


def test_an_edited_report_is_kept(run):
    (run.path / "report.html").write_text("edited")
    (warning,) = vslot.render(run, overwrite=True).warnings
    assert "report.html: has been edited" in warning
    assert (run.path / "report.html").read_text() == "edited"


def test_frames_show_the_selected_ids(square_frames, tmp_path):
    run = write_fake_run(square_frames, tmp_path / "run")
    with pytest.raises(VslotError, match="frames in memory"):
        vslot.render(run)
    vslot.render(run, tmp_path / "frames", source=square_frames, ids=[3], opacity=1, labels=False)
    square_frames[3:6, :4, :4] = get_palette()[3]
    assert np.array_equal([Image.open(p) for p in sorted((tmp_path / "frames").glob("*.png"))], square_frames)


@pytest.mark.parametrize(("name", "codec"), [("new/pair.mp4", "h264"), ("pair.GIF", "gif")])
def test_video_outputs(run, tmp_path, name, codec):
    vslot.render(run, tmp_path / name, side_by_side=True)
    with av.open(tmp_path / name) as video:
        assert video.streams.video[0].cctx.codec.name == codec
        assert [(frame.width, frame.height) for frame in video.decode(video=0)] == [(192, 64)] * 10
    with pytest.raises(VslotError, match="--overwrite"):
        vslot.render(run, tmp_path / name)


def test_overwrite_removes_stale_frames(run, square_video, tmp_path):
    vslot.render(run, tmp_path / "frames")
    short = write_fake_run(square_video, tmp_path / "short", options={"end": 0.2})
    with pytest.raises(VslotError, match="--overwrite"):
        vslot.render(short, tmp_path / "frames")
    vslot.render(short, tmp_path / "frames", overwrite=True)
    assert sorted(p.name for p in (tmp_path / "frames").glob("*.png")) == ["00000.png", "00001.png"]


def test_source_may_move_but_not_change(run, square_video, tmp_path):
    moved = square_video.rename(tmp_path / "moved.mp4")
    with pytest.raises(VslotError, match=r"square\.mp4: .*--source"):
        vslot.render(run)
    assert vslot.render(run, source=moved).frames == 10
    with pytest.raises(VslotError, match="content is not what"):
        vslot.render(run, source=run.path / "overlay.mp4")


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("square.mp4", {"overwrite": True}, "is the run's source"),
        ("a.avi", {}, "must be an .mp4"),
        ("a.mp4", {"ids": [1, 77]}, "no track 77"),
        ("a.mp4", {"opacity": 2}, "--opacity"),
        ("a.mp4", {"color": 2}, "unknown style option: color"),
    ],
)
def test_invalid_input_changes_nothing(run, tmp_path, contents, name, options, cause):
    before = contents(tmp_path)
    with pytest.raises(VslotError, match=cause):
        vslot.render(run, tmp_path / name, **options)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["run/overlay.mp4", "new/a.mp4", "new/frames"])
def test_a_failed_render_leaves_no_partial_output(run, tmp_path, contents, name):
    (run.path / "store" / "000002.safetensors").unlink()
    before = contents(tmp_path)
    with pytest.raises(VslotError, match="000002"):
        vslot.render(run, tmp_path / name)
    assert contents(tmp_path) == before
    assert not (tmp_path / "new").exists()


def test_edits_are_drawn(command, square_frames, square_video, run, tmp_path):
    def render_frames(name, options):
        assert command(f"render run -o {name} --opacity 1 {options}").status == 0
        return np.array([Image.open(file) for file in sorted((tmp_path / name).glob("*.png"))])

    corners = render_frames("merged", "--no-labels --merge 3,2 --drop 1,4")[:, 0, 0]
    assert (corners == get_palette()[3]).all(1).tolist() == [True] * 6 + [False] * 4
    assert (
        (render_frames("named", "--keep 1 --label 1=box") != render_frames("plain", "--keep 1"))
        .any((1, 2, 3))
        .all()
    )


def test_audio_is_copied_only_on_request(command, run, tmp_path):
    beep = np.sin(np.arange(16000) * 0.3) / 2
    write_fake_run(
        encode(tmp_path / "loud.mp4", sound=("aac", beep)),
        tmp_path / "loud",
        options={"start": 0.5, "end": 1},
    )
    command("render loud -o quiet.mp4")
    command("render loud --audio")
    with av.open("quiet.mp4") as quiet, av.open("loud/overlay.mp4") as loud:
        assert not quiet.streams.audio
        sound = np.concatenate([frame.to_ndarray()[0] for frame in loud.decode(audio=0)])
    assert len(sound) / 48000 == pytest.approx(0.5, abs=0.05)
    assert sound.std() > 0.1
    write_fake_run(
        [tmp_path / "loud.mp4", encode(tmp_path / "more.mp4", sound=("aac", beep))], tmp_path / "both"
    )
    assert "several files" in command("render both --audio").err
    assert "has no audio" in command("render run --audio").err
    assert "cannot contain audio" in command("render loud -o a.gif --audio").err


def test_trails_follow_the_centroids_of_the_selected_tracks(square_video, tmp_path):
    run = write_fake_run(square_video, tmp_path / "run", options={"source_fps": 1})
    empty_style = {"fill": False, "outline": False, "labels": False}
    for name, options in {
        "plain": {},
        "trails": {"trails": True},
        "other": {"trails": True, "ids": [2]},
    }.items():
        vslot.render(run, tmp_path / name, **empty_style, **options)
    plain, trails, other = (
        np.array(Image.open(tmp_path / name / "00009.png")) for name in ("plain", "trails", "other")
    )
    y, x = np.nonzero((trails != plain)[8:].any(2))
    assert [x.min(), x.max(), y.mean() + 8] == pytest.approx([19.5, 55.5, 31.5], abs=1.6)
    assert np.array_equal(other, plain)


def test_a_compared_run_is_drawn_on_the_right_with_its_saved_edits(run, square_video, tmp_path):
    other = write_fake_run(square_video, tmp_path / "other", overlay=False)
    vslot.edit(other, drop=[1])
    for name, drawn_run, compare in (("left", run, None), ("right", other, None), ("both", run, other)):
        vslot.render(drawn_run, tmp_path / name, compare=compare, labels=False, trails=True)
    left, right, both = (Image.open(tmp_path / name / "00005.png") for name in ("left", "right", "both"))
    assert left != right
    assert np.array_equal(both, np.hstack([left, right]))


def test_the_ignore_mask_of_a_compared_run_covers_every_panel(run, square_video, tmp_path):
    ignored = np.zeros((64, 96), bool)
    ignored[50:] = True
    Image.fromarray(ignored).save(tmp_path / "ignore.png")
    options = {"ignore_mask": str(tmp_path / "ignore.png")}
    other = write_fake_run(square_video, tmp_path / "other", options=options, overlay=False)
    vslot.render(run, tmp_path / "frames", compare=other, side_by_side=True)
    assert np.array_equal(np.array(Image.open(tmp_path / "frames/00000.png"))[50:], np.zeros((14, 288, 3)))


def test_a_compared_run_must_have_the_same_source_and_frames(run, square_video, square_frames, tmp_path):
    with pytest.raises(VslotError, match="another source"):
        vslot.render(run, compare=write_fake_run(square_frames, tmp_path / "array", overlay=False))
    with pytest.raises(VslotError, match="other frames"):
        vslot.render(run, compare=write_fake_run(square_video, tmp_path / "part", options={"end": 0.5}))
