"""Writes rendered videos in DAVIS layout."""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from vslot.errors import VslotError
from vslot.io.mask_png import encode_mask_png
from vslot.io.output_directory import ensure_directory
from vslot.rle import RunLengthMask

DAVIS_DIRECTORIES = ("JPEGImages", "Annotations")


def write_clips(output_directory: Path, clips: Mapping[str, Iterable[tuple[np.ndarray, np.ndarray]]]) -> None:
    """Write the (RGB, ids) frames of each named clip through a staging directory. Never overwrites a clip."""
    for target in (output_directory / directory / name for name in clips for directory in DAVIS_DIRECTORIES):
        if target.exists():
            raise VslotError(f"{target}: already exists; choose another directory or seed")
    for name, frames in clips.items():
        with (
            ensure_directory(output_directory),
            tempfile.TemporaryDirectory(prefix=".", dir=output_directory) as staging_directory,
        ):
            image_directory, mask_directory = (
                Path(staging_directory, directory) for directory in DAVIS_DIRECTORIES
            )
            image_directory.mkdir()
            mask_directory.mkdir()
            for index, (rgb, ids) in enumerate(frames):
                Image.fromarray(rgb).save(image_directory / f"{index:05}.jpg", quality=92)
                (mask_directory / f"{index:05}.png").write_bytes(encode_mask_png(RunLengthMask.encode(ids)))
            for staged in (image_directory, mask_directory):
                (output_directory / staged.name).mkdir(exist_ok=True)
                staged.rename(output_directory / staged.name / name)
