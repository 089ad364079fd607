"""Convert decoded video frames to upright arrays."""

from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, Interpolation, VideoReformatter

from vslot.resizing import Size
from vslot.video.intensity import RawFrame
from vslot.video.orientation import Orientation

_HDR_TRANSFER_FUNCTIONS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_WIDTH_ALIGNMENT_PIXELS = 16  # FFmpeg writes into an array only if its width is a multiple of this


def get_orientation(frame: av.VideoFrame) -> Orientation:
    # frame.rotation does not distinguish a mirrored image from a 180 degree rotation.
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return Orientation() if matrix is None else Orientation.from_matrix(bytes(matrix))


def get_raw_format(frame: av.VideoFrame) -> str | None:
    """Return the pixel format for raw sensor values, or None for display-referred video."""
    pixel_format = frame.format
    bit_depth = pixel_format.components[0].bits
    if bit_depth <= 8 or frame.color_trc in _HDR_TRANSFER_FUNCTIONS:
        return None
    if pixel_format.name.startswith("gray"):
        return "grayf32le" if pixel_format.name.startswith("grayf") else "gray16le"
    return "rgb48le" if pixel_format.is_rgb and bit_depth == 16 else None


class FrameConverter:
    """Holds swscale state, so each pass over a video needs its own instance."""

    def __init__(self, orientation: Orientation) -> None:
        self._orientation = orientation
        self._scaler = VideoReformatter()

    def to_rgb(self, frame: av.VideoFrame, size: Size) -> np.ndarray:
        width, height = self._orientation.transform_size(size)
        if width % _WIDTH_ALIGNMENT_PIXELS:
            return self._convert(frame, size, "rgb24")
        # NumPy requests huge pages, which fill three times as fast as FFmpeg's buffer at 4K.
        rgb = np.empty((height, width, 3), np.uint8)
        self._scaler.reformat_to(
            frame, av.VideoFrame.from_numpy_buffer(rgb, "rgb24"), **_get_scaler_options(frame)
        )
        return self._orientation.apply(rgb)

    def to_raw(self, frame: av.VideoFrame, size: Size, pixel_format: str) -> RawFrame:
        pixels = self._convert(frame, size, pixel_format)
        return RawFrame(pixels, is_rgb=pixels.shape[2] == 3)

    def _convert(self, frame: av.VideoFrame, size: Size, pixel_format: str) -> np.ndarray:
        """Scale and convert in one pass."""
        converted = self._scaler.reformat(
            frame, *self._orientation.transform_size(size), pixel_format, **_get_scaler_options(frame)
        )
        return self._orientation.apply(np.atleast_3d(converted.to_ndarray()))


def _get_scaler_options(frame: av.VideoFrame) -> dict[str, Any]:
    tone_mapping = {"dst_color_trc": ColorTrc.BT709, "dst_color_primaries": ColorPrimaries.BT709}
    return {"interpolation": Interpolation.AREA, "threads": 1} | (
        tone_mapping if frame.color_trc in _HDR_TRANSFER_FUNCTIONS else {}
    )
