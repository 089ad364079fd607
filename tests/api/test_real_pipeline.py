"""The Python API on the real backbone. The paper preset always gives masks."""

import json

import numpy as np
import pytest
from PIL import Image

import vslot
from vslot import VslotError
from vslot.pipeline.run_writer import RunWriter

pytestmark = pytest.mark.usefixtures("shared_networks")

SMALL = {"preset": "paper", "size": 112, "device": "cpu"}


def read_masks(run):
    return np.stack([stored.mask for stored in run.masks()])


def test_in_memory_and_stored_results_are_equal(square_frames, tmp_path):
    result = vslot.segment(square_frames, **SMALL)
    assert result.masks.shape == (10, 64, 96)
    assert result.masks.dtype == np.uint16
    assert len(np.unique(result.masks)) > 1
    assert set(np.unique(result.masks)) <= set(range(1, 8))
    assert result.indices == list(range(10))
    assert result.times[6] == 0.25
    run = vslot.segment(list(square_frames), tmp_path / "run", cache=False, **SMALL)
    assert np.array_equal(read_masks(run), result.masks)


@pytest.mark.parametrize("preset", ["paper", "balanced"])
def test_track_repeats_a_run_without_the_backbone(square_video, tmp_path, monkeypatch, preset):
    run = vslot.segment(
        square_video, tmp_path / "run", cache=False, masks=False, **SMALL | {"preset": preset}
    )
    monkeypatch.setattr(
        "vslot.backbone.extractor.FeatureExtractor._compute_batch",
        lambda *_: pytest.fail("the backbone ran"),
    )
    assert np.array_equal(read_masks(vslot.track(run, tmp_path / "same")), read_masks(run))
    assert vslot.FeatureCache().usage() == (0, 0)
    with pytest.raises(VslotError, match="cannot change size"):
        vslot.track(run, tmp_path / "new", size=224)
    with pytest.raises(VslotError, match="another directory"):
        vslot.track(run, run.path, overwrite=True)


@pytest.mark.parametrize("preset", ["paper", "balanced"])
@pytest.mark.parametrize("step", ["checkpoint", "complete"])
def test_interrupted_segment_and_track_resume_to_the_same_files(
    square_frames, tmp_path, monkeypatch, contents, preset, step
):
    frames = np.concatenate([square_frames, square_frames[::-1]] * 2)
    options = SMALL | {"preset": preset, "size": 56, "key_rate": 0 if preset == "paper" else 12}
    monkeypatch.setattr("vslot.pipeline.window_policy.WINDOW_KEYFRAMES", 2)
    expected, original = vslot.segment(frames, tmp_path / "whole", **options), getattr(RunWriter, step)
    assert expected.windows > 1

    def interrupt(writer, *args):
        if writer.run.windows:
            raise KeyboardInterrupt
        original(writer, *args)

    jobs = {
        "segment": lambda out: vslot.segment(frames, out, **options),
        "track": lambda out: vslot.track(expected, out, source=frames),
    }
    for name, job in jobs.items():
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(RunWriter, step, interrupt)
            job(tmp_path / name)
        assert job(tmp_path / name).tracks == expected.tracks
        assert contents(tmp_path / name, ("run.json", ".vslot")) == contents(
            expected.path, ("run.json", ".vslot")
        )


def test_segment_reuses_the_features_of_extract(square_video, tmp_path):
    assert vslot.extract(square_video, tmp_path / "out", fps=5, **SMALL).frames == 5
    index = json.loads((tmp_path / "out" / "features.json").read_text())["frames"]
    assert index[1] == {"frame": 2, "time": pytest.approx(0.2), "file": "features/00002.npy"}
    features = np.load(tmp_path / "out" / index[1]["file"])
    assert features.shape == (5, 8, 384)
    assert features.dtype == np.float16
    assert features.std() > 0
    initial_usage = vslot.FeatureCache().usage()
    vslot.segment(square_video, fps=5, **SMALL)
    assert vslot.FeatureCache().usage() == initial_usage
    assert initial_usage[0] == 5


def test_soft_attention_divides_each_patch_among_the_slots(square_frames, tmp_path):
    out = tmp_path / "maps"
    vslot.saliency(square_frames[:1], out, attention=True, **SMALL | {"preset": "paper", "slots": 3})
    fractions, raw = np.load(out / "attention" / "00000.npy"), np.load(out / "maps" / "00000.npy")
    assert fractions.shape == (3, 5, 8)
    assert fractions.dtype == np.float32
    assert fractions.min() >= 0
    assert np.allclose(fractions.sum(0), 1, atol=1e-5)
    assert fractions.reshape(3, -1)[:, raw.argmax()].argmax() == 0  # the first slot keeps its seed

    vslot.saliency(square_frames[:1], out, attention=True, overwrite=True, **SMALL | {"preset": "balanced"})
    objects = np.load(out / "attention" / "00000.npy").sum(0)
    assert 0 < 100 * objects.min() < objects.max() < 1.001  # the background belongs to no slot
    vslot.saliency(square_frames[:1], out, overwrite=True, **SMALL)
    assert not (out / "attention").exists()


def test_saliency_views(square_frames, tmp_path, contents):
    out = tmp_path / "maps"
    assert vslot.saliency(square_frames[:3], out, **SMALL).frames == 3
    raw = np.load(out / "maps" / "00002.npy")
    assert raw.shape == (5, 8)
    assert raw.dtype == np.float32
    assert raw.std() > 0
    assert (
        Image.open(out / "heat" / "00002.png").size == Image.open(out / "pca" / "00002.png").size == (112, 70)
    )
    with pytest.raises(VslotError, match="--overwrite"):
        vslot.saliency(square_frames[0], out, **SMALL)
    vslot.saliency(square_frames[0], out, overwrite=True, **SMALL)
    assert contents(out, ".vslot").keys() == {
        "heat/00000.png",
        "pca/00000.png",
        "maps/00000.npy",
        "saliency.mp4",
        "saliency.json",
    }
