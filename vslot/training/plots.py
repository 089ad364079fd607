"""Training diagnostics: loss curves and sample masks."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors import safe_open

from vslot.config.settings import Settings
from vslot.slots.binding import bind_slots
from vslot.slots.model import SlotModel
from vslot.slots.patches import build_learned_patch_set, compute_label_map
from vslot.training.objective import align_slots
from vslot.visualization.overlay import draw_overlay

MAX_CURVE_POINT_COUNT = 200
PLOT_PANEL_SIZE, PLOT_MARGIN_PIXELS = (640, 150), (70, 26)
SAMPLE_ROW_COUNT, SAMPLE_TILE_SIZE = 6, (322, 182)
PLOT_TEXT_COLOR = (40, 40, 40)


def bin_losses(losses: np.ndarray) -> np.ndarray:
    """Return at most MAX_CURVE_POINT_COUNT rows: a bin's last step, then the mean of each loss in it."""
    bins = np.array_split(np.arange(len(losses)), min(MAX_CURVE_POINT_COUNT, len(losses)))
    return np.array([[steps[-1] + 1, *losses[steps].mean(0)] for steps in bins])


def format_loss_table(rows: np.ndarray, names: Sequence[str]) -> str:
    """Return CSV text, with an empty cell for an inactive loss."""
    cells = [[f"{step:.0f}", *("" if np.isnan(v) else f"{v:.5g}" for v in values)] for step, *values in rows]
    return "".join(",".join(line) + "\n" for line in [["step", *names], *cells])


def draw_loss_plot(rows: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Draw one panel per active loss."""
    panels, (width, height), (left, top) = [], PLOT_PANEL_SIZE, PLOT_MARGIN_PIXELS
    for name, values in zip(names, rows.T[1:], strict=True):
        if not (used := np.isfinite(values)).any():
            continue
        low, high = values[used].min(), values[used].max()
        panel = np.full((height, width, 3), 255, np.uint8)
        x = np.interp(rows[used, 0], (0, rows[-1, 0]), (left, width - 10))
        y = np.interp(values[used], (low, high), (height - 10, top))
        cv2.rectangle(panel, (left, top), (width - 10, height - 10), (200, 200, 200))
        cv2.polylines(panel, [np.column_stack([x, y]).astype(np.int32)], False, (30, 90, 200), 1, cv2.LINE_AA)
        labels = {(left, 18): f"{name}, steps 0 to {rows[-1, 0]:.0f}", (6, top + 10): f"{high:.3f}"}
        for position, text in (labels | {(6, height - 10): f"{low:.3f}"}).items():
            cv2.putText(
                panel, text, position, cv2.FONT_HERSHEY_SIMPLEX, 0.45, PLOT_TEXT_COLOR, 1, cv2.LINE_AA
            )
        panels.append(panel)
    return np.vstack(panels)


@torch.no_grad()
def draw_sample_masks(model: SlotModel, files: list[Path], settings: Settings) -> np.ndarray:
    """Draw one row per sampled excerpt, with the model's slots on its first keyframes."""
    grid = np.zeros(
        (min(SAMPLE_ROW_COUNT, len(files)), 4, SAMPLE_TILE_SIZE[1], SAMPLE_TILE_SIZE[0], 3), np.uint8
    )
    for row, file in zip(grid, files[:: len(files) // len(grid)], strict=False):
        with safe_open(file, "pt") as excerpt:
            images = excerpt.get_tensor("pictures").numpy()
            features, times = (excerpt.get_slice(name)[: len(images)] for name in ("features", "times"))
        patches = build_learned_patch_set(model.project(features.to(model.agreement)), settings, model)
        slots = align_slots(bind_slots(patches, None, times[None].numpy(), settings, model.dtst))[0]
        rows, columns = features.shape[1:3]
        masks = compute_label_map([patches], [slots], rows, columns).cpu().numpy()
        for tile, image, mask in zip(row, images, masks.astype(np.uint16), strict=False):
            scale = min(np.divide(SAMPLE_TILE_SIZE, image.shape[1::-1]))
            width, height = (max(int(side * scale), 1) for side in image.shape[1::-1])
            # Resize first, so that the labels are not scaled up with a small image.
            resized = cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
            tile[:height, :width] = draw_overlay(cv2.resize(image, (width, height)), resized)
    return np.vstack([np.hstack(list(row)) for row in grid])
