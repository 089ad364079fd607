"""Video stream encoders for MP4, GIF, and MOV with alpha."""

from fractions import Fraction

import av
import cv2
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc
from PIL import Image

from vslot.resizing import halve_image

# a constant quantizer skips the lookahead, a third of the work
_X264_OPTIONS = {"preset": "ultrafast", "qp": "25"}
_BT709_MATRIX = 1  # FFmpeg's AVCOL_SPC_BT709
# Affine map from RGB to limited-range BT.709 YCbCr.
_TO_YCBCR = np.array(
    [[0.18259, 0.61423, 0.06201, 16], [-0.10064, -0.33857, 0.43921, 128], [0.43922, -0.39894, -0.04028, 128]]
)


def _set_display_metadata(codec: av.VideoCodecContext, pixel_aspect: float) -> None:
    codec.sample_aspect_ratio = Fraction(pixel_aspect).limit_denominator(1000)
    codec.colorspace, codec.color_range = _BT709_MATRIX, ColorRange.MPEG
    codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709


class H264Encoder:
    time_base = Fraction(1, 90000)
    min_frame_ticks = 1
    channels = 3

    def __init__(
        self, output: OutputContainer, width: int, height: int, rate: float, pixel_aspect: float
    ) -> None:
        self.stream = output.add_stream("libx264", Fraction(rate).limit_denominator(100_000), _X264_OPTIONS)
        self._padding = (0, height % 2, 0, width % 2)  # yuv420p needs even sizes
        codec = self.stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width + width % 2, height + height % 2, "yuv420p"
        _set_display_metadata(codec, pixel_aspect)

    def convert(self, rgb: np.ndarray) -> av.VideoFrame:
        if any(self._padding):
            rgb = cv2.copyMakeBorder(rgb, *self._padding, cv2.BORDER_REPLICATE)
        # FFmpeg's conversion is as slow as the encoding, and OpenCV's supports only BT.601.
        colors = cv2.transform(rgb, _TO_YCBCR)
        planes = np.empty((len(rgb) * 3 // 2, rgb.shape[1]), np.uint8)
        cv2.extractChannel(colors, 0, planes[: len(rgb)])
        cv2.mixChannels(
            [halve_image(colors)], list(planes[len(rgb) :].reshape(2, len(rgb) // 2, -1)), [1, 0, 2, 1]
        )
        return av.VideoFrame.from_numpy_buffer(planes, "yuv420p")


class ProResEncoder:
    """ProRes 4444, which has an alpha channel and is supported by video editors."""

    time_base = Fraction(1, 90000)
    min_frame_ticks = 1
    channels = 4

    def __init__(
        self, output: OutputContainer, width: int, height: int, rate: float, pixel_aspect: float
    ) -> None:
        nominal_rate = Fraction(rate).limit_denominator(100_000)
        self.stream = output.add_stream(
            "prores_ks", nominal_rate, {"profile": "4444", "qmin": "4", "qmax": "4"}
        )
        assert isinstance(self.stream, av.VideoStream)
        codec = self.stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "yuva444p10le"
        _set_display_metadata(codec, pixel_aspect)

    def convert(self, rgba: np.ndarray) -> av.VideoFrame:
        return av.VideoFrame.from_ndarray(rgba, "rgba").reformat(
            format="yuva444p10le", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
        )


class GifEncoder:
    """Uses a palette per frame, so that no frame is buffered and new colors are accurate."""

    time_base = Fraction(1, 100)
    min_frame_ticks = 2  # browsers display a shorter frame for 100 ms
    channels = 3

    def __init__(
        self, output: OutputContainer, width: int, height: int, rate: float, pixel_aspect: float
    ) -> None:
        self._size = (max(round(width * pixel_aspect), 1), height)  # browsers ignore a GIF's pixel aspect
        self.stream = output.add_stream("gif")
        assert isinstance(self.stream, av.VideoStream)
        codec = self.stream.codec_context
        codec.width, codec.height = self._size
        codec.pix_fmt = "pal8"

    def convert(self, rgb: np.ndarray) -> av.VideoFrame:
        image = Image.fromarray(rgb).resize(self._size).quantize(255, Image.Quantize.FASTOCTREE)
        colors = np.reshape(image.getpalette() or [], (-1, 3))
        palette = np.full((256, 4), 255, np.uint8)  # ARGB
        palette[: len(colors), 1:] = colors
        return av.VideoFrame.from_ndarray((np.asarray(image), palette), "pal8")  # type: ignore[arg-type]
