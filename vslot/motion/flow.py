"""Optical flow within a keyframe interval, and object motion after camera motion compensation."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate, pairwise

import cv2
import numpy as np

from vslot.motion.keyframes import (
    MAX_STATIC_CHANGE_FRACTION,
    DownscaledFrame,
    KeyframeInterval,
    compute_changed_fraction,
)
from vslot.types import PATCH_SIZE, MotionCues

MIN_FLOW_IMAGE_SIDE = 16  # pixels; the minimum that DIS supports
ERROR_WINDOW_SIZE = PATCH_SIZE // 2  # two patches, in pixels of the gray frame
FLOW_NOISE_PIXELS = 0.5  # flow error in a static scene, in pixels of the gray frame


@cache
def get_pixel_grid(height: int, width: int) -> np.ndarray:
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)


def sample_image(image: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Sample `image` bilinearly at `coordinates` [height, width, 2]."""
    return cv2.remap(image, coordinates, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def warp_image(image: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Warp `image` backward: each pixel takes the value at its flow target."""
    return sample_image(image, get_pixel_grid(*flow.shape[:2]) + flow)


@dataclass(frozen=True)
class IntervalFlows:
    """The flow fields [height, width, 2] of an interval's gray frames, which are computed on first use."""

    frames: list[DownscaledFrame]

    @property
    def output_frames(self) -> list[DownscaledFrame]:
        """The frames whose masks this interval produces: all except the previous keyframe."""
        return self.frames[1:] or self.frames

    def get_backward_flow(self, position: int) -> np.ndarray:
        """Return the flow from `frames[position]` to the previous keyframe."""
        return self._fields[0][position - 1].astype(np.float32)

    def get_forward_flow(self, position: int) -> np.ndarray:
        """Return the flow from `frames[position]` to the next keyframe."""
        return self._fields[1][position].astype(np.float32)

    @cached_property
    def _fields(self) -> list[list[np.ndarray]]:
        return [[flow.astype(np.float16) for flow in part] for part in compute_chained_flows(self.frames)]


class FlowEstimator:
    """DIS optical flow. Not thread-safe, because it holds the DIS buffers."""

    def __init__(self) -> None:
        self._dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._dis.setFinestScale(0)

    def __call__(self, source: DownscaledFrame, target: DownscaledFrame) -> np.ndarray:
        """Return the flow from `source` to `target`."""
        if (
            min(source.gray.shape) < MIN_FLOW_IMAGE_SIDE
            or compute_changed_fraction(source, target) <= MAX_STATIC_CHANGE_FRACTION / 4
        ):
            return np.zeros((*source.gray.shape, 2), np.float32)
        return self._dis.calc(source.gray, target.gray, None)  # type: ignore[call-overload]


def compute_max_warp_error(earlier: DownscaledFrame, later: DownscaledFrame) -> float:
    """Return the maximum local photometric error of warping `earlier` to `later`, in gray levels."""
    flow = FlowEstimator()(later, earlier)
    # Pixels that enter the frame cannot be predicted, and count as zero error.
    coordinates = get_pixel_grid(*flow.shape[:2]) + flow
    predicted = cv2.remap(
        earlier.gray, coordinates, None, cv2.INTER_LINEAR, later.gray.copy(), cv2.BORDER_TRANSPARENT
    )  # type: ignore[call-overload]
    return float(cv2.blur(cv2.absdiff(predicted, later.gray), (ERROR_WINDOW_SIZE, ERROR_WINDOW_SIZE)).max())


def compute_chained_flows(frames: list[DownscaledFrame]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the flows to the first frame and to the last. Chaining steps handles fast motion."""

    def chain_flows(steps: list[np.ndarray]) -> list[np.ndarray]:
        return list(accumulate(steps, lambda rest, first: first + warp_image(rest, first)))

    # Estimate each step in one direction and invert it for the other. Alternate to avoid a bias.
    estimator, backward, forward = FlowEstimator(), [], []
    for index, (earlier, later) in enumerate(pairwise(frames)):
        flow = estimator(earlier, later) if index % 2 else estimator(later, earlier)
        inverted = warp_image(-flow, -flow)
        backward.append(inverted if index % 2 else flow)
        forward.append(flow if index % 2 else inverted)
    return chain_flows(backward), chain_flows(forward[::-1])[::-1]


def estimate_object_motion(interval: KeyframeInterval, flow: np.ndarray) -> np.ndarray:
    """Return each pixel's probability of motion relative to the camera, for the keyframe's gray frame."""
    grid = get_pixel_grid(*flow.shape[:2])
    stride = max(1, flow.shape[1] // 24)
    points, targets = (coordinates[::stride, ::stride].reshape(-1, 2) for coordinates in (grid, grid + flow))
    homography = (
        cv2.findHomography(points, targets, cv2.RANSAC, 1.0, maxIters=200)[0] if len(points) > 8 else None
    )
    camera_flow = flow if homography is None else cv2.perspectiveTransform(grid, homography) - grid
    residual = cv2.magnitude(*cv2.split(flow - camera_flow))
    noise = FLOW_NOISE_PIXELS + 2 * float(np.median(residual[::stride, ::stride]))
    # Flow is unreliable on textureless surfaces, so require a residual after camera motion compensation.
    difference = cv2.blur(
        cv2.absdiff(warp_image(interval.frames[0].gray, camera_flow), interval.frames[-1].gray), (5, 5)
    )
    return residual**2 / (residual**2 + noise**2) * np.minimum(difference / np.float32(8), 1)


def compute_motion_cues(interval: KeyframeInterval, flows: IntervalFlows) -> MotionCues:
    """Return the per-patch motion cues of the interval's keyframe."""
    rows, columns = (side // PATCH_SIZE for side in interval.keyframe.rgb.shape[:2])
    if len(interval.frames) == 1:
        zero_flow = np.zeros((rows, columns, 2), np.float32)
        return MotionCues(0.0, zero_flow[..., 0], zero_flow, zero_flow)

    def resize_to_patches(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)

    forward, backward = flows.get_forward_flow(0), flows.get_backward_flow(len(interval.frames) - 1)
    scale = columns / backward.shape[1]
    seconds = interval.keyframe.time - interval.frames[0].time
    return MotionCues(
        seconds,
        resize_to_patches(estimate_object_motion(interval, backward)),
        resize_to_patches(forward) * scale,
        resize_to_patches(backward) * scale,
    )
