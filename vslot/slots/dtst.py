"""The Dynamic Temporal Slot Transformer (Future Slot Prediction, section 2.4).

A token is a slot plus a small hidden state. The network depends on the slots only through their cosines, and
updates a slot as a mixture of other slots, so one set of weights fits any slot width and count. The
`nn.Module` attribute names are the keys of the weight file.
"""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

DTST_WEIGHTS_PATH = Path(__file__).with_name("dtst.safetensors")
DTST_WINDOW_KEYFRAMES = 7  # prediction uses the previous 6
DTST_RADIUS_KEYFRAMES = DTST_WINDOW_KEYFRAMES // 2  # refinement context on each side
DTST_BLOCK_COUNT, DTST_HEAD_COUNT, DTST_HIDDEN_WIDTH = 3, 4, 32
TIME_UNIT_SECONDS = 0.04  # time differences are encoded as the logarithm of this unit
BIAS_GAIN = 8.0  # speeds up the learning of attention biases in a short training


class DtstBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(DTST_HIDDEN_WIDTH)
        self.qkv, self.out = (
            nn.Linear(DTST_HIDDEN_WIDTH, 3 * DTST_HIDDEN_WIDTH),
            nn.Linear(DTST_HIDDEN_WIDTH + 2 * DTST_HEAD_COUNT, DTST_HIDDEN_WIDTH),
        )
        self.mlp = nn.Sequential(
            nn.LayerNorm(DTST_HIDDEN_WIDTH),
            nn.Linear(DTST_HIDDEN_WIDTH, 2 * DTST_HIDDEN_WIDTH),
            nn.GELU(),
            nn.Linear(2 * DTST_HIDDEN_WIDTH, DTST_HIDDEN_WIDTH),
        )
        self.sharpness = nn.Parameter(torch.linspace(0, 1, DTST_HEAD_COUNT)[:, None, None])
        # Temporal position biases per head: one for all slots of a frame, and one for the same slot index.
        self.steps, self.seconds = (
            nn.Embedding(2 * DTST_WINDOW_KEYFRAMES - 1, 2 * DTST_HEAD_COUNT),
            nn.Linear(1, 2 * DTST_HEAD_COUNT),
        )
        self.gates = nn.Linear(DTST_HIDDEN_WIDTH, DTST_HEAD_COUNT)
        with torch.no_grad():
            for weights in (self.steps.weight, self.seconds.weight, self.gates.weight):
                weights.mul_(0.05)
            self.seconds.bias.copy_((torch.arange(2 * DTST_HEAD_COUNT) >= DTST_HEAD_COUNT).float())
            self.gates.bias.fill_(0.5 / DTST_HEAD_COUNT)

    def compute_position_bias(self, gaps: Tensor, count: int) -> Tensor:
        """Return the bias [clips, heads, tokens, tokens] for the time `gaps` [clips, frames, frames]."""
        frames = torch.arange(gaps.shape[1], device=gaps.device)
        bias = BIAS_GAIN * (
            self.steps(frames[:, None] - frames + DTST_WINDOW_KEYFRAMES - 1) + self.seconds(gaps[..., None])
        )
        frame_bias, same_slot_bias = bias.permute(0, 3, 1, 2)[:, :, :, None, :, None].chunk(2, dim=1)
        identity = torch.eye(count, dtype=bias.dtype, device=gaps.device)[:, None]
        return torch.addcmul(frame_bias, same_slot_bias, identity).flatten(4).flatten(2, 3)

    def forward(self, slots: Tensor, hidden: Tensor, gaps: Tensor) -> tuple[Tensor, Tensor]:
        """`slots` [clips, tokens, width] have norm 1, or 0 if masked."""
        q, k, v = self.qkv(self.norm(hidden)).unflatten(-1, (3, DTST_HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4)
        logits = (
            self.compute_position_bias(gaps, slots.shape[1] // gaps.shape[1]) + q * q.shape[-1] ** -0.5 @ k.mT
        )
        cosines = (slots @ slots.mT)[:, None]
        attention = torch.addcmul(logits, BIAS_GAIN * self.sharpness, cosines).softmax(-1)
        offset = attention @ slots[:, None] - slots[:, None]  # toward each head's attended mean
        # The log distance to the attended mean, and the log variance around it.
        statistics = [
            (offset.square().sum(-1) + 1e-3).log() / 3,
            (1.001 - (offset + slots[:, None]).square().sum(-1)).log() / 3,
        ]
        attended = torch.cat(
            [(attention @ v).transpose(1, 2).flatten(2), torch.cat(statistics, 1).mT], dim=-1
        )
        hidden = hidden + self.out(attended)
        hidden = hidden + self.mlp(hidden)
        return F.normalize(slots + (self.gates(hidden).mT[..., None] * offset).sum(1), dim=-1), hidden


class Dtst(nn.Module):
    """Slots are [clips, frames, K, width], and `times` [clips, frames] in seconds."""

    def __init__(self) -> None:
        super().__init__()
        self.kinds = nn.Embedding(2, DTST_HIDDEN_WIDTH)  # masked or observed
        self.blocks = nn.ModuleList(DtstBlock() for _ in range(DTST_BLOCK_COUNT))

    @classmethod
    def load_pretrained(cls) -> Dtst:
        """Load the weights that `tools.train_dtst` trained on rendered scenes."""
        # Initialization must not consume the caller's random state, and the meta device is slow to load.
        with torch.random.fork_rng(devices=[]):
            dtst = cls()
        dtst.load_state_dict(
            {name: weights.clone() for name, weights in load_file(DTST_WEIGHTS_PATH).items()}, assign=True
        )
        return dtst

    def forward(self, slots: Tensor, times: np.ndarray) -> Tensor:
        """Refine every slot from the entire window, and predict the masked (all-zero) slots."""
        gaps = torch.from_numpy(
            np.log1p(abs(times[:, None] - times[:, :, None]) / TIME_UNIT_SECONDS).astype(np.float32)
        )
        tokens = F.normalize(slots.flatten(1, 2), dim=-1)
        hidden = self.kinds(tokens.any(-1).long())
        for block in self.blocks:
            tokens, hidden = block(tokens, hidden, gaps.to(slots.device))
        return tokens.view_as(slots)

    def predict(self, history: Tensor, times: np.ndarray) -> Tensor:
        """Predict the slots [clips, K, width] of the next frame, whose time is the last of `times`."""
        return self(
            F.pad(history[:, 1 - DTST_WINDOW_KEYFRAMES :], (0, 0, 0, 0, 0, 1)),
            times[:, -DTST_WINDOW_KEYFRAMES:],
        )[:, -1]
