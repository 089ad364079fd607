"""The processes of one training: several under torchrun, otherwise one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn

from vslot.errors import VslotError

PROCESS_GROUP_TIMEOUT = timedelta(hours=12)  # one process may extract features for far longer than another


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1

    @property
    def is_rank_zero(self) -> bool:
        return self.rank == 0

    def barrier(self) -> None:
        """Block until all processes have called it."""
        if self.size > 1:
            try:
                dist.all_reduce(torch.zeros(()))
            except RuntimeError as error:  # for example, rank 0 rejected the output directory
                raise VslotError("another process of this training has stopped") from error

    def broadcast(self, value: float) -> float:
        """Return the `value` of rank 0."""
        tensor = torch.tensor(value, dtype=torch.float64)
        if self.size > 1:
            dist.broadcast(tensor, 0)
        return tensor.item()

    def distribute_module(self, module: nn.Module) -> nn.Module:
        """Wrap `module` so that its gradients are averaged over the processes."""
        if self.size == 1:
            return module
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)


def get_local_device(name: str) -> str:
    """Under torchrun, return the GPU of the local rank."""
    if name in ("auto", "cuda") and "LOCAL_RANK" in os.environ and torch.cuda.is_available():
        return f"cuda:{os.environ['LOCAL_RANK']}"
    return name


@contextmanager
def open_process_group(device: torch.device) -> Iterator[ProcessGroup]:
    if not dist.is_torchelastic_launched():
        yield ProcessGroup()
        return
    on_gpu = device.type == "cuda"
    with torch.cuda.device(device) if on_gpu else nullcontext():
        dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=PROCESS_GROUP_TIMEOUT)
        try:
            yield ProcessGroup(dist.get_rank(), dist.get_world_size())
        finally:
            dist.destroy_process_group()
