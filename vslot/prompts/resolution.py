"""Validates the prompts against a clip, and indexes them by frame."""

from dataclasses import dataclass, field, replace

import numpy as np

from vslot.config.settings import Settings
from vslot.errors import VslotError
from vslot.exports.annotations import get_frame_key
from vslot.prompts.parsing import MaskPrompt, Prompts
from vslot.prompts.table import SparsePrompt
from vslot.rle import RunLengthMask
from vslot.video import SourceClip
from vslot.video.region import Region


@dataclass(frozen=True)
class Seed:
    """A point or a box, in pixel coordinates of the processed region."""

    label: int  # index of its id in the prompt ids, plus 1; 0 for background
    box: tuple[int, int, int, int]  # left, top, right, bottom; right and bottom are exclusive
    is_point: bool


@dataclass(frozen=True)
class FramePrompts:
    origin: str  # the option or file of the frame's first prompt, for error messages
    size: tuple[int, int]  # the region's width and height
    seeds: tuple[Seed, ...] = ()
    mask: RunLengthMask | None = None  # of labels; it applies before the seeds

    @property
    def labels(self) -> set[int]:
        """The labels that occur in these prompts."""
        return {*(self.mask.values.tolist() if self.mask else ()), *(seed.label for seed in self.seeds)}

    def add_known_labels(self, label_map: np.ndarray) -> FramePrompts:
        """Return these prompts on top of `label_map`."""
        if self.mask:
            mask = self.mask.decode()
            label_map = np.where(np.isin(label_map, self.mask.values) | (mask > 0), mask, label_map)
        return replace(self, mask=RunLengthMask.encode(label_map))


@dataclass(frozen=True)
class ResolvedPrompts:
    ids: list[int]  # label n has the id `ids[n - 1]`
    region: Region
    frames: dict[int, FramePrompts] = field(default_factory=dict)  # by frame index
    # The first prompted frame of each label that is also tracked before it.
    starts: dict[int, int] = field(default_factory=dict)

    def get_unstarted_labels(self, frame: int) -> list[int]:
        """Return the labels whose first prompt is after `frame`."""
        return [label for label, start in self.starts.items() if start > frame]

    def validate_no_skipped_prompt(self, previous_frame: int, next_frame: int) -> None:
        """Raise if a prompt is between two frames that were read consecutively."""
        for frame in range(previous_frame + 1, next_frame):
            if frame in self.frames:
                raise VslotError(
                    f"{self.frames[frame].origin}: frame {frame} is corrupt, or skipped by --fps"
                )


def resolve_clip_prompts(prompts: Prompts, clip: SourceClip, settings: Settings) -> ResolvedPrompts:
    return resolve_prompts(
        prompts, Region(clip.width, clip.height, settings), int(clip.frame_indices[0]), clip
    )


def resolve_prompts(
    prompts: Prompts, region: Region, first_frame: int, clip: SourceClip | None
) -> ResolvedPrompts:
    """`first_frame` is the index of the first frame that is read. `clip` is None for pushed frames."""
    resolved, labels = ResolvedPrompts(prompts.ids, region), np.zeros(2**16, int)
    labels[prompts.ids] = np.arange(len(prompts.ids)) + 1
    is_visible = region.uncrop_mask(np.ones((region.height, region.width), np.uint16)) > 0

    def register_prompt(origin: str, frame: int, ids: list[int]) -> FramePrompts:
        _validate_frame(origin, frame, first_frame, clip)
        for label in filter(None, labels[ids].tolist()):
            resolved.starts[label] = min(resolved.starts.get(label, frame), frame)
        return resolved.frames.get(frame, FramePrompts(origin, (region.width, region.height)))

    for prompt in (*prompts.points, *prompts.rows):
        frame = first_frame if prompt.frame is None else prompt.frame
        earlier = register_prompt(prompt.origin, frame, [prompt.id])
        seed = Seed(int(labels[prompt.id]), _compute_box(prompt, is_visible, region), prompt.size is None)
        if any(other != seed and replace(other, label=seed.label) == seed for other in earlier.seeds):
            raise VslotError(f"{prompt.origin}: another id has the same position in this frame")
        resolved.frames[frame] = replace(earlier, seeds=(*earlier.seeds, seed))
    masks_by_frame: dict[int, MaskPrompt] = {}
    for mask, frame in zip(
        prompts.masks, _resolve_mask_frames(prompts.masks, first_frame, clip), strict=True
    ):
        if masks_by_frame.setdefault(frame, mask) is not mask:
            raise VslotError(f"{mask.file}: is for the same frame as {masks_by_frame[frame].file.name}")
        _validate_mask(mask, is_visible)
        if mask.ids:
            runs = RunLengthMask.encode(region.crop_mask(mask.runs.relabel(labels).decode()))
            resolved.frames[frame] = replace(register_prompt(str(mask.file), frame, mask.ids), mask=runs)
    return resolved


def _validate_frame(origin: str, frame: int, first_frame: int, clip: SourceClip | None) -> None:
    if frame < first_frame:
        raise VslotError(f"{origin}: frame {frame} is before the first frame that is read, {first_frame}")
    if clip is None:
        return
    if frame > clip.frame_indices[-1]:
        raise VslotError(
            f"{origin}: frame {frame} is after the last frame that is read, {clip.frame_indices[-1]}"
        )
    index = np.searchsorted(clip.frame_indices, frame)
    if clip.frame_indices[index] != frame:
        before, after = clip.frame_indices[index - 1 : index + 1]
        raise VslotError(f"{origin}: --fps skips frame {frame}; it reads frames {before} and {after}")


def _compute_box(prompt: SparsePrompt, is_visible: np.ndarray, region: Region) -> tuple[int, int, int, int]:
    """Return the prompt's box, clipped to the region, because an object may be partly out of frame."""
    height, width = is_visible.shape
    start = np.floor(np.array([prompt.x, prompt.y]) + 0.5)
    stop = start + np.maximum(np.rint(prompt.size or (1, 1)), 1)
    left, top, right, bottom = np.clip([start, stop], 0, (width, height)).astype(int).ravel().tolist()
    if left == right or top == bottom:
        raise VslotError(f"{prompt.origin}: is outside the frames, which are {width}x{height}")
    if not is_visible[top:bottom, left:right].any():
        raise VslotError(f"{prompt.origin}: is outside --crop, or under --ignore-mask")
    corners = np.array([[left, top], [right, bottom]]) - region.offset
    return tuple(np.clip(corners, 0, (region.width, region.height)).ravel().tolist())


def _validate_mask(mask: MaskPrompt, is_visible: np.ndarray) -> None:
    (height, width), runs = is_visible.shape, mask.runs
    if (runs.width, runs.height) != (width, height):
        raise VslotError(
            f"{mask.file}: the mask is {runs.width}x{runs.height}, but the frames are {width}x{height}"
        )
    if not is_visible.all() and (
        hidden := set(mask.ids) - set(np.unique(runs.decode()[is_visible]).tolist())
    ):
        raise VslotError(f"{mask.file}: id {min(hidden)} is outside --crop, or under --ignore-mask")


def _resolve_mask_frames(masks: list[MaskPrompt], first_frame: int, clip: SourceClip | None) -> list[int]:
    """Return each mask's frame index. Masks are named as in a run: by frame file name, or else by index."""
    indices_by_name = (
        {get_frame_key(name): frame_index for frame_index, name in clip.iter_frame_names()}
        if clip and masks
        else {}
    )
    frames = []
    for mask in masks:
        if mask.name is None:
            frames.append(first_frame)
        elif get_frame_key(mask.name) in indices_by_name:
            frames.append(indices_by_name[get_frame_key(mask.name)])
        elif clip is None and mask.name.isdecimal():
            frames.append(int(mask.name))
        else:
            example = next(clip.iter_frame_names())[1] if clip else f"{first_frame:05d}"
            raise VslotError(f"{mask.file}: no frame that is read has this name; the first is {example}.png")
    return frames
