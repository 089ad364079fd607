"""Frozen DINOv2 in torch: the patch embedding that all runtimes share, and the transformer blocks."""

from dataclasses import dataclass
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vslot.backbone.weights import load_weights
from vslot.config.settings import get_timm_name
from vslot.types import PATCH_SIZE

OUTPUT_BLOCK_COUNT = 4  # number of final blocks whose outputs are kept; earlier ones encode texture
ATTENTION_HEAD_WIDTH = 64
NORM_EPSILON = 1e-6
POSITION_GRID_SIZE = 37  # patches per side of the learned position embedding
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Tokens:
    """Token 0 is the class token and the patches come last."""

    outputs: list[Tensor]  # of the final blocks, earliest first: [batch, tokens, width]
    class_attention: Tensor  # of the last block: [batch, tokens]


def compute_class_attention(queries: Tensor, keys: Tensor, scale: float) -> Tensor:
    """Return the class token attention, averaged over the heads.

    `queries` and `keys` are [batch, tokens, width], and `scale` converts their dot products to logits.
    """
    products = (queries[:, :1].float() * keys.float()).unflatten(-1, (-1, ATTENTION_HEAD_WIDTH)).sum(-1)
    return (scale * products).softmax(1).mean(-1)


class PatchEmbedder:
    """Computes the input tokens in float32, because rounding here causes more error than in all blocks."""

    def __init__(self, weights: dict[str, Tensor], device: torch.device) -> None:
        self._device, self._position_embedding = device, weights["pos_embed"][0].float()
        prefix = torch.cat([weights[name][0] for name in ("cls_token", "reg_token") if name in weights])
        # A model with registers has no position embedding for its prefix.
        if len(self._position_embedding) > POSITION_GRID_SIZE**2:
            prefix = prefix + self._position_embedding[:1]
        mean, std = (torch.tensor(values, dtype=torch.float32) for values in (IMAGENET_MEAN, IMAGENET_STD))
        filters = weights["patch_embed.proj.weight"].permute(0, 2, 3, 1) / std
        self._bias = weights["patch_embed.proj.bias"] - (filters * mean).sum((1, 2, 3))
        self._prefix, self._filters = prefix.to(device), (filters.flatten(1) / 255).to(device)
        self._offsets = lru_cache(16)(self._compute_offsets)

    def __call__(self, images: Tensor) -> Tensor:
        tiles = (
            images.to(self._device)
            .unflatten(2, (-1, PATCH_SIZE))
            .unflatten(1, (-1, PATCH_SIZE))
            .transpose(2, 3)
        )
        patches = F.linear(tiles.flatten(3).flatten(1, 2).float(), self._filters)
        patches += self._offsets(*tiles.shape[1:3])
        return torch.cat([self._prefix.expand(len(images), -1, -1), patches], dim=1)

    def _compute_offsets(self, rows: int, columns: int) -> Tensor:
        """Return position embedding plus bias per patch. Runs on the CPU, because MPS lacks antialiasing."""
        learned = self._position_embedding[-(POSITION_GRID_SIZE**2) :].T.reshape(
            1, -1, POSITION_GRID_SIZE, POSITION_GRID_SIZE
        )
        positions = F.interpolate(learned, (rows, columns), mode="bicubic", antialias=True)
        return (positions[0].flatten(1).T + self._bias).contiguous().to(self._device)


class FrozenLinear(nn.Module):
    """A frozen linear layer. `nn.Linear` would initialize random weights first."""

    def __init__(self, weights: dict[str, Tensor], name: str) -> None:
        super().__init__()
        self.weight = nn.Buffer(weights[f"{name}.weight"])
        self.bias = nn.Buffer(weights[f"{name}.bias"])

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)


class Block(nn.Module):
    """A transformer block with timm's parameter names. Importing timm would take 2 seconds."""

    def __init__(self, weights: dict[str, Tensor], name: str) -> None:
        super().__init__()
        self.attn, self.mlp = (
            nn.ModuleDict({layer: FrozenLinear(weights, f"{name}.{group}.{layer}") for layer in layers})
            for group, layers in (("attn", ("qkv", "proj")), ("mlp", ("fc1", "fc2")))
        )
        self.norms = nn.Buffer(
            torch.stack([weights[f"{name}.norm{n}.{part}"] for n in (1, 2) for part in ("weight", "bias")])
        )
        self.layer_scales = nn.Buffer(torch.stack([weights[f"{name}.ls{n}.gamma"] for n in (1, 2)]))
        # The giant model has a SwiGLU activation, which halves the width.
        self._is_gated = len(weights[f"{name}.mlp.fc1.bias"]) > weights[f"{name}.mlp.fc2.weight"].shape[1]

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output tokens, and the concatenated queries, keys and values."""
        qkv = self.attn["qkv"](F.layer_norm(x, x.shape[-1:], self.norms[0], self.norms[1], NORM_EPSILON))
        queries, keys, values = qkv.unflatten(-1, (3, -1, ATTENTION_HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)
        x = x.addcmul(self.attn["proj"](attended), self.layer_scales[0])
        hidden = self.mlp["fc1"](F.layer_norm(x, x.shape[-1:], self.norms[2], self.norms[3], NORM_EPSILON))
        if self._is_gated:
            gate, hidden = hidden.chunk(2, dim=-1)
            hidden = F.silu(gate) * hidden
        else:
            hidden = F.gelu(hidden)
        return x.addcmul_(self.mlp["fc2"](hidden), self.layer_scales[1]), qkv


class Backbone:
    """Runs any DINOv2 variant on any torch device."""

    def __init__(self, backbone: str, device: torch.device, dtype: torch.dtype) -> None:
        weights = load_weights(get_timm_name(backbone))
        depth = sum(name.endswith("ls1.gamma") for name in weights)
        self.blocks = nn.ModuleList(Block(weights, f"blocks.{index}") for index in range(depth))
        self.blocks.to(device, dtype)
        self.device, self.dtype, self._embed = device, dtype, PatchEmbedder(weights, device)

    def __call__(self, images: Tensor) -> Tokens:
        """`images` is uint8 [batch, height, width, 3], with sides that are multiples of the patch size."""
        outputs = [self._embed(images).to(self.dtype)]
        for block in self.blocks:
            tokens, qkv = block(outputs[-1])
            outputs = [*outputs, tokens][-OUTPUT_BLOCK_COUNT:]
        queries, keys, _ = qkv.chunk(3, dim=-1)
        return Tokens(outputs, compute_class_attention(queries, keys, ATTENTION_HEAD_WIDTH**-0.5))
