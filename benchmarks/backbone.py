"""Compares feature extraction with stock timm in float32, with the same model, size and frames."""

import time
from collections.abc import Callable

import timm
import torch
from torch import Tensor

from vslot.backbone.dinov2 import IMAGENET_MEAN, IMAGENET_STD
from vslot.backbone.extractor import FeatureExtractor
from vslot.config.settings import Settings
from vslot.video import open_clip


@torch.inference_mode()
def main() -> None:
    torch.set_num_threads(1)
    frames = [torch.tensor(f.rgb)[None] for f in open_clip("assets/demo.mp4", fps=2).frames(size=(644, 364))]
    stock = timm.create_model("vit_small_patch14_dinov2", pretrained=True, dynamic_img_size=True).eval()
    stock.norm = torch.nn.Identity()

    def time_extraction(extract: Callable[[Tensor], Tensor]) -> tuple[float, Tensor]:
        extract(frames[0])
        start_time = time.process_time()
        features = torch.cat([extract(frame) for frame in frames]).float()
        return 1000 * (time.process_time() - start_time) / len(frames), features

    mean, std = torch.tensor(IMAGENET_MEAN), torch.tensor(IMAGENET_STD)
    baseline_ms, expected = time_extraction(
        lambda x: stock.forward_features(((x / 255 - mean) / std).permute(0, 3, 1, 2))
    )
    print(f"stock: {baseline_ms:.0f} ms on one core")
    for precision in ("float32", "auto", "rough"):
        backbone = FeatureExtractor(
            Settings(precision=precision, device="cpu"), with_head=False
        ).load_backbone("small")
        elapsed_ms, actual = time_extraction(lambda x, backbone=backbone: backbone(x).outputs[-1])
        cosine = torch.cosine_similarity(actual, expected, dim=-1).mean()
        speedup = baseline_ms / elapsed_ms
        print(f"{precision}: {elapsed_ms:.0f} ms, {speedup:.1f} times as fast, at a cosine of {cosine:.4f}")


if __name__ == "__main__":
    main()
