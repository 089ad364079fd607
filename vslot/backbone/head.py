"""The object head: predicts objectness and instance embeddings from DINOv2-S features.

`tools.train_head` trains it on rendered scenes only. The `nn.Module` attribute names are the keys of the
weight file.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from vslot.backbone.dinov2 import OUTPUT_BLOCK_COUNT, Tokens

HEAD_WEIGHTS_PATH = Path(__file__).with_name("head.safetensors")
HEAD_BACKBONE = "vit_small_patch14_dinov2"
HEAD_INPUT_WIDTH = 384 * OUTPUT_BLOCK_COUNT
HEAD_HIDDEN_WIDTH = 96
EMBEDDING_WIDTH = 64
ROTARY_PAIR_COUNT = 12  # embedding channel pairs with a rotary position encoding
PATCH_MAP_SIZE = 7  # side length of a patch in the pixel-level maps


@dataclass(frozen=True)
class HeadConfig:
    # The head is trained without real footage, so class token attention above neutral raises objectness.
    class_attention_weight: float = 0.7  # logits per unit of log attention
    neutral_class_attention: float = 2.0  # relative to the frame's mean attention
    use_edge_head: bool = True  # if False, the patch logits are upsampled bilinearly


def build_head_input(outputs: list[Tensor], rows: int, columns: int) -> Tensor:
    """Concatenate the patch tokens of the final blocks: [batch, rows, columns, HEAD_INPUT_WIDTH]."""
    patches = [F.layer_norm(x[:, -rows * columns :], x.shape[-1:]) for x in outputs]
    return torch.cat(patches, dim=-1).unflatten(1, (rows, columns))


def apply_rotary_encoding(embeddings: Tensor) -> Tensor:
    """Apply rotary position encoding, so that identical objects get different embeddings."""
    pair_index = torch.arange(ROTARY_PAIR_COUNT, dtype=torch.float32, device=embeddings.device)
    radians = 0.03 * (0.7 / 0.03) ** (pair_index / (ROTARY_PAIR_COUNT - 1))  # per patch
    direction = pair_index * math.pi * (3 - 5**0.5)  # the golden angle distributes the directions evenly
    y, x = (torch.arange(n, device=embeddings.device) for n in embeddings.shape[1:3])
    phase = (y[:, None, None] * direction.sin() + x[:, None] * direction.cos()) * radians
    a, b, rest = embeddings.split(
        [ROTARY_PAIR_COUNT, ROTARY_PAIR_COUNT, EMBEDDING_WIDTH - 2 * ROTARY_PAIR_COUNT], dim=-1
    )
    return torch.cat([a * phase.cos() - b * phase.sin(), a * phase.sin() + b * phase.cos(), rest], dim=-1)


class ConvolutionBlock(nn.Module):
    """A residual block with a dilated 3x3 convolution."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.around = nn.Conv2d(HEAD_HIDDEN_WIDTH, HEAD_HIDDEN_WIDTH, 3, padding=dilation, dilation=dilation)
        self.mlp = nn.Sequential(
            nn.LayerNorm(HEAD_HIDDEN_WIDTH),
            nn.Linear(HEAD_HIDDEN_WIDTH, 2 * HEAD_HIDDEN_WIDTH),
            nn.GELU(),
            nn.Linear(2 * HEAD_HIDDEN_WIDTH, HEAD_HIDDEN_WIDTH),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.mlp(self.around(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1))


class AttentionBlock(nn.Module):
    """A residual self-attention block, which connects distant patches of one object."""

    def __init__(self) -> None:
        super().__init__()
        self.norm, self.key, self.value = (
            nn.LayerNorm(HEAD_HIDDEN_WIDTH),
            nn.Linear(HEAD_HIDDEN_WIDTH, EMBEDDING_WIDTH),
            nn.Linear(HEAD_HIDDEN_WIDTH, HEAD_HIDDEN_WIDTH),
        )

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        keys = F.normalize(apply_rotary_encoding(self.key(normed).float()), dim=-1).to(x.dtype)
        keys, values = (part.flatten(1, 2)[:, None] for part in (keys, self.value(normed)))
        return x + F.scaled_dot_product_attention(keys, keys, values, scale=10).view_as(x)


class PatchHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            nn.Linear(HEAD_INPUT_WIDTH, HEAD_HIDDEN_WIDTH),
            ConvolutionBlock(1),
            ConvolutionBlock(2),
            AttentionBlock(),
            ConvolutionBlock(4),
        )
        self.out = nn.Linear(HEAD_HIDDEN_WIDTH, 1 + EMBEDDING_WIDTH)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return per patch: the hidden state, the objectness logit, and the normalized instance embedding."""
        hidden = self.trunk(x)
        out = self.out(hidden).float()
        return hidden, out[..., 0], F.normalize(apply_rotary_encoding(out[..., 1:]), dim=-1)


class EdgeHead(nn.Module):
    """Upsamples objectness from patches to pixels, guided by color."""

    def __init__(self) -> None:
        super().__init__()
        self.shape = nn.Linear(HEAD_HIDDEN_WIDTH, 6 * 4 * 4)  # sub-patch shape features
        self.convs = nn.Sequential(
            *(layer for n in (1, 2, 4) for layer in (nn.Conv2d(16, 16, 3, padding=n, dilation=n), nn.ReLU())),
            nn.Conv2d(16, 1, 3, padding=1),
        )

    def forward(self, hidden: Tensor, objectness: Tensor, rgb: Tensor) -> Tensor:
        """Return a logit per pixel of `rgb` [batch, PATCH_MAP_SIZE * rows, PATCH_MAP_SIZE * columns, 3]."""
        color = rgb.permute(0, 3, 1, 2).float() / 64 - 2
        logit = objectness[:, None].clamp(-6, 6)
        patch_color = F.avg_pool2d(color, PATCH_MAP_SIZE)
        local_colors = [_compute_local_mean(patch_color, side.sigmoid() ** 2) for side in (logit, -logit)]
        coarse = F.interpolate(torch.cat([logit, *local_colors], 1), rgb.shape[1:3], mode="bilinear")
        logit, inside, outside = coarse.split([1, 3, 3], dim=1)
        shape = F.pixel_shuffle(self.shape(hidden).permute(0, 3, 1, 2), 4).float()
        shape = F.interpolate(shape, rgb.shape[1:3], mode="bilinear")
        x = torch.cat([color, color - inside, color - outside, logit / 3, shape], dim=1)
        out = self.convs(x.to(hidden.dtype, memory_format=torch.channels_last)).float()
        return (logit + 4 * out)[:, 0]


def _compute_local_mean(values: Tensor, weight: Tensor) -> Tensor:
    return F.avg_pool2d(values * weight, 3, 1, 1) / F.avg_pool2d(weight, 3, 1, 1)


class ObjectHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = PatchHead()
        self.edges = EdgeHead()

    @classmethod
    def load_pretrained(cls) -> ObjectHead:
        # Initialization must not consume the caller's random state, and the meta device is slow to load.
        with torch.random.fork_rng(devices=[]):
            head = cls()
        head.load_state_dict(load_file(HEAD_WEIGHTS_PATH), assign=True)
        return head

    def forward(self, tokens: Tokens, rgb: Tensor, config: HeadConfig) -> list[Tensor]:
        """Return the fields of `HeadMaps` for a batch. `rgb` has PATCH_MAP_SIZE pixels per patch side."""
        rows, columns = rgb.shape[1] // PATCH_MAP_SIZE, rgb.shape[2] // PATCH_MAP_SIZE
        hidden, objectness, embeddings = self.patches(build_head_input(tokens.outputs, rows, columns))
        attention = tokens.class_attention[:, -rows * columns :].view_as(objectness) * rows * columns
        log_attention = ((attention + 0.3) / config.neutral_class_attention).log()
        objectness = objectness + config.class_attention_weight * log_attention
        if config.use_edge_head:
            pixels = self.edges(hidden, objectness, rgb)
        else:
            pixels = F.interpolate(objectness[:, None], scale_factor=PATCH_MAP_SIZE, mode="bilinear")[:, 0]
        return [objectness, pixels, embeddings, attention]
