"""The foreground network: a U-Net on a frame, its background and the background's activity."""

from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

NETWORK_WEIGHTS_PATH = Path(__file__).with_name("network.safetensors")
WIDTHS = (16, 24, 48, 64, 64)  # channels at strides 2 to 32
DEPTHS = (0, 1, 2, 2, 1)  # residual convolutions after each strided one
# These bring each output channel to its usual range.
OUTPUT_GAINS, OUTPUT_BIASES = (1, 1, 1, 1, 1, 12, 12, 1, 1), (-2, -2, -2, -2, -4, 0, 0, 2.5, 0)


class NetworkOutput(NamedTuple):
    """Lengths are in input pixels. All but `foreground` are at half the input's resolution."""

    foreground: Tensor  # [batch, height, width], logits
    centers: Tensor  # logits of a heatmap that peaks at the center of each object
    offsets: Tensor  # [batch, 2, height / 2, width / 2]: x and y to the center of the pixel's object
    log_sizes: Tensor  # the logarithm of the square root of that object's area
    cells: Tensor  # logits for the object being a cell, which may divide


class ConvBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, stride: int, batch_norm: bool) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=not batch_norm)
        self.norm = nn.BatchNorm2d(out_channels) if batch_norm else nn.Identity()
        self._is_residual = stride == 1

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(self.conv(x))
        return (y.add_(x) if self._is_residual else y).relu_()


class ForegroundNetwork(nn.Module):
    """`batch_norm` is for training. The pretrained weights have it folded into the convolutions."""

    def __init__(self, batch_norm: bool = False) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            nn.Sequential(
                ConvBlock(previous, width, 2, batch_norm),
                *(ConvBlock(width, width, 1, batch_norm) for _ in range(depth)),
            )
            for previous, width, depth in zip((8, *WIDTHS), WIDTHS, DEPTHS, strict=False)
        )
        self.projections = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in zip(WIDTHS[1:], WIDTHS, strict=False))
        self.decoder = nn.ModuleList(ConvBlock(width, width, 1, batch_norm) for width in WIDTHS[:-1])
        self.fine_output, self.coarse_output = nn.Conv2d(WIDTHS[0], 9, 1), nn.Conv2d(WIDTHS[1], 9, 1)

    @classmethod
    def load_pretrained(cls, path: Path = NETWORK_WEIGHTS_PATH) -> ForegroundNetwork:
        with torch.random.fork_rng(devices=[]):  # initialization must not advance the caller's generator
            network = cls()
        network.load_state_dict(load_file(path), assign=True)
        return network.float().eval().to(memory_format=torch.channels_last)

    def forward(self, frames: Tensor, backgrounds: Tensor, activities: Tensor) -> NetworkOutput:
        y = self.predict_channels(frames, backgrounds, activities)
        return NetworkOutput(F.pixel_shuffle(y[:, :4], 2)[:, 0], y[:, 4], y[:, 5:7], y[:, 7], y[:, 8])

    def predict_channels(self, frames: Tensor, backgrounds: Tensor, activities: Tensor) -> Tensor:
        """Return the fields of `NetworkOutput` as 9 channels, 4 of them for the foreground's subpixels.

        The inputs are uint8: RGB [batch, height, width, 3] twice, and [batch, height, width].
        """
        x, levels = build_input(frames, backgrounds, activities), []
        for stage in self.encoder:
            levels.append(x := stage(x))
        for index in reversed(range(len(self.decoder))):
            upsampled = F.interpolate(self.projections[index](levels[index + 1]), scale_factor=2)
            levels[index] = self.decoder[index](levels[index] + upsampled)
        coarse = F.interpolate(self.coarse_output(levels[1]).float(), scale_factor=2, mode="bilinear")
        gains, biases = coarse.new_tensor((OUTPUT_GAINS, OUTPUT_BIASES))[..., None, None]
        return torch.addcmul(biases, self.fine_output(levels[0]) + coarse, gains)


def build_input(frames: Tensor, backgrounds: Tensor, activities: Tensor) -> Tensor:
    """Return [batch, 8, height, width]. Contrasts are compressed, so that faint objects are not lost."""
    planar = torch.contiguous_format  # elementwise operations are slow on interleaved channels
    frame, background = (
        x.permute(3, 0, 1, 2).to(torch.float32, memory_format=planar) for x in (frames, backgrounds)
    )
    gray, background_gray = ((x[0] + x[1]).add_(x[2]).div_(3) for x in (frame, background))
    coarse = F.avg_pool2d(F.avg_pool2d(background_gray[:, None], 16), 5, 1, 2, count_include_pad=False)
    local_mean = F.interpolate(coarse, scale_factor=16, mode="bilinear")[:, 0]
    change = gray - background_gray
    red, green, blue = background.sub_(frame).add_(change).abs_()
    contrasts = gray.sub_(local_mean), background_gray.sub_(local_mean), change, red + green + blue
    compressed = (x.div_(x.abs().add_(4).sqrt_()).mul_(0.3) for x in (*contrasts, activities.float()))
    channels = torch.stack([*frame.div_(80).sub_(1.5), *compressed], 1)
    return channels.contiguous(memory_format=torch.channels_last)
