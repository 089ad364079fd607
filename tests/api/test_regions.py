"""--crop, --ignore-mask and --config in the jobs."""

import av
import numpy as np
import pytest
from PIL import Image

import vslot
from tests.fakes import FakeFactory, create_fault, write_fake_run
from vslot import Run, Settings, VslotError
from vslot.config.resolution import resolve_settings
from vslot.storage.locations import serialize_settings

pytestmark = pytest.mark.usefixtures("fake_session", "shared_networks")

SMALL = {"preset": "paper", "size": 112, "device": "cpu"}


def save_mask(path, rows):
    ignored = np.zeros((64, 96), bool)
    ignored[:rows] = True
    Image.fromarray(ignored).save(path)
    return str(path)


def test_results_are_in_source_coordinates(square_frames, tmp_path):
    options = {"crop": "16,10,40,50", "ignore_mask": save_mask(tmp_path / "mask.png", 30)}
    run = vslot.segment(square_frames, tmp_path / "run", slots=1, **SMALL | options)
    expected = np.zeros((64, 96))
    expected[30:60, 16:56] = 1
    assert np.array_equal(Image.open(run.path / "masks/00000.png"), expected)
    assert [next(run.rows())[name][0] for name in ("left", "top", "width", "height")] == [16, 30, 40, 30]
    with av.open(run.path / "overlay.mp4") as video:
        image = next(video.decode(video=0)).to_ndarray(format="rgb24")
    assert image.shape == (64, 96, 3)
    assert image[50, 80].tolist() == pytest.approx([110] * 3, abs=5)
    assert image[5, 80].max() < 5  # redacted by the ignore mask
    (tmp_path / "mask.png").unlink()
    assert vslot.render(run, source=square_frames).frames == 10


def test_resume_compares_the_ignore_mask_content(square_frames, tmp_path):
    out, options = tmp_path / "run", {"ignore_mask": save_mask(tmp_path / "mask.png", 30)}
    with pytest.raises(KeyboardInterrupt):
        write_fake_run(square_frames, out, FakeFactory(create_fault(KeyboardInterrupt()), at=7), options)
    save_mask(tmp_path / "mask.png", 31)
    with pytest.raises(VslotError, match="with another ignore mask"):
        write_fake_run(square_frames, out, options=options)
    factory, moved = FakeFactory(), save_mask(tmp_path / "moved.png", 30)
    run = write_fake_run(square_frames, out, factory, {"ignore_mask": moved})
    assert run.settings.ignore_mask == str(out / "store/ignore/moved.png")
    assert factory.seen == [6, 7, 8, 9]


def test_every_command_applies_the_region(square_frames, tmp_path):
    frames, mask = square_frames[:3], tmp_path / "mask.png"
    options = SMALL | {"crop": (0, 16, 64, 32), "ignore_mask": save_mask(mask, 24)}
    cropped = frames[:, 16:48, :64].copy()
    cropped[:, :8] = 0
    expected = np.zeros((3, 64, 96))
    expected[:, 24:48, :64] = vslot.segment(cropped, cache=False, **SMALL).masks[:, 8:]

    vslot.extract(frames, tmp_path / "features", **options)
    assert np.load(tmp_path / "features/features/00000.npy").shape[:2] == (4, 8)
    vslot.saliency(frames, tmp_path / "maps", **options)
    assert np.array_equal(vslot.segment(frames, **options).masks, expected)
    run = vslot.segment(frames, tmp_path / "run", **options)
    assert vslot.FeatureCache().usage()[0] == 3

    mask.unlink()
    retracked = vslot.track(run, tmp_path / "again", source=frames)
    assert np.array_equal([stored.mask for stored in retracked.masks()], expected)
    save_mask(mask, 25)
    with pytest.raises(VslotError, match=r"mask\.png: the ignore mask is not what"):
        vslot.track(run, tmp_path / "wrong", source=frames, ignore_mask=mask)
    vslot.extract(frames, **options)
    assert vslot.FeatureCache().usage()[0] == 6


def test_config_repeats_a_run_from_another_directory(command, square_video, tmp_path, monkeypatch):
    monkeypatch.setattr("vslot.api.segment.PipelineFactory", lambda *_: FakeFactory())
    save_mask("mask.png", 3)
    command(
        "segment square.mp4 -o a --preset fast --all-slots --objects 2 --crop 0,0,80,9 --ignore-mask mask.png"
    )
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    command("segment ../square.mp4 -o b --config ../a/run.json")
    command("segment ../square.mp4 -o c --config ../a --objects 5 --no-all-slots")
    earlier, same, changed = (serialize_settings(Run.open(name).settings) for name in ("../a", "b", "c"))
    assert same == earlier
    assert earlier != serialize_settings(Settings())
    assert changed == earlier | {"objects": 5, "all_slots": False}
    assert Run.open("b").source.mask_digest == Run.open("../a").source.mask_digest is not None


def test_an_explicit_preset_overrides_the_config(square_frames, tmp_path):
    run = write_fake_run(
        square_frames[:1], tmp_path / "run", options={"preset": "paper", "objects": 2, "slots": 5}
    )
    assert resolve_settings(run, preset="fast") == Settings.resolve(preset="fast", objects=2)
    assert resolve_settings(run, preset="paper") == run.settings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[]", "not a run.json"),
        ('{"settings": {"sise": 2}}', "unknown option: sise"),
        ('{"settings": {"slots": 0}}', "--slots"),
    ],
)
def test_invalid_config_error_names_the_file(tmp_path, text, cause):
    (tmp_path / "old.json").write_text(text)
    with pytest.raises(VslotError, match=rf"old\.json: {cause}"):
        resolve_settings(tmp_path / "old.json")
