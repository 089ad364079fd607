"""Attributes that classic DICOM files hold at the top level, and enhanced files in functional groups."""

from typing import Any

from pydicom import Dataset


def get_frame_attribute(header: Dataset, frame_index: int, group: str, keyword: str) -> Any:
    """Return the value from the frame's own `group`, the shared one or the top level; else None."""
    if group:
        per_frame = header.get("PerFrameFunctionalGroupsSequence") or []
        shared = header.get("SharedFunctionalGroupsSequence") or []
        for groups in (*per_frame[frame_index : frame_index + 1], *shared):
            for item in groups.get(group) or []:
                if item.get(keyword) is not None:
                    return item.get(keyword)
    return header.get(keyword)


def get_rescale(header: Dataset, frame_index: int) -> tuple[float, float]:
    """Return the slope and intercept that map stored values to physical units."""
    slope, intercept = (
        get_frame_attribute(header, frame_index, "PixelValueTransformationSequence", keyword)
        for keyword in ("RescaleSlope", "RescaleIntercept")
    )
    return float(slope or 1), float(intercept or 0)


def get_pixel_aspect(header: Dataset) -> float:
    """Return pixel width over height. Each of these attributes gives the vertical size first."""
    for keyword in ("PixelSpacing", "PixelAspectRatio", "ImagerPixelSpacing", "NominalScannedPixelSpacing"):
        sizes = get_frame_attribute(header, 0, "PixelMeasuresSequence", keyword)
        try:
            height, width = map(float, sizes)
        except TypeError, ValueError:
            continue
        if 0 < height < float("inf") and 0 < width < float("inf"):
            return width / height
    return 1.0


def get_padding_range(header: Dataset) -> tuple[int, int] | None:
    """Return the inclusive range of stored values that lie outside the scanned area."""
    value, limit = header.get("PixelPaddingValue"), header.get("PixelPaddingRangeLimit")
    if not isinstance(value, int):
        return None
    bounds = [value, limit if isinstance(limit, int) else value]
    if header.get("PixelRepresentation") == 1:  # some writers store a signed value with the VR US
        bounds = [bound - 2**16 if bound >= 2**15 else bound for bound in bounds]
    return min(bounds), max(bounds)
