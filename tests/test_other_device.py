"""The full pipeline on a non-CPU device."""

import threading
from collections import Counter

import numpy as np
import pytest
import torch

import vslot
from tests.fake_gpu import GPU, FakeGpu
from tools.swarms import swarm
from vslot.detection.frame_detector import StoredFrameDetector
from vslot.pipeline.factory import PipelineFactory
from vslot.video import open_clip

pytestmark = pytest.mark.usefixtures("shared_networks")

SMALL = {"size": 168, "precision": "float32", "cache": False}


@pytest.fixture(scope="module")
def frames():
    return [frame.rgb[::2, ::2] for frame in open_clip("assets/demo.mp4", fps=4).frames()]


@pytest.fixture
def transfers(monkeypatch):
    """Enable the fake GPU in every thread, and yield its transfer counts."""
    counts, run = Counter(), threading.Thread.run

    def run_with_gpu(thread):
        with FakeGpu(counts):
            run(thread)

    monkeypatch.setattr(threading.Thread, "run", run_with_gpu)
    monkeypatch.setattr("vslot.backbone.device._list_devices", lambda: [str(GPU), "cpu"])
    with FakeGpu(counts):
        yield counts


def test_fake_gpu_enforces_placement_and_counts_transfers(transfers):
    on_gpu = torch.ones(3).to(GPU)[1:] * 2
    assert on_gpu.device == GPU
    assert on_gpu.cpu().numpy().tolist() == [2, 2]
    assert on_gpu.sum().item() == 4
    assert transfers == {"up": 1, "down": 1, "reads": 1}
    for invalid_call in (on_gpu.numpy, lambda: on_gpu + torch.ones(2), lambda: torch.ones(3)[on_gpu.long()]):
        with pytest.raises(AssertionError, match="on the GPU"):
            invalid_call()


@pytest.mark.parametrize(
    "options",
    [{}, {"init": "dtst", "all_slots": True}, {"preset": "paper", "init": "gaussian"}, {"point": "148,45@2"}],
    ids=str,
)
def test_gpu_run_has_no_misplaced_tensor_and_matches_cpu_masks(frames, transfers, options):
    on_cpu = vslot.segment(frames[:5], source_fps=4, device="cpu", **SMALL, **options).masks
    assert on_cpu.any()
    assert not transfers.total()
    on_gpu = vslot.segment(frames[:5], source_fps=4, device="mps", **SMALL, **options).masks
    assert transfers["up"]
    assert np.mean(on_cpu == on_gpu) > 0.99


def test_blob_crops_are_classified_in_half_precision(transfers):
    masks = vslot.segment([labeled_frame.rgb for labeled_frame in swarm(3, 12)], size=112, device="mps").masks
    assert transfers["down"]
    assert len(np.unique(masks[-1])) == 4


def test_a_further_keyframe_in_a_batch_adds_few_transfers(frames, transfers, monkeypatch):
    # The foreground network runs per frame, not per keyframe.
    monkeypatch.setattr(PipelineFactory, "create_foreground_detector", lambda *_: StoredFrameDetector())

    def count_transfers(count):
        transfers.clear()
        vslot.segment(frames[:count], key_rate=0, zoom=False, device="mps", **SMALL)
        return transfers.copy()

    per_keyframe = {kind: count / 2 for kind, count in (count_transfers(4) - count_transfers(2)).items()}
    assert per_keyframe["up"] <= 9
    assert per_keyframe["down"] <= 2
    assert per_keyframe.get("reads", 0) <= 2
