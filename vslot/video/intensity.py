"""Map raw sensor values to 8-bit RGB, with one intensity range per recording.

A per-frame range would flicker and depend on the frame selection.
"""

import colorsys
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import cv2
import numpy as np

MIN_RANGE_FILL_FRACTION = 2 / 3  # data that span this fraction of 0 to 2**n are not contrast-stretched
MAX_PEAK_RANGE_RATIO = 2.0  # isolated pixels beyond this multiple of the intensity range are sensor defects
# minimum range of a channel in multiples of its noise, so that an empty one stays dark
MIN_RANGE_NOISE_RATIO = 32


@dataclass(frozen=True)
class RawFrame:
    pixels: np.ndarray  # [height, width, channels], any numeric dtype
    is_rgb: bool = False  # if False, the channels are independent measurements

    @property
    def pixel_format(self) -> tuple[str, int, bool]:
        return self.pixels.dtype.name, self.pixels.shape[2], self.is_rgb


class IntensityNormalizer:
    """Converts raw frames to RGB. Calls `samples` on the first frame that needs an intensity range."""

    def __init__(self, samples: Callable[[], Iterable[RawFrame]]) -> None:
        self._samples = samples
        self._ranges: dict[tuple[str, int, bool], np.ndarray] = {}

    def to_rgb(self, frame: RawFrame) -> np.ndarray:
        pixels, channels = frame.pixels, frame.pixels.shape[2]
        if pixels.dtype != np.uint8 or (channels > 1 and not frame.is_rgb):
            if frame.pixel_format not in self._ranges:
                self._ranges[frame.pixel_format] = self._fit_range(frame)
            black, white = self._ranges[frame.pixel_format]
            levels = np.nan_to_num((pixels - black) * (256 / (white - black))).clip(0, 255)
            if channels > 1 and not frame.is_rgb:
                levels = (levels @ get_channel_colors(channels)).round()
            pixels = levels.astype(np.uint8)
        return np.repeat(pixels, 3, axis=2) if channels == 1 else np.ascontiguousarray(pixels)

    def _fit_range(self, frame: RawFrame) -> np.ndarray:
        """Return float32 [2, channels]: the black and white levels for frames of this pixel format."""
        minimum, maximum = _compute_extrema(
            sample for sample in self._samples() if sample.pixel_format == frame.pixel_format
        )
        if minimum is None or maximum is None:  # no sample has this pixel format
            minimum = maximum = _replace_infinities(frame.pixels)
        channels = range(minimum.shape[2])
        ranges = np.array([_estimate_range(minimum[..., c], maximum[..., c]) for c in channels])
        if frame.is_rgb:  # a shared range preserves the color balance
            ranges[:] = ranges[:, 0].min(), ranges[:, 1].max()
        elif len(channels) > 1 and minimum.shape[1] > 1:
            noise = np.median(np.abs(np.diff(minimum, axis=1)), axis=(0, 1))
            ranges[:, 1] = np.fmax(ranges[:, 1], ranges[:, 0] + MIN_RANGE_NOISE_RATIO * noise)
        return np.array([_select_display_range(low, high) for low, high in ranges], np.float32).T


def get_channel_colors(channels: int) -> np.ndarray:
    """Return [channels, 3] pseudo-colors that sum to white, such as green and magenta."""
    first_hue = 1 / 3 if channels == 2 else 0
    hues = [(first_hue + channel / channels) % 1 for channel in range(channels)]
    colors = np.array([colorsys.hsv_to_rgb(hue, 1, 1) for hue in hues], np.float32)
    return colors / colors.sum(axis=0)


def _replace_infinities(pixels: np.ndarray) -> np.ndarray:
    """Return a float32 copy with infinities replaced by NaN."""
    values = pixels.astype(np.float32)
    values[np.isinf(values)] = np.nan
    return values


def _compute_extrema(frames: Iterable[RawFrame]) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the per-pixel minimum and maximum over `frames`."""
    minimum = maximum = None
    for frame in frames:
        values = _replace_infinities(frame.pixels)
        if minimum is None or maximum is None:
            minimum, maximum = values, values.copy()
        elif values.shape == minimum.shape:
            np.fmin(minimum, values, out=minimum)
            np.fmax(maximum, values, out=maximum)
    return minimum, maximum


def _estimate_range(minimum: np.ndarray, maximum: np.ndarray) -> tuple[float, float]:
    """Return the minimum and maximum value, excluding hot and dead pixels.

    Defects are identified by shape, because a percentile would also clip a few small cells on black.
    """
    is_valid = ~np.isnan(minimum)
    if not is_valid.any():
        return 0, 0
    median = np.median(minimum[is_valid])
    minimum, maximum = np.where(is_valid, minimum, median), np.where(is_valid, maximum, median)

    # A pixel that is constant at 0 or 2**n - 1 is stuck. Stuck pixels can form small clusters.
    is_stuck = (minimum == maximum) & (np.frexp(maximum + 1)[0] == 0.5)
    filtered_minimum = np.where(is_stuck, cv2.medianBlur(minimum, 5), minimum)
    filtered_maximum = np.where(is_stuck, cv2.medianBlur(maximum, 5), maximum)

    # The initial range ignores structures under 2x2 pixels: single pixels, rows and columns.
    kernel = np.ones((2, 2), np.uint8)
    low = cv2.dilate(filtered_minimum, kernel, borderType=cv2.BORDER_REFLECT_101).min()
    high = cv2.erode(filtered_maximum, kernel, borderType=cv2.BORDER_REFLECT_101).max()
    if high <= low:  # the image has only isolated pixels
        return float(minimum.min()), float(maximum.max())
    max_range = MAX_PEAK_RANGE_RATIO * (high - low)
    return float(minimum[minimum >= high - max_range].min()), float(maximum[maximum <= low + max_range].max())


def _select_display_range(low: float, high: float) -> tuple[float, float]:
    """Return 0 to 2**n if the data fill that range, since cameras store 10 or 12 bits in 16."""
    full_scale = 2.0 ** math.ceil(math.log2(high)) if high > 0 else 1.0
    if high == low or (low >= 0 and high - low >= MIN_RANGE_FILL_FRACTION * full_scale):
        return 0, full_scale
    return low, high
