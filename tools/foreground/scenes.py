"""Samples a whole scene of one kind, and renders its frames with their ground truth."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from tools.foreground import animals, backgrounds, disturbances
from tools.foreground.camera import Camera
from tools.foreground.cells import MODALITIES, sample_cell
from tools.foreground.people import sample_pedestrian
from tools.foreground.population import (
    POSE_COUNT,
    Placement,
    get_rotation,
    make_templates,
    place_sprite,
    simulate_trajectories,
)
from tools.foreground.sprites import Sprite
from tools.foreground.textures import Shape, blur_image, sample_color, sample_log_uniform, sample_optional

SPECIES = {
    "arthropod": animals.sample_arthropod,
    "rodent": animals.sample_rodent,
    "fish": animals.sample_fish,
    "worm": animals.sample_worm,
    "rigid_body": animals.sample_rigid_body,
    "pedestrian": sample_pedestrian,
}
KIND_WEIGHTS = {
    **{"arthropod": 13, "rodent": 11, "fish": 11, "worm": 5, "rigid_body": 5, "pedestrian": 34},
    **{"fluorescence": 14, "phase_contrast": 13, "dic": 4, "bright_field": 4},
}
SHADOW_DISTANCES = (0.1, 0.4, 0.4, 1.5, 5)  # in object sizes; long ones occur in water, on a lid or in flight


@dataclass(frozen=True)
class RenderedFrame:
    rgb: np.ndarray
    labels: np.ndarray  # uint8: the visible individual at each pixel, from 1
    placements: dict[int, Placement]  # by label; their masks include the occluded parts


def sample_kind(rng: Generator, excluded: tuple[str, ...] = ()) -> str:
    weights = np.array([weight * (kind not in excluded) for kind, weight in KIND_WEIGHTS.items()])
    return str(rng.choice(list(KIND_WEIGHTS), p=weights / weights.sum()))


def composite(image: np.ndarray, placement: Placement | None, opacity: float = 1.0) -> None:
    if placement:
        view = image[placement.region]
        view += opacity * (placement.rgba[..., :3] - view * placement.rgba[..., 3:])


class Scene:
    """`size` is the square root of an object's area, and `step` its travel in sizes per rendered frame."""

    def __init__(
        self,
        rng: Generator,
        kind: str,
        shape: Shape,
        size: float,
        count: int,
        frame_count: int,
        step: float,
        disturbance_rate: float = 1.0,
    ) -> None:
        self._rng, self._kind, self._shape, self._size, self._step = rng, kind, shape, size, step
        self.is_cell = kind in MODALITIES
        self._frame_count, self._count = frame_count, count
        if self.is_cell:
            self._sample_slide()
        else:
            self._sample_habitat()
        spacing = size * (rng.uniform(0.95, 1.4) if self.is_cell else rng.uniform(0.55, 1.5))
        self._paths = simulate_trajectories(rng, shape, frame_count, count, size, step * size, spacing)
        self._scales = np.exp(rng.normal(0, rng.uniform(0.03, 0.25), count).clip(-0.5, 0.4))
        if kind != "pedestrian" and rng.random() < 0.1:
            self._scales[::3] *= rng.uniform(0.35, 0.7)  # offspring
        self._sample_debris()
        self._sample_disturbances(disturbance_rate)

    def render_frames(self) -> Iterator[RenderedFrame]:
        rng = self._rng
        for index in range(self._frame_count):
            image, labels = self._background.copy(), np.zeros(self._shape, np.uint8)
            time = index * max(self._step / 0.4, 1)
            for sprite, linear, positions in self._loose_debris:
                composite(image, place_sprite(sprite, linear, positions[index], self._shape))
            for disturb in self._disturbances:
                disturb(image, time)
            order = np.argsort(self._paths.positions[index, :, 1]).tolist()
            poses = {number: self._get_pose(index, number) for number in order}
            for pose in poses.values():
                self._draw_shadow_and_reflection(image, *pose)
            placements = self._place_poses(poses)
            for label, placement in placements.items():
                composite(image, placement, self._gains[label - 1])
                labels[placement.region][placement.mask > self._mask_threshold] = label
            if self._tether and self._count:
                sag = 25 * np.sin(time * np.array([0.31, 0.43]))
                disturbances.draw_tether(image, poses[0][2], self._tether[0], sag, *self._tether[1:])
            if self._occluder is not None:
                image += self._occluder[..., None] * (self._occluder_color - image)
                labels[self._occluder > 0.6] = 0
            yield RenderedFrame(self._camera.capture(rng, image), labels, placements)

    def place_objects(self, index: int) -> dict[int, Placement]:
        """Return the objects of frame `index` by label, without their background."""
        return self._place_poses({number: self._get_pose(index, number) for number in range(self._count)})

    def _place_poses(self, poses: dict[int, tuple[Sprite, np.ndarray, np.ndarray]]) -> dict[int, Placement]:
        placements = {number + 1: place_sprite(*pose, self._shape) for number, pose in poses.items()}
        return {label: placement for label, placement in placements.items() if placement}

    @property
    def _mask_threshold(self) -> float:
        return 0.4 if self._size > 8 else 0.3  # thin and small objects must keep some pixels

    def _sample_slide(self) -> None:
        rng, is_fluorescent = self._rng, self._kind == "fluorescence"
        level = sample_log_uniform(rng, 2, 60) if is_fluorescent else rng.uniform(60, 200)
        self._contrast = (
            sample_log_uniform(rng, 18, 220) if is_fluorescent else sample_log_uniform(rng, 22, 170)
        )
        tint = (
            np.ones(3)
            if rng.random() < 0.7 or not is_fluorescent
            else rng.permutation([1.2, rng.random(), 0])
        )
        self._background = backgrounds.render_floor(
            rng, self._shape, sample_color(rng, level, 0.06), 0.05 * self._contrast
        )
        backgrounds.add_fixtures(rng, self._background, rng.poisson(0.3), self._size, self._contrast / 2)
        drawn_size = min(max(self._size, 10), 32)
        factory = sample_cell(rng, self._kind, self._contrast * tint, drawn_size)
        self._templates = [
            [pose.resize(self._size / drawn_size) for pose in poses]
            for poses in make_templates(rng, factory, self._count, None)
        ]
        spread = rng.uniform(0.1, 0.8 if is_fluorescent else 0.3)
        self._gains = (
            np.exp(rng.normal(0, spread, self._count)).clip(max(0.15, 7 / self._contrast), 2).tolist()
        )
        self._camera = Camera.sample(
            rng, self._contrast * (1 if is_fluorescent else 0.5), 0.7 if tint.all() else 0
        )
        self._morph_rate = sample_log_uniform(rng, 0.3, 2) * min(max(self._step, 0.1), 0.6)

    def _sample_habitat(self) -> None:
        rng, is_pedestrian = self._rng, self._kind == "pedestrian"
        level = (
            rng.uniform(60, 215)
            if is_pedestrian
            else rng.choice([rng.uniform(3, 60), *rng.uniform(60, 252, 3)])
        )
        floor_color = sample_color(rng, level, rng.choice([0.04, 0.2]))
        sign = 1 if rng.random() > level / 200 else -1
        room = 255 - level if sign > 0 else level
        self._contrast = 70 if is_pedestrian else room * sample_log_uniform(rng, 0.2, 1.1)
        color = sample_color(rng, level + sign * min(self._contrast, 0.95 * room), rng.choice([0.03, 0.25]))
        if rng.random() < (0.45 if is_pedestrian else 0.1):
            self._background = backgrounds.render_clutter(rng, self._shape, floor_color)
        else:
            self._background = backgrounds.render_floor(
                rng, self._shape, floor_color, 0.25 * self._contrast + 1
            )
        if rng.random() < (0.6 if self._kind == "rodent" else 0.12):
            backgrounds.add_bedding(rng, self._background, self._size)
        backgrounds.add_fixtures(rng, self._background, rng.poisson(rng.choice([0.3, 2, 5])), self._size, 60)
        factory = SPECIES[self._kind](rng, color, int(np.clip(3.5 * self._size, 40, 96)))
        self._templates = make_templates(
            rng, factory, self._count if is_pedestrian else min(self._count, 4), self._size
        )
        self._gains = [1.0] * self._count
        self._camera = Camera.sample(rng, self._contrast, 0.15 if is_pedestrian else 0.55)

    def _sample_debris(self) -> None:
        """Paint static debris into the background, and keep the pieces that get displaced."""
        rng, extent = self._rng, np.array(self._shape[::-1])
        self._loose_debris: list[tuple[Sprite, np.ndarray, np.ndarray]] = []
        if rng.random() < (0.2 if self._count else 0.7):
            backgrounds.add_specks(rng, self._background, min(0.2 * self._size, 4) if self._count else 4)
        count = rng.poisson(
            rng.choice([0, 0, 3, 15] if self.is_cell else [0, 3, 8, 20]) * np.sqrt(extent.prod()) / 160
        )
        if not count:
            return
        gray = np.clip(
            self._background.mean() + rng.choice([-1, 1]) * rng.uniform(0.3, 1.1) * self._contrast, 3, 250
        )
        factory = animals.sample_debris(rng, sample_color(rng, gray), 24)
        pieces = [factory(rng, 0) for _ in range(min(count, 4))]
        defocus = sample_log_uniform(rng, 0.2, 1.5)
        loose_fraction = sample_optional(rng, 0.4, 0.1, 0.6) * (self._size > 9)
        for index in range(count):
            is_loose, piece = rng.random() < loose_fraction, pieces[index % len(pieces)]
            size = self._size * sample_log_uniform(rng, 0.08, 0.35 if is_loose or self.is_cell else 0.8)
            sprite, linear = piece.resize(min(size / piece.size, 3)), get_rotation(rng.uniform(0, 2 * np.pi))
            sprite = Sprite(blur_image(sprite.rgba, defocus), sprite.mask)
            if is_loose:
                is_moved = rng.random((self._frame_count, 1)) < 2 / self._frame_count
                jumps = is_moved * rng.normal(0, 0.5 * self._size, (self._frame_count, 2))
                self._loose_debris.append((sprite, linear, rng.random(2) * extent + jumps.cumsum(0)))
            else:
                composite(self._background, place_sprite(sprite, linear, rng.random(2) * extent, self._shape))

    def _sample_disturbances(self, rate: float) -> None:
        rng, kind, size = self._rng, self._kind, self._size
        is_animal, is_pedestrian = not self.is_cell, kind == "pedestrian"
        probabilities = {
            disturbances.sample_foliage: 0.25 if is_pedestrian or size > 40 else 0.08 * is_animal,
            disturbances.sample_precipitation: 0.12 * (size > 7) * (0.3 + 0.7 * is_animal),
            disturbances.sample_moving_light: 0.2,
        }
        self._disturbances = [
            sample(rng, self._shape, size)
            for sample, chance in probabilities.items()
            if rng.random() < rate * chance
        ]
        if is_pedestrian and rng.random() < 0.5:  # direct sunlight
            self._shadow_opacity, max_shadow_sigma = rng.uniform(0.5, 0.92), 0.06
        else:
            self._shadow_opacity, max_shadow_sigma = sample_optional(rng, 0.4 * is_animal, 0.1, 0.45), 0.3
        self._shadow_offset = rng.normal(0, rng.choice(SHADOW_DISTANCES), 2)
        self._shadow_sigma = size * sample_log_uniform(rng, 0.02, max_shadow_sigma)
        # An upright figure's shadow has any direction and length, on a ground that is foreshortened.
        scales = np.diag([rng.uniform(0.9, 1.4), sample_log_uniform(rng, 0.35, 1.3)])
        self._ground_projection = (
            np.diag([1, rng.uniform(0.4, 1)]) @ get_rotation(rng.uniform(0.5, 5.8)) @ scales
        )
        self._mirror_opacity = sample_optional(rng, 0.35 if kind == "fish" else 0.1 * is_animal, 0.15, 0.6)
        self._mirror_y = rng.uniform(0.15, 0.4) * self._shape[0]
        if self._mirror_opacity:  # the wall confines the animals
            y = self._paths.positions[..., 1]
            y[:] = self._mirror_y + 0.5 * size + np.abs(y - self._mirror_y - 0.5 * size)
            self._background[: int(self._mirror_y)] *= rng.uniform(0.7, 1.1)
        self._tether = None
        if kind == "rodent" and rng.random() < 0.3:
            anchor = np.array([rng.uniform(0, self._shape[1]), -10])
            self._tether = anchor, max(round(size * rng.uniform(0.03, 0.12)), 1), rng.uniform(10, 200)
        self._occluder = None
        if is_animal and rng.random() < 0.15:
            occluder = backgrounds.draw_fixture(rng, self._shape, size)
            self._occluder = occluder if occluder.mean() < 0.25 else None
            self._occluder_color = sample_color(rng, rng.uniform(20, 240))
        self._tilts = rng.normal(0, 0.08) + rng.normal(0, 0.05, self._count)

    def _get_pose(self, index: int, number: int) -> tuple[Sprite, np.ndarray, np.ndarray]:
        poses, paths = self._templates[number % len(self._templates)], self._paths
        heading, scale = paths.headings[index, number], self._scales[number]
        if self.is_cell:  # it morphs also at rest, and does not turn with its path
            progress = (POSE_COUNT - 1) * (0.5 + 0.499 * np.sin(self._morph_rate * index + number))
            first, second, weight = poses[int(progress)], poses[int(progress) + 1], float(progress % 1)
            sprite = Sprite(
                *(a + weight * (b - a) for a, b in ((first.rgba, second.rgba), (first.mask, second.mask)))
            )
            angle = 0 if self._kind == "dic" else number + 0.3 * np.sin(paths.distances[index, number])
            return sprite, scale * get_rotation(angle), paths.positions[index, number]
        sprite = poses[int(number + 2.5 * paths.distances[index, number]) % POSE_COUNT]
        if self._kind == "pedestrian":
            facing = np.diag([np.copysign(1, np.cos(heading)), 1])
            return sprite, scale * get_rotation(self._tilts[number]) @ facing, paths.positions[index, number]
        return sprite, scale * get_rotation(heading), paths.positions[index, number]

    def _draw_shadow_and_reflection(
        self, image: np.ndarray, sprite: Sprite, linear: np.ndarray, position: np.ndarray
    ) -> None:
        if self._shadow_opacity:
            projection, offset = np.eye(2), self._shadow_offset * self._size
            if self._kind == "pedestrian":  # the shadow lies on the ground and starts at the feet
                projection = self._ground_projection
                feet = linear @ (0, 0.25 * len(sprite.mask))
                offset = feet - projection @ feet
            if shadow := place_sprite(sprite, projection @ linear, position + offset, self._shape):
                darkening = self._shadow_opacity * blur_image(shadow.mask, self._shadow_sigma)
                image[shadow.region] *= 1 - darkening[..., None]
        if self._mirror_opacity:
            mirrored = np.array([position[0], 2 * self._mirror_y - position[1]])
            reflection = place_sprite(sprite, np.diag([1, -1]) @ linear, mirrored, self._shape)
            composite(image, reflection, self._mirror_opacity)
