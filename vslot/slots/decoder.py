"""The MLP broadcast decoder (Future Slot Prediction, section 2.2)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vslot.storage.model_card import Architecture


class BroadcastDecoder(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width = architecture.decoder_width
        self.first = nn.Sequential(
            nn.LayerNorm(architecture.slot_width), nn.Linear(architecture.slot_width, width)
        )
        # Added after the first layer, so that this layer runs per slot instead of per slot and patch.
        self.positions = nn.Parameter(
            0.3 * torch.randn(1, width, architecture.positions, architecture.positions)
        )
        self.hidden = nn.Sequential(nn.ReLU())
        for _ in range(architecture.decoder_layers - 1):
            self.hidden.extend([nn.Linear(width, width), nn.ReLU()])
        self.alpha, self.features = nn.Linear(width, 1), nn.Linear(width, architecture.feature_width)

    def forward(self, slots: Tensor, rows: int, columns: int) -> tuple[Tensor, Tensor]:
        """Map `slots` [frames, K, width] to alpha logits [frames, K, patches] and a hidden state."""
        slots = self.first(slots)
        positions = F.interpolate(self.positions, (rows, columns), mode="bilinear")[0].flatten(1).T
        state = self.hidden(slots[:, :, None] + positions.to(slots.dtype))
        return self.alpha(state)[..., 0].float(), state

    def reconstruct(self, masks: Tensor, state: Tensor) -> Tensor:
        """Equation 3, [frames, patches, features]. The last layer is linear, so the sum can come first."""
        return self.features((state * masks[..., None].to(state.dtype)).sum(1)).float()
