"""Variants of a clip with point ground truth, none of which should change the result."""

import csv
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from vslot.video import VideoWriter, open_clip


@dataclass(frozen=True)
class Perturbation:
    scale: float = 1.0
    shake_pixels: float = 0.0
    black_frame_count: int = 0  # inserted at the start
    adjust: Callable[[np.ndarray, int, Generator], np.ndarray] = lambda rgb, index, rng: rgb


PERTURBATIONS = {
    "scale-50": Perturbation(scale=0.5),
    "scale-70": Perturbation(scale=0.7),
    "shake": Perturbation(shake_pixels=2),
    "black-start": Perturbation(black_frame_count=25),
    "inverted": Perturbation(adjust=lambda rgb, index, rng: 255 - rgb),
    "flicker": Perturbation(adjust=lambda rgb, index, rng: rgb * (1 + 0.08 * np.sin(2.5 * index))),
    "noise": Perturbation(
        adjust=lambda rgb, index, rng: rgb + 6 * rng.standard_normal((*rgb.shape[:2], 1), np.float32)
    ),
}


def write_perturbed_clip(clip_directory: Path, perturbation: Perturbation, output_directory: Path) -> None:
    """Write video.mp4, points.csv and clip.json."""
    clip, rng, scale = open_clip(clip_directory / "video.mp4"), np.random.default_rng(0), perturbation.scale
    size, delay = (
        [2 * round(side * scale / 2) for side in (clip.width, clip.height)],
        perturbation.black_frame_count,
    )
    shifts = perturbation.shake_pixels * rng.uniform(-1, 1, (len(clip.frame_indices), 2))
    output_directory.mkdir(parents=True, exist_ok=True)
    with VideoWriter(output_directory / "video.mp4", *size, clip.rate) as video:
        for index in range(delay):
            video.write(np.zeros((*size[::-1], 3), np.uint8), index / clip.rate)
        for frame in clip.frames(size=tuple(size)):
            transform = np.column_stack([np.eye(2), shifts[frame.index]])
            rgb = cv2.warpAffine(frame.rgb, transform, size, borderMode=cv2.BORDER_REPLICATE)
            pixels = perturbation.adjust(rgb, frame.index, rng).clip(0, 255).astype(np.uint8)
            video.write(pixels, (delay + frame.index) / clip.rate)

    lines = ["frame,id,x,y"]
    for row in csv.DictReader((clip_directory / "points.csv").read_text().splitlines()):
        x, y = scale * np.array([row["x"], row["y"]], float) + shifts[int(row["frame"])]
        lines.append(f"{int(row['frame']) + delay},{row['id']},{x:.1f},{y:.1f}")
    (output_directory / "points.csv").write_text("\n".join(lines) + "\n")
    metadata = json.loads((clip_directory / "clip.json").read_text())
    (output_directory / "clip.json").write_text(json.dumps(metadata | {"radius": scale * metadata["radius"]}))
