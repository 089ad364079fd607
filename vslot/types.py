"""The data types between pipeline stages, in data flow order.

Frame -> Features -> Slots -> Detections -> Result

A patch is a 14x14 pixel square of the backbone input. This module does not import torch.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from vslot.rle import RunLengthMask

if TYPE_CHECKING:
    from torch import Tensor

PATCH_SIZE = 14  # side length of a DINOv2 patch, in pixels
VOID_ID = 255  # DAVIS uses it for unlabeled pixels, so it is never a track id
DESCRIPTOR_LENGTH = 12
MIN_FRAME_RATE = 5.0  # a time-lapse counts as this rate, so that its timeouts are in effect frame counts


@dataclass(frozen=True)
class Frame:
    index: int  # source frame number, from 0
    time: float  # seconds since the source's first frame
    name: str  # stem of its mask file
    rgb: np.ndarray  # uint8 [height, width, 3], upright


@dataclass(frozen=True)
class HeadMaps:
    """The outputs of the object head."""

    objectness: np.ndarray  # [rows, columns]: a logit, above 0 where a patch shows an object
    pixel_objectness: np.ndarray  # the same per pixel, at half the backbone input size
    embeddings: np.ndarray  # [rows, columns, 64]: instance embeddings
    attention: np.ndarray  # [rows, columns]: DINOv2's class token attention, divided by its mean


@dataclass(frozen=True)
class MotionCues:
    """Per-patch motion since the previous keyframe. All fields are zero in the first frame of a clip."""

    interval_seconds: float
    object_motion: np.ndarray  # [rows, columns]: probability of motion relative to the camera
    forward_flow: np.ndarray  # [rows, columns, 2]: from the previous keyframe to this one, in patches
    backward_flow: np.ndarray  # from this keyframe to the previous one


@dataclass(frozen=True)
class Features:
    """The backbone features and motion cues of one keyframe."""

    frame: Frame  # at the backbone input size
    tokens: np.ndarray  # float16 [rows, columns, width]: DINOv2's last block, before its final norm
    head: HeadMaps | None  # None where the head did not run
    motion: MotionCues


@dataclass(frozen=True)
class Slots:
    """The Slot Attention output for one keyframe."""

    vectors: Tensor  # [K, width], in seed order
    unrefined_slots: Tensor  # before DTST refinement; empty unless later keyframes are initialized from them
    label_map: Tensor  # uint8 at half the backbone input size: slot index + 1, or 0 for background


@dataclass(frozen=True)
class Detections:
    """The K objects or object parts in one keyframe, without ids. A run stores them."""

    frame: int  # the source frame number
    time: float
    label_map: np.ndarray  # uint8 at half the backbone input size: detection index + 1, or 0
    slots: np.ndarray  # [K, width]; the parts of one object have similar vectors
    unrefined_slots: np.ndarray  # as in `Slots`
    area: np.ndarray  # [K], in patches; 0 for a slot without pixels
    centroid: np.ndarray  # [K, 2]: x and y, as fractions of the long side
    appearance: np.ndarray  # [K, feature width]: the mean token
    color: np.ndarray  # [K, 3]: mean RGB, approximately 0 to 1
    objectness: np.ndarray  # [K], in logits
    attention: np.ndarray  # [K]: class token attention, divided by the frame's mean
    motion: np.ndarray  # [K]: probability of motion relative to the camera
    affinity: np.ndarray  # [K, K]: the area matched to each detection of the previous keyframe, in patches
    scene_descriptor: np.ndarray  # [feature width]: the mean background token, L2-normalized

    def pad(self, count: int) -> Detections:
        """Return `count` detections, of which the added ones are empty."""
        if not (added_count := count - len(self.area)):
            return self
        arrays = {
            name: np.pad(values, [(0, added_count), (0, added_count * (name == "affinity"))][: values.ndim])
            for name in (
                "slots",
                "area",
                "centroid",
                "appearance",
                "color",
                "objectness",
                "attention",
                "motion",
                "affinity",
            )
            for values in [getattr(self, name)]
        }
        return replace(self, **arrays)

    @classmethod
    def from_label_map(cls, frame: int, time: float, label_map: np.ndarray, count: int) -> Detections:
        """Create `count` detections from masks alone, with high objectness and one-hot descriptors."""
        y, x = np.indices(label_map.shape).reshape(2, -1)
        pixel_counts, *coordinate_sums = (
            np.bincount(label_map.ravel(), weights, count + 1)[1:] for weights in (None, x + 0.5, y + 0.5)
        )
        one_hot, zeros = np.eye(count), np.zeros(count)
        return cls(
            frame,
            time,
            label_map,
            slots=one_hot,
            unrefined_slots=one_hot[:0],
            area=pixel_counts / (PATCH_SIZE // 2) ** 2,
            centroid=np.column_stack(coordinate_sums)
            / np.maximum(pixel_counts, 1)[:, None]
            / max(label_map.shape),
            appearance=one_hot,
            color=np.zeros((count, 3)),
            objectness=zeros + 6,
            attention=zeros + 1,
            motion=zeros,
            affinity=0 * one_hot,
            scene_descriptor=np.ones(1),
        )


@dataclass(frozen=True)
class BlobDetections:
    """The N foreground instances of one frame of a static camera, with no ids yet. A run stores them."""

    frame_index: int  # the source frame number
    mask: RunLengthMask  # blob i has the value i + 1
    camera_offset: np.ndarray  # x, y: how far shake and drift have displaced the scene, in pixels
    is_cut: bool  # the frame starts a new scene
    edge_density: float  # the fraction of the background on edges: low in an arena, high in a street
    centroids: np.ndarray  # float32 [N, 2]: x, y
    descriptors: np.ndarray  # float32 [N, DESCRIPTOR_LENGTH]: logarithms of size, width, length and colors
    confidences: np.ndarray  # float32 [N], from 0 to 1
    changes: np.ndarray  # float32 [N]: the mean difference from the background, in gray levels
    cell_probabilities: np.ndarray  # float32 [N]
    is_touching: np.ndarray  # bool [N]: it shares a connected component, so its outline is uncertain
    previous: np.ndarray  # int32 [N]: the blob of the previous detections whose slot it continues, or -1

    @cached_property
    def positions(self) -> np.ndarray:
        """The centroids in the coordinates of the scene."""
        return self.centroids.astype(float) - self.camera_offset

    @cached_property
    def sizes(self) -> np.ndarray:
        """The square root of each area."""
        return np.exp(self.descriptors[:, 0])

    @cached_property
    def is_at_border(self) -> np.ndarray:
        corner, regions = (self.mask.width, self.mask.height), self.mask.regions
        margins = np.minimum(regions.boxes[:, :2], corner - regions.boxes[:, :2] - regions.boxes[:, 2:]).min(
            1
        )
        return np.isin(np.arange(len(self.centroids)), regions.ids[margins < 3] - 1)


@dataclass(frozen=True)
class Result:
    """One frame's id mask, at the source resolution."""

    index: int  # source frame number
    time: float
    name: str  # stem of its mask file
    runs: RunLengthMask
    scores: dict[int, float]  # 0 to 1, for every id in the mask

    @property
    def mask(self) -> np.ndarray:
        """uint16 [height, width]. 0 is background."""
        return self.runs.decode()

    def relabel(self, ids: dict[int, int]) -> Result:
        """Return only the tracks in `ids`, each under the id that it maps to. 0 drops a track."""
        table = np.zeros(2**16, np.uint16)
        table[list(ids)] = list(ids.values())
        scores = {ids[track]: score for track, score in self.scores.items() if ids.get(track)}
        return replace(self, runs=self.runs.relabel(table), scores=dict(sorted(scores.items())))

    def overlay(self, top: Result) -> Result:
        """Return this result with the objects of `top` drawn over it."""
        if not top.scores:
            return self
        top_mask, scores = top.mask, self.scores | top.scores
        runs = RunLengthMask.encode(np.where(top_mask > 0, top_mask, self.mask))
        return replace(self, runs=runs, scores={track: scores[track] for track in runs.regions.ids.tolist()})


@dataclass(frozen=True)
class Window:
    """Consecutive frames that were tracked together. A run can resume after any window."""

    results: list[Result]
    detections: list[Detections]  # one per keyframe
    ids: list[np.ndarray] = field(default_factory=list)  # [K] per keyframe: the track id of each detection
    blobs: list[BlobDetections] = field(default_factory=list)  # of the frames under a static camera
    blob_ids: list[np.ndarray] = field(
        default_factory=list
    )  # [N] for each of those: the track id of each blob
    parents: dict[int, int] = field(default_factory=dict)  # of daughter cells, by track id
