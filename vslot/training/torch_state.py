"""Set torch's global state for training, and restore the caller's afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def isolate_torch_state(device: torch.device) -> Iterator[None]:
    dtype = torch.get_default_dtype()
    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type), torch.enable_grad():
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)


def seed_torch(seed: int, device: torch.device) -> None:
    """Seed the CPU and `device` only. `torch.manual_seed` would seed every device."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)
