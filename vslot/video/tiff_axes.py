"""Map the pages of a TIFF to frames, channels and depths."""

import math

import numpy as np
from tifffile import TiffPageSeries

from vslot.errors import VslotError

MAX_CHANNEL_COUNT = 64
# ImageJ's limit for a composite; more, with no other axis, are mislabeled frames
MAX_IMAGEJ_CHANNEL_COUNT = 7


def build_page_table(series: TiffPageSeries, is_time_point: bool) -> tuple[np.ndarray, str | None]:
    """Return the page indices as [frames, channels, depths], and a warning or None.

    `is_time_point` means that the file is one of a series, so its Z planes are not frames.
    """
    axes, shape = _get_page_axes(series)
    warning = None
    if axes == "C" and (shape[0] > MAX_IMAGEJ_CHANNEL_COUNT or series.keyframe.samplesperpixel >= 3):
        axes, warning = "T", f"its {shape[0]} channels were read as frames, as it has no other axis"
    # ImageJ labels the pages of any plain stack Z, so they are depths only if a spacing is given.
    is_depth = series.kind != "imagej" or "Z" in series.coord_scales
    if "T" not in axes:
        unnamed = [axis for axis in axes if axis in "IQ"]
        if unnamed:
            axes = axes.replace(unnamed[0], "T", 1)
        elif "Z" in axes and not (is_depth and is_time_point):
            axes = axes.replace("Z", "T")
            warning = "it has no time axis, so its Z planes were read as frames" if is_depth else None
    if set(axes) - set("TCZ") or len(set(axes)) < len(axes):
        raise _create_axes_error(series)
    if "Z" in axes:
        warning = "the Z planes of each frame were merged by maximum intensity projection"

    missing = [axis for axis in "TCZ" if axis not in axes]
    table = np.arange(math.prod(shape)).reshape(*shape, *[1] * len(missing))
    order = [*axes, *missing]
    table = table.transpose([order.index(axis) for axis in "TCZ"])
    channel_count = table.shape[1] * series.keyframe.samplesperpixel
    if channel_count > MAX_CHANNEL_COUNT:
        raise VslotError(f"its {channel_count} channels exceed the limit of {MAX_CHANNEL_COUNT}")
    return table, warning


def _get_page_axes(series: TiffPageSeries) -> tuple[str, list[int]]:
    """Return the letters and lengths of the axes that span pages, excluding those of length 1."""
    page = series.keyframe
    page_count = series.size // page.size
    axes, shape = "", list[int]()
    for axis, length in zip(series.axes, series.shape, strict=True):
        if length > 1 and math.prod(shape) < page_count:
            axes += "C" if axis in "ES" else axis  # wavelengths and samples are channels too
            shape.append(length)
    if math.prod(shape) != page_count or page.imagedepth > 1:
        raise _create_axes_error(series)
    return axes, shape


def _create_axes_error(series: TiffPageSeries) -> VslotError:
    sizes = "x".join(map(str, series.shape))
    return VslotError(
        f"its axes ({series.axes}, {sizes}) are not just time, channels and depth; "
        "save one position as an ImageJ hyperstack or an OME-TIFF"
    )
