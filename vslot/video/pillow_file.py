"""Reader for common image formats, including animated PNG and WebP."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.ImageFile import ImageFile as PillowImageFile

from vslot.errors import VslotError
from vslot.video.image_file import ImageFile, ReadFrame
from vslot.video.intensity import RawFrame
from vslot.video.orientation import Orientation
from vslot.video.reader import MAX_SIDE_PIXELS

_HIGH_DEPTH_GRAY_MODES = ("I", "F")  # prefixes of Pillow's modes with more than 8 bits


class PillowFile(ImageFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            image = Image.open(path)
        except Image.DecompressionBombError as error:
            raise VslotError(
                f"{path}: the image exceeds the limit of {MAX_SIDE_PIXELS} pixels a side"
            ) from error
        with image:
            # The base class's getexif reads only the header; the PNG override decodes the whole image.
            exif = Image.Image.getexif(image)
            self._orientation = Orientation.from_exif(exif.get(ExifTags.Base.Orientation))
            # Pillow has already applied the orientation to the size of a TIFF.
            self.size = image.size if image.format == "TIFF" else self._orientation.transform_size(image.size)
            if image.format != "MPO":  # the extra images in a phone's JPEG are previews and depth maps
                self.frame_count = self.page_count = getattr(image, "n_frames", 1)
            self.expects_times = self.frame_count > 1  # frame delays are not read
            self._is_high_depth_rgb = self.frame_count == 1 and _is_high_depth_rgb(image)

    @contextmanager
    def open(self) -> Iterator[ReadFrame]:
        if self._is_high_depth_rgb:
            yield self._read_high_depth_rgb
        else:
            with Image.open(self.path) as image:
                yield partial(_read_frame, image)

    def _read_high_depth_rgb(self, frame_index: int) -> RawFrame:
        """Read 16-bit RGB with PyAV.

        Pillow keeps only the upper 8 bits, which makes 12-bit data nearly black.
        """
        pixels = iio.imread(self.path, plugin="pyav", index=frame_index, format="rgb48le")
        return RawFrame(self._orientation.apply(pixels), is_rgb=True)


def _is_high_depth_rgb(image: PillowImageFile) -> bool:
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "PNG":
        return ";16" in str(image.tile[0].args)
    return image.format == "PPM" and image.tile[0].args == ("RGB", 65535)


def _read_frame(image: Image.Image, frame_index: int) -> RawFrame:
    image.seek(frame_index)
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith(_HIGH_DEPTH_GRAY_MODES):  # Pillow's conversion would saturate
        return RawFrame(np.array(upright)[..., None])
    return RawFrame(np.array(upright.convert("RGB")), is_rgb=True)
