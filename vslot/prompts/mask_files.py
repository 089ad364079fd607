"""Decodes the ids of mask prompts."""

from pathlib import Path

import numpy as np

from vslot.errors import VslotError
from vslot.io.mask_png import IMAGE_ERRORS, MaskImage
from vslot.types import VOID_ID


class PromptMaskReader:
    """Reads the masks of one clip, and maps each color to the same id in every file."""

    def __init__(self) -> None:
        self._ids_by_color: dict[tuple[bytes, int], int] = {}

    def read_ids(self, file: Path) -> np.ndarray:
        """uint16 [height, width]. Void pixels count as background."""
        try:
            ids = self._decode_ids(MaskImage(file, formats=["PNG"]))
        except VslotError as error:
            raise VslotError(
                f"{file}: {error}; save it as an indexed PNG with one color per object"
            ) from error
        except IMAGE_ERRORS as error:
            raise VslotError(f"{file}: is not a PNG image, or is corrupt") from error
        return np.where(ids == VOID_ID, 0, ids).astype(np.uint16)

    def _decode_ids(self, image: MaskImage) -> np.ndarray:
        if image.is_high_depth:
            return image.decode_ids()
        visible_rgb = image.rgba[..., :3] * (image.rgba[..., 3:] > 0)
        is_white = (visible_rgb == 255).all(2)
        if is_white.any() and not visible_rgb[~is_white].any():
            return is_white
        if image.is_gray and 2 * is_white.sum() > np.count_nonzero(image.get_values()):
            raise VslotError("its edges are antialiased")
        try:
            return image.decode_ids()
        except VslotError:
            if not image.is_indexed:
                raise
        return image.decode_ids_by_palette(self._ids_by_color)
