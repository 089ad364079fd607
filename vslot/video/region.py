"""Crop frames to a region of interest, and map results back to the full frame."""

import hashlib
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from vslot.config.settings import Settings, parse_crop
from vslot.errors import VslotError
from vslot.io.mask_png import GRAY_ID_LIMIT, IMAGE_ERRORS, MaskImage
from vslot.types import Frame
from vslot.video.paths import validate_input_path

COLOR_SAMPLE_PIXELS = 4000  # pixels sampled to estimate a frame's median color


class Region:
    """The pixels inside --crop that --ignore-mask does not cover."""

    def __init__(self, width: int, height: int, settings: Settings) -> None:
        self._frame_shape = height, width
        left, top, self.width, self.height = parse_crop(settings.crop or (0, 0, width, height))
        if left + self.width > width or top + self.height > height:
            raise VslotError(
                f"--crop: {settings.crop} extends outside the frames, which are {width}x{height}"
            )
        self.offset = left, top
        self._slices = np.s_[top : top + self.height, left : left + self.width]
        self.valid_mask: np.ndarray | None = None  # uint8 [height, width], 0 where ignored
        self.mask_digest: str | None = None
        if settings.ignore_mask:
            ignored = read_ignore_mask(Path(settings.ignore_mask), (width, height))[self._slices]
            if ignored.all():
                raise VslotError(f"{settings.ignore_mask}: covers the whole frame; white pixels are ignored")
            self.valid_mask = (~ignored).view(np.uint8)
            self.mask_digest = hashlib.sha256(self.valid_mask.tobytes()).hexdigest()

    @property
    def is_full_frame(self) -> bool:
        return self.valid_mask is None and (self.height, self.width) == self._frame_shape

    def crop_frame(self, frame: Frame) -> Frame:
        """Crop, and zero the ignored pixels at full resolution so that resizing cannot blend them in."""
        rgb = frame.rgb[self._slices]
        return replace(frame, rgb=rgb if self.valid_mask is None else cv2.copyTo(rgb, self.valid_mask))

    def fill_ignored(self, rgb: np.ndarray) -> np.ndarray:
        """Fill the ignored pixels of a cropped frame with the median color, to resemble background."""
        if self.valid_mask is None:
            return rgb
        color = np.median(rgb[self._sample_coordinates], axis=0).tolist()
        return cv2.copyTo(rgb, self.valid_mask, cv2.add(np.zeros_like(rgb), (*color, 0)))

    @cached_property
    def _sample_coordinates(self) -> tuple[np.ndarray, ...]:
        assert self.valid_mask is not None
        rows, columns = self.valid_mask.nonzero()
        step = max(len(rows) // COLOR_SAMPLE_PIXELS, 1)
        return rows[::step].copy(), columns[::step].copy()

    def crop_mask(self, ids: np.ndarray) -> np.ndarray:
        """Crop a full-frame label map to the region."""
        return ids[self._slices] if self.valid_mask is None else ids[self._slices] * self.valid_mask

    def uncrop_mask(self, ids: np.ndarray) -> np.ndarray:
        """Paste the region's label map into a full-frame one."""
        if self.valid_mask is not None:
            ids = ids * self.valid_mask
        if ids.shape == self._frame_shape:
            return ids
        full_mask = np.zeros(self._frame_shape, np.uint16)
        full_mask[self._slices] = ids
        return full_mask


def read_ignore_mask(path: Path, size: tuple[int, int]) -> np.ndarray:
    """Return bool [height, width]: where the image is bright, or opaque on a transparent background."""
    try:
        image = MaskImage(validate_input_path(path))
    except IMAGE_ERRORS as error:
        raise VslotError(f"{path}: the ignore mask is not an image, or is corrupt") from error
    if image.size != size:
        width, height = image.size
        raise VslotError(
            f"{path}: the ignore mask is {width}x{height}, but the frames are {size[0]}x{size[1]}"
        )
    # Pillow's conversion would clip high bit depths, and zero labels that were saved without a palette.
    if image.is_high_depth or image.has_blank_palette:
        levels = image.get_values()
    else:
        red, green, blue, alpha = np.moveaxis(image.rgba, 2, 0)
        is_opaque = alpha > alpha.max() / 2
        levels = np.maximum.reduce([red, green, blue]) * is_opaque
        if not is_opaque.all() and levels.max() < GRAY_ID_LIMIT:  # black on transparent
            return is_opaque
    max_level = levels.max()
    return levels > (0 if 1 < max_level < GRAY_ID_LIMIT else max_level / 2)
