"""Trains the object head on rendered stills: `python -m tools.train_head DIRECTORY`."""

import random
from functools import partial
from pathlib import Path

import click
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor

from tools.fit import fit_module
from tools.scenes.flat import render_flat_still
from tools.scenes.stills import render_still
from tools.stills import Batch, render_batches
from vslot.backbone.device import select_fastest_dtype
from vslot.backbone.dinov2 import Backbone
from vslot.backbone.head import HEAD_WEIGHTS_PATH, PATCH_MAP_SIZE, ObjectHead
from vslot.types import PATCH_SIZE

SIZES = [(504, 280), (448, 252), (644, 364), (392, 392), (504, 280), (560, 322), (336, 448)]
FLAT_SIZES = [(644, 476), (448, 252), (644, 364), (532, 532), (336, 252)]
# The tokens of real footage have a per-frame offset from rendered ones, so augment each still with one
# random shift and channel dropout. More of either lowers accuracy and improves transfer.
TOKEN_SHIFT_STD, CHANNEL_DROPOUT = 1.0, 0.3
SAMPLED_PATCH_COUNT = 160  # patches per still in the pairwise loss
CROP_SIZE_PATCHES = 10  # side of the edge head's training crops, in patches


def augment_tokens(tokens: Tensor) -> Tensor:
    shape = len(tokens), 1, 1, tokens.shape[-1]
    dropout_scale = (torch.rand(shape, device=tokens.device) > CHANNEL_DROPOUT) / (1 - CHANNEL_DROPOUT)
    return torch.addcmul(
        TOKEN_SHIFT_STD * tokens.new_empty(shape).normal_(), tokens, dropout_scale.to(tokens.dtype)
    )


def enable_mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=select_fastest_dtype(device) != torch.float32)


def run_patch_head(head: ObjectHead, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    with enable_mixed_precision(batch["tokens"].device):
        return head.patches(augment_tokens(batch["tokens"].float()))


def compute_pair_loss(embeddings: Tensor, id_fractions: Tensor) -> Tensor:
    """The cosine of two patch embeddings should exceed 0.5 if and only if they are of the same object."""
    purity, labels = id_fractions[..., 1:].flatten(1, 2).max(-1)
    purity = purity * (purity > 0.3)
    area = (
        purity.new_zeros(len(id_fractions), id_fractions.shape[-1])
        .scatter_add_(1, labels, purity)
        .gather(1, labels)
    )
    sampled = torch.multinomial(purity / (area + 1).sqrt() + 1e-9, SAMPLED_PATCH_COUNT, replacement=True)
    positions = torch.stack(
        [sampled // id_fractions.shape[2], sampled % id_fractions.shape[2]], dim=-1
    ).float()
    embeddings, labels = (
        embeddings.flatten(1, 2).take_along_dim(sampled[..., None], 1),
        labels.gather(1, sampled),
    )
    is_same_object = (labels[:, :, None] == labels[:, None]).float()
    loss = F.binary_cross_entropy_with_logits(
        12 * (embeddings @ embeddings.mT - 0.5), is_same_object, reduction="none"
    )
    # Adjacent distinct objects are hard and rare, so they get more weight.
    loss = loss * (1 + (1 - is_same_object) * (-torch.cdist(positions, positions) / 5).exp())
    return (loss.mean((1, 2)) * purity.any(1)).mean()


def compute_patch_loss(head: ObjectHead, batch: Batch) -> Tensor:
    _, objectness, embeddings = run_patch_head(head, batch)
    id_fractions = batch["id_fractions"]
    return F.binary_cross_entropy_with_logits(objectness, 1 - id_fractions[..., 0]) + compute_pair_loss(
        embeddings, id_fractions
    )


def crop_at_boundaries(batch: Batch, *maps: Tensor) -> list[Tensor]:
    """Crop the same two squares, centered on object boundaries, from each still's maps at any scale."""
    id_fractions = batch["id_fractions"]
    rows, columns = id_fractions.shape[1:3]
    centers = torch.multinomial((1.001 - id_fractions.amax(-1)).flatten(1), 2)
    tops = (centers // columns - CROP_SIZE_PATCHES // 2).clamp(0, rows - CROP_SIZE_PATCHES).flatten().tolist()
    lefts = (
        (centers % columns - CROP_SIZE_PATCHES // 2).clamp(0, columns - CROP_SIZE_PATCHES).flatten().tolist()
    )
    corners = [(n // 2, top, left) for n, (top, left) in enumerate(zip(tops, lefts, strict=True))]
    scaled = [(m, m.shape[1] // rows) for m in maps]
    return [
        torch.stack(
            [
                m[i, y * n : (y + CROP_SIZE_PATCHES) * n, x * n : (x + CROP_SIZE_PATCHES) * n]
                for i, y, x in corners
            ]
        )
        for m, n in scaled
    ]


def compute_edge_loss(head: ObjectHead, batch: Batch) -> Tensor:
    with torch.no_grad():
        hidden, objectness, _ = run_patch_head(head, batch)
    hidden, objectness, rgb, ids = crop_at_boundaries(batch, hidden, objectness, batch["rgb"], batch["ids"])
    rgb = F.avg_pool2d(rgb.permute(0, 3, 1, 2).float(), PATCH_SIZE // PATCH_MAP_SIZE).permute(0, 2, 3, 1)
    with enable_mixed_precision(rgb.device):
        pixels = head.edges(hidden, objectness, rgb)
    return F.binary_cross_entropy_with_logits(
        pixels, F.avg_pool2d((ids > 0).float(), PATCH_SIZE // PATCH_MAP_SIZE)
    )


def fit_head(head: ObjectHead, data: list[Batch], steps: int, learning_rate_factor: float) -> None:
    fit_module(
        head.patches, lambda batch: compute_patch_loss(head, batch), data, steps, 2e-3 * learning_rate_factor
    )
    fit_module(
        head.edges, lambda batch: compute_edge_loss(head, batch), data, steps, 5e-3 * learning_rate_factor
    )


@click.command()
@click.argument("directory", type=click.Path(path_type=Path))
@click.option("--output", "-o", type=click.Path(path_type=Path), default=HEAD_WEIGHTS_PATH)
@click.option(
    "--batches", default=420, help="Batches of 8 stills and 22 MB each, before crowds and 2D stills."
)
@click.option("--steps", default=4000, help="For each of the head's two parts.")
@click.option("--device", type=torch.device, default="cpu")
def main(directory: Path, output: Path, batches: int, steps: int, device: torch.device) -> None:
    """Render stills into DIRECTORY and train the object head on them."""
    backbone = Backbone("small", device, select_fastest_dtype(device))
    scenes = render_batches(directory / "scenes", render_still, SIZES, batches, backbone)
    render_crowd = partial(render_still, is_crowded=True)
    scenes += render_batches(directory / "crowds", render_crowd, SIZES, batches // 3, backbone)
    flat = render_batches(directory / "flat", render_flat_still, FLAT_SIZES, batches // 7, backbone)
    random.seed(0)
    torch.manual_seed(0)
    head = ObjectHead().to(device)
    fit_head(head, scenes, steps, 1)
    # Trained on 3D scenes only, the head classifies 2D shapes as background. Fine-tuning limits other change.
    fit_head(head, scenes + 3 * flat, steps // 5, 0.25)
    save_file(head.half().state_dict(), output)


if __name__ == "__main__":
    main()
