"""The image files of a run whose source is a directory of frames."""

from collections.abc import Sequence
from pathlib import Path

from vslot.storage.run import Run
from vslot.video.paths import list_images

DEFAULT_IMAGE_SUFFIX = ".jpg"  # if the directory is missing


def list_image_files(run: Run, paths: Sequence[Path]) -> dict[str, str] | None:
    """Return the file names by stem.

    Empty if the directory is missing. None if frames are not files, as in a video or a directory of stacks.
    """
    if not run.source.is_folder or len(paths) != 1:
        return None
    if not paths[0].is_dir():
        return {}
    files = {file.stem: file.name for file in list_images(paths[0])}
    return files if all(result.name in files for result in run.read_stored_masks()) else None
