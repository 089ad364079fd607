"""The per-keyframe inputs of mask propagation. Pixel maps are at half the backbone input size."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vslot.backbone.head import PATCH_MAP_SIZE
from vslot.detection.slot.encoders import Encoder, Objectness
from vslot.prompts.propagation.config import PropagationConfig
from vslot.resizing import halve_image
from vslot.types import Features

LAB_BIN_WIDTHS = (16, 8, 8)  # Lab bin widths; lightness varies most within an object
COLOR_BIN_COUNT = 16 * 32 * 32


@dataclass(frozen=True)
class FrameEmbedding:
    features: Features
    tokens: Tensor  # [patches, width], L2-normalized
    objectness: Objectness
    color_bins: Tensor  # [pixels]: histogram bin indices
    config: PropagationConfig

    @classmethod
    def from_features(cls, features: Features, encoder: Encoder, config: PropagationConfig) -> FrameEmbedding:
        lab = cv2.cvtColor(halve_image(features.frame.rgb), cv2.COLOR_RGB2Lab) // np.array(
            LAB_BIN_WIDTHS, np.uint8
        )
        bins = torch.from_numpy(lab.reshape(-1, 3) @ (1024, 32, 1)).to(encoder.device)
        tokens = F.normalize(encoder.to_batch(features.tokens)[0].flatten(0, 1), dim=-1)
        return cls(features, tokens, encoder.compute_objectness(features), bins, config)

    @property
    def grid(self) -> tuple[int, int]:
        return self.features.tokens.shape[0], self.features.tokens.shape[1]

    def to_pixels(self, values: Tensor) -> Tensor:
        """Upsample `values` [n, patches] to [n, height, width]."""
        return F.interpolate(values.reshape(1, -1, *self.grid), scale_factor=PATCH_MAP_SIZE, mode="bilinear")[
            0
        ]

    def compute_color_histograms(self, probabilities: Tensor) -> Tensor:
        """Return each label's color histogram, given its `probabilities` [labels, height, width]."""
        foreground = average_to_patches(1 - probabilities[:1]).view(1, *self.grid)
        margin = self.config.background_margin_patches
        is_near = self.to_pixels(F.max_pool2d(foreground, 2 * margin + 1, 1, margin))
        weights = (probabilities.square() * is_near).flatten(1)
        # Sum on the CPU, where the order is deterministic.
        counts = torch.zeros(len(probabilities), COLOR_BIN_COUNT).index_add_(
            1, self.color_bins.cpu(), weights.cpu()
        )
        return (counts / (counts.sum(1, keepdim=True) + 1)).to(probabilities.device)

    def apply_color_likelihood(self, probabilities: Tensor, histograms: Tensor, weight: float) -> Tensor:
        """Multiply `probabilities` by each label's color likelihood raised to `weight`, and renormalize."""
        log_histograms = (histograms + self.config.min_color_probability).log()
        log_likelihood = log_histograms.index_select(1, self.color_bins).view_as(probabilities)
        probabilities = (
            probabilities * F.avg_pool2d(log_likelihood, 3, 1, 1, count_include_pad=False).mul_(weight).exp_()
        )
        return probabilities / probabilities.sum(0).clamp(min=1e-20)


def average_to_patches(values: Tensor) -> Tensor:
    """Average `values` [n, height, width] to [n, patches]."""
    return F.avg_pool2d(values, PATCH_MAP_SIZE).flatten(1)


def encode_one_hot(label_map: np.ndarray, label_count: int, device: torch.device) -> Tensor:
    """Return [label_count, height, width]. Label 0 is the background."""
    return (
        torch.tensor(label_map, device=device) == torch.arange(label_count, device=device)[:, None, None]
    ).float()
