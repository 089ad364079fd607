import os
import socket
import subprocess
import sys

import pytest
import timm
import torch

from vslot import VslotError
from vslot.backbone.device import select_device, select_fastest_dtype
from vslot.backbone.dinov2 import Backbone
from vslot.backbone.weights import fetch_weights
from vslot.motion.keyframes import compute_backbone_size
from vslot.video import open_clip

CPU = torch.device("cpu")
SMALL = "vit_small_patch14_dinov2"


@pytest.fixture(scope="module")
def images():
    frames = open_clip("assets/demo.mp4", fps=0.5).frames(size=(224, 126))
    return torch.stack([torch.tensor(frame.rgb) for frame in frames])


def run_stock_timm(model, images):
    pixels = (images / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    model.norm = torch.nn.Identity()
    with torch.no_grad():
        return model.eval().forward_features(pixels.permute(0, 3, 1, 2))


@pytest.mark.parametrize(("dtype", "min_cosine"), [(torch.float32, 0.99999), (torch.bfloat16, 0.999)])
def test_features_equal_stock_timm(images, dtype, min_cosine):
    expected = run_stock_timm(timm.create_model(SMALL, pretrained=True, dynamic_img_size=True), images)
    tokens = Backbone("small", CPU, dtype)(images)
    assert torch.cosine_similarity(tokens.outputs[-1].float(), expected, dim=-1).mean() > min_cosine
    assert torch.allclose(tokens.class_attention.sum(1), torch.ones(2))


@pytest.mark.parametrize("name", ["vit_small_patch14_reg4_dinov2", "vit_giant_patch14_dinov2"])
def test_registers_and_swiglu_equal_stock_timm(name, images, tmp_path, monkeypatch):
    from safetensors.torch import save_file

    torch.manual_seed(0)
    model = timm.create_model(
        name, dynamic_img_size=True, init_values=0.5, depth=2, embed_dim=384, num_heads=6
    )
    save_file(model.state_dict(), tmp_path / "weights")
    monkeypatch.setattr("vslot.backbone.weights.fetch_weights", lambda name: tmp_path / "weights")
    actual = Backbone(f"{name}.lvd142m", CPU, torch.float32)(images).outputs[-1]
    assert torch.allclose(actual, run_stock_timm(model, images), atol=1e-4)


def test_weights_on_disk_need_no_network(monkeypatch):
    path = fetch_weights(SMALL)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was opened"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: pytest.fail("the hub was asked"))
    assert fetch_weights(SMALL) == path
    assert len(Backbone("small", CPU, torch.float32).blocks) == 12


def test_unavailable_weights_give_one_line_error_and_no_output(command, square_video, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    result = command("segment square.mp4 -o run")
    assert result.status == 1
    assert result.err.count("\n") == 1
    assert "could not be downloaded" in result.err
    assert not (tmp_path / "run").exists()


def test_hub_error_gives_one_line_error(square_video, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
        }
        script_without_retry_delay = "import time, vslot.cli; time.sleep = lambda _: None; vslot.cli.main()"
        line = [
            sys.executable,
            "-c",
            script_without_retry_delay,
            "segment",
            square_video,
            "-o",
            tmp_path / "run",
        ]
        result = subprocess.run(line, env=os.environ | hub, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert "not on disk" in result.stderr


def test_errors_name_the_invalid_backbone_weights_or_device(tmp_path, monkeypatch):
    with pytest.raises(VslotError, match="--backbone: 'resnet18'"):
        Backbone("resnet18", CPU, torch.float32)
    with pytest.raises(VslotError, match="--device: cuda:99"):
        select_device("cuda:99")
    (tmp_path / "cut").write_bytes(b"half a download")
    monkeypatch.setattr("vslot.backbone.weights.fetch_weights", lambda name: tmp_path / "cut")
    with pytest.raises(VslotError, match="cut: corrupt"):
        Backbone("small", CPU, torch.float32)


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_a_cpu_uses_bfloat16_only_if_it_has_the_instructions(monkeypatch, native, dtype):
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"avx512_bf16": native})
    assert select_fastest_dtype(CPU) == dtype


@pytest.mark.parametrize(
    ("width", "height", "aspect", "size"),
    [
        (854, 480, 1, (644, 364)),
        (480, 854, 1, (364, 644)),
        (240, 180, 4 / 3, (644, 364)),
        (4000, 16, 1, (644, 14)),
    ],
)
def test_backbone_size_uses_display_aspect_ratio(width, height, aspect, size):
    assert compute_backbone_size(width * aspect, height, 644) == size
