"""Trains the pretrained DTST on the slots of rendered clips: `python -m tools.train_dtst DIRECTORY`."""

import random
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from tqdm import tqdm

from tools.fit import fit_module
from vslot.config.settings import Settings
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.scheduler import detect_keyframe_objects
from vslot.slots.dtst import DTST_WEIGHTS_PATH, DTST_WINDOW_KEYFRAMES, Dtst
from vslot.training.masking import compute_prediction_loss, compute_restoration_loss
from vslot.video import open_clip

# The settings of each slot type, and its number of windows per batch.
SLOT_TYPES: list[tuple[dict[str, Any], int]] = [
    ({}, 3),
    ({"preset": "paper", "size": 336}, 16),
    ({"slots": 8}, 16),
]

SlotSeries = tuple[Tensor, np.ndarray]  # a clip's slots [frames, K, width], and their times


def extract_slot_series(clips: list[Path], settings: Settings, dtst: Dtst) -> list[SlotSeries]:
    """Return the slots that the pipeline computes for each clip, with `dtst` replacing the pretrained one."""
    factory, series = PipelineFactory(replace(settings, device="cpu")), []
    factory.dtst = dtst
    for clip in tqdm(clips, desc="Slots", disable=None):
        keyframes = [keyframe for _, keyframe in detect_keyframe_objects(open_clip(clip), factory)]
        series.append(
            (
                torch.from_numpy(np.stack([keyframe.unrefined_slots for keyframe in keyframes])),
                np.array([keyframe.time for keyframe in keyframes]),
            )
        )
    return series


def compute_loss(dtst: Dtst, series: list[SlotSeries], window_count: int) -> Tensor:
    length = max(random.randint(2, DTST_WINDOW_KEYFRAMES), random.randint(2, DTST_WINDOW_KEYFRAMES))
    windows = []
    for slots, times in random.choices(
        [clip_series for clip_series in series if len(clip_series[1]) >= length], k=window_count
    ):
        step = random.randint(1, min(3, len(times) // length))
        first = random.randrange(len(times) - (length - 1) * step)
        frames = slice(first, first + length * step, step)
        windows.append((slots[frames], times[frames]))
    slots, times = torch.stack([s for s, _ in windows]), np.stack([t for _, t in windows])
    return compute_prediction_loss(dtst, slots, times) + compute_restoration_loss(dtst, slots, times)


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--output", "-o", type=click.Path(path_type=Path), default=DTST_WEIGHTS_PATH)
@click.option("--steps", default=4000)
def main(directory: Path, output: Path, steps: int) -> None:
    """Train DTST on the clips in DIRECTORY: on propagated slots, then also on slots that it initializes."""
    random.seed(0)
    torch.manual_seed(0)
    dtst, clips, datasets = Dtst(), sorted(directory.iterdir()), []
    for init, step_fraction, learning_rate, repeats in (("previous", 0.15, 1e-2, 2), ("dtst", 0.85, 3e-3, 1)):
        slot_types = [(Settings.resolve(**options, init=init, refine=False), n) for options, n in SLOT_TYPES]
        # On propagated slots, the copy baseline is hardest to beat, so they are repeated.
        datasets += repeats * [(extract_slot_series(clips, settings, dtst), n) for settings, n in slot_types]
        fit_module(
            dtst,
            lambda series: compute_loss(dtst, *series),
            datasets,
            round(step_fraction * steps),
            learning_rate,
        )
    save_file(dtst.state_dict(), output)


if __name__ == "__main__":
    main()
