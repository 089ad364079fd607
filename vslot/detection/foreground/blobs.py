"""Turns the instances of a frame into `BlobDetections`, in the source's coordinates."""

import numpy as np

from vslot.detection.foreground.attention import RegionProperties
from vslot.detection.foreground.decoding import Foreground
from vslot.detection.foreground.instances import Instances

OCCLUDED_CONFIDENCE = 0.2  # of an instance that has no peak
COLOR_OFFSET = 32  # gray levels added before the logarithm, which keeps noise in dark colors small


def get_peak_values(values: np.ndarray, instances: Instances, default: float) -> np.ndarray:
    return np.append(values, default)[instances.peaks].astype(np.float32)


def compute_descriptors(regions: RegionProperties, scale: float, gains: np.ndarray) -> np.ndarray:
    """Return the logarithms of size, width and length in source pixels, and of the unlit colors."""
    lengths = np.sqrt(np.column_stack([regions.areas, np.linalg.eigvalsh(regions.covariances)])) / scale
    colors = ((regions.colors + COLOR_OFFSET) / gains).reshape(-1, 9)
    return np.log(np.hstack([lengths, colors])).astype(np.float32)


def compute_mean_changes(foreground: Foreground, instances: Instances) -> np.ndarray:
    areas = instances.regions.areas
    return (np.bincount(instances.labels + 1, foreground.changes, len(areas) + 1)[1:] / areas).astype(
        np.float32
    )
