"""The object head's training set: rendered stills and their DINOv2 tokens, in batches on disk."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm import tqdm

from vslot.backbone.dinov2 import Backbone
from vslot.backbone.head import build_head_input
from vslot.types import PATCH_SIZE

BATCH_SIZE = 8

StillRenderer = Callable[[int, int, int], tuple[np.ndarray, np.ndarray]]  # from a seed, a width and a height
Batch = dict[str, Tensor]  # rgb [8, H, W, 3], ids [8, H, W], tokens and id_fractions [8, rows, columns, ..]


def render_batch(render_still: StillRenderer, sizes: list[tuple[int, int]], index: int) -> list[np.ndarray]:
    stills = [render_still(index * BATCH_SIZE + i, *sizes[index % len(sizes)]) for i in range(BATCH_SIZE)]
    return [np.stack(part) for part in zip(*stills, strict=True)]


def render_batches(
    directory: Path, render_still: StillRenderer, sizes: list[tuple[int, int]], count: int, backbone: Backbone
) -> list[Batch]:
    """Reuses the batches in `directory`. On a CPU they are memory-mapped, so they need not fit in memory."""
    directory.mkdir(parents=True, exist_ok=True)
    paths = [directory / f"{index}.safetensors" for index in range(count)]
    missing = [index for index, path in enumerate(paths) if not path.exists()]
    with ProcessPoolExecutor(initializer=cv2.setNumThreads, initargs=(1,)) as pool:
        rendered = pool.map(partial(render_batch, render_still, sizes), missing, buffersize=64)
        for index, arrays in zip(tqdm(missing, desc="Rendering"), rendered, strict=True):
            rgb, ids = map(torch.from_numpy, arrays)
            tokens = build_head_input(backbone(rgb).outputs, *(side // PATCH_SIZE for side in ids.shape[1:]))
            save_file({"rgb": rgb, "ids": ids, "tokens": tokens.bfloat16()}, paths[index])
    batches = [load_file(path, str(backbone.device)) for path in paths]
    return [batch | {"id_fractions": compute_id_fractions(batch["ids"], PATCH_SIZE)} for batch in batches]


def compute_id_fractions(ids: Tensor, side: int) -> Tensor:
    """Return [8, rows, columns, ids]: each id's fraction of each cell of `side` pixels, background first."""
    cells = ids.unfold(1, side, side).unfold(2, side, side).flatten(3).long()
    counts = torch.zeros(*cells.shape[:3], int(ids.max()) + 2, device=ids.device)
    return counts.scatter_add_(3, cells, counts.new_ones(cells.shape)) / side**2
