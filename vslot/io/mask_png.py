"""The codec for mask images. Black or transparent pixels are background."""

import io
import zlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from vslot.errors import VslotError
from vslot.rle import RunLengthMask
from vslot.types import VOID_ID

# PASCAL VOC: the bits of an id go to red, green and blue in turn, from the most significant bit down.
VOC_PALETTE = bytes(
    sum((i >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3))
    for i in range(256)
    for channel in range(3)
)
VOC_COLORS = np.frombuffer(VOC_PALETTE, np.uint8).reshape(256, 3)
GRAY_ID_LIMIT = 16  # gray levels below this look black, so they are ids and not brightness
IMAGE_ERRORS = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)


def encode_mask_png(runs: RunLengthMask) -> bytes:
    """Indexed, or 16-bit gray when an id does not fit."""
    if runs.values.max() < VOID_ID:
        image = Image.fromarray(runs.expand_values(runs.values.astype(np.uint8)))
        image.putpalette(VOC_PALETTE)
    else:
        image = Image.fromarray(runs.decode())
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    return file.getvalue()


class MaskImage:
    """The upright pixels of a mask file. The constructor raises one of `IMAGE_ERRORS`."""

    def __init__(self, path: Path, formats: Sequence[str] | None = None) -> None:
        with Image.open(path, formats=list(formats) if formats else None) as image:
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
        self._image = image
        self.size = image.size
        self.is_high_depth = image.mode.startswith(("I", "F"))
        self.is_gray = image.mode == "L"
        self.is_indexed = image.mode == "P"
        # Scripts save ids without a palette, which then reads as all black.
        self.has_blank_palette = self.is_indexed and not any(image.getpalette() or [])

    @cached_property
    def rgba(self) -> np.ndarray:
        return np.asarray(self._image.convert("RGBA"))

    @cached_property
    def palette(self) -> np.ndarray:
        """uint8 [256, 4]: the RGBA color of each index."""
        swatch = self._image.resize((256, 1))
        swatch.frombytes(bytes(range(256)))
        return np.asarray(swatch.convert("RGBA"))[0]

    @cached_property
    def is_background_index(self) -> np.ndarray:
        """bool [256]: whether each palette entry is black or transparent."""
        is_black = np.arange(256) == 0 if self.has_blank_palette else ~self.palette[:, :3].any(1)
        return is_black | (self.palette[:, 3] == 0)

    @cached_property
    def used_indices(self) -> np.ndarray:
        return np.flatnonzero(self._image.histogram())

    @property
    def has_object_at_index_zero(self) -> bool:
        """Whether index 0 is visible while another index holds the background."""
        is_background = self.is_background_index[self.used_indices]
        return bool(self.used_indices[0] == 0 and not is_background[0] and is_background.any())

    def get_values(self) -> np.ndarray:
        """Return the gray levels or palette indices, with 0 for black or transparent pixels."""
        values = np.asarray(self._image)
        if self.is_indexed:
            is_background = self.is_background_index
            needs_lookup = is_background[self.used_indices[self.used_indices > 0]].any()
            return values * ~is_background[values] if needs_lookup else values
        transparent_value = self._image.info.get("transparency")
        return values if transparent_value is None else values * (values != transparent_value)

    def decode_ids(self) -> np.ndarray:
        """Return the ids that gray levels or VOC colors encode. Raise VslotError for other colors."""
        if self.is_gray or self.is_high_depth or self.has_blank_palette:
            return self.get_values()
        if self.is_indexed:
            indices = self.used_indices[~self.is_background_index[self.used_indices]]
            colors = self.palette[indices, :3]
            is_gray_ramp = (colors == indices[:, None]).all()
            if is_gray_ramp or ((colors == colors[:, :1]) & (colors < GRAY_ID_LIMIT)).all():
                return self.rgba[..., 0] * (self.rgba[..., 3] > 0)
        # Editors reorder a palette, so the colors decide and not the indices.
        return _decode_voc_colors(self.rgba)

    def decode_ids_by_palette(self, ids_by_color: dict[tuple[bytes, int], int]) -> np.ndarray:
        """Return one id per visible palette entry: its index where that is free.

        `ids_by_color` is updated, so that a color keeps its id in files with reordered palettes.
        """
        colors = [color.tobytes() for color in self.palette[:, :3]]
        indices = [index for index in self.used_indices.tolist() if not self.is_background_index[index]]
        lookup_table = np.zeros(256, np.uint16)
        for index in sorted(indices, key=lambda index: index == 0):
            if index == VOID_ID:
                lookup_table[index] = VOID_ID
            elif index or self.has_object_at_index_zero:
                key = colors[index], colors[:index].count(colors[index])  # a palette may repeat a color
                reserved_ids = {0, VOID_ID, *ids_by_color.values()}
                free_id = next(
                    candidate for candidate in range(index, 2**16) if candidate not in reserved_ids
                )
                lookup_table[index] = ids_by_color.setdefault(key, free_id)
        return lookup_table[np.asarray(self._image)]


def _decode_voc_colors(rgba: np.ndarray) -> np.ndarray:
    """Invert the bit interleaving of `VOC_PALETTE`."""
    ids = np.zeros(rgba.shape[:2], np.uint8)
    for bit in range(8):
        ids |= (rgba[..., bit % 3] >> (7 - bit // 3) & 1) << bit
    alpha = rgba[..., 3]
    is_foreground = (alpha > 0) & rgba[..., :3].any(2)
    is_invalid = is_foreground & ((alpha < 255) | (VOC_COLORS[ids] != rgba[..., :3]).any(2))
    if is_invalid.any():
        y, x = np.argwhere(is_invalid)[0]
        raise VslotError(f"the color at x={x}, y={y} is not in the palette, as after a soft brush")
    return ids * is_foreground
