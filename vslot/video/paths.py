"""Input type detection and path validation. Imports no heavy library."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vslot.errors import VslotError
from vslot.video.name_order import sort_frame_paths

_VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv", ".3gp", ".gif", ".dv"}
    | {".mpg", ".mpeg", ".m2v", ".ts", ".mts", ".m2ts", ".vob", ".mxf", ".y4m", ".mjpg", ".mjpeg"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".m2t", ".3g2", ".f4v", ".ivf", ".nut", ".dav"}
    | {".mj2", ".mjp2", ".seq", ".cine", ".ser"}  # scientific and high-speed cameras
)
_DICOM_SUFFIXES = (".dcm", ".dicom")
_TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".stk", ".lsm")
_IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".webp", ".ppm", ".pgm", *_TIFF_SUFFIXES})


@contextmanager
def wrap_read_errors(path: Path) -> Iterator[None]:
    """Convert OSError to a VslotError that names `path`."""
    try:
        yield
    except FileNotFoundError as error:
        raise VslotError(f"{path}: not found") from error
    except OSError as error:
        raise VslotError(f"{path}: cannot be read: {error.strerror or error}") from error


def validate_input_path(source: str | os.PathLike[str]) -> Path:
    """Reject an input that is missing, empty, or a pipe or device, since inputs are read several times."""
    path = Path(source)
    with wrap_read_errors(path):
        size = path.stat().st_size
    if not os.access(path, os.R_OK):
        raise VslotError(f"{path}: cannot be read: permission denied")
    if not path.is_dir():
        if not path.is_file():
            raise VslotError(f"{path}: not a regular file or directory")
        if size == 0:
            raise VslotError(f"{path}: the file is empty")
    return path


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _IMAGE_SUFFIXES


def is_video(path: Path) -> bool:
    """Used for directory searches. An explicit input is opened regardless of its suffix."""
    return path.suffix.lower() in _VIDEO_SUFFIXES


def is_tiff(path: Path) -> bool:
    return path.suffix.lower() in _TIFF_SUFFIXES and _read_magic_bytes(path).startswith((b"II", b"MM"))


def is_dicom(path: Path) -> bool:
    """Also checks the magic bytes, since scanners often write files without a suffix."""
    if is_image(path):
        return False
    return path.suffix.lower() in _DICOM_SUFFIXES or _read_magic_bytes(path)[128:] == b"DICM"


def is_image_source(path: Path) -> bool:
    """Return whether `path` is a directory, an image, a stack or DICOM, as opposed to a video."""
    return path.is_dir() or is_image(path) or is_dicom(path)


def list_images(directory: Path) -> list[Path]:
    """Return the non-hidden images in `directory` in frame order, or else its DICOM files."""
    with wrap_read_errors(directory):
        visible = [path for path in directory.iterdir() if path.name[0] != "." and not path.is_dir()]
    images = [path for path in visible if is_image(path)]
    return sort_frame_paths(
        images or [path for path in visible if is_dicom(path) and path.name != "DICOMDIR"]
    )


def _read_magic_bytes(path: Path) -> bytes:
    """Return the leading bytes of a regular file. Opening a pipe would block."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(132)
    return b""
