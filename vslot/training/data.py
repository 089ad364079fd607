"""The training set: keyframe excerpts on disk, from which each step reads only its segments."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor

from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.scheduler import detect_keyframe_objects
from vslot.resizing import halve_image
from vslot.video import SourceClip

EXCERPT_KEYFRAME_COUNT = 48  # approximate; an excerpt is tracked as one window for its pseudo-labels
SAMPLE_IMAGE_COUNT = 4  # leading keyframes of an excerpt that are stored for samples.png


def extract_excerpt_arrays(factory: PipelineFactory, clip: SourceClip) -> dict[str, np.ndarray]:
    """Return a short clip's features, with each patch's pseudo-label id and foreground fraction."""
    keyframes = list(islice(detect_keyframe_objects(clip, factory), 2 * EXCERPT_KEYFRAME_COUNT))
    detections, features = (
        [detection for _, detection in keyframes],
        np.stack([keyframe.tokens for keyframe, _ in keyframes]),
    )
    track_ids = factory.create_tracker(None).update([], detections, []).ids
    masks = [
        np.append(0, ids).astype(np.uint16)[detection.label_map]
        for detection, ids in zip(detections, track_ids, strict=True)
    ]
    grid = features.shape[2:0:-1]
    ids = [cv2.resize(mask, grid, interpolation=cv2.INTER_NEAREST_EXACT) for mask in masks]
    coverage = [
        cv2.resize((mask > 0).astype(np.float32), grid, interpolation=cv2.INTER_AREA) for mask in masks
    ]
    return {
        "features": features,
        "ids": np.stack(ids).astype(np.int32),
        "cover": np.stack(coverage),
        "times": np.array([detection.time for detection in detections]),
        "pictures": np.stack(
            [halve_image(keyframe.frame.rgb) for keyframe, _ in keyframes[:SAMPLE_IMAGE_COUNT]]
        ),
    }


@dataclass(frozen=True)
class Segments:
    features: Tensor  # [clips, frames, rows, columns, width]
    ids: Tensor  # [clips, frames, rows, columns]
    coverage: Tensor
    times: np.ndarray  # [clips, frames]


class TrainingSet:
    def __init__(self, files: list[Path]) -> None:
        self.files, self._lengths = files, []
        by_grid = defaultdict(list)
        for index, file in enumerate(files):
            with safe_open(file, "pt") as excerpt:
                length, rows, columns, self.width = excerpt.get_slice("features").get_shape()
            self._lengths.append(length)
            by_grid[rows, columns].append(index)
        self._grid_groups = {index: (grid, group) for grid, group in by_grid.items() for index in group}
        self.frames = sum(self._lengths)

    def sample_segments(
        self, rng: np.random.Generator, count: int, length: int, stride: int, device: torch.device
    ) -> Segments:
        """Sample segments of one shape. Excerpts are equally likely, so high-motion clips do not dominate."""
        grid, candidates = self._grid_groups[int(rng.integers(len(self.files)))]
        parts = defaultdict(list)
        # The patch count must not depend on the offset.
        size = [max(side // stride, 1) for side in grid]
        for index in rng.choice(candidates, count, replace=count > len(candidates)):
            start = int(rng.integers(max(self._lengths[index] - length, 0) + 1))
            frames = np.arange(length).clip(max=self._lengths[index] - start - 1)  # pad with the last frame
            y, x = (int(rng.integers(side - (n - 1) * stride)) for side, n in zip(grid, size, strict=True))
            with safe_open(self.files[index], "pt") as excerpt:
                for name in ("features", "ids", "cover"):
                    values = excerpt.get_slice(name)[start : start + int(frames[-1]) + 1]
                    parts[name].append(values[:, y::stride, x::stride][frames, : size[0], : size[1]])
                parts["times"].append(excerpt.get_tensor("times")[start + frames])
        features, ids, coverage = (
            torch.stack(parts[name]).to(device) for name in ("features", "ids", "cover")
        )
        return Segments(features.float(), ids.long(), coverage, torch.stack(parts["times"]).numpy())
