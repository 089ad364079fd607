"""A trained slot model: projection, Slot Attention, decoder, and optionally DTST.

The `nn.Module` attribute names are the keys of the weight file.
"""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor, nn

from vslot.errors import VslotError
from vslot.slots.attention import ATTENTION_TEMPERATURE, LearnedAttention
from vslot.slots.decoder import BroadcastDecoder
from vslot.slots.dtst import Dtst
from vslot.storage.model_card import MODEL_CARD_FILE, Architecture, ModelCard

MAX_OBJECTNESS_WEIGHT = 0.3  # weight of the model's objectness against the head's, at an agreement of 1
SMOOTHING_KERNEL_PATCHES = 5  # approximately the period of the positional artifacts in DINOv2 features


class SlotModel(nn.Module):
    agreement: Tensor  # 0 to 1: how well the predicted objectness matched the pseudo-labels late in training

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape, width = shape, shape.feature_width
        self.projection = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, shape.slot_width),
        )
        self.norm = nn.LayerNorm(shape.slot_width)
        self.attention = LearnedAttention(shape.slot_width)
        self.decoder = BroadcastDecoder(shape)
        self.readout = nn.Linear(shape.slot_width, 1)
        self.dtst = Dtst.load_pretrained() if shape.dtst else None
        self.register_buffer("agreement", torch.zeros(()))

    @classmethod
    def open(cls, directory: Path) -> SlotModel:
        card = ModelCard.open(directory)
        try:
            weights = load(card.read_weights(directory))
            with torch.random.fork_rng(devices=[]):  # preserve the caller's random state
                model = cls(card.architecture)
            model.load_state_dict({name: values.float() for name, values in weights.items()}, assign=True)
        except (RuntimeError, TypeError, SafetensorError) as error:
            raise VslotError(
                f"{directory / MODEL_CARD_FILE}: its architecture does not match the weight file"
            ) from error
        return model.requires_grad_(False)

    @torch.no_grad()
    def init_projection(self, features: Tensor) -> None:
        """Initialize the projection as a PCA of `features` [n, width], which preserves their cosines."""
        features = self.projection[0](features)
        axes = torch.linalg.eigh(features.T @ features).eigenvectors.T[-self.shape.slot_width :]
        # A random rotation spreads the variance, so that no channel saturates the GRU.
        axes = torch.linalg.qr(torch.randn(len(axes), len(axes))).Q @ axes
        eye = torch.eye(features.shape[1])
        # relu(x) - relu(-x) is x.
        hidden, out = torch.cat([eye, -eye]), torch.cat([axes, -axes], dim=1)
        self.projection[1].load_state_dict({"weight": hidden, "bias": torch.zeros(len(hidden))})
        self.projection[3].load_state_dict({"weight": out, "bias": torch.zeros(len(out))})

    def project(self, features: Tensor) -> Tensor:
        return self.projection(features).float()

    def predict_objectness(self, keys: Tensor) -> Tensor:
        """Return a foreground logit for each projected and layer-normalized patch."""
        return 4 * self.readout(keys)[..., 0]

    def smooth_background(self, keys: Tensor, rows: int, columns: int) -> Tensor:
        """Smooth the background patches of `keys` [frames, patches, width], for mask prediction.

        Unused slots learn DINOv2's positional artifacts, and would fragment a uniform background.
        """
        if not self.agreement:  # trained without pseudo-labels
            return keys
        background = (-self.predict_objectness(keys)).sigmoid()[..., None]
        sums = torch.cat([keys * background, background], dim=-1).mT.unflatten(2, (rows, columns))
        for _ in range(2):
            sums = F.avg_pool2d(sums, SMOOTHING_KERNEL_PATCHES, 1, SMOOTHING_KERNEL_PATCHES // 2)
        sums = sums.flatten(2).mT
        return keys.lerp(sums[..., :-1] / sums[..., -1:].clamp(min=1e-6), background)

    @property
    def objectness_weight(self) -> Tensor:
        return MAX_OBJECTNESS_WEIGHT * self.agreement**2

    def decode(self, slots: Tensor, scores: Tensor, rows: int, columns: int) -> tuple[Tensor, Tensor]:
        """Return the decoder's mask scores, which replace the attention `scores`, and its hidden state."""
        alpha, state = self.decoder(slots, rows, columns)
        return ATTENTION_TEMPERATURE * alpha + self.shape.shortcut * scores, state
