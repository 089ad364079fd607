"""Extracts the foreground pixels and the peaks from the network's output."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit, logit

from vslot.detection.foreground.background import NetworkInput
from vslot.tracking.assignment import find_nearest_pairs

MIN_PEAK_CONFIDENCE = 0.12
SUPPRESSION_RADIUS = 0.55  # in object sizes: a weaker peak closer than this is the same object


@dataclass(frozen=True)
class Peaks:
    centroids: np.ndarray  # [P, 2]: x, y
    confidences: np.ndarray
    sizes: np.ndarray  # the predicted square root of the object's area
    cell_probabilities: np.ndarray


@dataclass(frozen=True)
class Foreground:
    """The N foreground pixels and the peaks of a frame. Lengths are in working pixels."""

    probabilities: np.ndarray  # uint8 [height, width]
    positions: np.ndarray  # int [N, 2]: x, y
    votes: np.ndarray  # [N, 2]: the predicted centroid of each pixel's object
    components: np.ndarray  # int [N]: the connected component, from 0
    colors: np.ndarray  # uint8 [N, 3]
    changes: np.ndarray  # [N]: the difference from the background, in gray levels
    peaks: Peaks


def decode_foreground(output: np.ndarray, inputs: NetworkInput) -> Foreground:
    """`output` has the channels of `ForegroundNetwork.predict_channels`."""
    height, width = inputs.activity.shape
    output = output[:, : (height + 1) // 2, : (width + 1) // 2]
    subpixels, heatmap, offsets, log_sizes, cells = output[:4], output[4], output[5:7], output[7], output[8]
    # Only a small part of the frame is near the foreground, so the sigmoid is taken there alone.
    rows, columns = _find_nonzero(subpixels[0] + subpixels[3] > -9)
    blocks = np.zeros((heatmap.shape[0], 2, heatmap.shape[1], 2), np.uint8)
    blocks[rows, :, columns] = 255 * expit(subpixels[:, rows, columns].T.reshape(-1, 2, 2))
    probabilities = np.ascontiguousarray(blocks.reshape(2 * len(heatmap), -1)[:height, :width])
    is_foreground = probabilities > 127
    y, x = _find_nonzero(is_foreground)
    peaks = _find_peaks(heatmap)
    values = expit(heatmap[peaks]), np.exp(log_sizes[peaks]), expit(cells[peaks])
    return Foreground(
        probabilities,
        np.column_stack([x, y]),
        _get_votes(offsets, y // 2, x // 2),
        _label_components(x, y),
        inputs.frame[y, x],
        inputs.change[y, x],
        _suppress_peaks(np.column_stack([_get_votes(offsets, *peaks), *values])),
    )


def _find_nonzero(flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns, several times as fast as `np.nonzero`."""
    return np.divmod(np.flatnonzero(flags), flags.shape[1])


def _label_components(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each pixel's connected component from 0. Runs of empty rows and columns are shortened first."""
    rows, columns = (_shorten_gaps(values) for values in (y, x))
    image = np.zeros((rows.max(initial=0) + 1, columns.max(initial=0) + 1), np.uint8)
    image[rows, columns] = 1
    return cv2.connectedComponents(image)[1][rows, columns].astype(int) - 1


def _shorten_gaps(coordinates: np.ndarray) -> np.ndarray:
    is_used = np.bincount(coordinates) > 0
    return np.cumsum(is_used | np.roll(is_used, 1))[coordinates]


def _find_peaks(heatmap: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of the local maxima above `MIN_PEAK_CONFIDENCE`."""
    rows, columns = _find_nonzero(heatmap > float(logit(MIN_PEAK_CONFIDENCE)))
    neighbors = (
        (indices + steps).clip(0, length - 1)
        for indices, steps, length in zip(
            (rows, columns), np.mgrid[-1:2, -1:2][..., None], heatmap.shape, strict=True
        )
    )
    is_peak = heatmap[rows, columns] == heatmap[*neighbors].max((0, 1))
    return rows[is_peak], columns[is_peak]


def _get_votes(offsets: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return 2 * np.column_stack([columns, rows]) + 0.5 + offsets[:, rows, columns].T


def _suppress_peaks(rows: np.ndarray) -> Peaks:
    rows = rows[np.argsort(-rows[:, 2], kind="stable")]
    weaker, stronger = find_nearest_pairs(rows[:, :2], rows[:, :2])
    distances = np.hypot(*(rows[weaker, :2] - rows[stronger, :2]).T)
    is_duplicate = (stronger < weaker) & (distances < SUPPRESSION_RADIUS * rows[stronger, 3])
    rows = np.delete(rows, weaker[is_duplicate], axis=0)
    return Peaks(rows[:, :2], *rows[:, 2:].T)
