"""Calibrates the activation ranges of the int8 DINOv2-S backbone on rendered stills."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import click
import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from tqdm import trange

from tools.scenes.flat import render_flat_still
from tools.scenes.stills import render_still
from vslot.backbone.dinov2 import Backbone, FrozenLinear
from vslot.backbone.runtime import ACTIVATION_RANGES_PATH, CPU_DEVICE

SIZES = ((644, 364), (322, 238), (448, 252), (126, 126))  # from full frames to crops
FLAT_STILL_PERIOD = 5


@torch.inference_mode()
def measure_ranges(images: Iterable[np.ndarray]) -> dict[str, Tensor]:
    """Return the per-channel minimum, mean and maximum of each linear layer's input and each qkv output."""
    backbone, statistics = Backbone("small", CPU_DEVICE, torch.float32), defaultdict(list)

    def record_statistics(name: str, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        activations = {name: inputs[0]} | ({f"{name}.out": output} if name.endswith("qkv") else {})
        for key, (values,) in activations.items():
            statistics[key].append((values.amin(0), values.mean(0), values.amax(0)))

    for name, layer in backbone.blocks.named_modules(prefix="blocks"):
        if isinstance(layer, FrozenLinear):
            layer.register_forward_hook(partial(record_statistics, name))
    for image in images:
        backbone(torch.from_numpy(image)[None])
    ranges = {}
    for name, rows in statistics.items():
        lows, means, highs = map(torch.stack, zip(*rows, strict=True))
        ranges[name] = torch.stack([lows.amin(0), means.mean(0), highs.amax(0)]).half()
    return ranges


def render_calibration_image(seed: int) -> np.ndarray:
    return (render_still if seed % FLAT_STILL_PERIOD else render_flat_still)(seed, *SIZES[seed % len(SIZES)])[
        0
    ]


@click.command(help=__doc__)
@click.option("--output", "-o", type=click.Path(path_type=Path), default=ACTIVATION_RANGES_PATH)
@click.option("--stills", default=32, show_default=True)
def main(output: Path, stills: int) -> None:
    save_file(measure_ranges(map(render_calibration_image, trange(stills))), output)


if __name__ == "__main__":
    main()
