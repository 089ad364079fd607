"""Train the foreground network on rendered scenes."""

import os
import time
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from itertools import repeat
from pathlib import Path

import click
import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from safetensors.torch import save_file
from torch import Tensor, nn

from tools.foreground.dataset import FRAMES_PER_SCENE, SIDE, load_examples
from tools.foreground.scenes import KIND_WEIGHTS
from vslot.detection.foreground.network import (
    NETWORK_WEIGHTS_PATH,
    ConvBlock,
    ForegroundNetwork,
    NetworkOutput,
)
from vslot.threads import prefetch

CROP_SIDE = 128
LEARNING_RATE, FINE_TUNING_RATE = 6e-3, 1e-3
REPORT_INTERVAL = 300  # steps


def sample_batch(rng: Generator, examples: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Return frames, backgrounds, activities, masks, targets, cell flags and the scenes' object sizes."""
    rows = []
    for index in rng.integers(len(examples), size=batch_size):
        example, frame_index = examples[index], rng.integers(FRAMES_PER_SCENE)
        top, left = rng.integers((SIDE - CROP_SIDE) // 2 + 1, size=2)
        crop = np.s_[2 * top : 2 * top + CROP_SIDE, 2 * left : 2 * left + CROP_SIDE]
        images = example["frames"][frame_index], example["background"], example["activity"]
        arrays = [array[crop] for array in (*images, example["masks"][frame_index])]
        targets = example["targets"][frame_index][top : top + CROP_SIDE // 2, left : left + CROP_SIDE // 2]
        rows.append([*arrays, targets, example["is_cell"], example["size"]])
    return [np.stack(column) for column in zip(*rows, strict=True)]


def augment_batch(rng: Generator, batch: list[Tensor]) -> None:
    """Mirror the batch, and invert or recolor some examples. Vertical flips are rare: people stand."""
    for axis, probability in ((2, 0.5), (1, 0.15)):
        if rng.random() < probability:
            batch[:5] = [tensor.flip(axis) for tensor in batch[:5]]
            batch[4][..., 3 - axis] *= -1
    contrast, channels = rng.uniform(0.5, 1), rng.permutation(3).tolist()
    level = rng.uniform(0, 255 * (1 - contrast))
    for images in batch[:2]:
        images[::8] = 255 - images[::8]
        images[1::3] = images[1::3][..., channels] * contrast + level
    batch[2][1::3] = batch[2][1::3] * contrast


def compute_losses(
    output: NetworkOutput, masks: Tensor, targets: Tensor, is_cell: Tensor, sizes: Tensor
) -> Tensor:
    """Pixels are weighted by the inverse of the object size, so that small objects count."""
    heatmap, offset_x, offset_y, object_sizes = targets.float().unbind(-1)
    scene_weights = (14 / sizes).clamp(0.4, 2.5)[:, None, None]
    foreground = F.binary_cross_entropy_with_logits(output.foreground, masks.float(), scene_weights.sqrt())
    centers = F.binary_cross_entropy_with_logits(output.centers, heatmap, scene_weights * (1 + heatmap))
    safe_sizes = object_sizes.clamp(min=4)
    weights = (object_sizes > 0) * (14 / safe_sizes).clamp(max=2)
    errors = (output.offsets[:, 0] - offset_x).abs() + (output.offsets[:, 1] - offset_y).abs()
    offsets = (weights * errors / safe_sizes).mean()
    log_sizes = (weights * (output.log_sizes - safe_sizes.log()).abs()).mean()
    cells = F.binary_cross_entropy_with_logits(
        output.cells, is_cell[:, None, None].expand_as(weights).float(), weights
    )
    return torch.stack([foreground, 6 * centers, 1.2 * offsets, 0.3 * log_sizes, 0.1 * cells])


def fold_batch_norm(network: ForegroundNetwork) -> dict[str, Tensor]:
    """Return the float16 weights of the same network without batch normalization."""
    weights = {name: value for name, value in network.state_dict().items() if ".norm." not in name}
    for name, block in network.named_modules():
        if isinstance(block, ConvBlock) and isinstance(block.norm, nn.BatchNorm2d):
            fused = nn.utils.fuse_conv_bn_eval(deepcopy(block.conv).eval(), deepcopy(block.norm).eval())
            weights |= fused.state_dict(prefix=f"{name}.conv.")
    return {name: value.detach().half().contiguous().cpu() for name, value in weights.items()}


def orthogonalize(matrix: Tensor) -> Tensor:
    """Move all singular values of a wide matrix close to 1 by Newton-Schulz iteration."""
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x


@torch.no_grad()
def apply_muon_update(kernel: Tensor, momentum: Tensor, learning_rate: float) -> None:
    """`torch.optim.Muon` takes no convolutions, and its bfloat16 is slow on most CPUs."""
    assert kernel.grad is not None
    gradient = kernel.grad.flatten(1)
    update = (
        orthogonalize(gradient.lerp(momentum.lerp_(gradient, 0.08), 0.92)) * 0.2 * gradient.shape[1] ** 0.5
    )
    kernel.mul_(1 - 0.03 * learning_rate).sub_(learning_rate * update.view(kernel.shape))


def train_network(
    network: ForegroundNetwork, examples: np.ndarray, seconds: float, batch_size: int, peak_rate: float
) -> Iterator[str]:
    """Yield a line of progress at regular intervals."""
    device, rng = next(network.parameters()).device, np.random.default_rng(len(examples))
    kernels = [block.conv.weight for block in network.modules() if isinstance(block, ConvBlock)][1:]
    momenta = [torch.zeros_like(kernel).flatten(1) for kernel in kernels]
    others = [parameter for parameter in network.parameters() if all(parameter is not k for k in kernels)]
    optimizer = torch.optim.AdamW(others, weight_decay=0)
    has_bfloat16 = device.type == "cuda" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    started, step, mean_losses = time.monotonic(), 0, torch.zeros(5, device=device)
    batches = map(partial(sample_batch, rng.spawn(1)[0], examples), repeat(batch_size))
    for arrays in prefetch(batches, 4):
        if (progress := (time.monotonic() - started) / seconds) >= 1:
            break
        batch = [torch.from_numpy(array).to(device) for array in arrays]
        augment_batch(rng, batch)
        with torch.autocast(device.type, torch.bfloat16, has_bfloat16):
            output = network(*batch[:3])
        losses = compute_losses(output, *batch[3:])
        network.zero_grad()
        losses.sum().backward()
        step += 1
        optimizer.param_groups[0]["lr"] = learning_rate = peak_rate * min(step / 50, 1, 1.4 * (1 - progress))
        optimizer.step()
        for kernel, momentum in zip(kernels, momenta, strict=True):
            apply_muon_update(kernel, momentum, learning_rate)
        mean_losses += (losses.detach() - mean_losses) / min(step, REPORT_INTERVAL)
        if step % REPORT_INTERVAL == 0:
            yield f"step {step}, {progress:.0%}: losses {mean_losses.cpu().numpy().round(4)}"
    yield f"{step} steps of {batch_size} examples"


@click.command(help=__doc__)
@click.argument("examples_path", type=click.Path(path_type=Path))
@click.option("--output", type=click.Path(path_type=Path), default=NETWORK_WEIGHTS_PATH)
@click.option("--scenes", "scene_count", default=7000, help="Scenes to render, unless the file holds them.")
@click.option("--minutes", default=45.0, help="Training time.")
@click.option("--batch-size", default=16)
@click.option("--device", default="cpu")
@click.option("--exclude", multiple=True, type=click.Choice(list(KIND_WEIGHTS)), help="Hold out a kind.")
@click.option("--fine-tune", is_flag=True, help="Start from the pretrained weights.")
def main(
    examples_path: Path,
    output: Path,
    scene_count: int,
    minutes: float,
    batch_size: int,
    device: str,
    exclude: tuple[str, ...],
    fine_tune: bool,
) -> None:
    examples = load_examples(examples_path, range(scene_count), exclude, os.process_cpu_count() or 1)
    torch.manual_seed(0)
    network = ForegroundNetwork.load_pretrained() if fine_tune else ForegroundNetwork(batch_norm=True)
    network.to(device).to(memory_format=torch.channels_last)
    peak_rate = FINE_TUNING_RATE if fine_tune else LEARNING_RATE
    for progress in train_network(network, examples, 60 * minutes, batch_size, peak_rate):
        click.echo(progress)
        save_file(fold_batch_norm(network), output)


if __name__ == "__main__":
    main()
