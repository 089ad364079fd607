"""Weight downloads, from a fake hub on loopback."""

import hashlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import huggingface_hub
import pytest
import torch
from safetensors.torch import save

from vslot import VslotError
from vslot.backbone.weights import load_weights

SMALL, REVISION = "vit_small_patch14_dinov2", "4610ca143709d58a633b6397a74412c2c3842454"
WEIGHTS = save({"bias": torch.arange(3.0)})


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """Serve a fake hub, and yield the list of downloaded paths."""
    paths = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path.endswith(".safetensors") else 404)
            self.send_header("X-Repo-Commit", REVISION)
            self.send_header("ETag", f'"{hashlib.sha256(WEIGHTS).hexdigest()}"')
            self.send_header("Content-Length", str(len(WEIGHTS)))
            self.end_headers()

        def do_GET(self):
            if self.path.endswith(".safetensors"):
                paths.append(self.path)
            self.do_HEAD()
            self.wfile.write(WEIGHTS)

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        constants = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_ETAG_TIMEOUT": 60,
            "HF_HUB_DOWNLOAD_TIMEOUT": 60,
        }
        for name, value in constants.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        Thread(target=server.serve_forever).start()
        yield paths
        server.shutdown()


def test_the_small_weights_are_fetched_once_at_their_revision(downloads):
    assert load_weights(SMALL)["bias"].tolist() == load_weights(SMALL)["bias"].tolist() == [0, 1, 2]
    assert downloads == [f"/timm/{SMALL}.lvd142m/resolve/{REVISION}/model.safetensors"]


def test_deleting_reported_file_repairs_corrupt_weights(downloads, tmp_path):
    load_weights(SMALL)
    next((tmp_path / "hub").rglob("model.safetensors")).write_bytes(WEIGHTS[:-5])
    with pytest.raises(VslotError, match="delete this file") as error_info:
        load_weights(SMALL)
    Path(str(error_info.value).partition(": corrupt")[0]).unlink()
    assert load_weights(SMALL)["bias"].tolist() == [0, 1, 2]
    assert len(downloads) == 2


@pytest.mark.parametrize("name", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_a_huge_timeout_does_not_fail_the_download(downloads, monkeypatch, name):
    monkeypatch.setattr(huggingface_hub.constants, name, 1_500_000_000)
    assert load_weights(SMALL)["bias"].tolist() == [0, 1, 2]
    assert getattr(huggingface_hub.constants, name) == 1_500_000_000


def test_a_failed_download_reports_the_underlying_error(downloads, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(VslotError, match=r"could not be downloaded \(OfflineModeIsEnabled: .+\); correct"):
        load_weights(SMALL)
