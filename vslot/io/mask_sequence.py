"""Ids for a clip's masks in arbitrary colors. One file cannot tell what a value means, so all decide."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from vslot.errors import VslotError
from vslot.io.mask_png import GRAY_ID_LIMIT, IMAGE_ERRORS, MaskImage
from vslot.types import VOID_ID

type MaskDecoder = Callable[[MaskImage], np.ndarray]

# Colors are packed as 0xAABBGGRR, with an alpha of 0 or 255.
TRANSPARENT, BLACK_COLOR_KEY, DAVIS_VOID = 0, 0xFF000000, 0xFFC0E0E0
MIN_BLEND_COUNT = 3  # this many colors that never fill 3x3 pixels are smoothed edges, not thin objects
COMPRESSION_NOISE = 16  # gray levels that lossy compression adds to a flat color


def open_mask(path: Path) -> MaskImage:
    try:
        return MaskImage(path)
    except IMAGE_ERRORS as error:
        raise VslotError(f"{path}: cannot be read as a mask: {error}") from error


def create_mask_decoder(paths: list[Path]) -> MaskDecoder:
    return _create_index_decoder(paths) or _create_color_decoder(paths)


def _create_index_decoder(paths: list[Path]) -> MaskDecoder | None:
    """For 16-bit and indexed files whose values are ids; None for all others."""
    if _share_palette(paths) and any((open_mask(path).get_values() % VOID_ID).any() for path in paths):
        return MaskImage.get_values  # the common case, determined from the headers and one image
    colors: dict[int, bytes] = {}
    object_indices: set[int] = set()
    for image in map(open_mask, paths):
        if image.is_high_depth:
            return MaskImage.get_values
        if not image.is_indexed or image.has_object_at_index_zero:
            return None
        for index in image.used_indices.tolist():
            color = image.palette[index].tobytes()
            # A PNG optimiser reorders each file's palette.
            if colors.setdefault(index, color) != color:
                return None
            if index and not image.is_background_index[index]:
                object_indices.add(index)
    if object_indices == {VOID_ID}:
        return lambda image: image.get_values() // VOID_ID
    return MaskImage.get_values if object_indices else None


def _share_palette(paths: list[Path]) -> bool:
    """Whether all headers have the same palette, and it begins with black."""
    palettes = set()
    for path in paths:
        try:
            with Image.open(path) as header:
                palettes.add(bytes(header.palette.palette) if header.palette else b"")
        except IMAGE_ERRORS:
            return False  # `open_mask` reports it
    return len(palettes) == 1 and palettes.pop().startswith(bytes(3))


def _create_color_decoder(paths: list[Path]) -> MaskDecoder:
    pixels: Counter[int] = Counter()
    solid: set[int] = set()
    for image in map(open_mask, paths):
        packed = _pack_colors(image)
        values, counts = np.unique(packed, return_counts=True)
        pixels.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
        if len(pixels) > 2**15:
            raise VslotError(f"{paths[0].parent}: holds images, not masks with one color for each object")
        spread = cv2.morphologyEx(_unpack_colors(packed), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        solid.update(np.unique(packed[spread.view("<u4")[..., 0] == 0]).tolist())

    colors = np.array(sorted(pixels), "<u4")
    if len(pixels) - len(solid) >= max(MIN_BLEND_COUNT, len(solid)):
        ids = _assign_smoothed_ids(colors, np.isin(colors, list(solid)), paths[0].parent)
    else:
        ids = _assign_flat_ids(colors, modal_color=pixels.most_common(1)[0][0])
    return lambda image: ids[np.searchsorted(colors, _pack_colors(image))]


def _assign_flat_ids(colors: np.ndarray, modal_color: int) -> np.ndarray:
    channels = _unpack_colors(colors)
    gray = channels[:, 0].astype(np.uint16)
    if (channels[:, :3] == gray[:, None]).all() and ((gray > 0) & (gray < GRAY_ID_LIMIT)).any():
        return gray
    is_background = np.isin(colors, (TRANSPARENT, BLACK_COLOR_KEY))
    if is_background.all() and len(colors) == 2:  # the mask is in the alpha channel alone
        is_background = colors == TRANSPARENT
    elif not is_background.any():
        is_background = colors == modal_color
    is_object = ~is_background & (colors != DAVIS_VOID)
    ids = np.cumsum(is_object) * is_object
    ids += ids >= VOID_ID
    ids[(colors == DAVIS_VOID) & ~is_background] = VOID_ID
    return ids.astype(np.uint16)


def _assign_smoothed_ids(colors: np.ndarray, solid: np.ndarray, directory: Path) -> np.ndarray:
    """One color on black is cut at half its brightness. A blend of several could belong to any."""
    rgb = _unpack_colors(colors)[:, :3].astype(int)
    bright = rgb[solid & (rgb.max(1) >= COMPRESSION_NOISE)]
    if not len(bright) or np.ptp(bright, axis=0).max() >= COMPRESSION_NOISE:
        raise VslotError(
            f"{directory}: the masks' colors are blended; save them with one uniform color per object"
        )
    return (2 * rgb.max(1) > bright.max()).astype(np.uint8)


def _pack_colors(image: MaskImage) -> np.ndarray:
    packed = image.rgba.view("<u4")[..., 0]
    return np.where(packed >> 31, packed | BLACK_COLOR_KEY, TRANSPARENT)


def _unpack_colors(packed: np.ndarray) -> np.ndarray:
    return packed[..., None].view(np.uint8)
