"""The int8 backbone, on the real weights."""

import importlib.util
import json
import os
import subprocess
import sys

import huggingface_hub.constants
import numpy as np
import pytest
import torch

from vslot.backbone.dinov2 import Backbone
from vslot.backbone.extractor import FeatureExtractor
from vslot.config.settings import Settings
from vslot.video import open_clip

needs_int8 = pytest.mark.usefixtures("int8")
# The audit hook blocks network access and forks, so nothing is sent even if the test fails.
AUDITED_RUN_SCRIPT = """
import json, sys

attempts = []

def block_network(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "urllib.Request", "os.fork"):
        attempts.append(event)
        raise OSError("refused by the test")

sys.addaudithook(block_network)
import vslot, vslot.backbone.extractor

vslot.backbone.extractor.supports_int8 = lambda device: True
result = vslot.segment(sys.argv[1], size=112, cache=False)
consent = sys.modules["openvino.tools.ovc"].telemetry.consent
print(json.dumps([attempts, consent, bool({"timm", "sympy"} & sys.modules.keys()), len(result.masks)]))
"""
RACE_SCRIPT = """
import sys, threading
from vslot.backbone.runtime import ov

def convert_dtype():
    barrier.wait()
    ov.Type.f32.to_dtype()

sys.setswitchinterval(1e-6)
barrier = threading.Barrier(4)
for _ in range(4):
    threading.Thread(target=convert_dtype).start()
"""


@pytest.fixture
def int8(monkeypatch):
    """Force int8. The model also runs without VNNI, more slowly, so any x86 machine can test it."""
    if not (torch.cpu.get_capabilities().get("avx2") and importlib.util.find_spec("openvino")):
        pytest.skip("needs OpenVINO and an x86 processor")
    monkeypatch.setattr("vslot.backbone.extractor.supports_int8", lambda device: True)


@pytest.fixture(scope="module")
def images():
    return [frame.rgb for frame in open_clip("assets/demo.mp4", fps=0.5).frames(size=(322, 182))]


@pytest.fixture
def assets(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path / "assets")
    return tmp_path / "assets"


@pytest.fixture
def builds(monkeypatch):
    """Return a list that gains an item for each call of `build_model`."""
    from vslot.backbone import quantization

    calls, build = [], quantization.build_model
    monkeypatch.setattr(quantization, "build_model", lambda *arguments: calls.append(1) or build(*arguments))
    return calls


def extract_features(images, **settings):
    return FeatureExtractor(Settings(device="cpu", **settings), with_head=True)(images)


@needs_int8
def test_int8_stays_close_to_float32(images):
    for exact, quantized in zip(
        extract_features(images, precision="float32"), extract_features(images), strict=True
    ):
        tokens = (torch.tensor(each.tokens).float() for each in (exact, quantized))
        assert 0.96 < torch.cosine_similarity(*tokens, dim=-1).mean() < 0.9999
        assert np.corrcoef(exact.head.attention.ravel(), quantized.head.attention.ravel())[0, 1] > 0.9
        assert ((exact.head.pixel_objectness > 0) == (quantized.head.pixel_objectness > 0)).mean() > 0.97


@needs_int8
def test_rough_precision_is_int8_and_batch_invariant(images):
    backbone = FeatureExtractor(Settings(device="cpu", precision="rough"), with_head=False).load_backbone(
        "small"
    )
    batch = torch.tensor(np.stack(images))
    assert not isinstance(backbone, Backbone)
    assert torch.equal(backbone(batch).outputs[-1][1:2], backbone(batch[1:2]).outputs[-1])


@needs_int8
def test_compiled_model_is_cached_and_rebuilt_if_corrupt(images, assets, builds):
    expected = extract_features(images[:1])[0].tokens
    assert np.array_equal(extract_features(images[:1])[0].tokens, expected)
    assert len(builds) == 1
    (file,) = assets.rglob("*.blob")
    original = file.read_bytes()
    middle = len(original) // 2
    file.write_bytes(original[:middle] + bytes(64) + original[middle + 64 :])
    for _ in range(2):
        assert np.array_equal(extract_features(images[:1])[0].tokens, expected)
        assert len(builds) == 2


@needs_int8
def test_an_unwritable_model_cache_is_ignored(images, assets, builds):
    assets.write_text("not a directory")
    assert extract_features(images[:1])[0].tokens.shape == (13, 23, 384)
    assert len(builds) == 1
    assert assets.read_text() == "not a directory"


@needs_int8
def test_a_run_sends_no_telemetry_writes_no_client_id_and_skips_slow_imports(square_video, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    # These variables disable the telemetry, and a typical user has none of them.
    opt_out_variables = ("OPENVINO_TELEMETRY_OPTOUT", "CI", "TF_BUILD", "JENKINS_URL")
    environment = {name: value for name, value in os.environ.items() if name not in opt_out_variables} | {
        "HOME": str(home),
        "LOCALAPPDATA": str(home),
        "HF_HOME": huggingface_hub.constants.HF_HOME,
    }
    line = [sys.executable, "-c", AUDITED_RUN_SCRIPT, square_video]
    assert json.loads(subprocess.check_output(line, env=environment)) == [[], False, False, 10]
    assert not [path for path in home.rglob("*") if path.is_file()]


@needs_int8
def test_concurrent_first_use_of_openvino_does_not_deadlock():
    subprocess.run([sys.executable, "-c", RACE_SCRIPT], check=True, timeout=120)


@pytest.mark.parametrize("missing", ["package", "VNNI"])
def test_torch_runs_the_backbone_where_openvino_is_missing_or_slower(monkeypatch, missing):
    if missing == "package":
        monkeypatch.setitem(sys.modules, "openvino", None)
    else:
        monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"avx2": True})
    assert isinstance(
        FeatureExtractor(Settings(device="cpu"), with_head=False).load_backbone("small"), Backbone
    )
