"""The optimisation step, and its state as tensors."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from vslot.backbone.device import select_device, select_fastest_dtype
from vslot.config.settings import Settings
from vslot.errors import VslotError
from vslot.slots.model import SlotModel
from vslot.training.config import TrainingConfig
from vslot.training.data import TrainingSet
from vslot.training.objective import LOSS_NAMES, Objective
from vslot.training.process_group import ProcessGroup
from vslot.training.torch_state import seed_torch

PCA_SEGMENT_COUNT = 32  # frame pairs from which the projection is initialized
LOSS_AVERAGE_STEP_COUNT = 20  # steps over which the reported losses are averaged


def get_learning_rate(config: TrainingConfig, step: int, progress: float) -> float:
    return config.learning_rate * min((step + 1) / config.warm_up, 1) * 0.5**progress


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return select_fastest_dtype(device) == torch.bfloat16


class Trainer:
    def __init__(
        self, data: TrainingSet, config: TrainingConfig, settings: Settings, group: ProcessGroup
    ) -> None:
        self.data, self.config, self.seed, self.group = data, config, settings.seed, group
        self.device = select_device(settings.device)
        self.losses: list[list[float]] = []  # one row per step, ordered as LOSS_NAMES; NaN if inactive
        rng = self._create_rng(0)
        self.model = SlotModel(config.create_architecture(data.width))
        sample = [
            data.sample_segments(rng, 1, 2, 2, torch.device("cpu")).features.flatten(0, -2)
            for _ in range(PCA_SEGMENT_COUNT)
        ]
        self.model.init_projection(torch.cat(sample))
        mixed_precision = settings.precision != "float32" and has_bfloat16(self.device)
        self.objective = group.distribute_module(
            Objective(self.model.to(self.device), config, settings, mixed_precision)
        )
        self.optimiser = torch.optim.Adam(self.model.parameters(), fused=True)

    def _create_rng(self, *seed_keys: int) -> np.random.Generator:
        """Seed from the step alone, so that a resumed training is deterministic."""
        rng = np.random.default_rng([self.seed, *seed_keys])
        seed_torch(int(rng.integers(2**62)), self.device)
        return rng

    def step(self, progress: float) -> None:
        config, index = self.config, len(self.losses)
        rng = self._create_rng(index + 1, self.group.rank)
        segment_count = math.ceil(config.batch / self.group.size)
        terms = self.objective(
            self.data.sample_segments(rng, segment_count, config.length, config.stride, self.device), progress
        )
        self.optimiser.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        if not nn.utils.clip_grad_norm_(self.model.parameters(), config.clipping).isfinite():
            raise VslotError(f"training diverged at step {index + 1}; try a lower --learning-rate")
        self.optimiser.param_groups[0]["lr"] = get_learning_rate(config, index, progress)
        self.optimiser.step()
        self.losses.append([terms[name].item() if name in terms else np.nan for name in LOSS_NAMES])

    def get_recent_losses(self) -> dict[str, float]:
        """Return the mean of each active loss over the last steps."""
        columns = np.reshape(self.losses[-LOSS_AVERAGE_STEP_COUNT:], (-1, len(LOSS_NAMES))).T
        active = {name: values[np.isfinite(values)] for name, values in zip(LOSS_NAMES, columns, strict=True)}
        return {name: round(float(values.mean()), 4) for name, values in active.items() if len(values)}

    def state_dict(self) -> dict[str, Tensor]:
        moments = self.optimiser.state_dict()["state"]
        return {
            **{f"model/{name}": value for name, value in self.model.state_dict().items()},
            **{f"adam/{n}/{name}": value for n, state in moments.items() for name, value in state.items()},
            "losses": torch.tensor(self.losses),
        }

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        weights = {}
        moments: dict[int, dict[str, Tensor]] = {}
        for name, value in tensors.items():
            match name.split("/"):
                case ["model", key]:
                    weights[key] = value
                case ["adam", index, key]:
                    moments.setdefault(int(index), {})[key] = value
        self.model.load_state_dict(weights)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.losses = tensors["losses"].tolist()
