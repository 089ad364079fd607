"""Short rendered videos, which may mix small objects with large ones, and what the detectors find in them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator

from tools.foreground.animals import sample_debris, sample_rigid_body
from tools.foreground.cells import MODALITIES
from tools.foreground.population import get_rotation, make_templates, place_sprite
from tools.foreground.scenes import Scene, composite, sample_kind
from tools.foreground.textures import get_unit_vector, sample_color, sample_log_uniform
from vslot import Session, Settings
from vslot.pipeline.factory import PipelineFactory
from vslot.tracking.fusion import FusedIds, TrackFusion
from vslot.video import SourceClip, open_clip

SHAPE, FRAME_COUNT, FRAME_RATE = (256, 352), 30, 10
LARGE_LABEL_OFFSET = 200
DISTRACTOR_PROBABILITY, REFLECTION_FRACTION, EMPTY_PROBABILITY = 0.45, 0.35, 0.08


@dataclass
class RecordingFusion(TrackFusion):
    """Gives no ids, so it needs no track score and no mask is drawn."""

    calls: list[tuple[Any, ...]] = field(default_factory=list)

    def update(self, *arguments: Any) -> FusedIds:
        self.calls.append(arguments)
        return FusedIds(0 * arguments[1].ids, [0 * blobs.previous for blobs in arguments[2] if blobs], {})


class RecordingFactory(PipelineFactory):
    def create_fusion(self, max_track_count: int | None, refine_offline: bool) -> RecordingFusion:
        self.fusion = RecordingFusion(**vars(super().create_fusion(max_track_count, refine_offline)))
        return self.fusion

    def record_fusion_inputs(self, clip: SourceClip) -> list[tuple[Any, ...]]:
        """Return the arguments of each call of `TrackFusion.update`, so that the calls can be replayed."""
        for _ in Session(factory=self, clip=clip).windows():
            pass
        return self.fusion.calls


def add_distractors(rng: Generator, frames: np.ndarray, label_maps: np.ndarray, object_size: float) -> None:
    """Add flakes or pellets that the network takes for objects, so that only the score can reject them."""
    is_falling, extent, count = rng.random() < 0.5, np.array(SHAPE[::-1]), rng.integers(3, 30)
    size = max(object_size * rng.uniform(0.2, 0.75 if is_falling else 0.5), 3.5)
    floor, animal = frames[0].mean(), frames[label_maps > 0].mean() if label_maps.any() else 0
    gray = (
        rng.choice([245, 245, 20])
        if is_falling
        else floor + rng.choice([1, 1, -1]) * rng.uniform(0.5, 1.1) * (animal - floor)
    )
    factory = (sample_rigid_body if rng.random() < 0.7 else sample_debris)(
        rng, sample_color(rng, abs(gray)), 32
    )
    sprites = [poses[0] for poses in make_templates(rng, factory, count, size)]
    scales, angles = np.exp(rng.normal(0, 0.25, count)), rng.uniform(0, 2 * np.pi, count)
    if is_falling:
        velocity = get_unit_vector(rng.uniform(0, 2 * np.pi)) * sample_log_uniform(rng, 12, 35)
        steps = velocity * scales[:, None] + rng.normal(0, 1, (FRAME_COUNT, count, 2))
    else:
        steps = rng.normal(0, object_size / 2, (FRAME_COUNT, count, 2)) * (
            rng.random((FRAME_COUNT, count, 1)) < 0.02
        )
    for frame, positions in zip(
        frames, (rng.random((count, 2)) * extent + steps.cumsum(0)) % extent, strict=True
    ):
        for index, position in enumerate(positions):
            linear = scales[index] * get_rotation(angles[index])
            composite(frame, place_sprite(sprites[index % len(sprites)], linear, position, SHAPE))


def add_reflections(rng: Generator, frames: np.ndarray, label_maps: np.ndarray, object_size: float) -> None:
    """Replace the left part of the video by a glass wall that reflects the objects beside it."""
    wall, opacity = int(SHAPE[1] * rng.uniform(0.3, 0.45)), rng.uniform(0.4, 0.75)
    floor = np.median(frames[::3, :, :wall], axis=0)
    is_object = (label_maps[:, :, wall : 2 * wall] > 0)[:, :, ::-1, None]
    frames[:, :, :wall] = floor + opacity * is_object * (frames[:, :, wall : 2 * wall][:, :, ::-1] - floor)
    label_maps[:, :, :wall] = 0


def render_video(rng: Generator, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the RGB frames and their label maps."""
    size, is_cell = sample_log_uniform(rng, 6, 30), kind in MODALITIES
    density = sample_log_uniform(rng, 0.02, 0.35) if is_cell else sample_log_uniform(rng, 0.003, 0.2)
    count = min(1 + rng.poisson(density * np.prod(SHAPE) / size**2), 80) * (rng.random() > EMPTY_PROBABILITY)
    step = sample_log_uniform(rng, 0.02, 0.25) if is_cell else sample_log_uniform(rng, 0.08, 0.8)
    rendered = list(Scene(rng, kind, SHAPE, size, count, FRAME_COUNT, step, 2.0).render_frames())
    frames, label_maps = (
        np.array([x.rgb for x in rendered], np.float32),
        np.array([x.labels for x in rendered]),
    )
    for index in range(0 if is_cell else rng.choice([0, 0, 1, 1, 2])):
        # A large animal is an object even at rest. A shelter or a parked vehicle is one only if it moves.
        is_moving, is_rigid = rng.random() < 0.35, rng.random() < 0.45
        large_kind = (
            "rigid_body"
            if is_rigid
            else kind
            if kind == "pedestrian"
            else sample_kind(rng, (*MODALITIES, "pedestrian", "rigid_body"))
        )
        large_size, large_step = (
            sample_log_uniform(rng, 1.5 * size, 75),
            rng.uniform(0.03, 0.15) if is_moving else 1e-6,
        )
        scene = Scene(rng, large_kind, SHAPE, large_size, 1, FRAME_COUNT, large_step)
        label = (LARGE_LABEL_OFFSET + index) * (is_moving or large_kind != "rigid_body")
        for frame, label_map, placements in zip(
            frames, label_maps, map(scene.place_objects, range(FRAME_COUNT)), strict=True
        ):
            for placement in placements.values():
                composite(frame, placement)
                label_map[placement.region][placement.mask > 0.5] = label
    if count and not is_cell and rng.random() < DISTRACTOR_PROBABILITY:
        (add_reflections if rng.random() < REFLECTION_FRACTION else add_distractors)(
            rng, frames, label_maps, size
        )
    return frames.clip(0, 255).astype(np.uint8), label_maps


def record_video(factory: RecordingFactory, seed: int) -> tuple[list[tuple[Any, ...]], np.ndarray]:
    rng = np.random.default_rng([1, seed])
    frames, label_maps = render_video(rng, sample_kind(rng))
    return factory.record_fusion_inputs(open_clip(frames, source_fps=FRAME_RATE)), label_maps


def create_factory() -> RecordingFactory:
    """The frames are small, so a small backbone input loses nothing."""
    return RecordingFactory(Settings(size=392, zoom=False), use_cache=False)
