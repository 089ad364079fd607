"""Rendered training examples for the foreground network, in a memory-mapped file."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from tools.foreground.cells import MODALITIES
from tools.foreground.scenes import RenderedFrame, Scene, sample_kind
from tools.foreground.textures import sample_log_uniform
from vslot.detection.foreground.background import summarize_images

SIDE = 160
GRID = SIDE // 2
FRAMES_PER_SCENE = 3
MAX_OBJECT_COUNT = 70
SEED_SIZES = (44, 60)  # the center heatmap fades between these object sizes, so a coarser scale must be used
MIN_VISIBLE_FRACTION = 0.3
PEAK_OVERSHOOT = 1.15  # a flat top keeps the confidence of an object whose exact center is uncertain

EXAMPLE = np.dtype(
    [
        ("frames", np.uint8, (FRAMES_PER_SCENE, SIDE, SIDE, 3)),
        ("background", np.uint8, (SIDE, SIDE, 3)),
        ("activity", np.uint8, (SIDE, SIDE)),
        ("masks", np.uint8, (FRAMES_PER_SCENE, SIDE, SIDE)),
        # At half the resolution: heatmap, x and y offset to the center, and object size or 0.
        ("targets", np.float16, (FRAMES_PER_SCENE, GRID, GRID, 4)),
        ("is_cell", np.bool),
        ("size", np.float32),
    ]
)


def build_targets(frame: RenderedFrame) -> np.ndarray:
    targets = np.zeros((GRID, GRID, 4), np.float32)
    blocks = frame.labels.reshape(GRID, 2, GRID, 2).max((1, 3))
    visible_areas = np.bincount(frame.labels.ravel(), minlength=256)
    coordinates = 2 * np.arange(GRID, dtype=np.float32) + 0.5
    for label, placement in frame.placements.items():
        moments = cv2.moments(placement.mask)
        area, (rows, columns) = moments["m00"], placement.region
        if area < 2 or not visible_areas[label]:
            continue
        box = tuple(slice(axis.start // 2, (axis.stop + 1) // 2) for axis in placement.region)
        dx = columns.start + moments["m10"] / area - coordinates[box[1]]
        dy = (rows.start + moments["m01"] / area - coordinates[box[0]])[:, None]
        view, is_own = targets[box], blocks[box] == label
        for channel, values in enumerate((dx, dy, np.sqrt(area)), 1):
            np.copyto(view[..., channel], values, where=is_own, casting="unsafe")
        if visible_areas[label] > MIN_VISIBLE_FRACTION * area:
            covariance = (
                np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]) / area
            )
            (xx, xy), (_, yy) = np.linalg.inv(0.25 * covariance + (0.008 * area + 2) * np.eye(2))
            height = np.interp(np.sqrt(area), SEED_SIZES, (1, 0))
            gaussian = np.exp(-0.5 * (xx * dx * dx + 2 * xy * dx * dy + yy * dy * dy))
            gaussian = height * np.minimum(PEAK_OVERSHOOT * gaussian, 1)
            np.maximum(view[..., 0], gaussian, out=view[..., 0], casting="unsafe")
    return targets


def sample_scene(rng: Generator, kind: str) -> tuple[Scene, float]:
    """Return a scene whose frames stand for a sample from a whole clip, and its object size."""
    low, high = [(9, 28), (4, 9), (28, 48), (60, 130)][rng.choice(4, p=[0.72, 0.11, 0.13, 0.04])]
    size, is_cell = sample_log_uniform(rng, low, high), kind in MODALITIES
    density = sample_log_uniform(rng, 0.04, 0.6) if is_cell else sample_log_uniform(rng, 0.025, 0.3)
    count = min(1 + rng.poisson(density * SIDE**2 / size**2), MAX_OBJECT_COUNT) * (rng.random() > 0.07)
    is_slow = rng.random() < (0.75 if is_cell or size > 50 else 0.2)
    step = sample_log_uniform(rng, 0.02, 0.5) if is_slow else sample_log_uniform(rng, 0.7, 8)
    frame_count = int(rng.choice([3, 5, 7, 9], p=[0.1, 0.3, 0.4, 0.2]))
    return Scene(rng, kind, (SIDE, SIDE), size, count, frame_count, step), size


def render_example(seed: int, excluded_kinds: tuple[str, ...] = ()) -> np.ndarray:
    rng = np.random.default_rng(seed)
    scene, size = sample_scene(rng, sample_kind(rng, excluded_kinds))
    frames = list(scene.render_frames())
    # Most frames of a clip are not in the sample, so the first selected frame is left out of it.
    selected = [frames[index] for index in rng.choice(len(frames), FRAMES_PER_SCENE, replace=False)]
    sample = [frame.rgb for frame in frames if frame is not selected[0] or len(frames) < 7]
    example = np.zeros((), EXAMPLE)
    example["background"], example["activity"] = summarize_images(sample)
    example["frames"] = [frame.rgb for frame in selected]
    example["masks"] = [frame.labels > 0 for frame in selected]
    example["targets"] = [build_targets(frame) for frame in selected]
    example["is_cell"], example["size"] = scene.is_cell, size
    return example


def render_examples(seeds: range, excluded_kinds: tuple[str, ...], worker_count: int) -> Iterator[np.ndarray]:
    with ProcessPoolExecutor(worker_count, initializer=cv2.setNumThreads, initargs=(1,)) as pool:
        yield from pool.map(partial(render_example, excluded_kinds=excluded_kinds), seeds, chunksize=16)


def load_examples(path: Path, seeds: range, excluded_kinds: tuple[str, ...], worker_count: int) -> np.ndarray:
    """Return one example per seed, rendering only those that `path` does not hold yet."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        stored_count = file.tell() // EXAMPLE.itemsize
        file.truncate(stored_count * EXAMPLE.itemsize)
        for example in render_examples(seeds[stored_count:], excluded_kinds, worker_count):
            file.write(example.tobytes())
    return np.memmap(path, EXAMPLE, "r")[: len(seeds)]
