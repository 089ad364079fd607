"""The training loop for the pretrained weights."""

import random
from collections.abc import Callable

import torch
from torch import Tensor, nn
from tqdm import trange


def fit_module[T](
    module: nn.Module,
    compute_loss: Callable[[T], Tensor],
    batches: list[T],
    step_count: int,
    learning_rate: float,
) -> None:
    optimizer = torch.optim.AdamW(module.parameters(), learning_rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, learning_rate, total_steps=step_count, pct_start=0.1
    )
    mean_loss = None
    for _ in (bar := trange(step_count, desc=type(module).__name__)):
        optimizer.zero_grad()
        (loss := compute_loss(random.choice(batches))).backward()
        nn.utils.clip_grad_norm_(module.parameters(), 1)
        optimizer.step()
        schedule.step()
        mean_loss = loss.item() if mean_loss is None else 0.99 * mean_loss + 0.01 * loss.item()
        bar.set_postfix(loss=f"{mean_loss:.3f}", refresh=False)
