"""Ground-truth masks in DAVIS layout: a directory of PNGs per clip, named by frame."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

from vslot.errors import VslotError
from vslot.exports.annotations import get_frame_key
from vslot.io.mask_png import MaskImage
from vslot.io.mask_sequence import create_mask_decoder, open_mask
from vslot.video.name_order import sort_frame_paths


class GroundTruthMasks:
    """The masks of one clip. Frames may be unannotated."""

    def __init__(self, directory: str | Path) -> None:
        self.directory = Path(directory)
        self.files = {get_frame_key(path.stem): path for path in _list_mask_files(self.directory)}
        if not self.files:
            raise VslotError(f"{self.directory}: holds no PNG masks")

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the first mask."""
        return open_mask(next(iter(self.files.values()))).size

    def get_mask(self, name: str, shape: tuple[int, ...] | None = None) -> np.ndarray | None:
        """Return the label map of frame `name`, or None if it has none. 0 is background and 255 is void.

        Raises VslotError if its (height, width) is not `shape`.
        """
        path = self.files.get(get_frame_key(name))
        return None if path is None else self.read(path, shape)

    def read(self, path: Path, shape: tuple[int, ...] | None) -> np.ndarray:
        ids = self._decode(open_mask(path))
        if shape is not None and ids.shape != shape:
            sizes = f"{ids.shape[1]}x{ids.shape[0]}, but the frames are {shape[1]}x{shape[0]}"
            raise VslotError(f"{path}: the mask is {sizes}")
        return ids

    @cached_property
    def _decode(self) -> Callable[[MaskImage], np.ndarray]:
        """The value encoding is inferred from the whole clip, since one frame is ambiguous."""
        return create_mask_decoder(list(self.files.values()))


def _list_mask_files(directory: Path) -> list[Path]:
    return sort_frame_paths(
        path for path in directory.glob("*.[pP][nN][gG]") if not path.name.startswith(".")
    )


def find_ground_truth_masks(root: str | Path) -> dict[str, Path]:
    """Return each clip's mask directory by relative path. `root` is a data set or any part of it."""
    root = Path(root)
    if not root.is_dir():
        raise VslotError(f"{root}: is not a directory of ground-truth masks")
    root = find_clips_directory(root, "Annotations_unsupervised", "Annotations")
    directories = sorted(Path(directory) for directory, _, _ in os.walk(root, followlinks=True))
    clips = {
        root.resolve().name if directory == root else directory.relative_to(root).as_posix(): directory
        for directory in directories
        if _list_mask_files(directory)
    }
    if not clips:
        raise VslotError(f"{root}: holds no PNG masks")
    return clips


def find_clips_directory(root: Path, *kinds: str) -> Path:
    """Descend into the first of `kinds` that exists, and then into 480p, if present."""
    for level in (kinds, ("480p",)):
        root = next((root / name for name in level if (root / name).is_dir()), root)
    return root
